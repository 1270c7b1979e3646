"""Undoing a change, unless later work depends on it."""

from collections.abc import Collection, Iterable

from voxskim import v1
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import (
    ChangeRow,
    SpeakerRow,
    changes,
    decisions,
    recordings,
    samples,
    speakers,
    turn_corrections,
    voices,
)
from voxskim.catalog.errors import ConcurrentModificationError, FailedPreconditionError
from voxskim.catalog.labels.change_records import (
    ChangeRecord,
    DecisionRecord,
    IgnoredFlagRecord,
    PromotionRecord,
    RedactionRecord,
    RegroupRecord,
    SpeakerMergeRecord,
    TurnRecord,
    VerdictRecord,
)
from voxskim.catalog.labels.privilege import mark_speaker_recordings_privileged
from voxskim.catalog.recordings.erasure import delete_samples
from voxskim.catalog.recordings.redactions import set_redaction_removed
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.review.turns.corrections import restore_turn_snapshot
from voxskim.catalog.review.turns.reanalysis import cancel_reanalysis
from voxskim.catalog.review.unknowns import regroup_voices, set_ignored_flags
from voxskim.catalog.speakers.decisions import (
    list_decisions,
    propagate_decisions,
    replace_decisions,
)
from voxskim.catalog.speakers.enrollment import add_sample, remove_speaker
from voxskim.catalog.speakers.merging import restore_merged_speaker
from voxskim.catalog.transcripts.turn_snapshots import parse_turn_snapshot


def revert_change(repository: CaseRepository, change: ChangeRow, record: ChangeRecord) -> None:
    """Undo `change`, whose parsed `record` is given. Voices that were erased since are skipped."""
    if change.undone:
        raise FailedPreconditionError(f"Change {change.id} has already been undone.")
    # A correction of turns replaces voices, so it conflicts with any other change of them.
    _check_later_changes(repository, change, record, only_turns=not isinstance(record, TurnRecord))
    if isinstance(record, TurnRecord):
        _revert_turn_correction(repository, change, record)
    elif isinstance(record, RegroupRecord):
        _revert_regrouping(repository, change, record)
    elif isinstance(record, IgnoredFlagRecord):
        set_ignored_flags(repository, record.unknown_numbers, not record.ignored)
    elif isinstance(record, RedactionRecord):
        set_redaction_removed(
            repository, record.recording_id, record.redaction_id, not record.removed
        )
    elif isinstance(record, DecisionRecord):
        _revert_decisions(repository, change, record)
    repository.update_rows(changes, changes.c.id == change.id, undone=True)


def _check_later_changes(
    repository: CaseRepository, change: ChangeRow, record: ChangeRecord, only_turns: bool
) -> None:
    statement = repository.select(changes.c.record["voices"]).where(
        changes.c.id > change.id, ~changes.c.undone
    )
    if only_turns:
        statement = statement.where(
            changes.c.id.in_(repository.select(turn_corrections.c.change_id))
        )
    voice_ids = set(record.voice_ids)
    if any(voice_ids.intersection(row[0]) for row in repository.fetch_all(statement)):
        raise _build_conflict_error(change, "a later change modified the same voices")


def _revert_turn_correction(
    repository: CaseRepository, change: ChangeRow, record: TurnRecord
) -> None:
    recording_id = record.recording_id
    if repository.get_row(recordings, recording_id).state == v1.Recording.STATE_HELD:
        raise FailedPreconditionError(
            f"Recording {recording_id} is held. Release it first.", "HELD"
        )
    is_its_row = (turn_corrections.c.recording_id == recording_id) & (
        turn_corrections.c.change_id == change.id
    )
    correction = repository.find_row(turn_corrections, is_its_row)
    if correction and correction.pending:
        cancel_reanalysis(repository, recording_id)
    elif correction and correction.snapshot:
        restore_turn_snapshot(repository, record, parse_turn_snapshot(correction.snapshot))
    else:
        raise FailedPreconditionError(
            f"Cannot undo change {change.id}: speech in recording {recording_id} was erased since."
        )
    repository.delete_rows(turn_corrections, is_its_row)


