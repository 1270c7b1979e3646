"""The job kinds and the worker services that run them.

Topics, queues, `voxskim serve`, `voxskim doctor` and dispatch derive from these two mappings.
Code is named by `module:attribute` references, so importing this module imports no service.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from voxskim.infra.job_kind import JobKind

if TYPE_CHECKING:
    from voxskim.infra.settings import Settings


@dataclass(frozen=True, kw_only=True)
class WorkerService:
    """One worker service. It also needs a setting `<name>_address`."""

    name: str
    summary: str  # the help text of `voxskim serve NAME`
    # `(request, store) -> response`, for the one method of `<Name>Service` in workers.proto
    rpc_handler: str | None = None
    warm_up: str | None = None  # `(settings) -> None`, run in a child process before its first task
    hooks: str | None = None  # a `ServiceHooks`: its extra health checks, diagnostics and loops


# In pipeline order: a recording stage follows its prerequisites.
JOB_KINDS: Mapping[str, JobKind] = {
    kind.name: kind
    for kind in (
        JobKind(
            name="decode",
            service="ingest",
            task_field="decode",
            handler="voxskim.workers.ingest.jobs:handle_decode_job",
            callbacks="voxskim.catalog.recordings.jobs:DECODE_CALLBACKS",
            is_recording_stage=True,
        ),
        # Runs again when an analyst splits a voice, or states the number of people.
        JobKind(
            name="analyze",
            service="features",
            task_field="analyze",
            handler="voxskim.workers.features.jobs:handle_analyze_job",
            callbacks="voxskim.catalog.review.turns.reanalysis:ANALYZE_CALLBACKS",
            is_recording_stage=True,
            prerequisites=("decode",),
        ),
        # Recomputes the voiceprints of existing turns, after a correction or a change of engine.
        # A successful analysis completes this stage too.
        JobKind(
            name="describe",
            service="features",
            task_field="describe",
            handler="voxskim.workers.features.jobs:handle_describe_job",
            callbacks="voxskim.catalog.recordings.jobs:DESCRIBE_CALLBACKS",
            is_recording_stage=True,
            prerequisites=("analyze",),
        ),
        JobKind(
            name="score",
            service="scoring",
            task_field="score",
            handler="voxskim.workers.scoring.jobs:handle_score_job",
            callbacks="voxskim.catalog.labels.scoring_jobs:SCORE_CALLBACKS",
            is_recording_stage=True,
            prerequisites=("describe",),
        ),
        JobKind(
            name="transcribe",
            service="transcription",
            task_field="transcribe",
            handler="voxskim.workers.transcription.jobs:handle_transcribe_job",
            callbacks="voxskim.catalog.transcripts.jobs:TRANSCRIBE_CALLBACKS",
            is_recording_stage=True,
            prerequisites=("analyze",),
            max_attempts=3,
            is_optional=True,
        ),
        # Computes the voice of an enrollment sample that consists of time ranges.
        JobKind(
            name="select",
            service="features",
            task_field="describe",
            handler="voxskim.workers.features.jobs:handle_describe_job",
            callbacks="voxskim.catalog.speakers.training_jobs:SELECT_CALLBACKS",
        ),
        JobKind(
            name="enroll",
            service="training",
            task_field="enroll",
            handler="voxskim.workers.training.jobs:handle_enroll_job",
            callbacks="voxskim.catalog.speakers.training_jobs:ENROLL_CALLBACKS",
        ),
        # Scores a block of recordings again, after the speaker set changed.
        JobKind(
            name="rescore",
            service="scoring",
            task_field="score",
            handler="voxskim.workers.scoring.jobs:handle_score_job",
            callbacks="voxskim.catalog.labels.scoring_jobs:RESCORE_CALLBACKS",
        ),
    )
}

WORKER_SERVICES: Mapping[str, WorkerService] = {
    service.name: service
    for service in (
        WorkerService(
            name="ingest",
            summary="Take in upstream events, and decode recordings.",
            rpc_handler="voxskim.workers.ingest.jobs:decode_clip",
            hooks="voxskim.workers.ingest.hooks:HOOKS",
        ),
        WorkerService(
            name="features",
            summary="Find the voices in recordings.",
            rpc_handler="voxskim.workers.features.clips:analyze_clip",
            warm_up="voxskim.workers.features.hooks:prepare_engines",
            hooks="voxskim.workers.features.hooks:HOOKS",
        ),
        WorkerService(
            name="training",
            summary="Train speakers' models, on Ray.",
            rpc_handler="voxskim.workers.training.jobs:train_model",
            hooks="voxskim.workers.training.hooks:HOOKS",
        ),
        WorkerService(
            name="scoring",
            summary="Score voices against speakers.",
            rpc_handler="voxskim.workers.scoring.jobs:score_voices",
        ),
        WorkerService(
            name="transcription",
            summary="Transcribe what each voice says.",
            warm_up="voxskim.workers.transcription.hooks:prepare_transcription_model",
            hooks="voxskim.workers.transcription.hooks:HOOKS",
        ),
    )
}


def list_services_by_priority() -> list[str]:
    """Return the service names, last pipeline stage first, and those of optional kinds last.

    Where services share cores, this order makes recordings searchable one by one.
    """
    kinds = JOB_KINDS.values()
    required = list(dict.fromkeys(kind.service for kind in kinds if not kind.is_optional))
    return list(dict.fromkeys([*reversed(required), *(kind.service for kind in kinds)]))


def list_enabled_services(settings: Settings) -> list[str]:
    """Return the names of the worker services that a cluster with `settings` runs."""
    return list(filter(settings.is_service_enabled, WORKER_SERVICES))
