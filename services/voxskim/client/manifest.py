"""Manifests: the call logs that give the time and the numbers of each recording."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from voxskim.audio.discovery import StrPath, StrPaths, fold_name, list_paths
from voxskim.client.manifest_matching import format_truncated_list, match_entries, raise_row_errors
from voxskim.errors import UsageError
from voxskim.formats.call_log_columns import (
    KEY_HEADINGS,
    METADATA_HEADINGS,
    check_unrecognized_columns,
    get_heading_zone,
    parse_call_log_header,
)
from voxskim.formats.call_times import join_date_and_time, parse_zone_cell
from voxskim.formats.exports import is_export_header
from voxskim.formats.file_names import UNIQUE_ID_PATTERN, Cells
from voxskim.formats.phone_numbers import (
    get_phone_region,
    normalize_phone_number,
    validate_phone_region,
)
from voxskim.formats.tables import Table, normalize_heading, read_tables
from voxskim.formats.timestamps import (
    DATE_ORDERS,
    infer_date_orders,
    load_time_zone,
    parse_datetime,
)

_DIRECTIONS = {
    **dict.fromkeys(
        ["in", "inbound", "incoming", "i", "mt", "mtc", "terminating", "received"], "inbound"
    ),
    **dict.fromkeys(
        ["out", "outbound", "outgoing", "o", "mo", "moc", "originating", "placed"], "outbound"
    ),
    **dict.fromkeys(["internal", "local"], "internal"),
    **dict.fromkeys(["unknown", ""], ""),
}
_ANSWERED_STATUSES = {"answered", "answer", "completed", "connected", "accepted", "yes", "true"}
# A spreadsheet takes Asterisk's id for a decimal, and may group its digits.
_DIGIT_GROUP_SEPARATORS = set(",.' \u00a0\u202f")
_DIGIT_GROUPS_PATTERN = re.compile(r"^(1)\D(\d{3})\D(\d{3})\D(\d{3})")
_REGION_SAMPLE_COUNT = 2000
_MAX_FIELD_COUNT, _MAX_FIELD_NAME_LENGTH, _MAX_FIELD_VALUE_LENGTH = 64, 100, 1000


class NotAManifestError(UsageError):
    """A table has no column that identifies a file."""


@dataclass(frozen=True, slots=True)
class ManifestEntry:
    """One recording's metadata from a manifest. Missing values are empty."""

    file: str  # empty if the row identifies its file by `keys`
    started_at: datetime | None = None
    caller: str = ""
    callee: str = ""
    direction: str = ""  # inbound, outbound or internal
    tags: tuple[str, ...] = ()
    id: str = ""
    row: int = field(default=0, compare=False)  # as a spreadsheet numbers it
    fields: Mapping[str, str] = field(default_factory=dict, hash=False)  # the other columns
    sheet: str = field(default="", compare=False)
    keys: tuple[str, ...] = field(default=(), compare=False)  # such as Asterisk's `uniqueid`
    # Whether it was answered, and its seconds. Of a call's rows, the highest counts.
    rank: tuple[bool, float] = field(default=(False, 0), compare=False)
    error: str = field(default="", compare=False)  # raised only if the row has a recording

    @property
    def location(self) -> str:
        return (f"sheet {self.sheet!r}, " if self.sheet else "") + f"row {self.row}"


@dataclass(frozen=True)
class Manifest:
    name: str
    entries: tuple[ManifestEntry, ...]
    warnings: tuple[str, ...] = ()
    directory: Path | None = None  # that contains it
    is_on_disk: bool = True
    is_export: bool = False  # whether it is the output of a command

    def match_paths(self, paths: StrPaths) -> tuple[dict[Path, ManifestEntry], list[str]]:
        """Return the entry of each path that has one, and warnings about unmatched files and rows.

        An entry matches the file with the longest common path suffix. Letter case only breaks ties,
        and the extension may be left out. Of several rows for one file, the answered one counts.
        """
        paths = list_paths(paths)
        matched, warnings = match_entries(self, paths)
        if unmatched := [str(path) for path in paths if path not in matched]:
            warnings.insert(0, f"{self.name} has no row for {format_truncated_list(unmatched)}")
        return matched, warnings


