"""Merging one speaker into another, and restoring the merged speaker on undo."""

from collections.abc import Iterable
from dataclasses import asdict, replace

from voxskim import v1
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.tables import (
    ChangeRow,
    ScoreRow,
    SpeakerAlertRow,
    SpeakerRow,
    decisions,
    lockouts,
    samples,
    scores,
    speaker_alerts,
    speakers,
    turn_corrections,
    utterances,
)
from voxskim.catalog.db.typed_table import TypedTable
from voxskim.catalog.jobs.model_invalidation import (
    enqueue_speaker_training,
    invalidate_speaker_models,
)
from voxskim.catalog.labels import privilege
from voxskim.catalog.labels.change_records import (
    Decision,
    SpeakerMergeRecord,
    SpeakerSnapshot,
    insert_change,
)
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.speakers.decisions import (
    list_decisions,
    propagate_decisions,
    replace_decisions,
)
from voxskim.catalog.speakers.enrollment import remove_speaker
from voxskim.catalog.speakers.naming import build_speaker_name_columns


def merge_speakers(
    repository: CaseRepository, source: SpeakerRow, target: SpeakerRow, author: str
) -> ChangeRow:
    """Move the samples, decisions, alerts and privilege of `source` to `target`, and delete it."""
    sample_filter = samples.c.speaker_id == source.id
    sample_ids = repository.list_values(samples.c.id, sample_filter)
    was_privileged = privilege.is_speaker_privileged(repository, source.id)
    marked_target = was_privileged and not privilege.is_speaker_privileged(repository, target.id)
    if was_privileged:
        privilege.mark_speaker_recordings_privileged(repository, source.id)
        privilege.add_privilege_mark(repository, "speaker_id", target.id)
    repository.update_rows(samples, sample_filter, speaker_id=target.id, trained=False)
    _copy_voice_rows(repository, speaker_alerts, source.id, target.id)
    if started_watching := bool(source.watched_since and not target.watched_since):
        repository.update_rows(
            speakers, speakers.c.id == target.id, watched_since=source.watched_since
        )

    voice_ids = repository.list_values(decisions.c.voice_id, decisions.c.speaker_id == source.id)
    before = list_decisions(repository, voice_ids)
    replace_decisions(repository, voice_ids, _reassign_decisions(before, source.id, target.id))
    propagate_decisions(repository, voice_ids)
    record = SpeakerMergeRecord(
        voice_ids,
        before,
        after=list_decisions(repository, voice_ids),
        source=SpeakerSnapshot(
            source.id,
            source.display_name,
            source.former_names,
            source.role,
            source.created_at,
            source.watched_since,
        ),
        sample_ids=sample_ids,
        was_privileged=was_privileged,
        marked_target=marked_target,
        started_watching=started_watching,
    )

    # These keep the source's proposals until the new model has rescored the recordings.
    _copy_voice_rows(repository, scores, source.id, target.id)
    _copy_verification_state(repository, source.id, target.id)
    _copy_former_matches(repository, source.id, target.id)
    remove_speaker(repository, source)
    privilege.refresh_sample_privilege(repository)
    enqueue_speaker_training(repository, [target.id])
    return insert_change(repository, record, author, SpeakerLabel(target.id))


def restore_merged_speaker(
    repository: CaseRepository, record: SpeakerMergeRecord, target_id: int
) -> None:
    """Recreate `record.source` with its samples and privilege. The caller restores decisions."""
    source = record.source
    name_columns = build_speaker_name_columns(repository, source.display_name)
    repository.insert_rows(
        speakers, [name_columns | asdict(source) | {"state": v1.Speaker.STATE_EMPTY}]
    )
    _copy_verification_state(repository, target_id, source.id)
    if source.watched_since:
        _copy_voice_rows(repository, speaker_alerts, target_id, source.id)
    if record.started_watching:
        repository.update_rows(speakers, speakers.c.id == target_id, watched_since=0)
    repository.update_rows(
        samples,
        samples.c.id.in_(record.sample_ids),
        samples.c.speaker_id == target_id,
        speaker_id=source.id,
        trained=False,
    )
    if record.was_privileged:
        privilege.add_privilege_mark(repository, "speaker_id", source.id)
    if record.marked_target:
        # These keep the calls of both withheld until the source's new model has rescored them.
        _copy_voice_rows(repository, scores, target_id, source.id)
        privilege.remove_privilege_mark(repository, "speaker_id", target_id)
    privilege.refresh_sample_privilege(repository)
    invalidate_speaker_models(repository, [target_id, source.id])


