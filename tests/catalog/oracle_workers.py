"""A fake features service that answers from the sample's ground truth.

It locates excerpts of the sample's files in the audio by exact match, takes their speakers from
the reference, and gives each speaker a voiceprint nearly orthogonal to the others. Catalog tests
therefore do not depend on an engine's accuracy. Any other audio is passed to the engine.
"""

import zlib
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from tests.builders import load_sample_audio, read_reference_turns

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio
from voxskim.sample import SAMPLE
from voxskim.speech.arrays import l2_normalize, pack_arrays, unpack_arrays
from voxskim.speech.serialization import serialize_voices
from voxskim.speech.stages.analyze import analyze_recording
from voxskim.speech.turn_ranges import intersect_turns, sum_durations, unite_turns
from voxskim.speech.voice import SAMPLE_RATE, Turn, Voice, Voiceprint
from voxskim.workers.case_store import CaseObjectStore
from voxskim.workers.dispatch import LocalWorkers, run_job

SAMPLE_SPEAKER_NAMES = sorted(path.stem for path in (SAMPLE / "probes").glob("*.wav"))

_PATTERN_SAMPLES = 64
_MIN_AUDIBLE_AMPLITUDE = 300


class _SourceFile(NamedTuple):
    samples: np.ndarray  # the first channel
    content: bytes  # `samples`, for substring search
    speaker_turns: list[tuple[str, Turn]]


@lru_cache(maxsize=2)
def override_backend_calibration(fitted_parameters):
    """Return the serialized `fitted_parameters`, recalibrated to LLR = 20 * cosine - 8."""
    arrays = dict(unpack_arrays(fitted_parameters))
    arrays["backend/calibration"] = np.zeros_like(arrays["backend/calibration"])
    arrays["backend/calibration"][0] = 10, -4
    arrays["backend/prior_count"] = np.array(1e12)  # adaptation then changes no score
    arrays["backend/label_offset"] = np.array(-0.6)  # the threshold is max(2.5, ln N - 0.6)
    return pack_arrays(arrays)


class OracleWorkers(LocalWorkers):
    def __init__(self, store):
        super().__init__(store)
        self._object_store = store

    def analyze_clip(self, request):
        engine = CaseObjectStore(self._object_store, request.engine).engine
        voices = _analyze_samples(deserialize_audio(request.audio), engine)
        voices.sort(key=lambda voice: voice.duration_seconds, reverse=True)
        return v1.AnalyzeClipResponse(voices=serialize_voices(voices))

    def execute_job(self, job):
        if not (job.HasField("analyze") or job.HasField("describe")):
            return run_job(job, self._object_store)
        case_store = CaseObjectStore(self._object_store, job.engine)
        task = getattr(job, job.WhichOneof("task"))
        samples, engine = deserialize_audio(case_store.get(task.audio_key)), case_store.engine
        if job.HasField("analyze") and task.previous_key:
            previous = case_store.read_voices(task.previous_key)
            turns = unite_turns(*(previous[position].turns for position in task.positions))
            voices = _divide_turns(samples, turns, task.speaker_count, engine)
        elif job.HasField("analyze"):
            voices = _analyze_samples(samples, engine)
        elif not _find_turns_by_speaker(samples):
            return run_job(job, self._object_store)
        elif task.previous_key:
            voices = [
                _build_voice(samples, voice.turns, engine) if voice.turns else voice
                for voice in case_store.read_voices(task.previous_key)
            ]
        else:
            turns = [Turn(turn.start_seconds, turn.end_seconds) for turn in task.turns]
            voices = _divide_turns(samples, turns, len(SAMPLE_SPEAKER_NAMES), engine)
            voices = [voice for voice in voices if voice.voiceprint.is_scorable]
            if len(voices) < 2:
                voices = [_build_voice(samples, turns, engine)]
        case_store.put(task.voices_key, serialize_voices(voices))
        return v1.JobResult(job=job)


def _analyze_samples(samples, engine):
    if not (turns_by_speaker := _find_turns_by_speaker(samples)):
        return analyze_recording(samples, engine)
    return [_build_voice(samples, turns, engine) for turns in sorted(turns_by_speaker.values())]


