"""The catalog's part of a job kind, which `JobKind.callbacks` refers to."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType

from voxskim import v1
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import CaseRow, JobRow
from voxskim.catalog.resources import CaseRepository
from voxskim.infra.job_kind import JobKind

type JobPlan = Mapping[str, object]
"""JSON that is stored in `jobs.plan` for the duration of one attempt."""

EMPTY_PLAN: JobPlan = MappingProxyType({})


@dataclass(frozen=True, kw_only=True, eq=False)
class JobCallbacks:
    """Every callback runs in a transaction that holds the case's lock."""

    prepare_task: Callable[[CaseRepository, JobRow, v1.Job], JobPlan | None]
    """Fills in the message's task. Returns None to delete the job, if no worker is needed."""

    apply_result: Callable[[CaseRepository, JobRow, v1.JobResult], None]
    """For a recording stage, this must call `stages.complete_stages`."""

    handle_failure: Callable[[CaseRepository, JobRow, str], None] | None = None
    """Receives the reason of a permanent failure. A stage's state is already updated."""

    handle_retry: Callable[[CaseRepository, JobRow], None] | None = None
    """Reverts `handle_failure` when an operator retries the job."""

    service_wait_condition: Condition | None = None
    """A condition on `cases`. While it holds, this kind's service gets no job of the case."""

    is_automatic: Callable[[CaseRow], bool] = lambda case: False
    """For an optional stage: whether the case requests it for each call, once it can run."""

    reads_audio: bool = True
    """Whether the job's run time grows with the duration of its recording."""

    is_slow_to_prepare: bool = False
    """If True, leasing the job ends the transaction, so that the case's lock is held briefly."""


@cache
def resolve_callbacks(kind: JobKind) -> JobCallbacks:
    callbacks = pkgutil.resolve_name(kind.callbacks)
    if not isinstance(callbacks, JobCallbacks):
        raise TypeError(f"{kind.callbacks!r}, of job kind {kind.name!r}, is not a JobCallbacks")
    return callbacks
