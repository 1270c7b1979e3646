"""The catalog's shared dependencies, and the repository for one case."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import NoResultFound

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.db import postgresql
from voxskim.catalog.db.database import Database
from voxskim.catalog.db.rows import CaseReader, Condition, Select
from voxskim.catalog.db.tables import (
    CaseRow,
    SetupRow,
    case_statistics,
    cases,
    counters,
    marks,
    setups,
    speakers,
    sweeps,
)
from voxskim.catalog.projection_cache import GroupProjectionCache
from voxskim.catalog.worker_client import WorkerClient
from voxskim.engines.registry import load_engine
from voxskim.infra.audit_keys import AuditKeys
from voxskim.infra.expiring_cache import ExpiringCache
from voxskim.infra.job_kind import JobKind
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.statistics import CaseStatistics

_MAX_CACHED_CASES = 256


class CatalogResources:
    def __init__(
        self,
        database: Database,
        store: ObjectStore,
        workers: WorkerClient,
        job_kinds: Mapping[str, JobKind],
        on_job_enqueued: Callable[[], object],
        disabled_services: Collection[str],
        audit_keys: AuditKeys,
    ) -> None:
        self.database = database
        self.store = store
        self.workers = workers
        self.job_kinds = job_kinds
        self.on_job_enqueued = on_job_enqueued
        self.audit_keys = audit_keys
        self.disabled_services = frozenset(disabled_services)
        # Both are cached by the key of a case's fitted parameters, which an engine change replaces.
        self.get_engine = ExpiringCache(self._load_engine, _MAX_CACHED_CASES)
        self.get_projection_cache = ExpiringCache[str, GroupProjectionCache](
            lambda key: GroupProjectionCache(), _MAX_CACHED_CASES
        )

    def _load_engine(self, name: str, method: str, fitted_key: str, statistics_key: str) -> Engine:
        if not statistics_key:
            return load_engine(name, method, self.store.get(fitted_key))
        statistics = CaseStatistics.from_bytes(self.store.get(statistics_key))
        return self.get_engine(name, method, fitted_key, "").adapt_to_case(statistics)

    def clear_caches(self) -> None:
        self.get_engine.cache_clear()
        self.get_projection_cache.cache_clear()

    @contextmanager
    def lock_case(self, where: Condition) -> Iterator[CaseRepository]:
        """Open a transaction that locks the case's row. Every change to a case requires this."""
        with self.lock_selected_case(lambda connection: where) as repository:
            if repository is None:
                raise NoResultFound("no case matches `where`")
            yield repository

    @contextmanager
    def lock_selected_case(
        self, select_case: Callable[[sa.Connection], Condition | None]
    ) -> Iterator[CaseRepository | None]:
        """Like `lock_case`, with a condition that `select_case` computes in the same transaction.

        Yield None if that is None, or matches no case.
        """
        repository = None
        with self.database.begin_write() as connection:
            if (where := select_case(connection)) is not None:
                statement = sa.select(cases).where(where).with_for_update(key_share=True)
                if row := connection.execute(statement).one_or_none():
                    repository = CaseRepository(self, connection, CaseRow._make(row))
            yield repository
        if repository and repository.has_new_jobs:
            self.on_job_enqueued()

    def apply_to_matching_cases(
        self, where: Condition, operation: Callable[[CaseRepository], object]
    ) -> None:
        """Run `operation` on each case that still matches `where` once it is locked.

        Each case has its own transaction. The first error is raised after all cases have run.
        """
        with self.database.begin_read() as connection:
            case_ids = connection.scalars(sa.select(cases.c.id).where(where)).all()
        errors = []
        for case_id in case_ids:
            try:
                with self.lock_case(cases.c.id == case_id) as repository:
                    still_matches = sa.select(1).where(cases.c.id == case_id, where)
                    if repository.connection.scalar(still_matches):
                        operation(repository)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]


def get_effective_case_state(case: CaseRow) -> v1.Case.State.ValueType:
    """Expiry takes effect at `expires_at`, before maintenance records it in `state`."""
    is_expired = case.state == v1.Case.STATE_OPEN and case.expires_at <= clock.get_current_time_us()
    return v1.Case.STATE_EXPIRED if is_expired else case.state


