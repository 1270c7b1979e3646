"""Validation of the time ranges that a request selects in a recording."""

from collections.abc import Sequence

from voxskim import v1
from voxskim.catalog.db.tables import RecordingRow
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.speech.turn_ranges import Turns, unite_turns
from voxskim.speech.voice import Turn


def parse_time_ranges(recording: RecordingRow, ranges: Sequence[v1.Turn], field: str) -> Turns:
    """Return the union of `ranges`, cut at the recording's end. `field` names them in errors."""
    if not ranges:
        raise InvalidArgumentError(f"{field} is required.")
    for item in ranges:
        if not 0 <= item.start_seconds < min(item.end_seconds, recording.duration):
            raise InvalidArgumentError(
                f"The range from {item.start_seconds:g} s to {item.end_seconds:g} s is empty,"
                f" or outside the recording's {recording.duration:.1f} s."
            )
    return unite_turns(
        Turn(item.start_seconds, min(item.end_seconds, recording.duration)) for item in ranges
    )
