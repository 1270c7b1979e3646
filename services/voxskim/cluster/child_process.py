"""The functions that run in a worker service's child processes."""

import pkgutil
from functools import cache, partial
from typing import Any

from voxskim import v1
from voxskim.errors import ModelsUnavailableError
from voxskim.infra.observability.logs import bind_job_log_context, configure_json_logging
from voxskim.infra.settings import Settings, load_settings
from voxskim.infra.storage.s3 import S3Store
from voxskim.workers.dispatch import run_job, run_rpc_handler
from voxskim.workers.failures import build_failure_result
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES
from voxskim.workers.training.fanout import map_on_ray


def execute_job(service: str, job: v1.Job, core_count: int) -> v1.JobResult:
    """Raise only the errors that `JobConsumer` retries without counting an attempt."""
    settings, store = _initialize_process(service)
    with bind_job_log_context(job):
        try:
            return run_job(job, store, partial(map_on_ray, remote_settings=settings), core_count)
        except ConnectionError, ModelsUnavailableError:
            raise
        except Exception as error:
            return build_failure_result(job, error)


def handle_rpc(service: str, request: object) -> Any:
    _, store = _initialize_process(service)
    return run_rpc_handler(service, request, store)


def preload_service(service: str) -> None:
    """Load the code and run the models, so that the first task is as fast as later ones."""
    settings, _ = _initialize_process(service)
    description = WORKER_SERVICES[service]
    job_handlers = [kind.handler for kind in JOB_KINDS.values() if kind.service == service]
    for reference in filter(None, [description.rpc_handler, *job_handlers]):
        pkgutil.resolve_name(reference)
    if description.warm_up:
        pkgutil.resolve_name(description.warm_up)(settings)


@cache
def _initialize_process(service: str) -> tuple[Settings, S3Store]:
    settings = load_settings()
    configure_json_logging(service, settings.log_level)
    return settings, S3Store(settings)
