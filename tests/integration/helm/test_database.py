"""The catalog behind PgBouncer in transaction mode, and on a URL with several hosts."""

import os
import shutil
import socket
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa
from tests.catalog.harness import CASE_NAME, HarnessFactory
from tests.catalog.test_erasure_recovery import (
    test_postgresql_files_hold_no_erased_row as check_files_hold_no_erased_row,
)
from tests.integration.stack.secure_stack import create_secure_stack
from tools.stack.layout import SERVER_USERNAME
from tools.stack.processes import Command, wait_until

from voxskim.catalog.archive import importing
from voxskim.catalog.db.database import Database
from voxskim.catalog.db.postgresql import insert_columns
from voxskim.catalog.db.tables import cases
from voxskim.catalog.labels import privilege_index

POOLER_PORT = 8730
SESSION_STATE_QUERY = """
    SELECT current_setting('jit'), current_setting('lock_timeout'),
        (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')
"""


@pytest.fixture(scope="module")
def postgres_stack(request):
    with create_secure_stack(request.session, 8700) as stack:
        stack.start_components("postgres")
        yield stack


@pytest.fixture(scope="module")
def pooler_url(postgres_stack):
    layout = postgres_stack.layout
    user = "nobody" if os.geteuid() == 0 else None  # PgBouncer refuses to run as root
    credentials = f"user={SERVER_USERNAME} password={layout.password}"
    config_path = layout.write_private_file(
        "pgbouncer.ini",
        f"""
[databases]
* = host=127.0.0.1 port={layout.get_port("postgres")} {credentials}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {POOLER_PORT}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
""",
    )
    if user:
        shutil.chown(config_path, user)
    executable = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert executable, "These tests need PgBouncer: apt-get install pgbouncer"
    postgres_stack.processes.start("pgbouncer", Command([executable, config_path], user=user))

    def is_listening():
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", POOLER_PORT))

    wait_until(is_listening, "PgBouncer")
    wait_until(
        lambda: can_connect(postgres_stack.settings.get_required("database_url")), "PostgreSQL"
    )
    return f"postgresql://{SERVER_USERNAME}@127.0.0.1:{POOLER_PORT}/postgres"


def can_connect(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


def read_session_states(url, session_count):
    """Return the state of several server sessions, which open transactions keep apart."""
    connections = [psycopg.connect(url) for _ in range(session_count)]
    states = [connection.execute(SESSION_STATE_QUERY).fetchone() for connection in connections]
    for connection in connections:
        connection.rollback()
        connection.close()
    return states


def test_settings_hold_in_every_pooled_session_and_do_not_leak(pooler_url):
    initial_states = read_session_states(pooler_url, 4)
    statement = sa.select(sa.func.current_setting("work_mem"), sa.func.pg_backend_pid())
    rows = []
    with closing(Database(pooler_url)) as database:
        for begin_transaction in [database.begin_read, database.begin_write] * 10:
            with begin_transaction() as connection:
                rows.append(connection.execute(statement).one())
    assert {work_mem for work_mem, _ in rows} == {"32MB"}
    assert len({pid for _, pid in rows}) > 1
    assert read_session_states(pooler_url, 4) == initial_states


def test_erasure_completes_behind_pooler(pooler_url, tmp_path_factory):
    initial_states = read_session_states(pooler_url, 4)
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        harness = factory.open_harness(tmp_path_factory.mktemp("pooled"), pooler_url)
        harness.create_case()
        check_files_hold_no_erased_row(harness)
    assert read_session_states(pooler_url, 4) == initial_states


def test_multi_host_url_skips_a_server_that_is_down(postgres_stack, pooler_url):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        hosts = f"@127.0.0.1:{closed_port.getsockname()[1]},"
        url = postgres_stack.settings.get_required("database_url").replace("@", hosts)
        with closing(Database(url)) as database, database.begin_write() as connection:
            port = connection.scalar(sa.select(sa.func.inet_server_port()))
    assert port == postgres_stack.layout.get_port("postgres")


def test_transaction_replaces_connection_that_the_server_closed(postgres_stack, pooler_url):
    url = postgres_stack.settings.get_required("database_url")
    statement = sa.select(
        sa.func.pg_backend_pid(), sa.func.current_setting("transaction_isolation")
    )
    with closing(Database(url)) as database, psycopg.connect(url, autocommit=True) as other:
        for begin_transaction, expected_isolation in 2 * [
            (database.begin_read, "repeatable read"),
            (database.begin_write, "read committed"),
        ]:
            with begin_transaction() as connection:
                pid, isolation = connection.execute(statement).one()
            assert isolation == expected_isolation
            assert other.execute("SELECT pg_terminate_backend(%s, 60000)", [pid]).fetchone()[0]


def test_planner_statistics_follow_bulk_inserts(
    pooler_url, postgres_stack, tmp_path_factory, monkeypatch
):
    def list_analyzed_tables():
        with harness.database.begin_read() as connection:
            return set(connection.scalars(sa.text("SELECT tablename FROM pg_stats")))

    monkeypatch.setattr(privilege_index, "_BATCH_SIZE", 2)
    monkeypatch.setattr(importing, "_MIN_ANALYZED_RECORDING_COUNT", 4)
    url = postgres_stack.settings.get_required("database_url")
    with closing(HarnessFactory(tmp_path_factory, url)) as factory:
        harness = factory.create_harness()
        harness.create_case()
        for index in range(4):
            harness.upload_recording("call3.gsm", external_id=str(index))
        with harness.catalog.resources.lock_case(cases.c.name == "harbor") as repository:
            privilege_index.index_recordings(repository, range(1, 5))
            statement = "SELECT reloptions FROM pg_class WHERE relname = 'lookup_keys'"
            assert "autovacuum_analyze_scale_factor=0.001" in repository.connection.scalar(
                sa.text(statement)
            )
        assert "lookup_keys" in list_analyzed_tables()
        assert "audit_entries" not in list_analyzed_tables()  # too few rows for autovacuum
        harness.import_archive(harness.supervisor.ExportCase(name=CASE_NAME), "copy")
        assert "audit_entries" in list_analyzed_tables()


def test_bulk_insert_stores_every_row_and_restores_plan_cache_mode(pooler_url):
    columns = sa.Column("id", sa.BigInteger), sa.Column("llr", sa.Double)
    table = sa.Table("bulk", sa.MetaData(), *columns)
    rows = [{"id": index, "llr": index / 3} for index in range(600)]
    with closing(Database(pooler_url)) as database, database.begin_read() as connection:
        table.create(connection)  # rolled back with the transaction
        insert_columns(connection, table, rows)
        assert connection.execute(sa.select(table).order_by("id")).mappings().all() == rows
        assert connection.scalar(sa.text("SHOW plan_cache_mode")) == "force_custom_plan"
