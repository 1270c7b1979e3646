"""The state of each recording for each job kind with `is_recording_stage`.

Without a row in `recording_stages`, a required stage is pending and an optional stage has not been
requested. A pending stage has a job once its prerequisites are done, unless the recording is held
or a duplicate.

The required stages determine `recordings.state`: labelled when all are done, failed when one has
failed. An optional stage never changes it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.db.rows import CaseReader, Condition, batch_ids, build_id_filter
from voxskim.catalog.db.tables import (
    JobRow,
    JobState,
    RecordingRow,
    StageState,
    jobs,
    recording_stages,
    recordings,
    samples,
)
from voxskim.catalog.jobs import backlog
from voxskim.catalog.jobs.callbacks import resolve_callbacks
from voxskim.catalog.jobs.kind_names import RESCORE, SCORE
from voxskim.catalog.jobs.model_invalidation import enqueue_recording_sample_jobs
from voxskim.catalog.resources import CaseRepository
from voxskim.infra.job_kind import JobKind

type StageStates = dict[str, StageState]
"""The stored states of one recording, by kind."""

_UNPROCESSED_STATES = v1.Recording.STATE_HELD, v1.Recording.STATE_DUPLICATE
_PENDING_RECORDING_VALUES = {"state": v1.Recording.STATE_PENDING, "reason": ""}
_LABELLED_RECORDING_VALUES = {"state": v1.Recording.STATE_LABELLED, "reason": ""}


def is_stage_done(reader: CaseReader, recording_id: int, kind: str) -> bool:
    return reader.has_rows(
        recording_stages,
        recording_stages.c.recording_id == recording_id,
        recording_stages.c.kind == kind,
        recording_stages.c.state == StageState.DONE,
    )


def build_stage_done_filter(kind: str) -> Condition:
    """Return the condition on `recordings` that the stage `kind` is done."""
    stage = recording_stages.alias().c  # the enclosing statement may use the table too
    return sa.exists().where(
        stage.case_id == recordings.c.case_id,
        stage.recording_id == recordings.c.id,
        stage.kind == kind,
        stage.state == StageState.DONE,
    )


def complete_stages(
    repository: CaseRepository, recording_id: int, kinds: Collection[str], **values: object
) -> None:
    """Mark `kinds` as done, set the recording's column `values`, and enqueue what is now ready."""
    states = _load_states(repository, [recording_id])[recording_id]
    if not states.keys().isdisjoint(kinds):
        reset_stages(repository, kinds, recording_stages.c.recording_id == recording_id)
    _insert_states(repository, [recording_id], kinds, StageState.DONE)
    states |= dict.fromkeys(kinds, StageState.DONE)

    required_kinds = _list_required_kinds(repository)
    if any(kind in required_kinds for kind in kinds):
        is_labelled = all(states.get(kind) == StageState.DONE for kind in required_kinds)
        values |= _LABELLED_RECORDING_VALUES if is_labelled else _PENDING_RECORDING_VALUES
    recording = _update_recording(repository, recording_id, values)
    if not recording.enrollment:
        automatic_kinds = _list_automatic_kinds(repository, states)
        _insert_states(repository, [recording_id], automatic_kinds, StageState.PENDING)
        states |= dict.fromkeys(automatic_kinds, StageState.PENDING)
    _enqueue_stage_jobs(repository, [recording], {recording_id: states})


def fail_stage(repository: CaseRepository, recording_id: int, kind: str, reason: str) -> None:
    reset_stages(repository, [kind], recording_stages.c.recording_id == recording_id)
    _insert_states(repository, [recording_id], [kind], StageState.FAILED, reason)
    if not repository.resources.job_kinds[kind].is_optional:
        values = {"state": v1.Recording.STATE_FAILED, "reason": reason}
        _update_recording(repository, recording_id, values)
        enqueue_recording_sample_jobs(repository, recording_id)
        # Its preparation updates the case's statistics, which may have waited for this recording.
        backlog.enqueue_job(repository, RESCORE)


def retry_stage(repository: CaseRepository, recording_id: int, kind: str) -> None:
    if repository.resources.job_kinds[kind].is_optional:
        request_stage(repository, kind, recordings.c.id == recording_id)
    else:
        resume_recording(repository, recording_id)


def request_stage(repository: CaseRepository, kind: str, *where: Condition) -> None:
    """Make an optional stage pending for the matching recordings, even if it is done or failed."""
    if not repository.resources.job_kinds[kind].is_optional:
        raise ValueError(f"the job kind {kind!r} is not optional")
    for batch in batch_ids(repository.list_values(recordings.c.id, *where)):
        reset_stages(repository, [kind], build_id_filter(recording_stages.c.recording_id, batch))
        _insert_states(repository, batch, [kind], StageState.PENDING)
        enqueue_ready_stages(repository, build_id_filter(recordings.c.id, batch))


def reset_stages(repository: CaseRepository, kinds: Collection[str], *where: Condition) -> None:
    """Delete the states of `kinds`, in the rows of `recording_stages` that match `where`."""
    repository.delete_rows(recording_stages, recording_stages.c.kind.in_(kinds), *where)


def resume_recording(
    repository: CaseRepository, recording_id: int, urgent: bool = False, **values: object
) -> None:
    """Make a new, held or failed recording pending, set its `values`, and enqueue ready stages."""
    recording = _update_recording(repository, recording_id, values | _PENDING_RECORDING_VALUES)
    if states := _load_states(repository, [recording_id]):
        _reset_stages_for_resume(repository, [recording_id])
        states = _load_states(repository, [recording_id])
    _enqueue_stage_jobs(repository, [recording], states, urgent)


