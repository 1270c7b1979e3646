from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxskim.formats.timestamps import parse_datetime

ROME = ZoneInfo("Europe/Rome")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25T13:30:00Z",
        "2026-03-25 14:30",
        "2026-03-25 08:30:00 -0500",
        "2026-03-25 15:30 UTC+2",
        "2026-03-25 13:30 UTC",
        "2026/3/25 2:30 PM",
        "2026-03-25_14-30-00",
        "25.03.2026 14.30",
        "25.03.2026, 14.30.00",
        "14:30 25/03/2026",
        "Wed, 25 Mar 2026 13:30:00 GMT",
        "March 25, 2026 2:30pm",
        "25-Mar-26 14:30",
        "20260325T143000",
        "20260325143000",
        "1774445400",
        "1774445400000",
        "46106.6041666667",
    ],
)
def test_formats_of_one_timestamp_parse_equally(text):
    assert parse_datetime(text, ROME) == datetime(2026, 3, 25, 13, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("01/02/2026", "can mean 2026-01-02 or 2026-02-01"),
        ("25/03/26", "can mean 2025-03-26 or 2026-03-25"),
        ("2026-10-25 02:30", "change of the clocks"),
        ("2026-03-29 02:30", "change of the clocks"),
        ("2026-03-25 14:30 CST", "give an offset"),
        ("2026-02-30", "not a date"),
        ("2026-25-03", "not a date"),
        ("March 2026", "not a date"),
        ("25 March 14:30", "with a year"),
        ("14:30", "with a year"),
        ("########", "not a date"),
    ],
)
def test_ambiguous_or_invalid_timestamp_raises(text, message):
    with pytest.raises(ValueError, match=message):
        parse_datetime(text, ROME)


@given(
    st.datetimes(datetime.fromisoformat("1990-01-01"), datetime.fromisoformat("2060-01-01")),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y.%m.%d"]),
)
def test_date_parses_correctly_or_requires_date_order(timestamp, date_format):
    timestamp = timestamp.replace(microsecond=0, tzinfo=UTC)
    text = timestamp.strftime(f"{date_format} %H:%M:%S")
    assert parse_datetime(text, UTC, [date_format[1::3].lower()]) == timestamp
    try:
        assert parse_datetime(text, UTC) == timestamp
    except ValueError as error:
        assert "can mean" in str(error)