class CaseRepository(CaseReader):
    """Unfiltered access to one case. Responses must be built from an `AccessScope` instead."""

    def __init__(
        self, resources: CatalogResources, connection: sa.Connection, case: CaseRow
    ) -> None:
        super().__init__(connection, case)
        self.resources = resources
        self.store = resources.store
        self.has_new_jobs = False
        self.allocated_ids = defaultdict[str, list[range]](list)  # in this transaction, by counter

    @property
    def is_open(self) -> bool:
        return get_effective_case_state(self.case) == v1.Case.STATE_OPEN

    @property
    def authority(self) -> v1.Authority:
        return v1.Authority.FromString(self.case.authority)

    @property
    def setup(self) -> SetupRow:
        return self._setup_and_statistics_key[0]

    @property
    def statistics_key(self) -> str:
        """The relative key of the statistics for the current setup. Empty if there are none."""
        return self._setup_and_statistics_key[1]

    @cached_property
    def _setup_and_statistics_key(self) -> tuple[SetupRow, str]:
        current_keys = self.select(case_statistics.c.key).where(
            case_statistics.c.key.is_not(None), case_statistics.c.setup == self.case.setup
        )
        statement = self.select(setups).where(setups.c.id == self.case.setup)
        statement = statement.add_columns(current_keys.limit(1).scalar_subquery())
        *setup_values, statistics_key = self.connection.execute(statement).one()
        return SetupRow._make(setup_values), statistics_key or ""

    @property
    def engine_ref(self) -> v1.EngineRef:
        setup = self.setup
        key = self.build_object_key(keys.build_fitted_parameters_key(setup.id))
        return v1.EngineRef(
            name=setup.engine, method=setup.method, fitted_key=key, digest=setup.digest
        )

    @property
    def engine(self) -> Engine:
        ref = self.engine_ref
        statistics_key = self.statistics_key and self.build_object_key(self.statistics_key)
        return self.resources.get_engine(ref.name, ref.method, ref.fitted_key, statistics_key)

    @property
    def unadapted_engine(self) -> Engine:
        ref = self.engine_ref
        return self.resources.get_engine(ref.name, ref.method, ref.fitted_key, "")

    @property
    def speaker_count(self) -> int:
        """The count that sets the label threshold. Counting privileged speakers would leak them."""
        is_privileged = speakers.c.id.in_(self.privileged_speaker_ids_query)
        return self.count_rows(speakers, speakers.c.model_version > 0, ~is_privileged)

    @property
    def privileged_speaker_ids_query(self) -> Select:
        return self.select(marks.c.speaker_id).where(marks.c.speaker_id.is_not(None))

    def build_object_key(self, relative_key: str) -> str:
        return keys.build_case_prefix(self.case.uid) + relative_key

    def insert_rows(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            parameters = [{**row, "case_id": self.case.id} for row in rows]
            self.connection.execute(table.insert(), parameters)

    def insert_numeric_rows(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Like `insert_rows`, for numbers only. On PostgreSQL it is several times as fast."""
        if rows and not self.resources.database.is_sqlite:
            rows = [{**row, "case_id": self.case.id} for row in rows]
            postgresql.insert_columns(self.connection, table, rows)
        else:
            self.insert_rows(table, rows)

    def insert_with_next_id(self, table: sa.Table, **values: Any) -> int:
        """Insert a row with the table's next id, and return that id."""
        row_id = self.allocate_ids(table.name)
        self.insert_rows(table, [{"id": row_id, **values}])
        return row_id

    def update_rows(self, table: sa.Table, *where: Condition, **values: Any) -> int:
        statement = table.update().where(self.build_row_filter(table), *where).values(values)
        return self.connection.execute(statement).rowcount

    def update_rows_by_id(
        self, table: sa.Table, values_by_id: Mapping[int, Mapping[str, Any]]
    ) -> None:
        """Update many rows in one statement. Every mapping must have the same column names."""
        if values_by_id:
            statement = table.update().where(
                self.build_row_filter(table), table.c.id == sa.bindparam("row")
            )
            parameters = [{**values, "row": row_id} for row_id, values in values_by_id.items()]
            self.connection.execute(statement, parameters)

    def delete_rows(self, table: sa.Table, *where: Condition) -> int:
        return self.connection.execute(
            table.delete().where(self.build_row_filter(table), *where)
        ).rowcount

    def update_case(self, **values: Any) -> None:
        statement = cases.update().where(cases.c.id == self.case.id).values(values)
        self.case = CaseRow._make(self.connection.execute(statement.returning(cases)).one())
        self.__dict__.pop("_setup_and_statistics_key", None)

    def update_safeguards(self, **values: Any) -> None:
        """Set the case's column `values`, and mark the `retention.safeguards` backup as stale."""
        version = self.case.safeguards_version + 1
        self.update_case(safeguards_version=version, safeguards_copied=False, **values)

    def allocate_ids(self, counter: str, count: int = 1) -> int:
        """Reserve `count` consecutive ids from `counter`, and return the first."""
        statement = counters.update().where(
            self.build_row_filter(counters), counters.c.name == counter
        )
        statement = statement.values(value=counters.c.value + count)
        last_id: int | None = self.connection.scalar(statement.returning(counters.c.value))
        if last_id is None:
            self.insert_rows(counters, [{"name": counter, "value": count}])
            last_id = count
        ids = range(last_id - count + 1, last_id + 1)
        self.allocated_ids[counter].append(ids)
        return ids.start

    def schedule_deletion(self, relative_key: str, *delays_seconds: float) -> None:
        """Schedule the deletion of an object or a prefix, once per delay. The default is now."""
        schedule_object_deletion(
            self.connection, self.build_object_key(relative_key), *delays_seconds
        )


def schedule_object_deletion(connection: sa.Connection, key: str, *delays_seconds: float) -> None:
    rows = [
        {"key": key, "due_at": clock.compute_deadline_us(delay)} for delay in delays_seconds or [0]
    ]
    connection.execute(sweeps.insert(), rows)
