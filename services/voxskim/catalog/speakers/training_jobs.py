"""The callbacks of the jobs that turn samples into speakers' models.

A select job computes the voices of one sample that consists of time ranges. One enroll job
trains all speakers of a case whose samples have changed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.db.blobs import deserialize_voiceprint_matrix, serialize_voiceprint
from voxskim.catalog.db.tables import (
    JobRow,
    SampleRow,
    SpeakerRow,
    recordings,
    samples,
    speakers,
    voices,
)
from voxskim.catalog.jobs.backlog import enqueue_case_rescore
from voxskim.catalog.jobs.callbacks import EMPTY_PLAN, JobCallbacks, JobPlan
from voxskim.catalog.jobs.kind_names import DESCRIBE
from voxskim.catalog.jobs.model_invalidation import enqueue_speaker_training, replace_speaker_model
from voxskim.catalog.jobs.stages import build_stage_done_filter
from voxskim.catalog.labels.statistics import refresh_case_statistics
from voxskim.catalog.recordings.jobs import set_task_object_keys
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.speakers.enrollment import mark_speaker_untrained, reset_sample_usage
from voxskim.formats.enrollment_warnings import list_enrollment_warnings
from voxskim.speech.serialization import deserialize_speaker_model, deserialize_voices
from voxskim.speech.stages.decide import compute_label_threshold

_MAX_EXCERPT_COUNT = 3
_MAX_SIMILAR_SPEAKER_COUNT = 5
# With more pending enrollment files, training waits: one large job costs less than many small ones.
_MAX_PENDING_FILE_COUNT = 16
_IS_TRAINING = speakers.c.state == v1.Speaker.STATE_TRAINING


def _prepare_select_task(
    repository: CaseRepository, job: JobRow, message: v1.Job
) -> JobPlan | None:
    sample = repository.get_row(samples, job.subject_id)
    if sample.voices_key or not sample.selection:
        return None
    message.describe.MergeFromString(sample.selection)
    set_task_object_keys(repository, message, message.describe)
    return EMPTY_PLAN


def _apply_select_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    voices_key = keys.build_voices_key(job.recording_id, job.lease)
    _update_sample_and_retrain(repository, job.subject_id, voices_key=voices_key, reason="")


def _handle_select_failure(repository: CaseRepository, job: JobRow, reason: str) -> None:
    _update_sample_and_retrain(repository, job.subject_id, reason=reason)


def _handle_select_retry(repository: CaseRepository, job: JobRow) -> None:
    repository.update_rows(samples, samples.c.id == job.subject_id, reason="")


def _update_sample_and_retrain(repository: CaseRepository, sample_id: int, **columns: str) -> None:
    repository.update_rows(samples, samples.c.id == sample_id, **columns)
    enqueue_speaker_training(repository, [repository.get_row(samples, sample_id).speaker_id])


@dataclass(frozen=True)
class _TrainingSample:
    """A sample, with the processing state of its recording."""

    row: SampleRow
    recording_state: v1.Recording.State.ValueType
    recording_reason: str
    recording_voices_key: str | None  # None unless the voiceprints are of the current setup

    @property
    def voices_key(self) -> str | None:
        """The key of the voices to train on, or None if they are unavailable."""
        if self.recording_state == v1.Recording.STATE_HELD:
            return None
        return self.row.voices_key if self.row.selection else self.recording_voices_key

    @property
    def is_pending(self) -> bool:
        """Whether a job will still provide `voices_key`."""
        if self.voices_key or self.recording_state == v1.Recording.STATE_HELD:
            return False
        if self.row.selection:
            return not self.row.reason
        return self.recording_state == v1.Recording.STATE_PENDING


def _prepare_enroll_task(
    repository: CaseRepository, job: JobRow, message: v1.Job
) -> JobPlan | None:
    """Skip what waits for a pending file or sample, whose completion enqueues this job again."""
    pending_file_count = repository.count_rows(
        recordings, recordings.c.state == v1.Recording.STATE_PENDING, recordings.c.enrollment
    )
    if pending_file_count > _MAX_PENDING_FILE_COUNT:
        return None
    samples_by_speaker_id = _load_training_samples(repository)
    for speaker in repository.list_rows(speakers, _IS_TRAINING):
        speaker_samples = samples_by_speaker_id[speaker.id]
        if any(sample.is_pending for sample in speaker_samples):
            continue
        sources = [
            _build_source(repository, sample.row, sample.voices_key)
            for sample in speaker_samples
            if sample.voices_key
        ]
        if sources:
            model_key = keys.build_model_key(speaker.id, message.lease)
            message.enroll.enrollments.add(
                speaker_id=speaker.id,
                revision=speaker.sample_revision,
                sources=sources,
                model_key=repository.build_object_key(model_key),
            )
        elif speaker_samples:
            cause = speaker_samples[0].row.reason or speaker_samples[0].recording_reason
            mark_speaker_untrained(repository, speaker, f"no sample could be used: {cause}")
        else:
            mark_speaker_untrained(repository, speaker, reason="")
    return EMPTY_PLAN if message.enroll.enrollments else None


def _load_training_samples(repository: CaseRepository) -> defaultdict[int, list[_TrainingSample]]:
    """Return the samples of the speakers in training by speaker id, except withheld samples."""
    statement = (
        repository.select(recordings.c.state, recordings.c.reason, recordings.c.voices_key, samples)
        .add_columns(build_stage_done_filter(DESCRIBE))
        .where(
            recordings.c.id == samples.c.recording_id,
            samples.c.speaker_id.in_(repository.select(speakers.c.id).where(_IS_TRAINING)),
            ~samples.c.withheld,
        )
        .order_by(samples.c.id)
    )
    samples_by_speaker_id = defaultdict[int, list[_TrainingSample]](list)
    for state, reason, voices_key, *sample_values, is_described in repository.fetch_all(statement):
        row = SampleRow._make(sample_values)
        samples_by_speaker_id[row.speaker_id].append(
            _TrainingSample(row, state, reason, voices_key if is_described else None)
        )
    return samples_by_speaker_id


def _build_source(
    repository: CaseRepository, sample: SampleRow, voices_key: str
) -> v1.EnrollTask.Source:
    """A file or a selection has no `position`, so the worker selects the speaker's voices in it."""
    source = v1.EnrollTask.Source(
        sample_id=sample.id, voices_key=repository.build_object_key(voices_key)
    )
    if sample.voice_id:
        source.position = repository.get_row(voices, sample.voice_id).position
    return source


