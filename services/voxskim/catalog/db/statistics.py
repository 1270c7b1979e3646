"""Statistics for the query planner, without which it scans a case where it should seek.

SQLite gets fixed statistics, those of one large case. With measured ones it would keep the plans
that suited the case while it was still small.

PostgreSQL estimates one row for a `case_id` that its statistics lack, so they must follow a new
case's growth, even if that case is a small part of each table.
"""

from collections.abc import Iterable
from itertools import accumulate
from operator import mul

from sqlalchemy import Connection, Table

from voxskim.catalog.db.tables import CASE_CONTENT_TABLES, metadata

_AUTOVACUUM_OPTIONS = "autovacuum_analyze_threshold = 1000, autovacuum_analyze_scale_factor = 0.001"
_LARGE_TABLE_ROW_COUNT = 100_000
_SMALL_TABLES = ("cases", "counters", "grants", "marks", "setups", "speakers")
_SMALL_TABLE_ROW_COUNT = 100
_DISTINCT_COUNT_BY_COLUMN = {
    **dict.fromkeys(["case_id", "enrollment"], 1),
    **dict.fromkeys(["ignored", "settled", "state", "withheld"], 2),
    **dict.fromkeys(["kind", "service"], 4),
    **dict.fromkeys(["day", "first", "second", "label", "speaker_id", "tag"], 200),
    **dict.fromkeys(["callee", "caller", "group_id", "resource"], 5000),
}


def install_planner_statistics(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        _install_fixed_statistics(connection)
    else:
        for table in CASE_CONTENT_TABLES:
            connection.exec_driver_sql(f'ALTER TABLE "{table.name}" SET ({_AUTOVACUUM_OPTIONS})')


def refresh_planner_statistics(connection: Connection, tables: Iterable[Table]) -> None:
    """Call this after a bulk insert, because autovacuum cannot see uncommitted rows."""
    if connection.dialect.name != "sqlite":
        names = ", ".join(f'"{table.name}"' for table in tables)
        connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {names}")


def _install_fixed_statistics(connection: Connection) -> None:
    statistics_rows = []
    for table in metadata.tables.values():
        row_count = (
            _SMALL_TABLE_ROW_COUNT if table.name in _SMALL_TABLES else _LARGE_TABLE_ROW_COUNT
        )
        is_clustered = not table.dialect_options["sqlite"]["with_rowid"]
        key_index_name = table.name if is_clustered else f"sqlite_autoindex_{table.name}_1"
        indexes = {str(index.name): index.columns for index in table.indexes}
        if len(table.primary_key) > 1:
            indexes[key_index_name] = table.primary_key.columns
        for name, columns in indexes.items():
            distinct_counts = accumulate(
                (_DISTINCT_COUNT_BY_COLUMN.get(column.name, row_count) for column in columns), mul
            )
            rows_per_prefix = [
                row_count,
                *(max(row_count // count, 1) for count in distinct_counts),
            ]
            statistics_rows.append((table.name, name, " ".join(map(str, rows_per_prefix))))
    connection.exec_driver_sql("ANALYZE sqlite_schema")  # creates sqlite_stat1
    connection.exec_driver_sql("DELETE FROM sqlite_stat1")
    connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", statistics_rows)
    connection.exec_driver_sql("ANALYZE sqlite_schema")  # loads sqlite_stat1
