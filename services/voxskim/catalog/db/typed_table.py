"""Tables whose columns are derived from the fields of a NamedTuple.

A field's Python type selects the SQL type, and `X | None` makes the column nullable. `Annotated`
metadata can add another SQL type, a `Default` or a `ColumnName`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import sqlalchemy as sa

_SQL_TYPES: dict[type, Any] = {
    bool: sa.Boolean,
    bytes: sa.LargeBinary,
    dict: sa.JSON,
    float: sa.Double,
    int: sa.BigInteger,
    list: sa.JSON,
    str: sa.Text,
}


@dataclass(frozen=True)
class Default:
    """The value, or a function that returns it, for an INSERT that omits the column."""

    value: object


@dataclass(frozen=True)
class ColumnName:
    """The column's name, where it differs from the field's."""

    name: str


class TypedTable[RowT](sa.Table):
    """A table whose rows `CaseReader` returns as instances of `row_type`."""

    inherit_cache = True
    row_type: type[RowT]


def define_table[RowT](
    name: str,
    metadata: sa.MetaData,
    row_type: type[RowT],
    primary_key: Sequence[str],
    *schema_items: sa.Constraint | sa.Index,
    autoincrement: bool = False,
    **dialect_options: Any,
) -> TypedTable[RowT]:
    columns = [
        _build_column(field_name, annotation, field_name in primary_key, autoincrement)
        for field_name, annotation in get_type_hints(row_type, include_extras=True).items()
    ]
    table = TypedTable[RowT](name, metadata, *columns, *schema_items, **dialect_options)
    table.row_type = row_type
    return table


def _build_column(
    name: str, annotation: Any, is_primary_key: bool, autoincrement: bool
) -> sa.Column[Any]:
    python_type, is_nullable, options = _unwrap_annotation(annotation)
    sql_type, default = _SQL_TYPES.get(python_type), None
    for option in options:
        match option:
            case Default():
                default = option.value
            case ColumnName():
                name = option.name
            case _:
                sql_type = option
    if sql_type is None:
        raise TypeError(f"column {name!r} has no SQL type for the annotation {annotation!r}")
    return sa.Column(
        name,
        sql_type,
        primary_key=is_primary_key,
        autoincrement=is_primary_key and autoincrement,
        nullable=is_nullable,
        default=default,
    )


def _unwrap_annotation(annotation: Any) -> tuple[type, bool, list[Any]]:
    """Return the underlying class, whether None is allowed, and the `Annotated` metadata."""
    is_nullable, options = False, list[Any]()
    while True:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if isinstance(annotation, TypeAliasType):
            annotation = annotation.__value__
        elif origin is Annotated:
            annotation = arguments[0]
            options += arguments[1:]
        elif origin is Union:
            [annotation] = set(arguments) - {NoneType}
            is_nullable = True
        else:
            return origin or annotation, is_nullable, options
