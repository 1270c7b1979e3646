"""The queue's interface for the Kafka relay and the embedded runner: lease, claim, complete."""

import itertools
import logging
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.db.rows import Condition, Expression, Select
from voxskim.catalog.db.tables import JobRow, JobState, cases, jobs
from voxskim.catalog.jobs import attempts, backlog
from voxskim.catalog.jobs.callbacks import resolve_callbacks
from voxskim.catalog.object_deletion import delete_due_objects
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.infra.observability.logs import bind_log_context

_IS_LEASED = jobs.c.state == JobState.LEASED
_LEASE_PATTERN = re.compile(f"[0-9a-f]{{{2 * attempts.LEASE_TOKEN_BYTES}}}")
_logger = logging.getLogger(__name__)


class JobQueue:
    """The scheduler. It is the only component that reads across cases, and it reads only jobs."""

    def __init__(self, resources: CatalogResources, lease_seconds: float) -> None:
        self.resources = resources
        self.lease_seconds = lease_seconds
        kinds = resources.job_kinds.values()
        self.services = tuple(dict.fromkeys(kind.service for kind in kinds))
        self._wait_conditions = {service: list[Condition]() for service in self.services}
        for kind in kinds:
            condition = resolve_callbacks(kind).service_wait_condition
            conditions = self._wait_conditions[kind.service]
            if condition is not None and not any(condition is other for other in conditions):
                conditions.append(condition)
        is_waiting = sa.exists().where(jobs.c.state == JobState.WAITING)
        self._waiting_query = sa.select(
            *(is_waiting.where(jobs.c.service == service) for service in self.services)
        )
        self._lease_counter = itertools.count(1)
        self._last_served: dict[tuple[str, int], int] = {}  # by service and case id

    def lease_jobs(
        self,
        service: str,
        limit: int,
        *,
        owner: str = "",
        lease_seconds: float = 0,
        long_running: bool | None = None,
        excluded_case_uids: Collection[str] = (),
    ) -> list[v1.Job]:
        """Lease up to `limit` jobs, round-robin over the cases.

        `long_running` selects only long or only short jobs. None selects both.
        """
        leased: list[v1.Job] = []
        lease_seconds = lease_seconds or self.lease_seconds
        case_count = 0

        def select_next_case(connection: sa.Connection) -> Condition | None:
            nonlocal case_count
            case_ids = self._list_cases_with_work(connection, service, is_due, excluded_case_uids)
            case_count = len(case_ids)
            return cases.c.id == case_ids[0] if case_ids else None

        while len(leased) < limit:
            is_due = _build_due_filter(service, long_running)
            with self.resources.lock_selected_case(select_next_case) as repository:
                if repository is None:
                    break
                self._last_served[service, repository.case.id] = next(self._lease_counter)
                if repository.is_open and not self._must_wait(repository, service):
                    case_limit = math.ceil((limit - len(leased)) / case_count)
                    leased += _start_jobs(repository, is_due, case_limit, owner, lease_seconds)
        return leased

    def list_services_with_waiting_jobs(self) -> set[str]:
        """Return the services for which `lease_jobs` may find a job. This takes no lock."""
        [has_waiting_jobs] = self._fetch_all(self._waiting_query)
        return set(itertools.compress(self.services, has_waiting_jobs))

    def _list_cases_with_work(
        self,
        connection: sa.Connection,
        service: str,
        is_due: Condition,
        excluded_case_uids: Collection[str],
    ) -> list[int]:
        """Return case ids, by fewest leased jobs and then by least recently served."""
        in_case = jobs.c.case_id == cases.c.id
        count = sa.select(sa.func.count()).where(in_case, jobs.c.service == service, _IS_LEASED)
        statement = sa.select(cases.c.id, count.scalar_subquery()).where(
            _build_open_case_filter(),
            cases.c.uid.not_in(list(excluded_case_uids)),
            sa.exists().where(in_case, is_due),
            *(~condition for condition in self._wait_conditions[service]),
        )
        priorities = [
            (leased_count, self._last_served.get((service, case_id), 0), case_id)
            for case_id, leased_count in connection.execute(statement)
        ]
        return [case_id for *_, case_id in sorted(priorities)]

    def _must_wait(self, repository: CaseRepository, service: str) -> bool:
        if not (conditions := self._wait_conditions[service]):
            return False
        statement = sa.select(1).where(cases.c.id == repository.case.id, sa.or_(*conditions))
        return bool(repository.connection.scalar(statement))

    def claim_job(self, job_id: int, lease: str, worker: str, lease_seconds: float = 0) -> bool:
        """Assign a leased job to `worker`, or renew that worker's lease."""
        statement = jobs.update().where(
            jobs.c.id == job_id, jobs.c.lease == lease, _IS_LEASED, jobs.c.worker.in_(["", worker])
        )
        due_at = clock.compute_deadline_us(lease_seconds or self.lease_seconds)
        with self.resources.database.begin_write() as connection:
            return bool(connection.execute(statement.values(worker=worker, due_at=due_at)).rowcount)

    def complete_job(self, result: v1.JobResult) -> bool:
        """Apply `result`, which may be a duplicate. Return True if the job failed permanently."""
        job = result.job
        if not _LEASE_PATTERN.fullmatch(job.lease):
            return False
        with bind_log_context(case=job.case_uid, recording=job.recording_id, job=job.id):
            try:
                return self._apply_result(result)
            except attempts.CORRUPT_DATA_ERRORS:
                _logger.exception("A job's output cannot be used")
                failure = v1.Failure(message="Its worker's output cannot be used.", retryable=True)
                return self._apply_result(v1.JobResult(job=job, failure=failure))

    def _apply_result(self, result: v1.JobResult) -> bool:
        has_lease = (jobs.c.id == result.job.id) & (jobs.c.lease == result.job.lease)
        is_its_case = cases.c.uid == result.job.case_uid
        with self.resources.lock_selected_case(lambda connection: is_its_case) as repository:
            if repository is None:
                return False
            job = repository.find_row(jobs, has_lease)
            if job is None or repository.case.state == v1.Case.STATE_ERASED:
                attempts.discard_job_outputs(repository, result.job)
            elif not repository.is_open:
                backlog.requeue_leased_jobs(repository, has_lease)
            elif result.HasField("failure"):
                return attempts.record_job_failure(repository, job, result.failure)
            else:
                attempts.record_job_success(repository, job, result)
        if job is None:
            delete_due_objects(self.resources)
        return False

    def requeue_expired_jobs(self) -> list[v1.Job]:
        """Requeue jobs whose lease expired. Return those that failed instead, without tasks."""
        failed_jobs = []
        is_expired = jobs.c.due_at <= clock.get_current_time_us()
        for repository, job in self._lock_matching_jobs(_IS_LEASED, is_expired):
            if attempts.expire_job_lease(repository, job):
                failed_jobs.append(
                    v1.Job(id=job.id, case_uid=repository.case.uid, recording_id=job.recording_id)
                )
            else:
                from voxskim.infra.observability.metrics import REQUEUED_JOBS  # slow to import

                REQUEUED_JOBS.inc()
        return failed_jobs

    def release_owner_leases(self, owner: str) -> None:
        """Requeue the jobs of a terminated `owner`, without waiting for the leases to expire."""
        for repository, job in self._lock_matching_jobs(_IS_LEASED, jobs.c.owner == owner):
            backlog.requeue_leased_jobs(repository, jobs.c.id == job.id)

    def retry_failed_jobs(self, job_ids: Sequence[int] = ()) -> int:
        """Requeue the failed jobs of open cases, or only `job_ids`. Return their count."""
        where: list[Condition] = [
            jobs.c.state == JobState.FAILED,
            jobs.c.case_id.in_(sa.select(cases.c.id).where(_build_open_case_filter())),
        ]
        if job_ids:
            where.append(jobs.c.id.in_(job_ids))
        job_count = 0
        for repository, job in self._lock_matching_jobs(*where):
            attempts.requeue_failed_job(repository, job)
            job_count += 1
        return job_count

    def count_leased_jobs_by_owner(self) -> dict[str, int]:
        return self._count_jobs(jobs.c.owner, _IS_LEASED)

    def count_leased_jobs_by_service(self) -> dict[str, int]:
        return dict.fromkeys(self.services, 0) | self._count_jobs(jobs.c.service, _IS_LEASED)

    def count_unfinished_jobs_by_service(self, case_uid: str | None = None) -> dict[str, int]:
        """Count the waiting and leased jobs of open cases, or only of the case `case_uid`."""
        case_ids = sa.select(cases.c.id).where(_build_open_case_filter())
        if case_uid:
            case_ids = case_ids.where(cases.c.uid == case_uid)
        is_unfinished = jobs.c.state.in_([JobState.WAITING, JobState.LEASED])
        counts = self._count_jobs(jobs.c.service, is_unfinished, jobs.c.case_id.in_(case_ids))
        return dict.fromkeys(self.services, 0) | counts

    def _count_jobs(self, group_by: Expression, *where: Condition) -> dict[str, int]:
        statement = sa.select(group_by, sa.func.count()).where(*where).group_by(group_by)
        return dict(self._fetch_all(statement))

    def _lock_matching_jobs(self, *where: Condition) -> Iterator[tuple[CaseRepository, JobRow]]:
        """Yield the jobs that still match once their case is locked."""
        for (case_id,) in self._fetch_all(sa.select(jobs.c.case_id).where(*where).distinct()):
            with self.resources.lock_case(cases.c.id == case_id) as repository:
                if repository.case.state != v1.Case.STATE_ERASED:
                    # `claim_job` does not lock the case, so the job rows are locked too.
                    statement = repository.select(jobs).where(*where).with_for_update()
                    for job in repository.fetch_rows(statement, JobRow):
                        yield repository, job

    def _fetch_all(self, statement: Select) -> Sequence[tuple[Any, ...]]:
        with self.resources.database.begin_read() as connection:
            return connection.execute(statement).all()


def _start_jobs(
    repository: CaseRepository, is_due: Condition, limit: int, owner: str, lease_seconds: float
) -> list[v1.Job]:
    statement = repository.select(jobs).where(is_due).order_by(jobs.c.rank).limit(limit)
    started = []
    for job in repository.fetch_rows(statement, JobRow):
        if message := attempts.start_job_attempt(repository, job, owner, lease_seconds):
            started.append(message)
        # Other replicas wait for the case's lock, and so does every write by its analysts.
        if resolve_callbacks(attempts.get_job_kind(repository, job)).is_slow_to_prepare:
            break
    return started


def _build_due_filter(service: str, long_running: bool | None) -> Condition:
    is_due = sa.and_(
        jobs.c.service == service,
        jobs.c.state == JobState.WAITING,
        jobs.c.due_at <= clock.get_current_time_us(),
    )
    if long_running is None:
        return is_due
    return is_due & ((jobs.c.seconds > backlog.LONG_RECORDING_SECONDS) == long_running)


def _build_open_case_filter() -> Condition:
    is_unexpired = cases.c.expires_at > clock.get_current_time_us()
    return (cases.c.state == v1.Case.STATE_OPEN) & is_unexpired
