"""The catalog's side of Kafka: it publishes jobs, consumes results and runs maintenance."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import case, func, select

from voxskim import v1
from voxskim.catalog.db.tables import JobState, jobs
from voxskim.catalog.interceptor import OUTAGE_ERRORS
from voxskim.catalog.service import Catalog
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import consume_topics
from voxskim.infra.kafka.dead_letters import (
    parse_or_dead_letter,
    publish_job_dead_letter,
    wrap_with_dead_lettering,
)
from voxskim.infra.kafka.records import KafkaMessage
from voxskim.infra.observability.logs import bind_job_log_context, describe_error
from voxskim.infra.observability.metrics import BACKLOG_JOBS
from voxskim.infra.retry import ServiceStoppedError, retry_with_backoff

_POLL_INTERVAL_SECONDS = 0.5  # finds the jobs of other replicas, and retries that became due
_MAINTENANCE_INTERVAL_SECONDS = 2.0
_MAX_CONSUMER_LOAD = 2  # two light jobs, or one heavy job
_LIGHT_JOB_MAX_AUDIO_SECONDS = 120
_LOAD_BY_OWNER_QUERY = (
    select(
        jobs.c.owner,
        func.sum(
            case((jobs.c.seconds > _LIGHT_JOB_MAX_AUDIO_SECONDS, _MAX_CONSUMER_LOAD), else_=1)
        ),
    )
    .where(jobs.c.state == JobState.LEASED)
    .group_by(jobs.c.owner)
)


class KafkaRelay:
    """Any number of replicas may run one."""

    def __init__(
        self,
        catalog: Catalog,
        bus: KafkaBus,
        wake_event: threading.Event,
        stop_event: threading.Event,
    ) -> None:
        self._catalog = catalog
        self._bus = bus
        self._wake_event = wake_event
        self._stop_event = stop_event
        self._services = catalog.job_queue.services
        self._job_topics = {  # the service of each topic, and whether its jobs are long-running
            bus.topics.get_job_topic(service, long_running): (service, long_running)
            for service in self._services
            if service not in catalog.resources.disabled_services
            for long_running in (False, True)
        }
        self._assignments: dict[str, list[list[int]]] = {}  # by topic, each consumer's partitions
        self._last_error_time = self._last_long_poll_time = time.monotonic()

    def build_loops(self) -> list[Callable[[], None]]:
        """Return the loops, to run in one thread each until `stop_event` is set."""
        topic = self._bus.topics.results
        handler = wrap_with_dead_lettering(self._bus, self._handle_result_message)
        repeat, stop_event = self._run_periodically, self._stop_event
        return [
            partial(consume_topics, self._bus, topic, [topic], handler, stop_event),
            partial(repeat, self._dispatch_jobs, self._wake_event, _POLL_INTERVAL_SECONDS),
            partial(repeat, self._refresh_assignments, stop_event, _MAINTENANCE_INTERVAL_SECONDS),
            partial(repeat, self._run_maintenance, stop_event, _MAINTENANCE_INTERVAL_SECONDS),
        ]

    def _run_periodically(
        self, operation: Callable[[], None], wake_event: threading.Event, interval_seconds: float
    ) -> None:
        def record_error(error: Exception) -> bool:
            self._last_error_time = time.monotonic()
            return True

        with suppress(ServiceStoppedError):
            while not self._stop_event.is_set():
                retry_with_backoff(operation, self._stop_event, record_error)
                wake_event.wait(interval_seconds)

    def _refresh_assignments(self) -> None:
        self._assignments = self._assignments | self._bus.get_partition_assignments(
            list(self._job_topics)
        )

    def _dispatch_jobs(self) -> None:
        """Publish jobs until each consumer has `_MAX_CONSUMER_LOAD`.

        The other jobs stay in the table, where those of another case can still overtake them.
        """
        self._wake_event.clear()
        if not (waiting_services := self._catalog.job_queue.list_services_with_waiting_jobs()):
            return
        with self._catalog.resources.database.begin_read() as connection:
            load_by_owner = dict(connection.execute(_LOAD_BY_OWNER_QUERY).all())
        # Finding a long job scans all waiting jobs, and one second's delay is negligible for it.
        if include_long := time.monotonic() > self._last_long_poll_time + 1:
            self._last_long_poll_time = time.monotonic()
        for topic, consumer_partitions in self._assignments.items():
            service, long_running = self._job_topics[topic]
            if service in waiting_services and (include_long or not long_running):
                loads = {
                    partitions[0]: sum(load_by_owner.get(f"{topic}:{p}", 0) for p in partitions)
                    for partitions in filter(None, consumer_partitions)
                }
                self._publish_topic_jobs(topic, loads)

    def _publish_topic_jobs(self, topic: str, loads: dict[int, int]) -> None:
        """`loads` has the load of each consumer of `topic`, by its first partition."""
        service, long_running = self._job_topics[topic]
        while loads and loads[partition := min(loads, key=loads.__getitem__)] < _MAX_CONSUMER_LOAD:
            leased = self._catalog.job_queue.lease_jobs(
                service, 1, owner=f"{topic}:{partition}", long_running=long_running
            )
            if not leased:
                break
            [job] = leased
            loads[partition] += (
                _MAX_CONSUMER_LOAD if job.audio_seconds > _LIGHT_JOB_MAX_AUDIO_SECONDS else 1
            )
            # If this fails, the lease expires unclaimed, which does not count as an attempt.
            self._bus.publish(topic, job.SerializeToString(), partition=partition)

    def _run_maintenance(self) -> None:
        # Workers cannot renew leases during an outage, so they get one lease period after it.
        is_stable = time.monotonic() - self._last_error_time > self._bus.settings.lease_seconds
        for job in self._catalog.run_maintenance(requeue_expired=is_stable):
            self._publish_dead_letter(job, "its worker stopped answering, on every attempt")
        job_counts = self._catalog.job_queue.count_unfinished_jobs_by_service()
        for service in self._services:
            BACKLOG_JOBS.labels(service).set(job_counts[service])

    def _handle_result_message(self, message: KafkaMessage) -> None:
        if not (result := parse_or_dead_letter(self._bus, message, v1.JobResult, "job")):
            return
        with bind_job_log_context(result.job):
            try:
                has_failed = self._complete_job(result)
            except ServiceStoppedError:
                raise
            except Exception as error:  # it counts as an attempt, so the job cannot loop
                reason = f"its result could not be applied: {describe_error(error)}"
                failure = v1.Failure(message=reason, retryable=True)
                result = v1.JobResult(job=result.job, failure=failure)
                has_failed = self._complete_job(result)
            self._wake_event.set()
            if has_failed and not _is_undecodable_file(result):
                self._publish_dead_letter(result.job, result.failure.message)

    def _complete_job(self, result: v1.JobResult) -> bool:
        return retry_with_backoff(
            lambda: self._catalog.job_queue.complete_job(result), self._stop_event, _is_outage
        )

    def _publish_dead_letter(self, job: v1.Job, reason: str) -> None:
        with bind_job_log_context(job):
            retry_with_backoff(
                lambda: publish_job_dead_letter(self._bus, job, reason), self._stop_event
            )


def _is_undecodable_file(result: v1.JobResult) -> bool:
    """The recording shows the reason to its analysts, and an operator has nothing to repair."""
    return result.job.HasField("decode") and not result.failure.retryable


def _is_outage(error: Exception) -> bool:
    return isinstance(error, OUTAGE_ERRORS)
