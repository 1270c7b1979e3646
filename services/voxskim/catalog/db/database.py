"""Connections, transactions and migration."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from sqlite3 import Connection as SqliteConnection

from sqlalchemy import Connection, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError
from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from voxskim.catalog.db import postgresql, statistics, vacuum, word_index
from voxskim.errors import UsageError

SCHEMA_REVISION = "0005"

_SQLITE_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # an acknowledged commit survives a power loss
    "foreign_keys = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",
    "cache_size = -32768",  # KiB, for each connection
    "mmap_size = 2147418112",  # shared, and not dropped when another connection writes
)
_BUSY_TIMEOUT_SECONDS = 120  # waiting for another process's write transaction
_MIGRATION_LOCK_ID = 0x766F78


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite")
        try:
            parsed_url = make_url(url) if self.is_sqlite else postgresql.parse_postgresql_url(url)
        except ArgumentError, ValueError:
            raise UsageError("The database URL cannot be parsed.") from None
        self._engine = create_engine(
            parsed_url,
            connect_args={"timeout": _BUSY_TIMEOUT_SECONDS}
            if self.is_sqlite
            else postgresql.CONNECT_ARGUMENTS,
            hide_parameters=True,
            pool_use_lifo=True,
            pool_size=8,
            max_overflow=56 if self.is_sqlite else 12,
        )
        # SQLite's writers poll for its lock. Those of one process can queue instead.
        self._write_lock = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)
            self._create_sqlite_file(Path(str(parsed_url.database)))

    def _create_sqlite_file(self, path: Path) -> None:
        """Lock the directory, because SQLite fails one of two concurrent switches to WAL."""
        directory_fd = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(directory_fd, fcntl.LOCK_EX)
            path.touch(0o600)  # SQLite gives its other files the same mode
            self._engine.connect().close()
        finally:
            os.close(directory_fd)

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        """Open a read transaction with snapshot isolation."""
        with self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                postgresql.begin_transaction(connection, "REPEATABLE READ")
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Open a write transaction. To change a case, use `CatalogResources.lock_case`."""
        with self._write_lock, self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                postgresql.begin_transaction(connection, "READ COMMITTED")
            yield connection
            connection.commit()

    def migrate_schema(self) -> None:
        if self._get_schema_revision() == SCHEMA_REVISION:
            return
        from alembic import command, config, util

        alembic_config = config.Config()
        alembic_config.set_main_option("script_location", "voxskim.catalog.db:migrations")
        with self.begin_write() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK_ID})")
            alembic_config.attributes["connection"] = connection
            try:
                command.upgrade(alembic_config, "head")
            except util.CommandError as error:
                raise UsageError(f"The database is that of a newer voxskim: {error}") from None
            statistics.install_planner_statistics(connection)

    def check_schema_revision(self) -> None:
        if (revision := self._get_schema_revision()) != SCHEMA_REVISION:
            raise LookupError(
                f"the database is at revision {revision}, not {SCHEMA_REVISION}: migrate it"
            )

    def compact_files(self, timeout_seconds: float) -> bool:
        """Remove the remains of deleted rows from the database's files.

        Return False if another transaction blocks that for over `timeout_seconds`.
        """
        if not self.is_sqlite:
            return vacuum.rewrite_tables(self._engine, timeout_seconds)
        if not self._truncate_wal(timeout_seconds):
            return False
        with self.begin_write() as connection:
            word_index.rebuild_sqlite_word_index(connection)
        # `secure_delete` misses the copies that remain when rows move between pages. The working
        # copy of a VACUUM is as large as the database, so it goes into an unnamed file.
        with self._connect_exclusively("temp_store", "FILE") as connection:
            connection.exec_driver_sql("VACUUM")
        return self._truncate_wal(max(timeout_seconds, 1))

    def _truncate_wal(self, timeout_seconds: float) -> bool:
        """A checkpoint blocks writers while it waits for readers, so each attempt is short."""
        retrying = Retrying(
            retry=retry_if_not_result(bool),
            stop=stop_after_delay(timeout_seconds),
            wait=wait_fixed(0.2),
            retry_error_callback=lambda _: False,
        )
        return retrying(self._attempt_checkpoint)

    def _attempt_checkpoint(self) -> bool:
        with self._connect_exclusively("busy_timeout", 50) as connection:
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        return not is_busy

    @contextmanager
    def _connect_exclusively(self, pragma: str, value: object) -> Iterator[Connection]:
        """Hold this process's write lock, outside a transaction, with `pragma` set to `value`."""
        with self._write_lock, self._engine.connect() as connection:
            previous_value = connection.exec_driver_sql(f"PRAGMA {pragma}").scalar()
            connection.exec_driver_sql(f"PRAGMA {pragma} = {value}")
            try:
                yield connection
            finally:
                connection.exec_driver_sql(f"PRAGMA {pragma} = {previous_value}")

    def close(self) -> None:
        self._engine.dispose()

    def _get_schema_revision(self) -> str | None:
        with self.begin_read() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _configure_sqlite(connection: SqliteConnection, _: object) -> None:
    connection.isolation_level = None  # `begin_read` and `begin_write` issue BEGIN
    for setting in _SQLITE_SETTINGS:
        connection.execute(f"PRAGMA {setting}")
