"""A case's setup: its engine, its method, and its own copy of the fitted parameters."""

import hashlib

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.db.tables import (
    groups,
    jobs,
    recordings,
    samples,
    setups,
    speakers,
    voiceprints,
)
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.jobs import backlog, model_invalidation
from voxskim.catalog.jobs.kind_names import ANALYZE, DESCRIBE, RESCORE, SCORE
from voxskim.catalog.jobs.stages import build_stage_done_filter, reset_stages, resume_recordings
from voxskim.catalog.resources import CaseRepository
from voxskim.engines.registry import load_engine
from voxskim.speech.arrays import pack_arrays
from voxskim.speech.engine import Engine


def install_engine_setup(repository: CaseRepository, engine: Engine) -> None:
    fitted_parameters = pack_arrays(engine.fitted_parameters)
    setup_id = repository.insert_with_next_id(
        setups,
        engine=engine.name,
        method=engine.method_name,
        digest=engine.digest,
        fitted_sha256=hashlib.sha256(fitted_parameters).hexdigest(),
        needs_features=engine.method.needs_features,
        is_adaptive=engine.is_adaptive,
    )
    fitted_key = repository.build_object_key(keys.build_fitted_parameters_key(setup_id))
    repository.store.put(fitted_key, fitted_parameters)
    repository.update_case(setup=setup_id)


def load_target_engine(repository: CaseRepository, request: v1.MoveCaseRequest) -> Engine:
    """If `request` sets only `method`, the case keeps its fitted parameters."""
    engine_name = request.engine or repository.setup.engine
    method_name = request.method or repository.setup.method
    if request.engine or request.fitted:
        return load_engine(engine_name, method_name, request.fitted or None)
    if not request.method:
        raise InvalidArgumentError("Name an engine, a method or fitted parameters to move to.")
    fitted_parameters = repository.store.get(repository.engine_ref.fitted_key)
    return load_engine(engine_name, method_name, fitted_parameters)


def switch_case_engine(repository: CaseRepository, engine: Engine) -> None:
    """Move the case to `engine`. A recording keeps its labels until it is scored again."""
    # Voiceprints are stored before the back end, so new parameters alone need only rescoring.
    needs_new_voiceprints = engine.digest != repository.setup.digest or engine.method.needs_features
    backlog.requeue_leased_jobs(repository)
    backlog.cancel_jobs(repository, jobs.c.kind == RESCORE)
    install_engine_setup(repository, engine)
    for speaker in repository.list_rows(speakers):
        model_invalidation.replace_speaker_model(repository, speaker)
    if needs_new_voiceprints:
        _invalidate_voiceprints(repository)
    retrain_all_speakers(repository)


def _invalidate_voiceprints(repository: CaseRepository) -> None:
    """Delete all voiceprints, and enqueue a describe job for each analyzed recording."""
    repository.delete_rows(voiceprints)
    repository.update_rows(groups, voiceprint=None)
    backlog.cancel_jobs(repository, jobs.c.kind == SCORE)
    has_voices = samples.c.voices_key.is_not(None)
    for voices_key in repository.list_values(samples.c.voices_key, has_voices):
        repository.schedule_deletion(voices_key)
    repository.update_rows(samples, voices_key=None, trained=False)

    reset_stages(repository, [DESCRIBE, SCORE])
    is_analyzable = recordings.c.state.not_in(
        [v1.Recording.STATE_HELD, v1.Recording.STATE_DUPLICATE]
    )
    resume_recordings(repository, build_stage_done_filter(ANALYZE), is_analyzable)


def retrain_all_speakers(repository: CaseRepository) -> None:
    repository.update_rows(samples, reason="")
    is_selection = samples.c.selection.is_not(None)
    for recording_id in set(repository.list_values(samples.c.recording_id, is_selection)):
        model_invalidation.enqueue_recording_sample_jobs(repository, recording_id)
    model_invalidation.enqueue_speaker_training(repository, repository.list_values(speakers.c.id))
    backlog.enqueue_case_rescore(repository)
