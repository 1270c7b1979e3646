"""A worker service's consumer of one jobs topic."""

import logging
import secrets
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress

import grpc

from voxskim import v1
from voxskim.cluster import child_process
from voxskim.errors import ModelsUnavailableError, VoxskimError
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import consume_topics
from voxskim.infra.kafka.dead_letters import parse_or_dead_letter, wrap_with_dead_lettering
from voxskim.infra.kafka.records import KafkaMessage
from voxskim.infra.observability.logs import bind_job_log_context
from voxskim.infra.observability.metrics import AUDIO_SECONDS, JOB_FAILURES, STAGE_SECONDS
from voxskim.infra.process_pool import WorkerPool, count_usable_cores
from voxskim.infra.retry import is_dependency_unavailable, retry_with_backoff
from voxskim.speech.voice import SAMPLE_RATE
from voxskim.workers.failures import build_failure_result

_JOB_NICENESS = 5  # below direct calls, and below the polling that keeps the partitions
_CLAIM_TIMEOUT_SECONDS = 30
# Missing models count as an outage for this long. The limit is per engine and not per job, so
# that a case whose models never arrive blocks the other cases' jobs only once.
_MODELS_TIMEOUT_SECONDS = 240
_log = logging.getLogger(__name__)


class JobConsumer:
    """Runs jobs in a child process, so that a crash fails one attempt and nothing else."""

    def __init__(
        self,
        service: str,
        long_running: bool,
        bus: KafkaBus,
        catalog: v1.JobServiceStub,
        stop_event: threading.Event,
        busy_topics: set[str],
    ) -> None:
        """The consumers of one process share `busy_topics`: the topics whose job is running."""
        self._service, self._long_running = service, long_running
        self._bus, self._catalog, self._stop_event = bus, catalog, stop_event
        self._topic, self._busy_topics = (
            bus.topics.get_job_topic(service, long_running),
            busy_topics,
        )
        self._pool = WorkerPool(1, nice=_JOB_NICENESS)
        self._models_deadline_by_engine: dict[str, float] = {}
        # The series are created now, so that alert rules find them before the first job.
        self._stage_seconds = STAGE_SECONDS.labels(service)
        self._audio_seconds = AUDIO_SECONDS.labels(service)
        self._retried_failures = JOB_FAILURES.labels(service, "retried")
        self._final_failures = JOB_FAILURES.labels(service, "final")

    def preload_process(self) -> Future[None]:
        return self._pool.submit(child_process.preload_service, self._service)

    def run(self) -> None:
        handler = wrap_with_dead_lettering(self._bus, self._handle_message)
        consume_topics(self._bus, self._topic, [self._topic], handler, self._stop_event)

    def _handle_message(self, message: KafkaMessage) -> None:
        if not (job := parse_or_dead_letter(self._bus, message, v1.Job, "task")):
            return
        claim = v1.ClaimJobRequest(id=job.id, lease=job.lease, worker=secrets.token_hex(8))
        start_time = time.monotonic()
        deadline = start_time + self._bus.settings.job_seconds + job.audio_seconds
        with bind_job_log_context(job):
            result = retry_with_backoff(
                lambda: self._claim_and_run_job(job, claim, deadline), self._stop_event, _is_outage
            )
            if result is None:
                _log.info("job skipped: it is done, cancelled or another worker's")
                return
            self._record_metrics(result, time.monotonic() - start_time)
            value = result.SerializeToString()
            # Keyed by case, so that catalog replicas seldom contend for a case's lock.
            retry_with_backoff(
                lambda: self._bus.publish(self._bus.topics.results, value, job.case_uid),
                self._stop_event,
            )

    def _claim_and_run_job(
        self, job: v1.Job, claim: v1.ClaimJobRequest, deadline: float
    ) -> v1.JobResult | None:
        """Return None if the claim is denied. Raise during an outage."""
        response = self._catalog.ClaimJob(claim, timeout=_CLAIM_TIMEOUT_SECONDS)
        if not response.granted:
            return None
        try:
            result = self._run_with_lease_renewal(job, claim, response.lease_seconds / 4, deadline)
        except ModelsUnavailableError as error:
            models_deadline = self._models_deadline_by_engine.setdefault(
                job.engine.name, time.monotonic() + _MODELS_TIMEOUT_SECONDS
            )
            if time.monotonic() < models_deadline:
                raise
            return build_failure_result(job, error)
        except VoxskimError as error:
            self._pool.kill()
            self._pool = WorkerPool(1, nice=_JOB_NICENESS)
            return build_failure_result(job, error)
        if not result.HasField("failure"):
            self._models_deadline_by_engine.pop(job.engine.name, None)
        return result

    def _run_with_lease_renewal(
        self, job: v1.Job, claim: v1.ClaimJobRequest, renewal_seconds: float, deadline: float
    ) -> v1.JobResult:
        core_count = self._count_job_cores()
        self._busy_topics.add(self._topic)
        try:
            future = self._pool.submit(child_process.execute_job, self._service, job, core_count)
            while time.monotonic() < deadline:
                if wait([future], renewal_seconds).done:
                    return future.result()
                with suppress(grpc.RpcError):  # the catalog extends leases after its outages
                    if not self._catalog.ClaimJob(claim, timeout=renewal_seconds).granted:
                        # A result is still published, so that the catalog deletes the outputs.
                        raise VoxskimError("it was cancelled")
            raise VoxskimError("it was not done within VOXSKIM_JOB_SECONDS")
        finally:
            self._busy_topics.discard(self._topic)

    def _count_job_cores(self) -> int:
        """A long job gets the spare cores. Short jobs use one, and scale by replicas."""
        if not self._long_running:
            return 1
        return max(count_usable_cores() - len(self._busy_topics), 1)

    def _record_metrics(self, result: v1.JobResult, elapsed_seconds: float) -> None:
        self._stage_seconds.observe(elapsed_seconds)
        if result.HasField("failure"):
            is_final = result.job.last_attempt or not result.failure.retryable
            (self._final_failures if is_final else self._retried_failures).inc()
            _log.warning("job failed: %s", result.failure.message)
        else:
            decoded_seconds = result.decoded.sample_count / SAMPLE_RATE
            self._audio_seconds.inc(decoded_seconds or result.job.audio_seconds)
            _log.info("job done in %.3f s", elapsed_seconds)


def _is_outage(error: Exception) -> bool:
    return isinstance(error, ModelsUnavailableError) or is_dependency_unavailable(error)
