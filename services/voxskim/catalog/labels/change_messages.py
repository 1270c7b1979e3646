"""API messages for changes, filtered by the caller's scope."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import Label, SpeakerLabel, UnknownLabel, build_label_filter
from voxskim.catalog.db.rows import Condition, batch_ids
from voxskim.catalog.db.tables import (
    ChangeRow,
    changes,
    groups,
    recordings,
    speakers,
    turn_corrections,
    voices,
)
from voxskim.catalog.labels.change_records import (
    RANGE_KINDS,
    ChangeRecord,
    IgnoredFlagRecord,
    RangeRecord,
    RegroupRecord,
    SpeakerMergeRecord,
    TurnRecord,
    VerdictRecord,
    parse_change_record,
)
from voxskim.catalog.labels.parties import get_parties_by_label

_MAX_ENTRY_COUNT = 20
_MERGE_KINDS = (v1.Change.KIND_MERGE_SPEAKERS, v1.Change.KIND_MERGE_UNKNOWNS)


class _Entry(NamedTuple):
    recording_id: int = 0
    voice_id: int = 0
    label: Label | None = None
    verdict: v1.Change.Verdict.ValueType = v1.Change.VERDICT_UNSPECIFIED


def build_visible_change_filter(scope: AccessScope) -> Condition:
    """Supervisors see all changes. Others see their own, except those that privilege hides."""
    if not scope.hides_privileged:
        return sa.true()
    recording_id = changes.c.record["recording_id"].as_integer()
    has_visible_recording = scope.select(recordings.c.id).where(recordings.c.id == recording_id)
    is_visible = changes.c.label.not_in(scope.repository.privileged_speaker_ids_query) & (
        changes.c.kind.not_in(RANGE_KINDS) | has_visible_recording.exists()
    )
    return is_visible if scope.is_supervisor else is_visible & (changes.c.author == scope.principal)


def build_change_message(
    scope: AccessScope, change: ChangeRow, warnings: Sequence[str] = ()
) -> v1.Change:
    scope.invalidate_cache()  # the change may have withheld a recording
    record, label = parse_change_record(change), change.label
    entries, entry_count = _list_entries(scope, record)
    message = v1.Change(
        name=scope.resource_names.format_name("changes", change.id),
        kind=change.kind,
        result=scope.resource_names.format_label_name(label) if label else "",
        # A merge moves withheld voices too.
        voice_count=entry_count if change.kind in _MERGE_KINDS else change.voice_count,
        author=change.author,
        create_time=clock.to_proto_timestamp(change.created_at),
        undone=change.undone,
        entries=_build_entry_messages(scope, entries),
        entry_count=entry_count,
        result_party=_get_parties(scope, [label]).get(label),
        source_party=_get_source_party(scope, record),
        warnings=warnings,
    )
    if isinstance(record, IgnoredFlagRecord):
        message.unknown_count = len(record.unknown_numbers)
    if isinstance(record, RangeRecord):
        for start_seconds, end_seconds in record.ranges:
            message.ranges.add(start_seconds=start_seconds, end_seconds=end_seconds)
    if isinstance(record, TurnRecord):
        message.speaker_count = record.speaker_count
        is_its_row = turn_corrections.c.recording_id == record.recording_id
        is_its_row &= turn_corrections.c.change_id == change.id
        if scope.has_rows(turn_corrections, is_its_row, turn_corrections.c.pending):
            message.reason = scope.get_row(recordings, record.recording_id).reason
            message.pending = not message.reason
    return message


def _list_entries(scope: AccessScope, record: ChangeRecord) -> tuple[list[_Entry], int]:
    """Return the first visible entries of `record`, and the count of all visible ones."""
    if isinstance(record, IgnoredFlagRecord):
        numbers = record.unknown_numbers
        return [_Entry(label=UnknownLabel(n)) for n in numbers[:_MAX_ENTRY_COUNT]], len(numbers)
    visible_ids = {
        voice_id
        for batch in batch_ids(record.voice_ids)
        for voice_id in scope.list_values(voices.c.id, voices.c.id.in_(batch))
    }
    if isinstance(record, RangeRecord) and not visible_ids:
        is_visible = scope.has_rows(recordings, recordings.c.id == record.recording_id)
        return ([_Entry(record.recording_id)], 1) if is_visible else ([], 0)
    voice_ids = [voice_id for voice_id in record.voice_ids if voice_id in visible_ids]
    entries = [
        _Entry(voice.recording_id, voice.id, *_get_verdict(record, voice.id))
        if isinstance(record, VerdictRecord)
        else _Entry(voice.recording_id, voice.id, voice.label)
        for voice in scope.list_rows_by_id(voices, voice_ids[:_MAX_ENTRY_COUNT])
    ]
    return entries, len(voice_ids)


def _get_verdict(
    record: VerdictRecord, voice_id: int
) -> tuple[Label | None, v1.Change.Verdict.ValueType]:
    """A confirmation or a rejection adds one decision. Clearing adds none."""
    for decision in record.after:
        if decision.voice_id == voice_id and decision not in record.before:
            verdict = v1.Change.VERDICT_CONFIRM if decision.confirmed else v1.Change.VERDICT_REJECT
            return SpeakerLabel(decision.speaker_id), verdict
    return None, v1.Change.VERDICT_CLEAR


def _build_entry_messages(scope: AccessScope, entries: Sequence[_Entry]) -> list[v1.Change.Entry]:
    statement = scope.select(recordings.c.id, recordings.c.file)
    statement = statement.where(recordings.c.id.in_({entry.recording_id for entry in entries}))
    files = dict(scope.fetch_all(statement))
    parties = _get_parties(scope, (entry.label for entry in entries))
    format_name = scope.resource_names.format_name
    return [
        v1.Change.Entry(
            recording=format_name("recordings", entry.recording_id) if entry.recording_id else "",
            file=files.get(entry.recording_id, ""),
            voice=format_name("voices", entry.voice_id) if entry.voice_id else "",
            party=parties.get(entry.label),
            verdict=entry.verdict,
        )
        for entry in entries
    ]


def _get_source_party(scope: AccessScope, record: ChangeRecord) -> v1.Party | None:
    label: Label | None = None
    if isinstance(record, RegroupRecord):
        group = scope.find_row(groups, groups.c.id == record.source_group_id)
        label = group.label if group and group.number else None
    elif isinstance(record, SpeakerMergeRecord):
        if scope.repository.has_rows(speakers, speakers.c.id == record.source.id):
            label = SpeakerLabel(record.source.id)  # the merge was undone
        elif not (record.was_privileged and scope.hides_privileged):
            return v1.Party(display_name=record.source.display_name)
    return _get_parties(scope, [label]).get(label)


def _get_parties(
    scope: AccessScope, labels: Iterable[Label | None]
) -> dict[Label | None, v1.Party]:
    """Like `get_parties_by_label`. An unknown that has no visible voice gets no resource name."""
    parties = get_parties_by_label(scope, labels)
    for label, party in parties.items():
        if isinstance(label, UnknownLabel) and not scope.has_rows(
            voices, build_label_filter(voices.c.label, label)
        ):
            party.ClearField("name")
    return parties
