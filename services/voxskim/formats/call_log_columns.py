"""The columns of a call log: the headings of providers and PBXs, and Asterisk's fixed order."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice

from voxskim.errors import UsageError
from voxskim.formats.tables import Header, Table, find_columns, normalize_heading


def _list_number_headings(roles: str) -> str:
    suffixes = (
        "number",
        "partynumber",
        "phonenumber",
        "no",
        "num",
        "nr",
        "msisdn",
        "phone",
        "party",
    )
    return " ".join(role + suffix for role in roles.split() for suffix in (*suffixes, "", "id"))


METADATA_HEADINGS = {
    "file": "file filename recordingfile recordingfilename audiofile audiofilename recordingname"
    " filepath recordingpath audiopath soundfile mediafile wavfile wavfilename voicefile recordfile"
    " recording path audio wav media recordingurl",
    "started_at": "startedat started start starttime startdatetime startdateandtime starttimestamp"
    " callstart callstarttime callstartdatetime callstarted startstamp calldatetime datetime"
    " dateandtime timestamp calltimestamp begin begintime recordedat recordingstart"
    " recordingstarttime setuptime seizuretime datetimeorigination startepoch connecttime",
    "date": "date startdate calldate callstartdate dateofcall recordingdate begindate",
    "time": "time calltime timeofcall timeofday recordingtime",
    "time_zone": "timezone tz zone utcoffset gmtoffset tzoffset timezoneoffset",
    "caller": "caller src from "
    + _list_number_headings("caller calling from source originating originator origin orig a")
    + " calleridnumber calleridnum callfrom ani cli cnum clid",
    "callee": "callee dst to "
    + _list_number_headings("callee called to destination dest dialed dialled terminating b")
    + " numbercalled numberdialed numberdialled dialeddigits callto dnis cld",
    "direction": "direction calldirection dir inout",
    "tags": "tags tag",
    "id": "id",
}
# These help to match rows to files, and are also kept as fields.
KEY_HEADINGS = {
    "unique_id": "uniqueid recordingid callid callsid uuid callreference callref",
    "user_field": "userfield",
    "linked_id": "linkedid",
}
_RANK_HEADINGS = {
    "status": "disposition callstatus status callresult result outcome answered",
    "duration": "billsec talktime billableseconds duration callduration durationseconds seconds",
}
FIELD_TARGET = "field"
COLUMN_TARGETS = (*METADATA_HEADINGS, "unique_id", "status", "duration", FIELD_TARGET)

_HEADINGS = METADATA_HEADINGS | KEY_HEADINGS | _RANK_HEADINGS
_ASTERISK_HEADINGS = (
    *("accountcode", "src", "dst", "dcontext", "clid", "channel", "dstchannel", "lastapp"),
    *("lastdata", "start", "answer", "end", "duration", "billsec", "disposition", "amaflags"),
    *("uniqueid", "userfield", "peeraccount", "linkedid", "sequence"),
)
_ASTERISK_DISPOSITIONS = {"ANSWERED", "NO ANSWER", "BUSY", "FAILED", "CONGESTION", "CANCEL"}
_HEADING_QUALIFIER_PATTERN = re.compile(
    r"[(\[].*[)\]]|(?<![a-z])(utc|gmt|local)([+-][\d:]+)?\s*$", re.IGNORECASE
)
_SAMPLE_ROW_COUNT = 50
_DATE_PATTERN = re.compile(r"\d{1,4}([./-])\w{1,3}\1(\d\d|\d{4})(?!\d)|.*\b(19|20)\d\d\b.*\d:\d\d")
_CLOCK_PATTERN = re.compile(r"(.*[ T])?\d\d?:\d\d")
_PHONE_PATTERN = re.compile(r"(.*<)?(sips?:|tel:)|(.*<)?\+?(\D{0,2}\d){7,13}>?$")
_ZONE_PATTERN = re.compile(
    r"(UTC|GMT)([+-][\d:]+)?$|[A-Z][a-z]+/[A-Z]\w+$|[ECMP][SD]T$|[+-]\d\d:00$"
)


def parse_column_options(texts: Iterable[str]) -> dict[str, str]:
    """Return the target of each `HEADING=FIELD` in `texts`, by heading."""
    targets = {}
    for text in texts:
        heading, _, target = text.rpartition("=")
        target = re.sub(r"[ -]", "_", target.strip().lower()).replace("timezone", "time_zone")
        if not heading.strip() or target not in COLUMN_TARGETS:
            raise UsageError(
                f"The column {text!r} is not HEADING=FIELD,"
                f" where FIELD is one of {', '.join(COLUMN_TARGETS)}."
            )
        targets[heading.strip()] = target
    return targets


def parse_call_log_header(cells: list[str], targets: Mapping[str, str]) -> Header | None:
    """Return the header in `cells`, if it has a column that identifies a file."""
    is_asterisk = len(cells) >= 16 and cells[14].strip().upper() in _ASTERISK_DISPOSITIONS
    if is_asterisk:
        cells = list(_ASTERISK_HEADINGS)
    stated = {normalize_heading(heading): target for heading, target in targets.items()}
    stated_targets = [stated.get(normalize_heading(cell)) for cell in cells]
    names = [
        "" if target else normalize_heading(_HEADING_QUALIFIER_PATTERN.sub("", cell))
        for cell, target in zip(cells, stated_targets, strict=True)
    ]
    columns = find_columns(names, _HEADINGS) | {
        target: index
        for index, target in enumerate(stated_targets)
        if target and target != FIELD_TARGET
    }
    if {"date", "time"} & set(stated_targets) == {"date", "time"}:
        columns.pop("started_at", None)
    has_key = "file" in columns or not KEY_HEADINGS.keys().isdisjoint(columns)
    return Header(cells, columns, is_asterisk) if has_key else None


def get_heading_zone(header: Header) -> str:
    """Return the zone in a time column's heading, as in `Start (UTC)`, or an empty string."""
    for column in "started_at", "time", "date":
        heading = header.headings[header.columns[column]] if column in header.columns else ""
        if match := re.search(
            r"(?<![A-Za-z])((?i:utc|gmt)( ?[+-] ?[\d:]+)?|[A-Z]{1,3}T|[A-Z][a-z]+/\w+(?=[)\]]))"
            r"(?=[)\]]|\s*$)",
            "".join(re.findall(r"[(\[].*|(?i:utc|gmt).*", heading)),
        ):
            return match[1]
    return ""


