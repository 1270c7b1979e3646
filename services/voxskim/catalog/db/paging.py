"""Keyset pagination. A token holds the last row's sort keys, so new rows never shift a page."""

import base64
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from google.protobuf.message import Message

from voxskim.catalog.db.rows import Expression, Select
from voxskim.catalog.errors import InvalidArgumentError

DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000

_MAX_PAGE_BYTES = 3 << 20  # below the 4 MiB that gRPC clients accept by default


@dataclass(frozen=True)
class Page[RowT]:
    rows: list[RowT]
    next_token: str  # empty on the last page
    sort_values: list[Sequence[Any]]  # for each row
    request: Message

    def truncate_to_byte_limit[MessageT: Message](
        self, messages: Iterable[MessageT]
    ) -> tuple[list[MessageT], str]:
        """Return those `messages` (one per row) that fit in a response, and the next token."""
        included: list[MessageT] = []
        total_bytes = 0
        for message in messages:
            total_bytes += message.ByteSize()
            if total_bytes > _MAX_PAGE_BYTES and included:
                return included, _encode_token(self.sort_values[len(included) - 1], self.request)
            included.append(message)
        return included, self.next_token


def fetch_page[RowT](
    connection: sa.Connection,
    statement: Select,
    row_type: Callable[..., RowT],
    sort_keys: Sequence[Expression],
    request: Any,
    descending: bool = False,
) -> Page[RowT]:
    """Return the page that `request.page_size` and `request.page_token` select.

    `row_type` is called with the columns of `statement`. The `sort_keys` must be unique together,
    and never null.
    """
    if request.page_size < 0:
        raise InvalidArgumentError(f"page_size is {request.page_size}, and cannot be negative.")
    page_size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    if request.page_token:
        position = sa.tuple_(*sort_keys)
        cursor = sa.tuple_(*map(sa.literal, _decode_token(request, sort_keys)))
        statement = statement.where(position < cursor if descending else position > cursor)
    key_columns = [key.label(f"key_{index}") for index, key in enumerate(sort_keys)]
    ordering = [column.desc() if descending else column for column in key_columns]
    statement = statement.add_columns(*key_columns).order_by(*ordering).limit(page_size + 1)
    results, key_count = connection.execute(statement).all(), len(sort_keys)
    rows = [row_type(*result[:-key_count]) for result in results[:page_size]]
    sort_values: list[Sequence[Any]] = [result[-key_count:] for result in results[:page_size]]
    next_token = _encode_token(sort_values[-1], request) if len(results) > page_size else ""
    return Page(rows, next_token, sort_values, request)


def fetch_page_with_total[RowT](
    connection: sa.Connection,
    statement: Select,
    row_type: Callable[..., RowT],
    sort_keys: Sequence[Expression],
    request: Any,
    descending: bool = False,
) -> tuple[Page[RowT], int]:
    """Like `fetch_page`, with the row count of all pages. The query runs once, to completion."""
    sort_columns = [key.label(f"sort_{index}") for index, key in enumerate(sort_keys)]
    # Without MATERIALIZED, SQLite runs the query once for the count and once for the page.
    matches = statement.add_columns(*sort_columns).cte().prefix_with("MATERIALIZED")
    count_statement = sa.select(sa.func.count()).select_from(matches).correlate(None)
    page = fetch_page(
        connection,
        sa.select(count_statement.scalar_subquery(), *list(matches.c)[: -len(sort_keys)]),
        lambda total, *values: (total, row_type(*values)),
        [matches.c[column.name] for column in sort_columns],
        request,
        descending,
    )
    if page.rows:
        total = page.rows[0][0]
    else:
        total = connection.execute(count_statement).scalar_one() if request.page_token else 0
    return Page([row for _, row in page.rows], page.next_token, page.sort_values, request), total


def _encode_token(sort_values: Sequence[Any], request: Message) -> str:
    payload = json.dumps([_compute_request_checksum(request), *sort_values])
    return base64.urlsafe_b64encode(payload.encode()).decode()


def _decode_token(request: Any, sort_keys: Sequence[Expression]) -> list[Any]:
    try:
        checksum, *values = json.loads(base64.urlsafe_b64decode(request.page_token))
        if checksum == _compute_request_checksum(request) and all(
            map(_is_valid_sort_value, values, sort_keys, strict=True)
        ):
            return list(values)
    except ValueError, TypeError, RecursionError:
        pass
    raise InvalidArgumentError("page_token is not one that this request returned.")


def _is_valid_sort_value(value: object, sort_key: Expression) -> bool:
    if isinstance(sort_key.type, sa.String):
        return isinstance(value, str) and b"\0" not in value.encode()
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 2**63


def _compute_request_checksum(request: Any) -> int:
    """Return a checksum of `request` without its paging fields."""
    query = type(request)()
    query.CopyFrom(request)
    query.page_size, query.page_token = 0, ""
    return zlib.crc32(query.SerializeToString(deterministic=True))
