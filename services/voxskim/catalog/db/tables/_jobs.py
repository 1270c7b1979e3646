"""Background work."""

from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa

from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.tables._definitions import (
    Int32,
    SerialId,
    define_case_index,
    metadata,
)
from voxskim.catalog.db.typed_table import Default, define_table


class JobState(IntEnum):
    WAITING = 1
    LEASED = 2
    FAILED = 3


class JobRow(NamedTuple):
    """At most one job exists per kind and subject. Its task is prepared when it is leased."""

    id: SerialId
    case_id: Int32
    kind: str
    subject_id: int
    recording_id: Annotated[int, Default(0)]
    service: str
    state: Annotated[Int32, Default(JobState.WAITING)]
    rank: EpochMicroseconds  # a case's jobs are leased in this order
    due_at: Annotated[EpochMicroseconds, Default(0)]  # the next attempt, or the lease's expiry
    seconds: Annotated[float, Default(0)]  # of audio
    again: Annotated[bool, Default(False)]  # its subject changed while it was leased
    failures: Annotated[Int32, Default(0)]
    crashes: Annotated[Int32, Default(0)]
    reason: Annotated[str, Default("")]
    lease: Annotated[str, Default("")]
    owner: Annotated[str, Default("")]
    worker: Annotated[str, Default("")]
    plan: dict[str, Any] | None  # see `JobCallbacks.prepare_task`


jobs = define_table(
    "jobs",
    metadata,
    JobRow,
    ("id",),
    sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
    autoincrement=True,
    sqlite_autoincrement=True,
)
define_case_index(jobs, "subject", "kind", "subject_id", unique=True)
define_case_index(jobs, "rank", "service", "state", "rank")
define_case_index(jobs, "recording", "recording_id")
sa.Index("jobs_by_state", jobs.c.state, jobs.c.service)


class SweepRow(NamedTuple):
    """A scheduled deletion in the object store."""

    id: SerialId
    key: str  # a prefix if it ends in a slash
    due_at: EpochMicroseconds


sweeps = define_table(
    "sweeps",
    metadata,
    SweepRow,
    ("id",),
    sa.Index("ix_sweeps_key", "key"),
    sa.Index("ix_sweeps_due_at", "due_at"),
    autoincrement=True,
    sqlite_autoincrement=True,
)
