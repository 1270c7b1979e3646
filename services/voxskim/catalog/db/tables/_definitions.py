"""The column types and the builders that all tables share."""

from typing import Annotated, Any

import sqlalchemy as sa

from voxskim.catalog.db.typed_table import ColumnName, Default, TypedTable, define_table

metadata = sa.MetaData()

type Int32 = Annotated[int, sa.Integer]
# SQLite generates a key only if its type is INTEGER, which has 64 bits there.
type SerialId = Annotated[int, sa.BigInteger().with_variant(sa.Integer(), "sqlite")]
type EncodedLabel = Annotated[int, ColumnName("label"), Default(0)]


def define_case_table[RowT](
    name: str,
    row_type: type[RowT],
    primary_key: tuple[str, ...],
    *foreign_keys: sa.ForeignKeyConstraint,
    clustered: bool = True,
    **dialect_options: Any,
) -> TypedTable[RowT]:
    """Define a table with the key (case_id, *primary_key).

    SQLite stores a `clustered` table in key order, which suits small rows.
    """
    return define_table(
        name,
        metadata,
        row_type,
        ("case_id", *primary_key),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        *foreign_keys,
        sqlite_with_rowid=not clustered,
        **dialect_options,
    )


def define_foreign_key(parent_table: str, column: str) -> sa.ForeignKeyConstraint:
    parent_columns = [f"{parent_table}.case_id", f"{parent_table}.id"]
    return sa.ForeignKeyConstraint(["case_id", column], parent_columns, ondelete="CASCADE")


def define_case_index(table: sa.Table, name: str, *columns: str, unique: bool = False) -> None:
    indexed_columns = (table.c[column] for column in ("case_id", *columns))
    sa.Index(f"{table.name}_by_{name}", *indexed_columns, unique=unique)