def _divide_turns(samples, turns, max_count, engine):
    """Return a voice for each speaker in `turns`. Beyond `max_count`, the shortest are merged."""
    parts = (intersect_turns(turns, other) for other in _find_turns_by_speaker(samples).values())
    parts = sorted(filter(None, parts), key=sum_durations, reverse=True)
    parts[max_count - 1 :] = filter(None, [unite_turns(*parts[max_count - 1 :])])
    return [_build_voice(samples, part, engine) for part in parts]


def _build_voice(samples, turns, engine):
    """Return the voice of the speaker whose reference turns overlap `turns` the most."""
    overlap_by_speaker = {
        speaker: sum(_compute_overlap_seconds(a, b) for a in reference_turns for b in turns)
        for speaker, reference_turns in _find_turns_by_speaker(samples).items()
    }
    speaker = max(overlap_by_speaker, key=overlap_by_speaker.__getitem__)
    speech = np.hstack(
        [
            samples[:, round(turn.start * SAMPLE_RATE) : round(turn.end * SAMPLE_RATE)]
            for turn in turns
        ]
    )
    channel = int(speech.std(axis=1).argmax())
    inverse_whitening = _compute_inverse_whitening(engine.backend)
    dimension = len(inverse_whitening)
    noise = np.random.default_rng(zlib.crc32(speech.tobytes())).normal(size=dimension)
    direction = np.eye(dimension)[SAMPLE_SPEAKER_NAMES.index(speaker)] + 0.3 * l2_normalize(noise)
    vector = (engine.backend.mean + direction @ inverse_whitening).astype(np.float32)
    voiceprint = Voiceprint(vector, speech.shape[1] / SAMPLE_RATE, 20)
    features = engine.method.extract_features(speech[channel] / np.float32(32768))
    return Voice(tuple(turns), channel, voiceprint, features)


@cache
def _compute_inverse_whitening(backend):
    return np.linalg.solve(backend.whitening.T @ backend.whitening, backend.whitening.T)


def _compute_overlap_seconds(first, second):
    return max(min(first.end, second.end) - max(first.start, second.start), 0)


def _find_turns_by_speaker(samples):
    """Return the reference turns in `samples`, up to the first audio that is not the sample's."""
    return _match_reference_turns(samples[0].tobytes())


@lru_cache(maxsize=64)
def _match_reference_turns(content):
    audio, turns_by_speaker, position = np.frombuffer(content, np.int16), {}, 0
    while len(
        audible := np.flatnonzero(
            np.abs(audio[position:-_PATTERN_SAMPLES]) > _MIN_AUDIBLE_AMPLITUDE
        )
    ):
        start = position + audible[0]
        if not (match := _find_source_file(audio[start : start + _PATTERN_SAMPLES].tobytes())):
            break
        source, source_start = match
        max_length = min(len(audio) - start, len(source.samples) - source_start)
        is_equal = audio[start:][:max_length] == source.samples[source_start:][:max_length]
        position = start + np.append(is_equal, False).argmin()
        excerpt = Turn(start / SAMPLE_RATE, position / SAMPLE_RATE)
        offset_seconds = (start - source_start) / SAMPLE_RATE
        for speaker, turn in source.speaker_turns:
            shifted = Turn(turn.start + offset_seconds, turn.end + offset_seconds)
            if _compute_overlap_seconds(shifted, excerpt):
                clipped = Turn(
                    float(max(shifted.start, excerpt.start)), float(min(shifted.end, excerpt.end))
                )
                turns_by_speaker.setdefault(speaker, []).append(clipped)
    return turns_by_speaker


def _find_source_file(pattern):
    """Return the first file that contains the bytes `pattern` and the sample index, or None."""
    for source in _load_source_files():
        if (byte_offset := source.content.find(pattern)) >= 0 and byte_offset % 2 == 0:
            return source, byte_offset // 2
    return None


@cache
def _load_source_files():
    sources = []
    patterns = ("calls/*", "probes/*", "speakers/*/*")
    for path in sorted(path for pattern in patterns for path in SAMPLE.glob(pattern)):
        samples = load_sample_audio(path.relative_to(SAMPLE).as_posix())[0]
        only_speaker = path.stem if path.stem in SAMPLE_SPEAKER_NAMES else path.parent.name
        turns_by_speaker = read_reference_turns(path.stem) or {
            only_speaker: [Turn(0, len(samples) / SAMPLE_RATE)]
        }
        speaker_turns = [
            (speaker, turn) for speaker, turns in turns_by_speaker.items() for turn in turns
        ]
        sources.append(_SourceFile(samples, samples.tobytes(), speaker_turns))
    return sources
