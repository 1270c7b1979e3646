"""Queries that are restricted to one case."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import batched, starmap
from typing import Any

import sqlalchemy as sa

from voxskim.catalog.db.tables import CaseRow
from voxskim.catalog.db.typed_table import TypedTable

type Select = sa.Select[*tuple[Any, ...]]
type Condition = sa.ColumnElement[bool]
type Expression = sa.ColumnElement[Any]

ID_BATCH_SIZE = 4096  # ids per statement, well below the parameter limit of either database

_ID_ARRAY_TYPE = sa.ARRAY(sa.BigInteger)


def batch_ids(ids: Iterable[int], batch_size: int = ID_BATCH_SIZE) -> Iterator[list[int]]:
    """Yield the distinct `ids` in ascending order, at most `batch_size` at a time."""
    return map(list, batched(sorted(set(ids)), batch_size, strict=False))


def build_id_filter(column: Expression, ids: Collection[int]) -> Condition:
    """Return `column IN ids`, as a range where that takes fewer parameters."""
    if len(ids) == 1:
        return column == min(ids)
    if not ids or max(ids) - min(ids) >= 2 * len(ids):
        return column.in_(ids)
    gaps = set(range(min(ids), max(ids))).difference(ids)
    return column.between(min(ids), max(ids)) & column.not_in(gaps)


class CaseReader:
    def __init__(self, connection: sa.Connection, case: CaseRow) -> None:
        self.connection = connection
        self.case = case

    def build_row_filter(self, table: sa.FromClause) -> Condition:
        """Return the condition that every query applies to `table`."""
        return table.c.case_id == self.case.id

    def build_in_filter(self, column: Expression, ids: Collection[int]) -> Condition:
        """Return `column IN ids`. On PostgreSQL, one array is faster than many parameters."""
        if self.connection.dialect.name == "sqlite":
            return column.in_(ids)
        return column == sa.any_(sa.literal(list(ids), _ID_ARRAY_TYPE))

    def select(self, *columns: Any) -> Select:
        """Start a query, with `build_row_filter` applied to the table of each of `columns`."""
        statement = sa.select(*columns)
        return statement.where(*map(self.build_row_filter, statement.columns_clause_froms))

    def fetch_all(self, statement: Select) -> Sequence[tuple[Any, ...]]:
        return self.connection.execute(statement).all()

    def fetch_rows[RowT](self, statement: Select, row_type: Callable[..., RowT]) -> list[RowT]:
        """Run `statement`, whose columns are the positional arguments of `row_type`."""
        return list(starmap(row_type, self.fetch_all(statement)))

    def list_rows[RowT](self, table: TypedTable[RowT], *where: Condition) -> list[RowT]:
        statement = self.select(table).where(*where).order_by(*table.primary_key)
        return self.fetch_rows(statement, table.row_type)

    def find_row[RowT](self, table: TypedTable[RowT], *where: Condition) -> RowT | None:
        rows = self.fetch_rows(self.select(table).where(*where).limit(1), table.row_type)
        return rows[0] if rows else None

    def get_row[RowT](self, table: TypedTable[RowT], row_id: int) -> RowT:
        """Return a row that must exist. Raise `NoResultFound` otherwise."""
        statement = self.select(table).where(table.c.id == row_id)
        return table.row_type(*self.connection.execute(statement).one())

    def index_rows_by_id[RowT](
        self, table: TypedTable[RowT], row_ids: Collection[int]
    ) -> dict[int, RowT]:
        """Return the rows with `row_ids` that exist, by id."""
        statement = self.select(table).where(self.build_in_filter(table.c.id, row_ids))
        result = self.connection.execute(statement).all()
        return {row.id: table.row_type(*row) for row in result}

    def list_rows_by_id[RowT](self, table: TypedTable[RowT], row_ids: Sequence[int]) -> list[RowT]:
        """Return the rows that exist, in the order of `row_ids`."""
        rows_by_id = self.index_rows_by_id(table, row_ids)
        return [rows_by_id[row_id] for row_id in row_ids if row_id in rows_by_id]

    def list_values(self, column: Expression, *where: Condition) -> list[Any]:
        return list(self.connection.scalars(self.select(column).where(*where)))

    def count_rows(self, table: sa.Table, *where: Condition) -> int:
        return self.count_results(self.select(table.c.case_id).where(*where))

    def count_results(self, statement: Select) -> int:
        count_statement = sa.select(sa.func.count()).select_from(statement.subquery())
        return self.connection.execute(count_statement).scalar_one()

    def has_rows(self, table: sa.Table, *where: Condition) -> bool:
        statement = self.select(table.c.case_id).where(*where).limit(1)
        return self.connection.execute(statement).first() is not None
