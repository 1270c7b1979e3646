"""The conditions of a `v1.Query` on a recording's start time. One without a time meets none."""

from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.requests import parse_period_bounds
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import MICROSECONDS_PER_SECOND
from voxskim.catalog.db.rows import Condition, Expression
from voxskim.catalog.db.tables import recordings
from voxskim.catalog.errors import InvalidArgumentError

_SECONDS_PER_DAY = 86_400
_EPOCH = datetime.fromtimestamp(0, UTC)


def build_time_conditions(scope: AccessScope, query: v1.Query) -> list[Condition]:
    conditions = build_period_conditions(query.period)
    if query.HasField("time_of_day"):
        conditions += [_build_clock_condition(scope, query.time_of_day), recordings.c.day != ""]
    return conditions


def build_period_conditions(period: v1.Period) -> list[Condition]:
    start_us, end_us = parse_period_bounds(period)
    conditions: list[Condition] = []
    if start_us:
        conditions.append(recordings.c.started_at >= start_us)
    if end_us:
        conditions.append(recordings.c.started_at < end_us)
    return [*conditions, recordings.c.started_at != 0] if conditions else []


def _build_clock_condition(scope: AccessScope, time_of_day: v1.TimeOfDay) -> Condition:
    start, end = time_of_day.start_seconds, time_of_day.end_seconds
    if not (0 <= start < _SECONDS_PER_DAY and 0 <= end <= _SECONDS_PER_DAY) or start == end:
        raise InvalidArgumentError(
            f"time_of_day is {start} to {end}. It needs two different numbers of seconds, from 0"
            f" to {_SECONDS_PER_DAY:,}."
        )
    day_us = _SECONDS_PER_DAY * MICROSECONDS_PER_SECOND
    length_us = ((end - start) % _SECONDS_PER_DAY or _SECONDS_PER_DAY) * MICROSECONDS_PER_SECOND
    elapsed_us = recordings.c.started_at + _build_utc_offset_us(scope)
    elapsed_us -= start * MICROSECONDS_PER_SECOND
    return (elapsed_us % day_us + day_us) % day_us < length_us  # SQL's % can be negative


def _build_utc_offset_us(scope: AccessScope) -> Expression:
    """Return the offset of the case's zone at `started_at`. SQLite has no time zone database."""
    zone = ZoneInfo(scope.case.time_zone)

    def get_offset_seconds(epoch_seconds: int) -> int:
        offset = (_EPOCH + timedelta(seconds=epoch_seconds)).astimezone(zone).utcoffset()
        return round(offset.total_seconds()) if offset else 0

    def convert_to_us(seconds: int) -> Expression:
        return sa.literal(seconds * MICROSECONDS_PER_SECOND, sa.BigInteger)

    # Sample the UTC midnights that enclose each local day with recordings.
    days = scope.fetch_rows(scope.select(recordings.c.day).distinct(), str)
    day_numbers = [(date.fromisoformat(day) - _EPOCH.date()).days for day in days if day]
    midnights = sorted({(n + k) * _SECONDS_PER_DAY for n in day_numbers for k in (-1, 0, 1, 2)})
    previous_midnight = midnights[0] if midnights else 0
    offset, branches = get_offset_seconds(previous_midnight), []
    for midnight in midnights[1:]:
        if (next_offset := get_offset_seconds(midnight)) != offset:
            seconds = range(previous_midnight, midnight)
            index = bisect_left(seconds, True, key=lambda s: get_offset_seconds(s) == next_offset)
            is_earlier = recordings.c.started_at < convert_to_us(previous_midnight + index)
            branches.append((is_earlier, convert_to_us(offset)))
            offset = next_offset
        previous_midnight = midnight
    return sa.case(*branches, else_=convert_to_us(offset)) if branches else convert_to_us(offset)