def _reassign_decisions(
    before: Iterable[Decision], source_id: int, target_id: int
) -> list[Decision]:
    """If a voice has a decision on each of the two speakers, a confirmation takes precedence."""
    decisions_by_key = {}
    for decision in sorted(before, key=lambda decision: decision.confirmed):
        speaker_id = target_id if decision.speaker_id == source_id else decision.speaker_id
        decisions_by_key[decision.voice_id, speaker_id] = replace(decision, speaker_id=speaker_id)
    return list(decisions_by_key.values())


def _copy_voice_rows[RowT: (ScoreRow, SpeakerAlertRow)](
    repository: CaseRepository, table: TypedTable[RowT], source_id: int, target_id: int
) -> None:
    """Copy the rows of `source_id` for the voices that have none for `target_id`."""
    target_voice_ids = set(
        repository.list_values(table.c.voice_id, table.c.speaker_id == target_id)
    )
    copies = [
        row._replace(speaker_id=target_id)._asdict()
        for row in repository.list_rows(table, table.c.speaker_id == source_id)
        if row.voice_id not in target_voice_ids
    ]
    repository.insert_rows(table, copies)


def _copy_former_matches(repository: CaseRepository, source_id: int, target_id: int) -> None:
    """Let the privilege and the erasure of `target_id` reach the corrections of its new voices."""
    recording_ids = privilege.list_corrected_recording_ids(repository, source_id)
    in_recordings = turn_corrections.c.recording_id.in_(recording_ids)
    for row in repository.list_rows(turn_corrections, in_recordings):
        if source_id in row.speaker_ids:
            is_row = in_recordings & (turn_corrections.c.change_id == row.change_id)
            speaker_ids = sorted({*row.speaker_ids, target_id})
            repository.update_rows(turn_corrections, is_row, speaker_ids=speaker_ids)


def _copy_verification_state(repository: CaseRepository, source_id: int, target_id: int) -> None:
    """Keep a merge or its undo from lifting a lockout or admitting a replay."""
    _copy_lockout(repository, source_id, target_id)
    _copy_attempt_fingerprints(repository, source_id, target_id)


def _copy_lockout(repository: CaseRepository, source_id: int, target_id: int) -> None:
    """Give `target_id` the greater rejection count and the later expiry of the two speakers."""
    if rows := repository.list_rows(lockouts, lockouts.c.speaker_id.in_([source_id, target_id])):
        merged_row = {
            "speaker_id": target_id,
            "rejections": max(row.rejections for row in rows),
            "locked_until": max(row.locked_until for row in rows),
        }
        repository.delete_rows(lockouts, lockouts.c.speaker_id == target_id)
        repository.insert_rows(lockouts, [merged_row])


def _copy_attempt_fingerprints(repository: CaseRepository, source_id: int, target_id: int) -> None:
    """The fingerprints of samples are not copied, because verification computes them on demand."""
    existing_ids = set(
        repository.list_values(utterances.c.id, utterances.c.speaker_id == target_id)
    )
    copies = [
        utterance._replace(speaker_id=target_id)._asdict()
        for utterance in repository.list_rows(utterances, utterances.c.speaker_id == source_id)
        if not utterance.sample_id and utterance.id not in existing_ids
    ]
    repository.insert_rows(utterances, copies)
