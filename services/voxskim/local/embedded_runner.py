"""Leases jobs directly from the catalog's table, and runs them in worker processes."""

import errno
import logging
import math
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Self

from sqlalchemy.exc import OperationalError

from voxskim import v1
from voxskim.catalog.service import Catalog
from voxskim.errors import ModelsUnavailableError, VoxskimError
from voxskim.infra.process_pool import WorkerPool
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.local.instance_lock import InstanceLock
from voxskim.workers.dispatch import run_job
from voxskim.workers.failures import build_failure_result
from voxskim.workers.registry import JOB_KINDS, list_services_by_priority
from voxskim.workers.training.fanout import map_with_ray_offload

STORAGE_ERRORS = OSError, OperationalError
_JOB_NICENESS = 5  # below direct calls
_LEASE_SECONDS = 7 * 86_400  # the instance lock, not the lease, shows whether an owner is alive
_RECLAIM_INTERVAL_SECONDS = 2.0
_POLL_INTERVAL_SECONDS = 0.5  # for other instances' jobs, and for jobs in backoff
_BLOCKED_RETRY_SECONDS = 60
_DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_REQUIRED_SERVICES = {kind.service for kind in JOB_KINDS.values() if not kind.is_optional}
_OPTIONAL_TASKS = {kind.task_field for kind in JOB_KINDS.values() if kind.is_optional}
_log = logging.getLogger(__name__)