def _apply_enroll_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    """Install all models under one version. Discard a model whose samples have changed since."""
    new_models = []
    for task, model in zip(result.job.enroll.enrollments, result.enrolled.models, strict=True):
        model_key = keys.build_model_key(task.speaker_id, job.lease)
        speaker = repository.find_row(
            speakers,
            speakers.c.id == task.speaker_id,
            speakers.c.sample_revision == task.revision,
            _IS_TRAINING,
        )
        if not speaker:
            repository.schedule_deletion(model_key)
        elif model.problem:
            mark_speaker_untrained(repository, speaker, model.problem)
        else:
            new_models.append((speaker, model_key))
            _store_sample_usage(repository, task, model.selections)
    if new_models:
        version = enqueue_case_rescore(repository)
        for speaker, model_key in new_models:
            _install_model(repository, speaker, model_key, version)
        refresh_case_statistics(repository)
        _update_similar_speakers(repository, [speaker.id for speaker, _ in new_models])


def _install_model(
    repository: CaseRepository, speaker: SpeakerRow, model_key: str, version: int
) -> None:
    serialized_model = repository.store.get(repository.build_object_key(model_key))
    replace_speaker_model(
        repository,
        speaker,
        model_key,
        state=v1.Speaker.STATE_READY,
        model_version=version,
        **build_model_columns(serialized_model),
    )


def build_model_columns(serialized_model: bytes) -> dict[str, object]:
    """Return the columns of `speakers` that derive from a model's content."""
    voiceprint = deserialize_speaker_model(serialized_model).voiceprint
    return {
        "model_sha256": hashlib.sha256(serialized_model).hexdigest(),
        "seconds": voiceprint.speech_seconds,
        "voiceprint": serialize_voiceprint(voiceprint),
    }