def _revert_regrouping(
    repository: CaseRepository, change: ChangeRow, record: RegroupRecord
) -> None:
    group_ids_by_voice_id = {
        voice_id: group_id
        for voice_id, group_id in _load_group_ids(repository, record.voice_ids).items()
        if group_id
    }
    if any(group_id != record.target_group_id for group_id in group_ids_by_voice_id.values()):
        raise _build_conflict_error(change, "a later change moved the same voices")
    regroup_voices(
        repository, list(group_ids_by_voice_id), record.target_group_id, record.source_group_id
    )


def _revert_decisions(
    repository: CaseRepository, change: ChangeRow, record: DecisionRecord
) -> None:
    voice_ids = _load_group_ids(repository, record.voice_ids).keys()
    before = [decision for decision in record.before if decision.voice_id in voice_ids]
    after = [decision for decision in record.after if decision.voice_id in voice_ids]
    if list_decisions(repository, voice_ids) != after:
        raise _build_conflict_error(change, "a later change modified the same voices")
    if isinstance(record, SpeakerMergeRecord):
        restore_merged_speaker(repository, record, _get_result_speaker(repository, change).id)
    speaker_ids = set(repository.list_values(speakers.c.id))
    if any(decision.speaker_id not in speaker_ids for decision in before):
        raise _build_conflict_error(change, "a later change removed a speaker that it refers to")
    replace_decisions(repository, voice_ids, before)
    if isinstance(record, VerdictRecord):
        _revert_samples(repository, record, voice_ids)
    propagate_decisions(repository, voice_ids)
    if isinstance(record, PromotionRecord):
        _remove_promoted_speaker(repository, change)


def _revert_samples(
    repository: CaseRepository, record: VerdictRecord, voice_ids: Collection[int]
) -> None:
    delete_samples(repository, samples.c.id.in_([sample.id for sample in record.added_samples]))
    for sample in record.removed_samples:
        if sample.voice_id in voice_ids:
            add_sample(
                repository,
                sample.speaker_id,
                sample.recording_id,
                voice_id=sample.voice_id,
                restored_id=sample.id,
            )


def _remove_promoted_speaker(repository: CaseRepository, change: ChangeRow) -> None:
    speaker = _get_result_speaker(repository, change)
    for table in (decisions, samples):
        if repository.has_rows(table, table.c.speaker_id == speaker.id):
            raise _build_conflict_error(change, f"later work added {table.name} to its speaker")
    mark_speaker_recordings_privileged(repository, speaker.id)
    remove_speaker(repository, speaker)


def _get_result_speaker(repository: CaseRepository, change: ChangeRow) -> SpeakerRow:
    label = change.label
    if isinstance(label, SpeakerLabel) and (
        speaker := repository.find_row(speakers, speakers.c.id == label.speaker_id)
    ):
        return speaker
    raise _build_conflict_error(change, "a later change removed its speaker")


def _load_group_ids(repository: CaseRepository, voice_ids: Iterable[int]) -> dict[int, int | None]:
    """Return the group id by voice id, for those of `voice_ids` that are not erased."""
    statement = repository.select(voices.c.id, voices.c.group_id).where(
        voices.c.state != v1.Voice.STATE_ERASED
    )
    return {
        voice_id: group_id
        for batch in batch_ids(voice_ids)
        for voice_id, group_id in repository.fetch_all(statement.where(voices.c.id.in_(batch)))
    }


def _build_conflict_error(change: ChangeRow, cause: str) -> ConcurrentModificationError:
    # The later change may be hidden from the caller, so the message does not give its id.
    return ConcurrentModificationError(f"Cannot undo change {change.id}: {cause}. Undo that first.")