def read_manifest(
    source: StrPath | bytes,
    timezone: str = "UTC",
    region: str | None = None,
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
    name: str = "The manifest",
) -> Manifest:
    """Read a manifest, or raise `UsageError` with the rows that are wrong and their remedies.

    `source` is a path, or the content of the file `name`. A time without a zone is in `timezone`.
    A number without a country code is dialled in `region`, which defaults to the one country of
    the other numbers. `date_order` disambiguates dates. `columns` maps headings to columns.
    """
    directory, targets = None, columns or {}
    if not isinstance(source, bytes):
        source = Path(source)
        name, directory = os.fspath(source), source.parent
    create_parser = functools.partial(EntryParser, timezone, region, date_order)
    create_parser([])  # validates the arguments
    tables = read_tables(source, name, functools.partial(parse_call_log_header, targets=targets))
    if not tables:
        raise NotAManifestError(
            f"{name} has no header row with a column named 'file'."
            " If that column has another heading, give --column 'HEADING=file'."
        )
    is_export = is_export_header(tables[0].header.headings)
    rows_by_table = [_list_cells(table) for table in tables]
    parser = create_parser([cells for rows in rows_by_table for cells in rows])
    entries = []
    headings = {normalize_heading(cell) for table in tables for cell in table.header.headings}
    warnings = [
        f"{name} has no column {heading!r}"
        for heading in targets
        if normalize_heading(heading) not in headings
    ]
    for table, rows in zip(tables, rows_by_table, strict=True):
        has_clock_times = any(re.search(r":|^\d{10}|^\d{5}[.,]", c["started_at"]) for c in rows)
        if not is_export:
            check_unrecognized_columns(table, name, targets, has_clock_times)
        if not has_clock_times and any(cells["started_at"] for cells in rows):
            warnings.append(f"{name} has dates without a time of day, which are read as midnight")
        field_names = _name_fields(table, rows)
        if len(field_names) > _MAX_FIELD_COUNT:
            names = format_truncated_list(list(field_names.values())[_MAX_FIELD_COUNT:])
            warnings.append(f"{name} has over {_MAX_FIELD_COUNT} fields; not kept: {names}")
        kept_fields = list(field_names.items())[:_MAX_FIELD_COUNT]
        for (row_number, values), cells in zip(table.cells.items(), rows, strict=True):
            fields = {
                key: value[:_MAX_FIELD_VALUE_LENGTH]
                for i, key in kept_fields
                if (value := values[i])
            }
            entries.append(parser.parse_entry(cells, fields, row_number, table.sheet))
    raise_row_errors(name, [f"{e.location}: {e.error}" for e in entries if e.error and e.file])
    if tables[0].header.is_implied and not any(entry.keys for entry in entries):
        raise UsageError(
            f"{name} is Asterisk's call log, but has neither uniqueid nor userfield to identify"
            " files. Set loguniqueid=yes in cdr.conf."
        )
    usable_entries = tuple(entry for entry in entries if entry.file or entry.keys)
    if skipped_rows := [entry.location for entry in entries if not (entry.file or entry.keys)]:
        warnings.append(f"{name} names no file in {format_truncated_list(skipped_rows)}")
    return Manifest(name, usable_entries, tuple(warnings), directory, is_export=is_export)


class EntryParser:
    """Parses the cells of a row or of a file name. `rows` settle the date order and the region."""

    def __init__(
        self, timezone: str, region: str | None, date_order: str | None, rows: Sequence[Cells]
    ) -> None:
        self._zone = load_time_zone(timezone)
        if date_order not in (None, *DATE_ORDERS):
            raise UsageError(f"The date order {date_order!r} is none of {', '.join(DATE_ORDERS)}.")
        times = (cells["started_at"] for cells in rows)
        self._orders = {date_order} if date_order else infer_date_orders(times)
        region = validate_phone_region(region) if region else _infer_region(rows)
        self._parse_phone = functools.cache(functools.partial(_parse_phone_cell, region=region))

    def parse_entry(
        self, cells: Cells, fields: Mapping[str, str], row_number: int = 0, sheet: str = ""
    ) -> ManifestEntry:
        """Return the entry, which has only its identity and `error` if a cell is invalid."""
        file, tags = cells.get("file", ""), cells.get("tags")
        keys = tuple(filter(None, map(cells.get, KEY_HEADINGS)))
        if "file" in cells:  # then a provider's call id does not name a file
            keys = tuple(filter(UNIQUE_ID_PATTERN.search, keys))
        try:
            return ManifestEntry(
                file,
                self._parse_time(cells),
                self._parse_phone(cells.get("caller", "")),
                self._parse_phone(cells.get("callee", "")),
                _parse_direction(cells.get("direction", "")),
                _split_tags(tags) if tags else (),
                cells.get("id", ""),
                row_number,
                fields,
                sheet,
                keys,
                _rank_row(cells.get("status", ""), cells.get("duration", "")),
            )
        except ValueError as error:
            return ManifestEntry(file, row=row_number, sheet=sheet, keys=keys, error=str(error))

    def _parse_time(self, cells: Cells) -> datetime | None:
        if not (text := cells["started_at"]):
            return None
        zone = parse_zone_cell(cells.get("time_zone", ""), self._zone, text, self._orders)
        unique_id = UNIQUE_ID_PATTERN.search(cells.get("unique_id", ""))
        return parse_datetime(text, zone, self._orders, int(unique_id[1]) if unique_id else None)