def resume_recordings(repository: CaseRepository, *where: Condition) -> None:
    """Like `resume_recording`, in bulk. Those with samples are urgent: training waits for them."""
    where = (recordings.c.state != v1.Recording.STATE_DUPLICATE, *where)
    has_samples = recordings.c.id.in_(repository.select(samples.c.recording_id))
    for condition, urgent in ((has_samples, True), (~has_samples, False)):
        for batch in batch_ids(repository.list_values(recordings.c.id, condition, *where)):
            in_batch = build_id_filter(recordings.c.id, batch)
            repository.update_rows(recordings, in_batch, **_PENDING_RECORDING_VALUES)
            _reset_stages_for_resume(repository, batch)
            rows = repository.list_rows(recordings, in_batch)
            _enqueue_stage_jobs(repository, rows, _load_states(repository, batch), urgent)


def enqueue_ready_stages(repository: CaseRepository, *where: Condition) -> None:
    """Enqueue the requested optional stages of the matching recordings that lack a job."""
    requested = repository.select(recording_stages.c.recording_id).where(
        recording_stages.c.recording_id == recordings.c.id,
        recording_stages.c.state == StageState.PENDING,
    )
    for batch in batch_ids(repository.list_values(recordings.c.id, requested.exists(), *where)):
        rows = repository.list_rows(recordings, build_id_filter(recordings.c.id, batch))
        _enqueue_stage_jobs(repository, rows, _load_states(repository, batch))


def _reset_stages_for_resume(repository: CaseRepository, recording_ids: Sequence[int]) -> None:
    """Reset failed required stages. Reset scoring too: rescoring skipped these recordings."""
    reset_stages(
        repository,
        _list_required_kinds(repository),
        build_id_filter(recording_stages.c.recording_id, recording_ids),
        (recording_stages.c.state == StageState.FAILED) | (recording_stages.c.kind == SCORE),
    )


def _enqueue_stage_jobs(
    repository: CaseRepository,
    recording_rows: Sequence[RecordingRow],
    states_by_recording: Mapping[int, StageStates],
    urgent: bool = False,
) -> None:
    """Give each ready stage a job. A waiting or leased job is left as it is."""
    ready_stages = [
        (recording, kind)
        for recording in recording_rows
        if recording.state not in _UNPROCESSED_STATES
        for kind in repository.resources.job_kinds.values()
        if _is_stage_ready(kind, states_by_recording[recording.id])
    ]
    if not ready_stages:
        return
    recording_ids = {recording.id for recording, _ in ready_stages}
    existing_jobs = repository.fetch_rows(
        repository.select(jobs).where(build_id_filter(jobs.c.recording_id, recording_ids)), JobRow
    )
    jobs_by_stage = {(job.recording_id, job.kind): job for job in existing_jobs}
    new_jobs = []
    for recording, kind in ready_stages:
        if (job := jobs_by_stage.get((recording.id, kind.name))) is None:
            is_urgent = urgent or recording.enrollment
            new_jobs.append(backlog.build_job_values(kind, recording.id, recording, is_urgent))
        elif job.state == JobState.FAILED:
            backlog.reset_job(repository, job.id)
    repository.insert_rows(jobs, new_jobs)
    repository.has_new_jobs = True


def _is_stage_ready(kind: JobKind, states: StageStates) -> bool:
    default_state = None if kind.is_optional else StageState.PENDING
    return (
        kind.is_recording_stage
        and states.get(kind.name, default_state) == StageState.PENDING
        and all(states.get(name) == StageState.DONE for name in kind.prerequisites)
    )


def _list_required_kinds(repository: CaseRepository) -> list[str]:
    kinds = repository.resources.job_kinds.values()
    return [kind.name for kind in kinds if kind.is_recording_stage and not kind.is_optional]


def _list_automatic_kinds(repository: CaseRepository, states: StageStates) -> list[str]:
    """Return the optional stages that the case requests, that can run, and that have no state."""
    return [
        kind.name
        for kind in repository.resources.job_kinds.values()
        if kind.is_optional
        and kind.name not in states
        and _is_stage_ready(kind, {**states, kind.name: StageState.PENDING})
        and resolve_callbacks(kind).is_automatic(repository.case)
    ]


def _load_states(
    repository: CaseRepository, recording_ids: Sequence[int]
) -> defaultdict[int, StageStates]:
    states_by_recording = defaultdict[int, StageStates](dict)
    where = build_id_filter(recording_stages.c.recording_id, recording_ids)
    for stage in repository.list_rows(recording_stages, where):
        states_by_recording[stage.recording_id][stage.kind] = StageState(stage.state)
    return states_by_recording


def _insert_states(
    repository: CaseRepository,
    recording_ids: Sequence[int],
    kinds: Collection[str],
    state: StageState,
    reason: str = "",
) -> None:
    rows = [
        {"recording_id": recording_id, "kind": kind, "state": state, "reason": reason}
        for recording_id in recording_ids
        for kind in kinds
    ]
    repository.insert_rows(recording_stages, rows)


def _update_recording(
    repository: CaseRepository, recording_id: int, values: Mapping[str, object]
) -> RecordingRow:
    if not values:
        return repository.get_row(recordings, recording_id)
    statement = recordings.update().where(
        repository.build_row_filter(recordings), recordings.c.id == recording_id
    )
    result = repository.connection.execute(statement.values(dict(values)).returning(recordings))
    return RecordingRow._make(result.one())
