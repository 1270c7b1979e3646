"""Parsing dates and times in the formats of people and spreadsheets."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from voxskim.errors import UsageError

DATE_ORDERS = ("dmy", "mdy", "ymd")

_NUMERIC_DATE_PATTERN = re.compile(
    r"(?<![\d:.+-])(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{1,2})\.?(?![\d:])"
)
_ISO_PATTERN = re.compile(r"(19|20)\d\d-\d\d-\d\d[T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?")
_SERIAL_DATE_PATTERN = re.compile(r"[2-6]\d{4}([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
_UNIX_TIME_PATTERN = re.compile(r"(1\d{9})(?:\.?(\d{3})|\.\d+)?")
# A part that the text lacks comes from the default, so two defaults show that it is missing.
_DEFAULT_DATES = datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-02")
_FORMAT_HINT = "write it like 2026-03-25 14:30"


def load_time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise UsageError(f"There is no time zone {name!r}. Give one like Europe/Rome.") from None


def infer_date_orders(texts: Iterable[str]) -> set[str]:
    """Return the orders in which all these dates are valid: 25/03/2026 excludes `mdy`."""
    orders = set(DATE_ORDERS)
    for text in texts:
        match = _NUMERIC_DATE_PATTERN.search(text)
        if match and len(match[1]) <= 2 and (dates_by_order := _interpret_numeric_date(match)):
            orders &= dates_by_order.keys()
    return orders or set(DATE_ORDERS)


def parse_datetime(
    text: str,
    zone: tzinfo,
    date_orders: Iterable[str] = DATE_ORDERS,
    approximate_unix_time: float | None = None,
) -> datetime:
    """Return the only timestamp that `text` can denote, or raise `ValueError` with the remedy.

    `approximate_unix_time` settles a local time that a change of the clocks repeats.
    """
    if unix := _UNIX_TIME_PATTERN.fullmatch(text):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or 0}"), UTC)
    if _SERIAL_DATE_PATTERN.fullmatch(text):
        days = float(text.replace(",", "."))
        timestamp = _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86400))
    else:
        timestamp = _parse_text(text, set(date_orders))
    if timestamp.tzinfo:
        return timestamp
    timestamp = timestamp.replace(tzinfo=zone)
    if timestamp.utcoffset() != timestamp.replace(fold=1).utcoffset():
        if approximate_unix_time is not None:
            candidates = (timestamp.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
            nearest = min(candidates, key=lambda c: abs(c.timestamp() - approximate_unix_time))
            return nearest.astimezone(zone)
        raise ValueError(
            f"{text!r} falls in a change of the clocks in {zone};"
            f" add its offset, as in {timestamp.isoformat(' ')}"
        )
    return timestamp


def _parse_text(text: str, orders: set[str]) -> datetime:
    if _ISO_PATTERN.fullmatch(text):  # the usual case, at a hundredth of the cost
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
    from dateutil import parser  # imported on use, to shorten the start-up of every case command

    normalized_text = text
    if match := _NUMERIC_DATE_PATTERN.search(text):
        dates_by_order = _interpret_numeric_date(match)
        dates = sorted(
            {day for order, day in dates_by_order.items() if order in orders or match[1][2:]}
        )
        if len(dates) > 1:
            raise ValueError(
                f"{text!r} can mean {' or '.join(dates)}; {_FORMAT_HINT},"
                " or set the date order to dmy or mdy (--date-order on the command line)"
            )
        if not dates:
            order = f" in the order {min(orders)}" if dates_by_order else ""
            raise ValueError(f"{text!r} is not a date{order}; {_FORMAT_HINT}")
        time_text = f"{text[: match.start()]} {text[match.end() :].lstrip('_-')}"
        time_text = re.sub(r"(?<![\d:+-])(\d\d?)[.-](\d\d)[.-](\d\d)", r"\1:\2:\3", time_text)
        normalized_text = f"{dates[0]} " + re.sub(
            r"(?<![\d:+-])(\d\d?)\.(\d\d)\b", r"\1:\2", time_text
        )
    elif not re.search(r"(19|20)\d\d|\d\d?[ -][A-Za-z]{3,}[ -]\d\d\b(?!:)", text):
        raise ValueError(f"{text!r} is not a date with a year; {_FORMAT_HINT}")
    # dateutil reads "UTC+1" as POSIX does, an hour behind.
    normalized_text = re.sub(r"(UTC|GMT)\s*(?=[+-])", "", normalized_text)
    try:
        first, second = (
            parser.parse(normalized_text, default=day, tzinfos=_resolve_zone)
            for day in _DEFAULT_DATES
        )
        if first == second and 1900 < first.year < 2200:
            return first
    except LookupError as error:
        raise ValueError(
            f"{text!r} has the zone {error}, which can mean several; give an offset like +01:00"
        ) from None
    except ValueError, ArithmeticError:
        pass
    raise ValueError(f"{text!r} is not a date and time; {_FORMAT_HINT}")


def _interpret_numeric_date(match: re.Match[str]) -> dict[str, str]:
    """Return the ISO date that a numeric date means in each order that it allows."""
    dates_by_order = {}
    for order in DATE_ORDERS:
        parts = dict(zip(order, match.group(1, 3, 4), strict=True))
        year = "%Y" if len(parts["y"]) == 4 else "%y"
        with contextlib.suppress(ValueError):
            day = datetime.strptime("{y} {m} {d} Z".format(**parts), f"{year} %m %d %z")
            dates_by_order[order] = day.date().isoformat()
    return dates_by_order


def _resolve_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise LookupError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))