def _store_sample_usage(
    repository: CaseRepository,
    task: v1.EnrollTask.Enrollment,
    selections: Sequence[v1.Enrolled.Selection],
) -> None:
    """Store for each sample which speech is in the model, and warnings about what is not."""
    reset_sample_usage(repository, task.speaker_id)
    columns_by_sample_id = {}
    for source, selection in zip(task.sources, selections, strict=True):
        source_voices = deserialize_voices(repository.store.get(source.voices_key))
        selected_voices = [source_voices[position] for position in selection.positions]
        excerpts = [
            (turn.start, turn.end, voice.channel)
            for voice in selected_voices
            for turn in voice.turns
        ]
        excerpts.sort(key=lambda excerpt: excerpt[1] - excerpt[0], reverse=True)
        columns_by_sample_id[source.sample_id] = {
            "seconds": sum(voice.voiceprint.speech_seconds for voice in selected_voices),
            "excerpts": excerpts[:_MAX_EXCERPT_COUNT],
            "warnings": (
                []
                if source.HasField("position")
                else list_enrollment_warnings(source_voices, selection.positions)
            ),
        }
    repository.update_rows_by_id(samples, columns_by_sample_id)


def _update_similar_speakers(repository: CaseRepository, speaker_ids: Sequence[int]) -> None:
    """Update the lists of `speaker_ids`, and of the speakers who match or matched one of them."""
    statement = repository.select(speakers.c.id, speakers.c.voiceprint, speakers.c.similar)
    statement = statement.where(speakers.c.voiceprint.is_not(None))
    all_ids, voiceprint_blobs, stored_lists = zip(*repository.fetch_all(statement), strict=True)
    backend = repository.engine.backend
    projections = backend.project_arrays(deserialize_voiceprint_matrix(voiceprint_blobs))
    threshold = compute_label_threshold(repository.speaker_count, repository.engine)

    is_trained = np.isin(all_ids, speaker_ids)
    is_affected = is_trained | [
        any(other_id in speaker_ids for other_id, _ in similar) for similar in stored_lists
    ]
    is_affected |= (backend.compute_llrs(projections[is_trained], projections) >= threshold).any(0)
    llr_matrix = backend.compute_llrs(projections[is_affected], projections)
    columns_by_speaker_id = {}
    for speaker_id, llrs in zip(compress(all_ids, is_affected), llr_matrix.tolist(), strict=True):
        matches = [
            (other_id, llr)
            for other_id, llr in zip(all_ids, llrs, strict=True)
            if other_id != speaker_id and llr >= threshold
        ]
        matches.sort(key=lambda match: match[1], reverse=True)
        columns_by_speaker_id[speaker_id] = {"similar": matches[:_MAX_SIMILAR_SPEAKER_COUNT]}
    repository.update_rows_by_id(speakers, columns_by_speaker_id)


def _handle_enroll_failure(repository: CaseRepository, job: JobRow, reason: str) -> None:
    for speaker in repository.list_rows(speakers, _IS_TRAINING):
        if speaker.model_key:  # the previous model stays in use
            repository.update_rows(
                speakers, speakers.c.id == speaker.id, state=v1.Speaker.STATE_FAILED, reason=reason
            )
        else:
            mark_speaker_untrained(repository, speaker, reason)


def _handle_enroll_retry(repository: CaseRepository, job: JobRow) -> None:
    has_failed = speakers.c.state == v1.Speaker.STATE_FAILED
    enqueue_speaker_training(repository, repository.list_values(speakers.c.id, has_failed))


SELECT_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_select_task,
    apply_result=_apply_select_result,
    handle_failure=_handle_select_failure,
    handle_retry=_handle_select_retry,
)
ENROLL_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_enroll_task,
    apply_result=_apply_enroll_result,
    handle_failure=_handle_enroll_failure,
    handle_retry=_handle_enroll_retry,
)
