"""What verification derives from a speaker's sample audio: fingerprints, and a threshold.

Both are computed at the first claim that needs them. Any speaker can therefore be verified, however
they were enrolled, and a speaker who is never verified costs nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio, read_audio_range, serialize_audio
from voxskim.catalog import keys
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.clips import request_clip_decoding, request_clip_voices
from voxskim.catalog.db.blobs import deserialize_turns
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import (
    RecordingRow,
    SampleRow,
    SpeakerRow,
    recordings,
    samples,
    speakers,
    thresholds,
    utterances,
    voices,
)
from voxskim.catalog.jobs.kind_names import DECODE
from voxskim.catalog.jobs.stages import is_stage_done
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.catalog.verification.replays import store_sample_fingerprint
from voxskim.catalog.worker_client import WorkerClient
from voxskim.speech.arrays import Floats
from voxskim.speech.dsp.fingerprint import compute_fingerprint
from voxskim.speech.scoring.verification import compute_enrollment_threshold
from voxskim.speech.voice import SAMPLE_RATE, Seconds, Voiceprint

_MAX_SECONDS_PER_SAMPLE: Seconds = 300
_TRIAL_SECONDS: Seconds = 3  # about the duration of a caller's utterance
_MAX_TRIAL_COUNT = 10
_INT16_SCALE = 32768

type TimeRanges = Sequence[Sequence[Seconds]]
"""Each range starts with its start and end time. Further items are ignored."""


@dataclass(frozen=True)
class SampleAudioSource:
    sample: SampleRow
    recording: RecordingRow
    is_decoded: bool
    case_prefix: str
    time_ranges: TimeRanges  # the sample's part of the recording

    def read_audio(self, resources: CatalogResources, time_ranges: TimeRanges) -> Floats:
        """Return `time_ranges` as mono audio, concatenated, up to `_MAX_SECONDS_PER_SAMPLE`.

        If the recording is not yet decoded, return the whole original instead.
        """
        segments, remaining_seconds = [np.zeros(0)], _MAX_SECONDS_PER_SAMPLE
        if self.is_decoded:
            audio_key = self.case_prefix + keys.build_audio_key(self.recording.id)
            read_range = partial(resources.store.get, audio_key)
            for start, end, *_ in time_ranges:
                if remaining_seconds <= 0:
                    break
                segment = read_audio_range(read_range, start, min(end, start + remaining_seconds))
                segments.append(segment.mean(axis=0))
                remaining_seconds -= end - start
        else:
            clip = v1.Clip(
                content=resources.store.get(self.case_prefix + self.recording.original_key),
                extension=PurePosixPath(self.recording.file).suffix,
            )
            audio = request_clip_decoding(resources.workers, clip)
            segments.append(deserialize_audio(audio).mean(axis=0))
        return np.concatenate(segments)


def list_samples_without_fingerprints(
    repository: CaseRepository, speaker: SpeakerRow
) -> list[SampleAudioSource]:
    fingerprinted_ids = repository.select(utterances.c.sample_id).where(
        utterances.c.speaker_id == speaker.id, utterances.c.sample_id.is_not(None)
    )
    return list(_iter_sources(repository, speaker, samples.c.id.not_in(fingerprinted_ids)))


def add_sample_fingerprints(
    context: RpcContext, speaker: SpeakerRow, sources: Sequence[SampleAudioSource]
) -> None:
    fingerprints_by_sample_id = {}
    for source in sources:
        audio = source.read_audio(context.resources, source.time_ranges)
        fingerprints_by_sample_id[source.sample.id] = compute_fingerprint(audio)
    with context.open_write_scope(record_audit=False) as scope:
        # Without the lock, a sample may have been erased, or fingerprinted by another claim.
        for source in list_samples_without_fingerprints(scope.repository, speaker):
            if (sample_id := source.sample.id) in fingerprints_by_sample_id:
                fingerprint = fingerprints_by_sample_id[sample_id]
                store_sample_fingerprint(scope.repository, speaker.id, sample_id, fingerprint)


def get_or_compute_speaker_threshold(context: RpcContext, speaker: SpeakerRow) -> float | None:
    """Return the per-speaker threshold, or None if the samples yield fewer than two trials."""
    speaker_filter = thresholds.c.speaker_id == speaker.id
    with context.open_read_scope() as scope:
        repository = scope.repository
        model_filter = thresholds.c.model_sha256 == speaker.model_sha256
        if stored_threshold := repository.find_row(thresholds, speaker_filter, model_filter):
            return stored_threshold.value
        sources = [
            source
            for source in _iter_sources(repository, speaker)
            if source.sample.seconds or not source.sample.trained
        ]
        engine_ref, backend = repository.engine_ref, repository.engine.backend
        statistics_key = repository.statistics_key

    segments = _read_trial_segments(context.resources, sources)
    trials = list(_iter_trial_voiceprints(context.resources.workers, engine_ref, segments))
    if len(trials) < 2:
        return None
    threshold = compute_enrollment_threshold(
        [original for original, _ in trials], [degraded for _, degraded in trials], backend
    )
    with context.open_write_scope(record_audit=False) as scope:
        is_current = scope.repository.statistics_key == statistics_key
        if is_current and scope.has_rows(speakers, speakers.c.id == speaker.id):
            scope.repository.delete_rows(thresholds, speaker_filter)
            row = {
                "speaker_id": speaker.id,
                "model_sha256": speaker.model_sha256,
                "value": threshold,
            }
            scope.repository.insert_rows(thresholds, [row])
    return threshold


def _read_trial_segments(
    resources: CatalogResources, sources: Sequence[SampleAudioSource]
) -> list[Floats]:
    """Return at most `_MAX_TRIAL_COUNT` evenly spaced segments of the latest samples' speech."""
    # A file may contain other people too, but a trained sample's excerpts are the speaker's.
    sample_signals = [
        source.read_audio(resources, source.sample.excerpts or source.time_ranges)
        for source in sources[-_MAX_TRIAL_COUNT:]
    ]
    speech = np.concatenate([np.zeros(0), *sample_signals])
    segment_count = max(round(len(speech) / SAMPLE_RATE / _TRIAL_SECONDS), 2)
    return np.array_split(speech, segment_count)[:: math.ceil(segment_count / _MAX_TRIAL_COUNT)]


