"""Catalog fixtures, on SQLite or on the PostgreSQL server in VOXSKIM_TEST_DATABASE_URL."""

from contextlib import closing

import pytest
from tests.catalog.harness import CatalogTemplates, HarnessFactory

from voxskim.catalog import clock


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    """The closed catalogs that `empty` and `full` copy, so that the sample is analyzed once."""
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        with closing(factory.create_harness()) as empty:
            empty.create_case()
        with closing(factory.create_harness(empty)) as full:
            full.upload_sample_calls()
            full.enroll_sample_speakers()
            full.run_pending_jobs()
        yield CatalogTemplates(empty, full)


@pytest.fixture
def harness_factory(tmp_path_factory):
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        yield factory


@pytest.fixture
def empty(tmp_path_factory, templates):
    """A catalog with the case `harbor`, in which each role is granted to a subject of that name."""
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        yield factory.create_harness(templates.empty)


@pytest.fixture
def full(tmp_path_factory, templates):
    """As `empty`, with the sample's three speakers enrolled and its five calls labelled."""
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        yield factory.create_harness(templates.full)


@pytest.fixture
def advance_clock(monkeypatch):
    """A function that moves the catalog's clock forward by `seconds`."""

    def advance_clock(seconds):
        get_previous_time_us = clock.get_current_time_us
        offset_us = round(seconds * clock.MICROSECONDS_PER_SECOND)
        monkeypatch.setattr(
            clock, "get_current_time_us", lambda: get_previous_time_us() + offset_us
        )

    return advance_clock