def check_unrecognized_columns(
    table: Table, name: str, targets: Mapping[str, str], has_clock_times: bool
) -> None:
    """Raise `UsageError` if a column seems to hold a time, zone or number that `table` lacks."""
    columns, stated = table.header.columns, set(map(normalize_heading, targets))
    rows = list(islice(table.cells.values(), _SAMPLE_ROW_COUNT))
    has_dates = "started_at" in columns or "date" in columns or "time" in columns
    missing_sides = [side for side in ("caller", "callee") if side not in columns]
    for index, heading in enumerate(table.header.headings):
        values = [cells[index] for cells in rows if cells[index]]
        key = normalize_heading(heading)
        if table.header.is_implied or index in columns.values() or key in stated or not values:
            continue

        def has_values_like(pattern: re.Pattern[str], values: list[str] = values) -> bool:
            return 2 * sum(bool(pattern.match(value)) for value in values) > len(values)

        if not has_dates and (has_values_like(_DATE_PATTERN) or re.search("date(?!d)|stamp", key)):
            kind, suggestions = "a date", ["started_at", "date"]
        elif (
            not has_clock_times
            and not re.search("dur|length|talk|ring|hold|wait|zone", key)
            and (has_values_like(_CLOCK_PATTERN) or "time" in key)
        ):
            kind, suggestions = "a time", ["time" if has_dates else "started_at"]
        elif (
            has_dates
            and "time_zone" not in columns
            and (has_values_like(_ZONE_PATTERN) or re.search("timezone|utcoffset", key))
        ):
            kind, suggestions = "a time zone", ["time_zone"]
        elif (
            missing_sides
            and not re.search("imei|imsi|cell(id)?$|size|bytes|id$|ref|account", key)
            and has_values_like(_PHONE_PATTERN)
            and not has_values_like(_DATE_PATTERN)
        ):
            kind, suggestions = "a phone number", missing_sides
        else:
            continue
        options = " or ".join(f"--column {f'{heading.strip()}={s}'!r}" for s in suggestions)
        raise UsageError(
            f"{name}: the column {heading.strip()!r} looks like {kind} ({values[0]!r}), but its"
            f" heading is not known. Give {options}, or ={FIELD_TARGET} to keep it as text."
        )