def _iter_trial_voiceprints(
    workers: WorkerClient, engine_ref: v1.EngineRef, segments: Sequence[Floats]
) -> Iterator[tuple[Voiceprint, Voiceprint]]:
    """Yield each segment's voiceprint as it is, and over a simulated line like a later call's."""
    from voxskim.audio.degradation import simulate_telephone_line  # imports SciPy, which is slow

    def compute_voiceprint(signal: Floats) -> Voiceprint | None:
        audio = serialize_audio(signal[None].astype(np.int16))
        clip_voices = request_clip_voices(workers, engine_ref, audio)
        return clip_voices[0].voiceprint if clip_voices else None

    rng = np.random.default_rng(0)
    for segment in filter(np.any, segments):
        degraded_segment = simulate_telephone_line(segment / _INT16_SCALE, rng, []) * _INT16_SCALE
        original, degraded = compute_voiceprint(segment), compute_voiceprint(degraded_segment)
        if original is not None and degraded is not None:
            yield original, degraded


def _iter_sources(
    repository: CaseRepository, speaker: SpeakerRow, *where: Condition
) -> Iterator[SampleAudioSource]:
    case_prefix = repository.build_object_key("")
    for sample in repository.list_rows(samples, samples.c.speaker_id == speaker.id, *where):
        recording = repository.get_row(recordings, sample.recording_id)
        is_decoded = is_stage_done(repository, recording.id, DECODE)
        # Only a caller who has just enrolled has a model before their samples are decoded.
        is_new_caller = not speaker.model_version and recording.state == v1.Recording.STATE_PENDING
        if is_decoded or is_new_caller:
            time_ranges = _get_time_ranges(repository, sample, recording)
            yield SampleAudioSource(sample, recording, is_decoded, case_prefix, time_ranges)


def _get_time_ranges(
    repository: CaseRepository, sample: SampleRow, recording: RecordingRow
) -> TimeRanges:
    if sample.selection:
        turns = v1.DescribeTask.FromString(sample.selection).turns
        return [(turn.start_seconds, turn.end_seconds) for turn in turns]
    if sample.voice_id:
        return deserialize_turns(repository.get_row(voices, sample.voice_id).turns)
    return [(0, recording.duration)]
