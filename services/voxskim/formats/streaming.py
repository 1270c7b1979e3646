"""Streaming CSV and JSON output, one page at a time."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from voxskim.formats.exports import Cell, format_csv

type Rows = list[dict[str, Any]]

_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, default=datetime.isoformat)


def iter_json_chunks(pages: Iterable[Rows]) -> Iterator[str]:
    """Yield a JSON array in chunks, with one line per row."""
    delimiter = "["
    for page in filter(None, pages):
        yield f"{delimiter}\n" + ",\n".join(map(_JSON_ENCODER.encode, page))
        delimiter = ","
    yield "[]\n" if delimiter == "[" else "\n]\n"


def iter_csv_chunks(
    header: Sequence[str], pages: Iterable[Iterable[Sequence[Cell]]]
) -> Iterator[str]:
    yield format_csv(header, [])
    for page in pages:
        yield format_csv([], page).removeprefix("\n")
