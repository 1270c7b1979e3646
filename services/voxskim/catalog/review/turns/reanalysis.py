"""The analyze job's callbacks, and running that job again for a stated number of people."""

from collections.abc import Collection
from dataclasses import replace
from typing import cast

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.db.tables import (
    ChangeRow,
    JobRow,
    RecordingRow,
    TurnCorrectionRow,
    changes,
    decisions,
    jobs,
    recording_stages,
    recordings,
    turn_corrections,
    voices,
)
from voxskim.catalog.errors import FailedPreconditionError
from voxskim.catalog.jobs import backlog, stages
from voxskim.catalog.jobs.callbacks import EMPTY_PLAN, JobCallbacks, JobPlan
from voxskim.catalog.jobs.kind_names import ANALYZE
from voxskim.catalog.labels.change_records import TurnRecord, insert_change, parse_change_record
from voxskim.catalog.labels.privilege import preserve_speaker_privilege
from voxskim.catalog.recordings.jobs import set_task_object_keys, store_job_voices
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.review.turns.corrections import apply_turn_plan
from voxskim.catalog.review.turns.plans import Layout, VoiceTurns, plan_reanalysis
from voxskim.catalog.review.turns.storage import invalidate_voiceprints, load_layout
from voxskim.speech.serialization import deserialize_voices
from voxskim.speech.turn_ranges import Turns, intersect_turns, unite_turns
from voxskim.speech.voice import Turn


def find_pending_correction(
    repository: CaseRepository, recording_id: int
) -> TurnCorrectionRow | None:
    return repository.find_row(
        turn_corrections,
        turn_corrections.c.recording_id == recording_id,
        turn_corrections.c.pending,
    )


def request_reanalysis(repository: CaseRepository, record: TurnRecord, author: str) -> ChangeRow:
    """Enqueue the job that divides the speech of `record.voice_ids` among its `speaker_count`."""
    recording_id, layout = record.recording_id, load_layout(repository, record.recording_id)
    locked_turns = _load_locked_turns(repository, recording_id, layout, record.voice_ids)
    if all(turns == layout[voice_id].turns for voice_id, turns in locked_turns.items()):
        raise FailedPreconditionError(
            "No speech is left to divide: confirmed voices and corrected turns stay as they are."
            " Assign the ranges by hand, or first clear the decision or undo the correction."
        )
    speaker_count = _count_people(repository, record)
    if speaker_count < max(locked_count := sum(map(bool, locked_turns.values())), 1):
        fixed_count = locked_count + record.speaker_count - speaker_count
        raise FailedPreconditionError(
            f"speaker_count is {record.speaker_count}, which is too few: {fixed_count} of the"
            " recording's voices are confirmed, corrected or erased, and they stay."
        )
    preserve_speaker_privilege(repository, recording_id)
    change = insert_change(repository, record, author)
    repository.insert_rows(
        turn_corrections, [{"recording_id": recording_id, "change_id": change.id, "pending": True}]
    )
    stages.reset_stages(repository, [ANALYZE], recording_stages.c.recording_id == recording_id)
    invalidate_voiceprints(repository, recording_id)
    return change


def cancel_reanalysis(repository: CaseRepository, recording_id: int) -> None:
    """Give up a waiting, running or failed reanalysis. The recording keeps its turns."""
    backlog.cancel_jobs(repository, jobs.c.kind == ANALYZE, jobs.c.recording_id == recording_id)
    stages.complete_stages(repository, recording_id, [ANALYZE])


def _count_people(repository: CaseRepository, record: TurnRecord) -> int:
    """The count for a whole recording includes its erased voices, which are not divided."""
    if record.kind != v1.Change.KIND_REANALYZE:
        return record.speaker_count
    return record.speaker_count - repository.count_rows(
        voices,
        voices.c.recording_id == record.recording_id,
        voices.c.state == v1.Voice.STATE_ERASED,
    )


def _load_locked_turns(
    repository: CaseRepository, recording_id: int, layout: Layout, voice_ids: Collection[int]
) -> dict[int, Turns]:
    """Return the turns that analysts assigned or confirmed, for each of `voice_ids` in `layout`."""
    confirmed_ids = repository.list_values(
        decisions.c.voice_id, decisions.c.recording_id == recording_id, decisions.c.confirmed
    )
    locks_by_correction = repository.list_values(
        turn_corrections.c.locked_turns, turn_corrections.c.recording_id == recording_id
    )
    locks = [lock for correction_locks in locks_by_correction for lock in correction_locks]
    return {
        voice_id: voice.turns
        if voice_id in confirmed_ids
        else intersect_turns(
            voice.turns, (Turn(*lock[1:]) for lock in locks if lock[0] == voice_id)
        )
        for voice_id, voice in layout.items()
        if voice_id in voice_ids
    }


def _get_pending_change(repository: CaseRepository, recording: RecordingRow) -> ChangeRow | None:
    if not recording.voices_key:  # its first analysis
        return None
    correction = find_pending_correction(repository, recording.id)
    return repository.get_row(changes, correction.change_id) if correction else None


def _prepare_analyze_task(repository: CaseRepository, job: JobRow, message: v1.Job) -> JobPlan:
    task = message.analyze
    set_task_object_keys(repository, message, task)
    recording = repository.get_row(recordings, job.recording_id)
    task.enrollment = recording.enrollment
    if change := _get_pending_change(repository, recording):
        record = cast(TurnRecord, parse_change_record(change))
        task.previous_key = repository.build_object_key(recording.voices_key or "")
        task.speaker_count = max(_count_people(repository, record), 1)
        task.positions.extend(
            repository.list_values(voices.c.position, voices.c.id.in_(record.voice_ids))
        )
    return EMPTY_PLAN


def _apply_analyze_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    recording = repository.get_row(recordings, job.recording_id)
    if not (change := _get_pending_change(repository, recording)):
        store_job_voices(repository, job, recording)
        return
    record = cast(TurnRecord, parse_change_record(change))
    output_key = keys.build_voices_key(recording.id, job.lease)
    clusters = deserialize_voices(repository.store.get(repository.build_object_key(output_key)))
    repository.schedule_deletion(keys.get_parent_prefix(output_key))
    layout = load_layout(repository, recording.id)
    plan = plan_reanalysis(
        layout,
        _load_locked_turns(repository, recording.id, layout, record.voice_ids),
        [VoiceTurns(unite_turns(cluster.turns), cluster.channel) for cluster in clusters],
        allocate_id=lambda: repository.allocate_ids(voices.name),
    )
    record = replace(record, voice_ids=plan.list_affected_ids())
    repository.update_rows(
        changes,
        changes.c.id == change.id,
        record=record.to_json(),
        voice_count=len(record.voice_ids),
    )
    repository.delete_rows(
        turn_corrections,
        turn_corrections.c.recording_id == recording.id,
        turn_corrections.c.change_id == change.id,
    )
    stages.complete_stages(repository, recording.id, [ANALYZE])
    apply_turn_plan(repository, recording, plan, change.id)


ANALYZE_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_analyze_task, apply_result=_apply_analyze_result
)
