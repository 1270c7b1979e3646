"""Enqueueing and cancelling jobs, in the transaction whose change requires it."""

from collections.abc import Iterable

from voxskim.catalog import clock, keys
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import JobRow, JobState, RecordingRow, jobs, recordings
from voxskim.catalog.jobs.callbacks import resolve_callbacks
from voxskim.catalog.jobs.kind_names import RESCORE
from voxskim.catalog.resources import CaseRepository
from voxskim.infra.job_kind import JobKind

LONG_RECORDING_SECONDS = 600
LATE_WRITE_GRACE_SECONDS = 3600  # after this, a worker that lost its lease has stopped writing
UNLEASED_JOB_VALUES = {
    "state": JobState.WAITING,
    "due_at": 0,
    "lease": "",
    "owner": "",
    "worker": "",
}
INITIAL_JOB_VALUES = UNLEASED_JOB_VALUES | {
    "again": False,
    "failures": 0,
    "crashes": 0,
    "reason": "",
    "plan": None,
}

_ESTIMATED_BYTES_PER_SECOND = 16_000  # for the duration of a file that is not yet decoded
_URGENT_RANK_OFFSET_SECONDS = 365 * 86_400


def enqueue_job(
    repository: CaseRepository,
    kind: str,
    subject_id: int = 0,
    recording: RecordingRow | None = None,
    urgent: bool = False,
) -> None:
    """Enqueue a job. If one is leased for `kind` and `subject_id`, it runs again afterwards."""
    job = repository.find_row(jobs, jobs.c.kind == kind, jobs.c.subject_id == subject_id)
    if job is None:
        job_kind = repository.resources.job_kinds[kind]
        repository.insert_rows(jobs, [build_job_values(job_kind, subject_id, recording, urgent)])
    elif job.state == JobState.LEASED:
        repository.update_rows(jobs, jobs.c.id == job.id, again=True)
    elif job.state == JobState.FAILED:
        reset_job(repository, job.id)
    repository.has_new_jobs = True


def build_job_values(
    kind: JobKind, subject_id: int, recording: RecordingRow | None, urgent: bool
) -> dict[str, object]:
    """Return the column values of a new job."""
    audio_seconds = 0.0
    if recording and resolve_callbacks(kind).reads_audio:
        audio_seconds = recording.duration or recording.size / _ESTIMATED_BYTES_PER_SECOND
    # Short recordings overtake a long one, but only for a period equal to its duration.
    rank_offset_seconds = audio_seconds if audio_seconds > LONG_RECORDING_SECONDS else 0
    if urgent:
        rank_offset_seconds -= _URGENT_RANK_OFFSET_SECONDS
    return {
        "kind": kind.name,
        "subject_id": subject_id,
        "recording_id": recording.id if recording else 0,
        "service": kind.service,
        "seconds": audio_seconds,
        "rank": clock.compute_deadline_us(rank_offset_seconds),
    }


def reset_job(repository: CaseRepository, job_id: int) -> None:
    """Make a job due now, with no attempts counted."""
    repository.update_rows(jobs, jobs.c.id == job_id, **INITIAL_JOB_VALUES)
    repository.has_new_jobs = True


def get_rescore_batch_size(repository: CaseRepository) -> int:
    """Return the recordings per rescore job: under a second's work, or a minute's on features."""
    return 32 if repository.setup.needs_features else 4096


def enqueue_case_rescore(repository: CaseRepository) -> int:
    """Increment the case's `speaker_version`, enqueue the rescore jobs and return the version."""
    repository.update_case(speaker_version=repository.case.speaker_version + 1)
    batch_size = get_rescore_batch_size(repository)
    statement = repository.select(recordings.c.id // batch_size)
    statement = statement.where(recordings.c.scored_setup > 0).distinct()
    for batch_index in sorted(repository.connection.scalars(statement)):
        enqueue_job(repository, RESCORE, batch_index * batch_size)
    return repository.case.speaker_version


def cancel_jobs(repository: CaseRepository, *where: Condition) -> None:
    leased_jobs = repository.list_rows(jobs, jobs.c.state == JobState.LEASED, *where)
    _schedule_attempt_cleanup(repository, leased_jobs)
    repository.delete_rows(jobs, *where)


def requeue_leased_jobs(repository: CaseRepository, *where: Condition) -> None:
    """Revoke leases without counting an attempt. Results for those leases will be discarded."""
    where = (jobs.c.state == JobState.LEASED, *where)
    _schedule_attempt_cleanup(repository, repository.list_rows(jobs, *where))
    repository.has_new_jobs |= bool(repository.update_rows(jobs, *where, **UNLEASED_JOB_VALUES))


def _schedule_attempt_cleanup(repository: CaseRepository, leased_jobs: Iterable[JobRow]) -> None:
    for job in leased_jobs:
        for prefix in keys.list_attempt_prefixes(job.recording_id, job.lease):
            repository.schedule_deletion(prefix, 0, LATE_WRITE_GRACE_SECONDS)
