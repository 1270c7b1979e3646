"""The life cycle of one attempt at a job. Every function here requires the case's lock."""

import logging
import secrets
from zipfile import BadZipFile

from sqlalchemy.exc import NoResultFound

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.db.tables import JobRow, JobState, jobs, recordings, samples, speakers
from voxskim.catalog.jobs import backlog, stages
from voxskim.catalog.jobs.callbacks import resolve_callbacks
from voxskim.catalog.resources import CaseRepository
from voxskim.infra.job_kind import JobKind

LEASE_TOKEN_BYTES = 12
CORRUPT_DATA_ERRORS = (LookupError, ValueError, EOFError, BadZipFile, NoResultFound)
"""The exceptions for a missing or malformed object or row, as opposed to an outage."""

_MAX_RETRY_DELAY_SECONDS = 60
_MAX_REASON_LENGTH = 1000
_logger = logging.getLogger(__name__)


def get_job_kind(repository: CaseRepository, job: JobRow) -> JobKind:
    return repository.resources.job_kinds[job.kind]


def start_job_attempt(
    repository: CaseRepository, job: JobRow, owner: str, lease_seconds: float
) -> v1.Job | None:
    """Lease `job` and return its message. Return None if it ended without needing a worker."""
    kind = get_job_kind(repository, job)
    message = v1.Job(
        id=job.id,
        lease=secrets.token_hex(LEASE_TOKEN_BYTES),
        attempt=job.failures + job.crashes + 1,
        last_attempt=_is_last_attempt(repository, job),
        case_uid=repository.case.uid,
        recording_id=job.recording_id,
        audio_seconds=job.seconds,
        long_running=job.seconds > backlog.LONG_RECORDING_SECONDS,
        engine=repository.engine_ref,
    )
    prepare_task = resolve_callbacks(kind).prepare_task
    try:
        plan = prepare_task(repository, job, message)
    except CORRUPT_DATA_ERRORS:  # propagating would block every job behind this one
        _logger.exception("Job %d cannot be prepared", job.id)
        failure = v1.Failure(message="What is stored for it cannot be used.")
        record_job_failure(repository, job, failure)
        return None
    if plan is None:
        repository.delete_rows(jobs, jobs.c.id == job.id)
        return None
    repository.update_rows(
        jobs,
        jobs.c.id == job.id,
        state=JobState.LEASED,
        lease=message.lease,
        owner=owner,
        again=False,
        due_at=clock.compute_deadline_us(lease_seconds),
        plan=dict(plan),
    )
    return message


def record_job_success(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    if job.again:
        backlog.reset_job(repository, job.id)
    else:
        repository.delete_rows(jobs, jobs.c.id == job.id)
    resolve_callbacks(get_job_kind(repository, job)).apply_result(repository, job, result)


def record_job_failure(repository: CaseRepository, job: JobRow, failure: v1.Failure) -> bool:
    """Count a failed attempt. Return True if the job has failed permanently."""
    is_final = not failure.retryable or _is_last_attempt(repository, job)
    due_at = clock.compute_deadline_us(min(2**job.failures, _MAX_RETRY_DELAY_SECONDS))
    reason = failure.message.replace("\0", "")[:_MAX_REASON_LENGTH] or "Its worker failed."
    return _end_attempt(repository, job, is_final, reason, failures=job.failures + 1, due_at=due_at)


def expire_job_lease(repository: CaseRepository, job: JobRow) -> bool:
    """Requeue a job whose lease expired. Return True if it has failed permanently instead.

    The attempt counts only if a worker had claimed the job.
    """
    was_claimed = bool(job.worker)
    is_final = was_claimed and _is_last_attempt(repository, job)
    crashes = job.crashes + was_claimed
    reason = f"Its worker stopped without an answer, {crashes} times."
    return _end_attempt(repository, job, is_final, reason, crashes=crashes)


def _is_last_attempt(repository: CaseRepository, job: JobRow) -> bool:
    return job.failures + job.crashes + 1 >= get_job_kind(repository, job).max_attempts


def _end_attempt(
    repository: CaseRepository, job: JobRow, is_final: bool, reason: str, **values: int
) -> bool:
    is_this_job = jobs.c.id == job.id
    backlog.requeue_leased_jobs(repository, is_this_job)
    if not is_final:
        repository.update_rows(jobs, is_this_job, **values)
        return False
    if job.again:  # its input changed during the attempt
        backlog.reset_job(repository, job.id)
        return False
    repository.update_rows(jobs, is_this_job, state=JobState.FAILED, reason=reason, **values)
    kind = get_job_kind(repository, job)
    if kind.is_recording_stage:
        stages.fail_stage(repository, job.recording_id, kind.name, reason)
    if handle_failure := resolve_callbacks(kind).handle_failure:
        handle_failure(repository, job, reason)
    return True


def requeue_failed_job(repository: CaseRepository, job: JobRow) -> None:
    backlog.reset_job(repository, job.id)
    kind = get_job_kind(repository, job)
    if kind.is_recording_stage:
        stages.retry_stage(repository, job.recording_id, kind.name)
    if handle_retry := resolve_callbacks(kind).handle_retry:
        handle_retry(repository, job)


def discard_job_outputs(repository: CaseRepository, job: v1.Job) -> None:
    """Delete an attempt's objects, except those in use because this result is a duplicate."""
    is_its_recording = recordings.c.id == job.recording_id
    if repository.case.state == v1.Case.STATE_ERASED:
        repository.schedule_deletion("")
    elif not job.recording_id:
        prefix = keys.build_models_prefix(job.lease)
        if not repository.has_rows(speakers, speakers.c.model_key.startswith(prefix)):
            repository.schedule_deletion(prefix)
    elif not repository.has_rows(recordings, is_its_recording):
        repository.schedule_deletion(keys.build_recording_prefix(job.recording_id))
    else:
        voices_key = keys.build_voices_key(job.recording_id, job.lease)
        keys_in_use = repository.list_values(recordings.c.voices_key, is_its_recording)
        keys_in_use += repository.list_values(
            samples.c.voices_key, samples.c.recording_id == job.recording_id
        )
        if voices_key not in keys_in_use:
            repository.schedule_deletion(keys.get_parent_prefix(voices_key))
    repository.schedule_deletion(keys.build_scratch_prefix(job.lease))
