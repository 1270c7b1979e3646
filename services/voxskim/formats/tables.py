"""Reading tables: workbooks, and CSV in the encodings and dialects that spreadsheets write."""

import contextlib
import csv
import functools
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from voxskim.errors import UsageError
from voxskim.formats.workbooks import is_workbook, read_sheets

MAX_TABLE_BYTES = 64 << 20

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MAX_TITLE_ROWS = 100
_NULL_TOKENS = {"-", "\u2013", "\u2014", "n/a", "#n/a", "null", "none", "nan", "\\n"}
_NULL_TOKENS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_TEXT_MARKER_PATTERN = re.compile(r"""^="(.*)"$|^'(?=[\d+=@-])""")
_WHOLE_NUMBER_PATTERN = re.compile(r"^(\d+)[.,]0$")


@dataclass(frozen=True)
class Header:
    headings: Sequence[str]
    columns: Mapping[str, int]  # the index of each column that was recognized
    is_implied: bool = False  # whether the row is data, in a format with fixed columns

    @property
    def score(self) -> float:
        """A title row may match one or two headings by chance."""
        return 2.5 if self.is_implied else len(self.columns)


type HeaderParser = Callable[[list[str]], Header | None]


@dataclass(frozen=True)
class Table:
    sheet: str  # empty unless a workbook has several
    header: Header
    cells: dict[int, list[str]]  # by the spreadsheet's row number, at least one for each heading


@dataclass(frozen=True)
class CsvTable:
    rows: dict[int, dict[str, str]]  # by the spreadsheet's row number; every column is there


def read_tables(source: Path | bytes, name: str, parse_header: HeaderParser) -> list[Table]:
    """Return the CSV file, or each sheet of a workbook, where `parse_header` finds a header."""
    content = _read_content(source, name)
    if not is_workbook(content):
        return _read_delimited_table(read_text_file(content, name), name, parse_header)
    tables, sheets = [], read_sheets(content, name)
    for sheet, rows in sheets.items():
        candidates = [
            (header, index)
            for index, cells in enumerate(rows[:_MAX_TITLE_ROWS])
            if (header := parse_header(cells))
        ]
        if candidates:
            header, index = max(candidates, key=lambda candidate: candidate[0].score)
            start = index + (not header.is_implied)
            cells = _collect_rows(rows[start:], start, header, name, separator="")
            tables.append(Table(sheet if len(sheets) > 1 else "", header, cells))
    return tables


def read_csv_table(source: Path | bytes, name: str, headings: Mapping[str, str]) -> CsvTable:
    """Read the rows below the header, which has at least the first column of `headings`."""
    required_column = next(iter(headings))

    def parse_header(cells: list[str]) -> Header | None:
        columns = find_columns(list(map(normalize_heading, cells)), headings)
        return Header(cells, columns) if required_column in columns else None

    if not (tables := read_tables(source, name, parse_header)):
        raise UsageError(f"{name} has no header row with a column named {required_column!r}.")
    columns = tables[0].header.columns
    rows = {
        row_number: {key: cells[columns[key]] if key in columns else "" for key in headings}
        for row_number, cells in tables[0].cells.items()
    }
    return CsvTable({number: row for number, row in rows.items() if any(row.values())})


def read_text_file(source: Path | bytes, name: str) -> str:
    content = _read_content(source, name)
    # The detector can prefer cp1252 for valid UTF-8. Zero bytes indicate UTF-16 or a workbook.
    if b"\0" not in content:
        with contextlib.suppress(UnicodeDecodeError):
            return unicodedata.normalize("NFC", content.decode("utf-8-sig"))
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None or is_workbook(content):
        raise UsageError(f"{name} is not text. Save it as UTF-8.")
    return unicodedata.normalize("NFC", str(text))


def normalize_heading(heading: str) -> str:
    """Remove capitals, spaces and punctuation, except for what may be an undetected separator."""
    return re.sub(rf"[^\w{_SEPARATORS}]|_", "", heading.strip().casefold())


def find_columns(normalized_cells: list[str], headings: Mapping[str, str]) -> dict[str, int]:
    """Return the index of each column of `headings` that is present.

    A column maps to its normalized headings, separated by spaces, the preferred one first.
    """
    return {
        column: normalized_cells.index(heading)
        for column, spellings in headings.items()
        for heading in reversed(spellings.split())
        if heading in normalized_cells
    }


def _read_content(source: Path | bytes, name: str) -> bytes:
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                source = file.read(MAX_TABLE_BYTES + 1)
        except OSError as error:
            raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
    if len(source) > MAX_TABLE_BYTES:
        raise UsageError(
            f"{name} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB. Split it."
        )
    return source


def _read_delimited_table(text: str, name: str, parse_header: HeaderParser) -> list[Table]:
    lines = io.StringIO(text, newline="").readlines()
    candidates = [
        (header, index, separator)
        for index, line in enumerate(lines[:_MAX_TITLE_ROWS])
        for separator in _SEPARATORS
        for cells in csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
        if (header := parse_header(cells))
    ]
    if not candidates:
        return []
    header, index, separator = max(candidates, key=lambda candidate: candidate[0].score)
    if len(header.headings) == 1:  # so a comma is part of the value
        separator = "\t"
    start = index + (not header.is_implied)
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    return [Table("", header, _collect_rows(rows, start, header, name, separator))]


def _collect_rows(
    rows: Iterable[list[str]], row_number: int, header: Header, name: str, separator: str
) -> dict[int, list[str]]:
    """Clean the non-empty `rows`, which follow row `row_number`."""
    cells_by_row, width = {}, len(header.headings)
    clean_cell = functools.cache(_clean_cell)  # most cells repeat
    try:
        for raw_cells in rows:
            # A spreadsheet can save a million empty rows, and joined files repeat their header.
            if any(raw_cells) and raw_cells != header.headings:
                cells = list(map(clean_cell, raw_cells))
                if any(cells[width:]):
                    raise csv.Error(f"it has more cells than the header; quote any {separator!r}")
                if separator:
                    _check_quotes_closed(cells, header, separator)
                if any(cells):
                    cells_by_row[row_number + 1] = cells + [""] * (width - len(cells))
            row_number += 1
    except csv.Error as error:
        raise UsageError(f"{name}, row {row_number + 1}: {error}") from None
    return cells_by_row


def _check_quotes_closed(cells: list[str], header: Header, separator: str) -> None:
    """Raise if a cell has swallowed the next row. A note may have line breaks and commas."""
    if "\n" not in (text := "".join(cells)) and "\r" not in text:
        return
    for index, cell in enumerate(cells):
        min_count = 1 if index in header.columns.values() else max(len(cells) - 1, 2)
        if re.search("[\r\n]", cell) and cell.count(separator) >= min_count:
            raise csv.Error("a quotation mark is not closed")


def _clean_cell(cell: str) -> str:
    """Remove padding, and what a spreadsheet adds to a whole number or to keep a value as text."""
    cell = cell.strip().strip("\x1a\ufeff\u200b")
    if cell.startswith(("=", "'")):
        cell = _TEXT_MARKER_PATTERN.sub(r"\1", cell)
    if cell.endswith((".0", ",0")):
        cell = _WHOLE_NUMBER_PATTERN.sub(r"\1", cell)
    return "" if len(cell) <= 7 and cell.lower() in _NULL_TOKENS else cell
