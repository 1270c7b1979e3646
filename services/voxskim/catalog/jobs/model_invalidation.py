"""Invalidating and replacing speaker models, and enqueueing the jobs that rebuild them."""

from collections.abc import Iterable

from voxskim import v1
from voxskim.catalog.db.tables import SpeakerRow, recordings, samples, speakers
from voxskim.catalog.jobs import backlog
from voxskim.catalog.jobs.kind_names import ENROLL, SELECT
from voxskim.catalog.resources import CaseRepository

# A replaced model is kept for the jobs and RPCs that have already received its key.
_REPLACED_MODEL_RETENTION_SECONDS = 600


def enqueue_speaker_training(repository: CaseRepository, speaker_ids: Iterable[int]) -> None:
    if speaker_ids := list(speaker_ids):
        repository.update_rows(
            speakers,
            speakers.c.id.in_(speaker_ids),
            sample_revision=speakers.c.sample_revision + 1,
            state=v1.Speaker.STATE_TRAINING,
            reason="",
        )
        backlog.enqueue_job(repository, ENROLL)


def enqueue_recording_sample_jobs(repository: CaseRepository, recording_id: int) -> None:
    """Retrain the speakers who have samples in a recording, after its state or voices changed."""
    sample_rows = repository.list_rows(samples, samples.c.recording_id == recording_id)
    for sample in sample_rows:
        if sample.selection and not (sample.voices_key or sample.reason):
            recording = repository.get_row(recordings, recording_id)
            if recording.state != v1.Recording.STATE_HELD:
                backlog.enqueue_job(repository, SELECT, sample.id, recording, urgent=True)
    enqueue_speaker_training(repository, {sample.speaker_id for sample in sample_rows})


def replace_speaker_model(
    repository: CaseRepository, speaker: SpeakerRow, model_key: str | None = None, **values: object
) -> None:
    """With `model_key` None the speaker has no model, and scoring waits for its training."""
    if speaker.model_key:
        repository.schedule_deletion(speaker.model_key, _REPLACED_MODEL_RETENTION_SECONDS)
    values = {"model_key": model_key, "voiceprint": None, **values}
    repository.update_rows(speakers, speakers.c.id == speaker.id, **values)


def invalidate_speaker_models(repository: CaseRepository, speaker_ids: Iterable[int]) -> None:
    """Drop and retrain models that contain speech which they may no longer use."""
    speaker_ids = set(speaker_ids)
    for speaker_id in speaker_ids:
        replace_speaker_model(repository, repository.get_row(speakers, speaker_id))
    enqueue_speaker_training(repository, speaker_ids)
