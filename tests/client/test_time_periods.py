from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from voxskim import UsageError
from voxskim.client import moments
from voxskim.client.moments import parse_time_of_day


@pytest.mark.parametrize(
    ("text", "zone", "start", "end"),
    [
        ("2026-03-05", "Europe/Rome", "2026-03-04T23:00:00Z", "2026-03-05T23:00:00Z"),
        ("25/03/2026", "UTC", "2026-03-25T00:00:00Z", "2026-03-26T00:00:00Z"),
        ("5 March 2026", "Asia/Tokyo", "2026-03-04T15:00:00Z", "2026-03-05T15:00:00Z"),
        ("2026-03-29", "Europe/Rome", "2026-03-28T23:00:00Z", "2026-03-29T22:00:00Z"),  # 23 hours
        ("2026-03-08", "America/Havana", "2026-03-08T05:00:00Z", "2026-03-09T04:00:00Z"),  # no 0:00
        ("2026-03-05 00:00", "UTC", "2026-03-05T00:00:00Z", "2026-03-05T00:01:00Z"),
        ("2026-03-05T14:30+01:00", "Asia/Tokyo", "2026-03-05T13:30:00Z", "2026-03-05T13:31:00Z"),
        ("2026-03-05 14:30:00", "UTC", "2026-03-05T14:30:00Z", "2026-03-05T14:30:01Z"),
        ("2999-12-31", "UTC", "2999-12-31T00:00:00Z", "3000-01-01T00:00:00Z"),
    ],
)
def test_period_includes_its_last_day_or_time(text, zone, start, end):
    period = moments.period(text, text, ZoneInfo(zone))
    assert (period.start_time.ToJsonString(), period.end_time.ToJsonString()) == (start, end)


@pytest.mark.parametrize("text", ["01/02/2026", "2026-02-30", "2026-03", "", "soon", "9999-12-31"])
def test_invalid_date_error_shows_expected_format(text):
    with pytest.raises(UsageError, match="Write it like 2026-03-25"):
        moments.parse_end_time(text, UTC)


def test_period_rejects_end_before_start():
    with pytest.raises(UsageError, match="before it starts"):
        moments.period("2026-03-06", "2026-03-05", UTC)


def test_time_range_accepts_seconds_minutes_and_hours():
    turn = moments.parse_time_range("65.5-1:01:02")
    assert (turn.start_seconds, turn.end_seconds) == (65.5, 3662)
    for text in ("5", "1:99-2:00", "9-3"):
        with pytest.raises(UsageError):
            moments.parse_time_range(text)


def test_time_of_day_range_is_parsed_or_rejected():
    time_of_day = parse_time_of_day("22:30 - 6")
    assert (time_of_day.start_seconds, time_of_day.end_seconds) == (81_000, 21_600)
    for text in ("22:00", "9-9", "24:00-1:00", "1:60-2:00"):
        with pytest.raises(UsageError, match=f"'{text}' is not a range"):
            parse_time_of_day(text)
