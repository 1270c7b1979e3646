"""Running jobs and direct calls on this machine. A handler is imported only where it runs."""

import pkgutil
from concurrent.futures import Executor
from typing import Any

from voxskim import v1
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.workers.job_context import JobContext, MapFunction
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES

# A `Job` carries a task and no kind, so kinds that share a task share a handler.
_HANDLER_BY_TASK_FIELD = {kind.task_field: kind.handler for kind in JOB_KINDS.values()}


def run_job(
    job: v1.Job, store: ObjectStore, map_function: MapFunction = map, core_count: int = 1
) -> v1.JobResult:
    """Run `job` in this process. `build_failure_result` converts its errors to results."""
    handler = pkgutil.resolve_name(_HANDLER_BY_TASK_FIELD[str(job.WhichOneof("task"))])
    result: v1.JobResult = handler(job, JobContext(store, map_function, core_count))
    return result


def run_rpc_handler(service: str, request: object, store: ObjectStore) -> Any:
    return pkgutil.resolve_name(str(WORKER_SERVICES[service].rpc_handler))(request, store)


class LocalWorkers:
    """A `WorkerClient` that runs each call in `pool`, or without one in the calling thread."""

    def __init__(self, store: ObjectStore, pool: Executor | None = None) -> None:
        self._store, self._pool = store, pool

    def decode_clip(self, request: v1.DecodeClipRequest) -> v1.DecodeClipResponse:
        return self._call_service("ingest", request, v1.DecodeClipResponse)

    def analyze_clip(self, request: v1.AnalyzeClipRequest) -> v1.AnalyzeClipResponse:
        return self._call_service("features", request, v1.AnalyzeClipResponse)

    def train_model(self, request: v1.TrainModelRequest) -> v1.TrainModelResponse:
        return self._call_service("training", request, v1.TrainModelResponse)

    def score_voices(self, request: v1.ScoreVoicesRequest) -> v1.ScoreVoicesResponse:
        return self._call_service("scoring", request, v1.ScoreVoicesResponse)

    def _call_service[T](self, service: str, request: object, response_class: type[T]) -> T:
        response: T = (
            self._pool.submit(run_rpc_handler, service, request, self._store).result()
            if self._pool
            else run_rpc_handler(service, request, self._store)
        )
        return response