def _list_cells(table: Table) -> list[Cells]:
    """Return each row by column, with its whole time in `started_at`."""
    columns, heading_zone = table.header.columns.items(), get_heading_zone(table.header)
    rows = [{column: values[index] for column, index in columns} for values in table.cells.values()]
    for cells in rows:
        start, date, time = (
            cells.get("started_at", ""),
            cells.get("date", ""),
            cells.get("time", ""),
        )
        cells["started_at"] = join_date_and_time(start, date, time)
        if time and cells["started_at"] == join_date_and_time(start, date, ""):
            cells["time"] = ""  # unused, so it may be a duration
        if (unique_id := cells.get("unique_id", ""))[1:2] in _DIGIT_GROUP_SEPARATORS:
            cells["unique_id"] = _DIGIT_GROUPS_PATTERN.sub(r"\1\2\3\4", unique_id)
        if heading_zone:
            cells["time_zone"] = heading_zone
    return rows


def _name_fields(table: Table, rows: list[Cells]) -> dict[int, str]:
    """Return a unique name for each non-empty column that is not metadata, by index."""
    used_indices = {
        index
        for column, index in table.header.columns.items()
        if column in METADATA_HEADINGS and (column != "time" or any(row["time"] for row in rows))
    }
    names: dict[int, str] = {}
    for index, heading in enumerate(table.header.headings):
        if index not in used_indices and any(values[index] for values in table.cells.values()):
            name = " ".join(heading.split())[: _MAX_FIELD_NAME_LENGTH - 10] or "column"
            is_unique = heading.strip() and name not in names.values()
            names[index] = name if is_unique else f"{name} {index + 1}"
    return names


def _split_tags(cell: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, re.split(r"[,;|\n]", cell)))))


@functools.lru_cache(maxsize=64)
def _parse_direction(cell: str) -> str:
    """Only the first word counts, as in `Incoming call` or `outbound-dial`."""
    if (direction := _DIRECTIONS.get(re.split(r"[\W_]", fold_name(cell))[0])) is None:
        raise ValueError(
            f"{cell!r} is not inbound, outbound or internal;"
            " correct it, or keep the column as text with --column 'HEADING=field'"
        )
    return direction


@functools.lru_cache(maxsize=4096)
def _rank_row(status: str, duration: str) -> tuple[bool, float]:
    parts = re.findall(r"\d+(?:\.\d+)?", duration)[-3:]
    seconds = sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
    return normalize_heading(status).removeprefix("call") in _ANSWERED_STATUSES, seconds


def _parse_phone_cell(cell: str, region: str | None) -> str:
    if scientific := re.fullmatch(r"(\d)(?:[.,](\d+))?E\+?(\d{1,2})", cell, re.IGNORECASE):
        digits = scientific[1] + (scientific[2] or "")
        if len(digits) != int(scientific[3]) + 1:
            raise ValueError(
                f"the spreadsheet has rounded the number {cell!r}; format the column as text"
            )
        cell = digits
    return normalize_phone_number(re.sub(r"^(\d{7,})[.,]00$", r"\1", cell), region)


def _infer_region(rows: Iterable[Cells]) -> str | None:
    cells = dict.fromkeys(row.get(side, "") for row in rows for side in ("caller", "callee"))
    if all(cell[:1] in "+" for cell in cells):  # none needs a region
        return None
    numbers = sorted(cells, key=lambda cell: "+" not in cell)[:_REGION_SAMPLE_COUNT]
    regions = {get_phone_region(normalize_phone_number(number)) for number in numbers} - {None}
    return regions.pop() if len(regions) == 1 else None
