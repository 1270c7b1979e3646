"""The description of a job kind. `workers.registry` lists the instances."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """One kind of background job.

    `handler` and `callbacks` are `module:attribute` references for `pkgutil.resolve_name`, so that
    a process imports only the code that it runs.
    """

    name: str  # stored in the database and in archives
    service: str  # the worker service that runs it
    task_field: str  # the member of the `Job.task` oneof that carries its input
    handler: str  # runs in the worker
    callbacks: str  # a `JobCallbacks`: the catalog prepares the task and applies the result
    is_recording_stage: bool = False  # each recording has a state for it
    prerequisites: tuple[str, ...] = ()  # stages of the same recording that must succeed first
    max_attempts: int = 5
    is_optional: bool = False  # runs only on request, and its failure does not fail the recording
