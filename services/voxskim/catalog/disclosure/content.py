"""Loading what may be disclosed of each recording. Writers read nothing else of a case's rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import NoteRow, RecordingRow, RedactionRow, notes, recordings
from voxskim.catalog.disclosure.redacting import (
    TimeRange,
    merge_ranges,
    redact_transcript,
    redact_voices,
)
from voxskim.catalog.recordings.messages import build_note_message, build_recording_messages
from voxskim.catalog.recordings.redactions import index_applicable_redactions
from voxskim.catalog.search.planning import authorize_privileged_export
from voxskim.catalog.transcripts.messages import build_transcript_message

_BATCH_SIZE = 50  # recordings whose transcripts are in memory at once


@dataclass(frozen=True)
class WithheldRecording:
    id: int
    reason: str


@dataclass(frozen=True)
class DisclosedRecording:
    """`message` and `transcript` are already redacted. The audio and the originals are not."""

    row: RecordingRow
    audio_row: RecordingRow  # `row`, or the recording that it duplicates
    message: v1.Recording
    redactions: Sequence[RedactionRow]  # in the time base of `audio_row`
    transcript: v1.Transcript | None
    notes: list[v1.Note] = field(default_factory=list)

    @property
    def redacted_ranges(self) -> list[TimeRange]:
        return merge_ranges((row.start_seconds, row.end_seconds) for row in self.redactions)


def iter_disclosures(
    context: RpcContext,
    recording_ids: Iterable[int],
    include_privileged: bool,
    include_notes: bool = False,
) -> Iterator[DisclosedRecording | WithheldRecording]:
    """Yield one item for each id. Each batch is authorized and read again in its own snapshot."""
    for batch in batched(recording_ids, _BATCH_SIZE, strict=False):
        with context.open_read_scope() as scope:
            authorize_privileged_export(scope, include_privileged)
            items = _load_batch(scope, batch, include_privileged, include_notes)
        yield from items  # outside the scope, so that a slow client holds no snapshot open


def _load_batch(
    caller_scope: AccessScope,
    recording_ids: Sequence[int],
    include_privileged: bool,
    include_notes: bool,
) -> list[DisclosedRecording | WithheldRecording]:
    repository, scope = caller_scope.repository, caller_scope
    if not include_privileged:  # the recipient gets only what a viewer may read and hear
        scope = AccessScope(repository, caller_scope.principal, {v1.ROLE_VIEWER})
    rows = caller_scope.list_rows_by_id(recordings, recording_ids)
    primaries = repository.index_rows_by_id(
        recordings, {row.duplicate_of for row in rows if row.duplicate_of}
    )
    audio_rows = {row.id: primaries.get(row.duplicate_of or 0, row) for row in rows}
    redactions_by_id = index_applicable_redactions(repository, list(audio_rows.values()))
    unchecked_call_ids = _list_unchecked_call_ids(scope, list(audio_rows.values()))

    reasons = dict.fromkeys(recording_ids, "It became unavailable during the export.")
    disclosed_rows = []
    for row in rows:
        audio_row = audio_rows[row.id]
        if (row.withheld or audio_row.withheld) and not include_privileged:
            reasons[row.id] = "It is privileged."
        elif audio_row.state == v1.Recording.STATE_HELD:
            reasons[row.id] = "It is outside the case's authority, and has not been released."
        elif audio_row.call_id in unchecked_call_ids:
            reasons[row.id] = "It has not been analyzed far enough to be disclosed."
        elif audio_row.id in redactions_by_id and not audio_row.channels:
            reasons[row.id] = "Its call has a redaction, and its audio is not decoded."
        else:
            disclosed_rows.append(row)

    notes_by_id = _index_notes(scope, disclosed_rows) if include_notes else {}
    disclosed = {}
    messages = build_recording_messages(scope, disclosed_rows)
    for row, message in zip(disclosed_rows, messages, strict=True):
        transcript = build_transcript_message(scope, row) if row.transcribed else None
        redactions = redactions_by_id.get(audio_rows[row.id].id, [])
        item = DisclosedRecording(row, audio_rows[row.id], message, redactions, transcript)
        if redactions:
            redact_voices(message, item.redacted_ranges)
            if transcript:
                redact_transcript(transcript, item.redacted_ranges)
        if include_notes and not redactions:  # free text may quote a redacted range
            item.notes.extend(
                build_note_message(scope, note) for note in notes_by_id.get(row.id, ())
            )
        else:
            message.metadata.ClearField("tags")
            message.metadata.ClearField("fields")
        disclosed[row.id] = item
    return [
        disclosed.get(recording_id) or WithheldRecording(recording_id, reasons[recording_id])
        for recording_id in recording_ids
    ]


def _list_unchecked_call_ids(scope: AccessScope, rows: Sequence[RecordingRow]) -> set[int | None]:
    """Return the calls of `rows` in which a privileged speaker may yet be recognized."""
    if (is_checked := scope.build_playable_filter()) is None:
        return set()
    is_row = recordings.c.id.in_([row.id for row in rows])
    is_pending_leg = recordings.c.call_id.in_({row.call_id for row in rows}) & (
        recordings.c.state == v1.Recording.STATE_PENDING
    )
    return set(
        scope.list_values(
            recordings.c.call_id, is_row | is_pending_leg, ~recordings.c.enrollment, ~is_checked
        )
    )


def _index_notes(scope: AccessScope, rows: Sequence[RecordingRow]) -> dict[int, list[NoteRow]]:
    notes_by_id = defaultdict[int, list[NoteRow]](list)
    for note in scope.list_rows(notes, notes.c.recording_id.in_([row.id for row in rows])):
        notes_by_id[note.recording_id].append(note)
    return notes_by_id