class EmbeddedJobRunner:
    def __init__(
        self,
        catalog: Catalog,
        store: ObjectStore,
        instance_lock: InstanceLock,
        worker_count: int | None,
    ) -> None:
        self._catalog, self._store, self._instance_lock = catalog, store, instance_lock
        self._pool = WorkerPool(worker_count, nice=_JOB_NICENESS)
        self._running_jobs: dict[Future[v1.JobResult], v1.Job] = {}
        self._blocked_cases: dict[str, VoxskimError] = {}  # by uid: missing models or disk space
        self._last_block_time = self._last_reclaim_time = 0.0
        self._loop_error: Exception | None = None
        self._is_stopping = False
        self._wake_event, self._idle_condition = threading.Event(), threading.Condition()
        self._thread = threading.Thread(target=self._run_loop, name="voxskim-runner")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopping = True
        self.notify_work_available()
        self._thread.join()
        self._pool.kill()
        if self._running_jobs or self._blocked_cases or self._loop_error:
            with suppress(*STORAGE_ERRORS):  # the next instance repeats this
                self._catalog.job_queue.release_owner_leases(self._instance_lock.name)
                self._catalog.run_maintenance()  # a killed job may have written to an erased case

    def notify_work_available(self, *_: object) -> None:
        self._wake_event.set()

    def wait_until_idle(self, timeout_seconds: float | None, case_uid: str | None) -> bool:
        deadline = time.monotonic() + (math.inf if timeout_seconds is None else timeout_seconds)
        with self._idle_condition:
            while any(self._catalog.job_queue.count_unfinished_jobs_by_service(case_uid).values()):
                if self._loop_error:
                    raise _build_storage_error(self._loop_error)
                for blocked_uid, error in list(self._blocked_cases.items()):
                    if case_uid in (None, blocked_uid):
                        raise error
                if (remaining_seconds := deadline - time.monotonic()) <= 0:
                    return False
                self._idle_condition.wait(min(remaining_seconds, _POLL_INTERVAL_SECONDS))
        return True

    def reclaim_orphaned_jobs(self) -> None:
        """Requeue the jobs of instances that have exited, and run the catalog's maintenance."""
        self._last_reclaim_time = time.monotonic()
        lock, job_queue = self._instance_lock, self._catalog.job_queue
        owners = {*lock.list_other_instances(), *job_queue.count_leased_jobs_by_owner()}
        for owner in owners - {lock.name}:
            if not (owner_lock := InstanceLock(lock.directory, owner)).is_held():
                job_queue.release_owner_leases(owner)
                owner_lock.remove_files()
        self._catalog.run_maintenance()

    def _run_loop(self) -> None:
        while not self._is_stopping:
            self._wake_event.clear()
            try:
                self._run_iteration()
                self._loop_error = None
            except Exception as error:  # such as a full disk: the next iteration retries
                if not self._loop_error:
                    _log.error("jobs are held up by a %s", type(error).__name__)
                self._loop_error = error
            if not self._running_jobs:
                with self._idle_condition:
                    self._idle_condition.notify_all()
            self._wake_event.wait(_POLL_INTERVAL_SECONDS)

    def _run_iteration(self) -> None:
        for future in [future for future in self._running_jobs if future.done()]:
            self._complete_job(self._running_jobs[future], future)
            del self._running_jobs[future]
        now = time.monotonic()
        if now > self._last_reclaim_time + _RECLAIM_INTERVAL_SECONDS:
            self.reclaim_orphaned_jobs()
        is_retry_due = now > self._last_block_time + _BLOCKED_RETRY_SECONDS
        if self._blocked_cases and is_retry_due and not self._running_jobs:
            self._catalog.job_queue.release_owner_leases(self._instance_lock.name)
            self._blocked_cases = {}
        self._start_jobs()

    def _start_jobs(self) -> None:
        """Lease before submitting, so that the cores are divided among all the leased jobs."""
        leased_jobs = list(self._running_jobs.values())
        try:
            while job := self._lease_job(leased_jobs):
                leased_jobs.append(job)
        finally:
            for job in leased_jobs[len(self._running_jobs) :]:
                self._submit_job(job, max(self._pool.worker_count // len(leased_jobs), 1))

    def _lease_job(self, leased_jobs: list[v1.Job]) -> v1.Job | None:
        """The last free worker takes a long recording only if no short one is waiting.

        Optional jobs come last. They leave one of several workers free for work that arrives later.
        """
        if not (waiting_services := self._catalog.job_queue.list_services_with_waiting_jobs()):
            return None  # before counting the cores, which is slow the first time
        worker_count = self._pool.worker_count
        # The limit is one more job than workers, so that none idles while a result is applied.
        if len(leased_jobs) > worker_count:
            return None
        long_job_count = sum(job.long_running for job in leased_jobs)
        lengths = (False, True) if long_job_count + 1 >= worker_count else (None,)
        services = [name for name in list_services_by_priority() if name in waiting_services]
        required_services = [name for name in services if name in _REQUIRED_SERVICES]
        candidates: list[tuple[bool | None, str]] = list(product(lengths, required_services))
        optional_count = sum(job.WhichOneof("task") in _OPTIONAL_TASKS for job in leased_jobs)
        if len(leased_jobs) < worker_count and optional_count < max(worker_count - 1, 1):
            candidates += [(None, name) for name in services if name not in _REQUIRED_SERVICES]
        for long_running, service in candidates:
            if jobs := self._catalog.job_queue.lease_jobs(
                service,
                1,
                owner=self._instance_lock.name,
                lease_seconds=_LEASE_SECONDS,
                long_running=long_running,
                excluded_case_uids=self._blocked_cases,
            ):
                return jobs[0]
        return None

    def _submit_job(self, job: v1.Job, core_count: int) -> None:
        map_function = partial(map_with_ray_offload, core_count=self._pool.worker_count)
        future = self._pool.submit(run_job, job, self._store, map_function, core_count)
        self._running_jobs[future] = job
        future.add_done_callback(self.notify_work_available)

    def _complete_job(self, job: v1.Job, future: Future[v1.JobResult]) -> None:
        job_queue = self._catalog.job_queue
        try:
            job_queue.complete_job(future.result())
        except Exception as error:
            is_disk_full = getattr(error, "errno", 0) in _DISK_FULL_ERRNOS
            if is_disk_full or isinstance(error, OperationalError):
                self._block_case(job.case_uid, _build_storage_error(error))
            elif isinstance(error, ModelsUnavailableError):
                self._block_case(job.case_uid, error)
            else:
                job_queue.complete_job(build_failure_result(job, error))

    def _block_case(self, case_uid: str, error: VoxskimError) -> None:
        """Suspend a case's jobs at no cost in attempts: `error` is the machine's, not the job's."""
        self._blocked_cases[case_uid], self._last_block_time = error, time.monotonic()


def _build_storage_error(error: Exception) -> VoxskimError:
    cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or repr(error)
    return VoxskimError(
        f"The work cannot go on: {cause}. If the disk is full, free some space and try again."
    )
