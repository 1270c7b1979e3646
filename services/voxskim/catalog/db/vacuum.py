"""Removing the remains of deleted rows from PostgreSQL's tables, indexes and statistics."""

import time

import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

from voxskim.catalog.db.tables import metadata

_ADVISORY_LOCK_ID = 0x766F79
_MIN_TIMEOUT_SECONDS = 2  # on a busy server, some short transaction is always open
_POLL_INTERVAL_SECONDS = 0.1
_LOCK_TIMEOUT = "500ms"  # every other query on the table waits behind the request for its lock
_LOCK_NOT_AVAILABLE = "55P03"
_COUNT_OLDER_TRANSACTIONS = sa.text("""
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND greatest(age(backend_xmin), age(backend_xid)) > age(CAST(:horizon AS xid))
        AND backend_type IS DISTINCT FROM 'autovacuum worker'
""")
_FIND_PRIMARY_KEY_INDEX = sa.text("""
    SELECT relname FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    WHERE indrelid = CAST(quote_ident(:table) AS regclass) AND indisprimary
        AND pg_relation_size(indrelid) > 0
""")
_IS_DATABASE_OWNER = sa.text(
    "SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()"
)
_GET_STATISTICS_FILE_NUMBER = sa.text("SELECT pg_relation_filenode('pg_statistic')")
_CLEAR_STATISTICS = sa.text("""
    SELECT pg_clear_attribute_stats(schemaname, tablename, attname, inherited) FROM pg_stats
    WHERE schemaname = current_schema() AND tablename = :table
""")


def rewrite_tables(engine: sa.Engine, timeout_seconds: float) -> bool:
    """Rewrite one table at a time, because a plain VACUUM would leave the bytes in the pages.

    Return False if another replica is doing this, or another transaction holds old rows or a lock,
    for over `timeout_seconds`. Locks and settings last for a transaction, as a pooler requires.
    """
    deadline = time.monotonic() + timeout_seconds
    with engine.connect() as lock_connection:
        # Without parameters, the statement leaves no open portal, whose snapshot would keep rows.
        lock_statement = f"SELECT pg_try_advisory_xact_lock({_ADVISORY_LOCK_ID})"
        while not lock_connection.exec_driver_sql(lock_statement).scalar():
            if not _sleep_before_retry(deadline):
                return False
        lock_connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        deadline = max(deadline, time.monotonic() + _MIN_TIMEOUT_SECONDS)
        if not _wait_for_older_transactions(engine, deadline):
            return False
        if not all(_rewrite_when_unlocked(engine, table, deadline) for table in metadata.tables):
            return False
        return _rewrite_statistics(engine, deadline)


def _wait_for_older_transactions(engine: sa.Engine, deadline: float) -> bool:
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        horizon = connection.exec_driver_sql(
            "SELECT xid(pg_snapshot_xmax(pg_current_snapshot()))::text"
        ).scalar()
        while connection.scalar(_COUNT_OLDER_TRANSACTIONS, {"horizon": horizon}):
            if not _sleep_before_retry(deadline):
                return False
    return True


def _rewrite_when_unlocked(engine: sa.Engine, table: str, deadline: float) -> bool:
    while True:
        try:
            with engine.begin() as connection:
                _rewrite_table(connection, table)
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
            if not _sleep_before_retry(deadline):
                return False
        else:
            return True


def _rewrite_table(connection: sa.Connection, table: str) -> None:
    """CLUSTER rewrites a table as VACUUM FULL does, but can run in a transaction."""
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'")
    if not (index := connection.scalar(_FIND_PRIMARY_KEY_INDEX, {"table": table})):
        return  # it has had no row since it was last rewritten
    connection.execute(sa.text(f'CLUSTER "{table}" USING "{index}"'))
    # Statistics hold the most common values, and ANALYZE keeps those of an empty table.
    if (connection.dialect.server_version_info or ()) >= (18,):
        connection.execute(_CLEAR_STATISTICS, {"table": table})
    connection.execute(sa.text(f'ANALYZE "{table}"'))


def _rewrite_statistics(engine: sa.Engine, deadline: float) -> bool:
    """Only VACUUM lets the database's owner do this. A new file shows that it got its lock."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if not connection.scalar(_IS_DATABASE_OWNER):
            return True
        old_file_number = connection.scalar(_GET_STATISTICS_FILE_NUMBER)
        while True:
            connection.exec_driver_sql("VACUUM (FULL, SKIP_LOCKED) pg_statistic")
            if connection.scalar(_GET_STATISTICS_FILE_NUMBER) != old_file_number:
                return True
            if not _sleep_before_retry(deadline):
                return False


def _sleep_before_retry(deadline: float) -> bool:
    if can_retry := time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    return can_retry
