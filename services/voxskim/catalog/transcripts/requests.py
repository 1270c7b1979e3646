"""Requesting transcription, for some recordings or for a whole case, and its progress."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import Condition, Select, batch_ids, build_id_filter
from voxskim.catalog.db.tables import (
    JobState,
    StageState,
    jobs,
    recording_stages,
    recordings,
    transcripts,
)
from voxskim.catalog.errors import FailedPreconditionError
from voxskim.catalog.jobs import backlog, stages
from voxskim.catalog.jobs.kind_names import ANALYZE, TRANSCRIBE
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.languages import parse_language_code

_IS_TRANSCRIBE_STAGE = recording_stages.c.kind == TRANSCRIBE
_IS_TRANSCRIBABLE = ~recordings.c.enrollment & recordings.c.state.in_(
    [v1.Recording.STATE_PENDING, v1.Recording.STATE_LABELLED]
)


def request_transcripts(
    scope: AccessScope, recording_ids: Collection[int], options: v1.TranscriptionOptions
) -> v1.TranscribeResponse:
    """Request the transcription of `recording_ids`, which must be visible in `scope`."""
    repository, response = scope.repository, v1.TranscribeResponse()
    _require_transcription_service(repository)
    language = options.language and parse_language_code(options.language)
    is_done = sa.false() if options.redo else stages.build_stage_done_filter(TRANSCRIBE)
    for batch in batch_ids(recording_ids):
        in_batch = build_id_filter(recordings.c.id, batch)
        done_count = repository.count_rows(recordings, in_batch, is_done)
        pending_ids = repository.list_values(recordings.c.id, in_batch, _IS_TRANSCRIBABLE, ~is_done)
        _store_requested_language(repository, pending_ids, language)
        stages.request_stage(repository, TRANSCRIBE, build_id_filter(recordings.c.id, pending_ids))
        scope.add_audit_resources(recordings.name, pending_ids)
        response.pending_count += len(pending_ids)
        response.done_count += done_count
        response.skipped_count += len(batch) - len(pending_ids) - done_count
    return response


def apply_transcribe_setting(repository: CaseRepository) -> None:
    """Request what `cases.transcribe` now covers, or cancel what only it had requested."""
    if repository.case.transcribe:
        _require_transcription_service(repository)
        is_requested = recordings.c.id.in_(
            _select_stage_ids(repository, recording_stages.c.state != StageState.FAILED)
        )
        is_analyzed = stages.build_stage_done_filter(ANALYZE)  # the others follow their analysis
        stages.request_stage(
            repository, TRANSCRIBE, ~recordings.c.enrollment, is_analyzed, ~is_requested
        )
        return
    explicit_ids = repository.select(transcripts.c.recording_id)
    backlog.cancel_jobs(
        repository, jobs.c.kind == TRANSCRIBE, jobs.c.recording_id.not_in(explicit_ids)
    )
    stages.reset_stages(
        repository, [TRANSCRIBE], recording_stages.c.recording_id.not_in(explicit_ids)
    )


def get_transcription_progress(scope: AccessScope) -> v1.TranscriptionProgress:
    def count_stages(state: StageState, *where: Condition) -> int:
        is_in_state = recording_stages.c.state == state
        return scope.count_rows(recording_stages, _IS_TRANSCRIBE_STAGE, is_in_state, *where)

    # A request for a recording whose analysis has failed or is held cannot run, so it is no work.
    can_run = recording_stages.c.recording_id.in_(
        scope.select(recordings.c.id).where(_IS_TRANSCRIBABLE)
    )
    failure = scope.find_row(
        recording_stages, _IS_TRANSCRIBE_STAGE, recording_stages.c.state == StageState.FAILED
    )
    return v1.TranscriptionProgress(
        done_count=count_stages(StageState.DONE),
        pending_count=count_stages(StageState.PENDING, can_run) if scope.repository.is_open else 0,
        running_count=scope.count_rows(
            jobs, jobs.c.kind == TRANSCRIBE, jobs.c.state == JobState.LEASED
        ),
        failed_count=count_stages(StageState.FAILED),
        failure_reason=failure.reason if failure else "",
    )


def _require_transcription_service(repository: CaseRepository) -> None:
    resources = repository.resources
    if resources.job_kinds[TRANSCRIBE].service in resources.disabled_services:
        raise FailedPreconditionError(
            "Transcription is not enabled on this cluster. Its operator can enable the"
            " transcription service.",
            "TRANSCRIPTION_DISABLED",
        )


def _select_stage_ids(repository: CaseRepository, *where: Condition) -> Select:
    return repository.select(recording_stages.c.recording_id).where(_IS_TRANSCRIBE_STAGE, *where)


def _store_requested_language(
    repository: CaseRepository, recording_ids: Sequence[int], language: str
) -> None:
    """Give each recording a row in `transcripts`, and restart its job if the language changes."""
    in_batch = build_id_filter(transcripts.c.recording_id, recording_ids)
    existing_ids = set(repository.list_values(transcripts.c.recording_id, in_batch))
    new_rows = [{"recording_id": row_id} for row_id in recording_ids if row_id not in existing_ids]
    repository.insert_rows(transcripts, new_rows)
    is_changed = in_batch & (transcripts.c.requested_language != language)
    changed_ids = repository.select(transcripts.c.recording_id).where(is_changed)
    backlog.requeue_leased_jobs(
        repository, jobs.c.kind == TRANSCRIBE, jobs.c.recording_id.in_(changed_ids)
    )
    repository.update_rows(transcripts, is_changed, requested_language=language)
