"""The catalog's tests on PostgreSQL, and the object store's tests on S3."""

import os
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
from tests.catalog.harness import HarnessFactory
from tests.catalog.test_format_1_migration import (
    test_format_1_database_migrates_and_finishes_pending_work,  # noqa: F401
)
from tests.infra.test_object_store import TestStore  # noqa: F401
from tests.integration.stack.secure_stack import create_secure_stack

from voxskim.infra.storage.s3 import S3Store

# Those that depend on the database's dialect, locks or files. `every_rpc` runs each handler once.
# All of tests/catalog takes twice as long; docs/testing.md has its command.
POSTGRESQL_TEST_MODULES = [
    "admission",
    "archive",
    "audit",
    "bad_input",
    "erasure",
    "erasure_recovery",
    "every_rpc",
    "queue",
    "restoring",
    "search",
    "search_filters",
    "turn_corrections",
    "word_search",
    "word_search_properties",
]


@pytest.fixture(scope="module")
def stack(request):
    """Only PostgreSQL and MinIO, so that no idle service competes with these tests."""
    with create_secure_stack(request.session, 7300) as stack:
        stack.start_components("postgres", "minio")
        # Each test creates and drops a database, and dropping one waits for a checkpoint.
        with psycopg.connect(
            stack.settings.get_required("database_url"), autocommit=True
        ) as connection:
            for setting in "fsync", "full_page_writes", "autovacuum":
                connection.execute(f"ALTER SYSTEM SET {setting} = off")
            connection.execute("SELECT pg_reload_conf()")
        yield stack


@pytest.fixture
def store(stack):
    store = S3Store(stack.settings)
    store.create_bucket()
    return store


@pytest.fixture
def harness_factory(stack, tmp_path_factory):
    postgresql_url = stack.settings.get_required("database_url")
    with closing(HarnessFactory(tmp_path_factory, postgresql_url)) as factory:
        yield factory


@pytest.mark.timeout(2400)
def test_catalog_tests_pass_on_postgresql(stack):
    postgresql_url = stack.settings.get_required("database_url")
    environment = os.environ | {"VOXSKIM_TEST_DATABASE_URL": postgresql_url}
    paths = [f"tests/catalog/test_{name}.py" for name in POSTGRESQL_TEST_MODULES]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", *paths]
    assert subprocess.run(command, env=environment).returncode == 0
