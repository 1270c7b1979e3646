"""The time of a call, from a call log's date, time and zone cells."""

import functools
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from voxskim.errors import UsageError
from voxskim.formats.timestamps import load_time_zone, parse_datetime

_CLOCK_PATTERN = re.compile(
    r"(?P<hour>\d\d?)[:.h-](?P<minute>\d\d)(?:[:.m-](?P<second>\d\d)(?P<fraction>[.,]\d+)?s?)?"
    r"(?P<suffix>(?![\d/.-])\D.*|[+-]\d\d:?\d\d)?"
)
_MIDNIGHT_PATTERN = re.compile(r"[ T]+(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)$", re.IGNORECASE)
_SPREADSHEET_ZERO_DATE_PATTERN = re.compile(r"^(1899-12-3[01]|1900-01-0[01]|1970-01-01)[ T]")
_OFFSET_PATTERN = re.compile(r"(?:UTC|GMT)?([+-]?)(\d\d?)(?::?([0-5]\d))?")
# CST, BST and IST have several meanings, so they are accepted only from the delivery's own zone.
_OFFSET_HOURS = {
    **dict.fromkeys(["UTC", "GMT", "Z", "ZULU", "WET"], 0),
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
}
_REGION_ZONES = {
    **dict.fromkeys(["ET", "EASTERN", "EASTERNTIME"], "America/New_York"),
    **dict.fromkeys(["CT", "CENTRAL", "CENTRALTIME"], "America/Chicago"),
    **dict.fromkeys(["MT", "MOUNTAIN", "MOUNTAINTIME"], "America/Denver"),
    **dict.fromkeys(["PT", "PACIFIC", "PACIFICTIME"], "America/Los_Angeles"),
}


def join_date_and_time(started_at: str, date: str, time: str) -> str:
    """Return one text from the cells of these columns. Each may hold a date, a time or both."""
    if not (date or time):
        return " ".join(started_at.split())
    if started_at and date and _format_clock(started_at):
        time = started_at
    else:
        date = started_at or date
    if not (date and time):
        return " ".join((date or time).split())
    day = _MIDNIGHT_PATTERN.sub("", date)
    if ":" in day or re.fullmatch(r"\d{10,13}|\d{5}[.,]\d+|\d{10}\.\d+", day):
        return " ".join(date.split())  # it has its own time of day
    if re.fullmatch(r"\d{5}", day):  # a spreadsheet's day number
        day = str(datetime.fromisoformat("1899-12-30").date() + timedelta(int(day)))
    if clock := _format_clock(time):
        return " ".join(f"{day} {clock}".split())
    return " ".join((time if re.search(r"\d{4}.*:|\d/\d.*:", time) else f"{day} {time}").split())


def parse_zone_cell(cell: str, default_zone: tzinfo, time_text: str, orders: set[str]) -> tzinfo:
    """Return the zone that `cell` names for `time_text`, or raise `ValueError` with the remedy."""
    if cell.casefold() in ("", "local", "local time"):
        return default_zone
    if zone := _find_zone(cell):
        return zone
    local_time = parse_datetime(time_text, UTC, orders)
    for fold in 0, 1:
        candidate = local_time.replace(tzinfo=default_zone, fold=fold)
        if candidate.tzname() == cell.upper():
            return timezone(candidate.utcoffset() or timedelta())
    raise ValueError(
        f"the time zone {cell!r} is unknown or can mean several;"
        " write it like Europe/Rome or +01:00"
    )


@functools.lru_cache(maxsize=256)
def _find_zone(cell: str) -> tzinfo | None:
    key = "".join(cell.upper().split()).replace("\u2212", "-")
    if key in _OFFSET_HOURS:
        return timezone(timedelta(hours=_OFFSET_HOURS[key]))
    if (match := _OFFSET_PATTERN.fullmatch(key)) and int(match[2]) <= 14:
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        # Without a sign, 300 or 60 may be minutes.
        if match[1] == "-" and ":" not in key and len(match[2] + (match[3] or "")) == 3:
            return None
        if match[1] or not match[3] or ":" in key:
            return timezone(-offset if match[1] == "-" else offset)
    name = _REGION_ZONES.get(key, cell)
    try:
        return load_time_zone(name) if "/" in name else None
    except UsageError:
        return None


def _format_clock(text: str) -> str:
    """Return a time of day with colons, or an empty string if `text` is something else."""
    text = _SPREADSHEET_ZERO_DATE_PATTERN.sub("", text)
    if re.fullmatch(r"0[.,]\d{3,}|0[.,]\d|0", text):  # a spreadsheet's fraction of a day
        return str(timedelta(seconds=min(round(float(text.replace(",", ".")) * 86400), 86399)))
    if re.fullmatch(r"\d{3,6}", text):  # a spreadsheet drops the leading zero of 095007
        return ":".join(re.findall(r"\d\d", text.zfill(4 if len(text) <= 4 else 6)))
    if not (match := _CLOCK_PATTERN.fullmatch(text)):
        return ""
    clock = ":".join(filter(None, match.group("hour", "minute", "second")))
    return clock + (match["fraction"] or "") + (match["suffix"] or "")
