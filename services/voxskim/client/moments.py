"""Parsing of dates, and of time ranges within a recording, from user input."""

import contextlib
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from google.protobuf.timestamp_pb2 import Timestamp

from voxskim import v1
from voxskim.errors import UsageError
from voxskim.formats.exports import format_duration
from voxskim.formats.timestamps import parse_datetime

_SECONDS_PER_DAY = 86_400
_OFFSET_PATTERN = r"[0-9]+(?::[0-5]?[0-9]){0,2}(?:\.[0-9]+)?"


def to_timestamp(value: datetime) -> Timestamp:
    timestamp = Timestamp()
    timestamp.FromDatetime(value)
    return timestamp


def parse_start_time(text: str, zone: tzinfo) -> Timestamp:
    return to_timestamp(_parse_interval(text, zone)[0])


def parse_end_time(text: str, zone: tzinfo) -> Timestamp:
    """Return the first instant after the day, minute or second that `text` names."""
    return to_timestamp(_parse_interval(text, zone)[1])


def period(first: str | None, last: str | None, zone: tzinfo) -> v1.Period | None:
    """Return the period from `first` through `last` inclusive, or None if both are None."""
    start = None if first is None else parse_start_time(first, zone)
    end = None if last is None else parse_end_time(last, zone)
    if start and end and start.seconds >= end.seconds:
        raise UsageError(f"The period ends ({last}) before it starts ({first}).")
    return v1.Period(start_time=start, end_time=end) if start or end else None


def parse_time_range(text: str) -> v1.Turn:
    """Parse a range such as 1:05-1:20 or 65-80.5."""
    if not (match := re.fullmatch(f"({_OFFSET_PATTERN}) ?- ?({_OFFSET_PATTERN})", text)):
        raise UsageError(f"{text!r} is not a range. Write it like 1:05-1:20, or 65-80.5.")
    start, end = (
        sum(float(part) * 60**power for power, part in enumerate(reversed(offset.split(":"))))
        for offset in match.groups()
    )
    if start >= end:
        raise UsageError(f"The range {text} does not end after it starts.")
    return v1.Turn(start_seconds=start, end_seconds=end)


def parse_time_of_day(text: str) -> v1.TimeOfDay:
    """Parse a range of clock times such as 22:00-06:00, which excludes its end."""
    if match := re.fullmatch(r"(\d\d?)(?::([0-5]\d))? ?- ?(\d\d?)(?::([0-5]\d))?", text.strip()):
        start, end = (3600 * int(match[hour]) + 60 * int(match[hour + 1] or 0) for hour in (1, 3))
        if start != end and start < _SECONDS_PER_DAY and end <= _SECONDS_PER_DAY:
            return v1.TimeOfDay(start_seconds=start, end_seconds=end)
    raise UsageError(f"{text!r} is not a range of clock times. Write it like 22:00-06:00.")


def format_time_range(turn: v1.Turn) -> str:
    return f"{format_duration(turn.start_seconds)}-{format_duration(turn.end_seconds)}"


def _parse_interval(text: str, zone: tzinfo) -> tuple[datetime, datetime]:
    """Return the UTC start and exclusive end of the day, minute or second in `text`."""
    text = text.strip()
    try:
        if day := _parse_date(text):  # not always 24 hours long
            start, end = (datetime.combine(day + timedelta(days), time(), zone) for days in (0, 1))
            return start.astimezone(UTC), end.astimezone(UTC)
        start = parse_datetime(text, zone).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        cause = (
            str(error).partition(";")[0] if isinstance(error, ValueError) else "it is out of range"
        )
        raise UsageError(
            f"A date cannot be used: {cause}. Write it like 2026-03-25, '2026-03-25 14:30'"
            " or 2026-03-25T14:30+01:00."
        ) from None
    has_seconds = start.second or re.search(r"\d:\d\d:\d\d", text)
    return start, start + timedelta(seconds=1 if has_seconds else 60)


def _parse_date(text: str) -> date | None:
    """Return the date in `text`, or None if `text` also has a time."""
    with contextlib.suppress(ValueError):
        return date.fromisoformat(text)
    if ":" in text:
        return None
    value = parse_datetime(text, UTC)
    return value.date() if value.time() == time() else None
