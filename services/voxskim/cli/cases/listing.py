"""Results as tables, JSON and CSV, from one description of their columns."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import batched, chain
from pathlib import Path
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from voxskim import v1
from voxskim.cli.output import STDOUT_PATH, check_writable, print_stderr, write_output
from voxskim.client import save
from voxskim.errors import UsageError, VoxskimError
from voxskim.formats.exports import Cell, escape_control_characters, format_duration, format_table
from voxskim.formats.streaming import Rows, iter_csv_chunks, iter_json_chunks

type Columns[T] = Mapping[str, Callable[[T], object]]
"""Each column's key and value getter. A key that ends in `_seconds` is a duration."""

_BATCH_ROW_COUNT = 1000
_ACRONYMS = {"llr": "LLR", "snr": "SNR", "db": "dB", "sha256": "SHA-256", "uid": "UID"}


def print_stdout(line: str) -> None:
    """Print one line of the result, with control characters escaped."""
    write_output(STDOUT_PATH, escape_control_characters(line) + "\n")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def build_rows[T](items: Iterable[T], columns: Columns[T], time_zone: tzinfo) -> Rows:
    return [
        {key: _convert_value(get_value(item), time_zone) for key, get_value in columns.items()}
        for item in items
    ]


def print_list[T](
    items: Iterable[T],
    columns: Columns[T],
    time_zone: tzinfo,
    as_json: bool = False,
    csv_path: Path | None = None,
    empty_message: str = "There are none.",
) -> None:
    """Print JSON if `as_json`, write CSV to `csv_path`, or with neither print a table."""
    check_writable([csv_path, STDOUT_PATH if as_json else None])
    # A long list, such as an audit trail, is streamed in batches.
    batches: Iterable[Rows] = (
        build_rows(batch, columns, time_zone)
        for batch in batched(items, _BATCH_ROW_COUNT, strict=False)
    )
    if csv_path and as_json:
        batches = list(batches)
    if csv_path:
        cells = ([list(map(_format_csv_cell, row.values())) for row in rows] for rows in batches)
        _write_text(iter_csv_chunks(list(columns), cells), csv_path)
    if as_json:
        _write_text(iter_json_chunks(batches), STDOUT_PATH)
    if not (csv_path or as_json):
        if rows := list(chain.from_iterable(batches)):
            print_table(rows)
        else:
            print_stderr(empty_message)


def print_record[T](
    item: T, columns: Columns[T], time_zone: tzinfo, as_json: bool = False, **subtables: Rows
) -> None:
    """Print the non-empty fields of `item`, followed by each non-empty table of `subtables`."""
    [fields] = build_rows([item], columns, time_zone)
    if as_json:
        print_json(fields | subtables)
        return
    lines = [
        (_format_heading(key), cell)
        for key, value in fields.items()
        if (cell := _format_table_cell(key, value)) != ""
    ]
    width = max(len(heading) for heading, _ in lines)
    for heading, cell in lines:
        text = f"{cell:.1f}" if isinstance(cell, float) else cell
        print_stdout(f"{heading:{width}}  {text}")
    for rows in filter(None, subtables.values()):
        print_stdout("")
        print_table(rows)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    cells = ([_format_table_cell(key, value) for key, value in row.items()] for row in rows)
    write_output(STDOUT_PATH, format_table([_format_heading(key) for key in rows[0]], cells))


def print_json(value: object, indent: int | None = 2) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=datetime.isoformat)
    _write_text([f"{text}\n"], STDOUT_PATH)


def write_stream(chunks: Iterable[v1.Chunk], path: Path, is_text: bool = False) -> None:
    """Write `chunks` to `path`, or to standard output for "-". A terminal only accepts text."""
    check_writable([path])
    try:
        if path != STDOUT_PATH:
            save(chunks, path)
        elif not sys.stdout.isatty():
            sys.stdout.buffer.writelines(chunk.content for chunk in chunks)
            sys.stdout.buffer.flush()
        elif is_text:  # a terminal would interpret the control characters in users' text
            for line in b"".join(chunk.content for chunk in chunks).decode().splitlines():
                print_stdout(line)
        else:
            raise UsageError("Cannot write binary data to a terminal. Name a file, or use a pipe.")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise VoxskimError(f"{path} cannot be written: {error.strerror}.") from None


def _write_text(chunks: Iterable[str], path: Path) -> None:
    write_stream((v1.Chunk(content=chunk.encode()) for chunk in chunks), path, is_text=True)


def _convert_value(value: object, time_zone: tzinfo) -> object:
    """Convert a message field to a value that `print_json` can serialize."""
    match value:
        case str() | int() | None:
            return value
        case Timestamp():
            return value.ToDatetime(time_zone) if value.ByteSize() else None
        case v1.Party():
            return value.display_name or None
        case float():
            return round(value, 3)
        case Sequence():
            return [_convert_value(item, time_zone) for item in value]
    return value


def _format_csv_cell(value: Any) -> Cell:
    match value:
        case datetime():
            return value.isoformat()
        case bool():
            return str(value).lower()
        case list():
            return ", ".join(map(str, value))
    return value  # type: ignore[no-any-return]


def _format_table_cell(key: str, value: Any) -> Cell:
    match value:
        case None | False:
            return ""
        case True:
            return "yes"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case float() if key.endswith("_seconds"):
            return format_duration(value)
    return _format_csv_cell(value)


def _format_heading(key: str) -> str:
    heading = " ".join(
        _ACRONYMS.get(word, word) for word in key.removesuffix("_seconds").split("_")
    )
    return heading[0].upper() + heading[1:]
