"""What a bundle says of one recording: its JSON, its transcript and its withholding log."""

from collections.abc import Iterator
from copy import deepcopy
from datetime import tzinfo
from typing import NamedTuple

from voxskim import v1
from voxskim.catalog.disclosure.content import DisclosedRecording
from voxskim.catalog.disclosure.redacting import REDACTED_TEXT
from voxskim.catalog.search.exports import JsonObject, build_recording_json
from voxskim.formats.admissions import format_admission
from voxskim.formats.subtitles import NOTICE_SPEAKER

# An allowlist, so that a key that is added to search results is not disclosed by accident.
_DISCLOSED_KEYS = (
    *("id", "file", "started_at", "caller", "callee", "direction", "state", "reason"),
    *("sha256", "privileged", "tags", "fields", "voices"),
)


class WithholdingEntry(NamedTuple):
    recording: int
    withheld: str
    reason: str
    start_seconds: float | None = None
    end_seconds: float | None = None


def build_recording_document(recording: DisclosedRecording, time_zone: tzinfo) -> JsonObject:
    message, row = recording.message, recording.row
    search_result = build_recording_json(message, time_zone)
    has_admission = message.HasField("admission")
    return {key: search_result[key] for key in _DISCLOSED_KEYS} | {
        "seconds": round(recording.audio_row.duration, 3),
        "second_leg_sha256": row.second_sha256 or None,
        "duplicate_of": row.duplicate_of,
        "corrected_fields": row.corrected_fields,
        "admission": format_admission(message.admission, time_zone) if has_admission else None,
        "redactions": [
            {
                "start": round(item.start_seconds, 3),
                "end": round(item.end_seconds, 3),
                "reason": item.reason,
            }
            for item in recording.redactions
        ],
        "notes": [
            {
                "author": note.author,
                "written_at": note.create_time.ToDatetime(time_zone).isoformat(timespec="seconds"),
                "text": note.text,
            }
            for note in recording.notes
        ],
    }


def add_redaction_markers(recording: DisclosedRecording) -> v1.Transcript | None:
    """Return the transcript with one marker for each range, which shows neither words nor voice."""
    if not recording.transcript:
        return None
    transcript = deepcopy(recording.transcript)
    for start, end in recording.redacted_ranges:
        transcript.segments.add(
            party=v1.Party(display_name=NOTICE_SPEAKER),
            turn=v1.Turn(start_seconds=round(start, 3), end_seconds=round(end, 3)),
            text=REDACTED_TEXT,
        )
    transcript.segments.sort(key=lambda segment: segment.turn.start_seconds)
    return transcript


def iter_redaction_entries(
    recording: DisclosedRecording, include_notes: bool
) -> Iterator[WithholdingEntry]:
    if not recording.redactions:
        return
    row = recording.row
    originals = "both originals" if row.second_original_key else "original"
    yield WithholdingEntry(row.id, originals, "A redacted copy is provided instead.")
    for item in recording.redactions:
        bounds = round(item.start_seconds, 3), round(item.end_seconds, 3)
        yield WithholdingEntry(row.id, "audio, words and turns", item.reason, *bounds)
    if include_notes:
        yield WithholdingEntry(
            row.id, "any notes, tags and fields", "They may describe a redacted range."
        )
