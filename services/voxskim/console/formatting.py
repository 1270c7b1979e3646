"""Formatting of counts and times for display."""

from datetime import tzinfo

from google.protobuf.timestamp_pb2 import Timestamp


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours, with a precision that suits its magnitude."""
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.{int(seconds < 360_000)}f} h"


def format_timestamp(
    timestamp: Timestamp, time_zone: tzinfo, time_format: str = "%Y-%m-%d %H:%M"
) -> str:
    """Format `timestamp` in `time_zone`. Return an empty string if it is unset."""
    try:
        return timestamp.ToDatetime(time_zone).strftime(time_format) if timestamp.ByteSize() else ""
    except OverflowError:  # within a day of `datetime.min` or `datetime.max`
        return timestamp.ToJsonString()


def format_inclusive_end(end: Timestamp, time_zone: tzinfo) -> str:
    """Format the last minute before the exclusive `end`, so that the date is the one entered."""
    return format_timestamp(Timestamp(seconds=end.seconds - 1), time_zone, "%Y-%m-%d %H:%M %Z")
