"""The tasks that the file tools run in worker processes, one per file or speaker."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from voxskim.audio.decode import AudioQuality, decode_source
from voxskim.audio.sources import RecordingSource
from voxskim.engines.registry import load_engine
from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.stages.analyze import analyze_clip_voices, analyze_enrollment, analyze_recording
from voxskim.speech.stages.enroll import build_speaker_model, select_enrollment_voices
from voxskim.speech.stages.score import score_against_speakers
from voxskim.speech.voice import Seconds, SpeakerModel, Voice


@dataclass(frozen=True)
class EngineConfig:
    """The picklable arguments of `load_engine`."""

    name: str
    method: str | None
    fitted: bytes | None


@dataclass(frozen=True)
class FileAnalysis:
    seconds: Seconds
    quality: AudioQuality
    voices: list[Voice]
    llrs: list[Floats | None]  # of each voice, once it is scored


@functools.lru_cache(maxsize=1)
def load_cached_engine(engine_config: EngineConfig) -> Engine:
    return load_engine(engine_config.name, engine_config.method, engine_config.fitted)


def analyze_file(
    source: RecordingSource, cores: int, engine_config: EngineConfig, single_speaker: bool = False
) -> FileAnalysis:
    engine = load_cached_engine(engine_config)
    audio = decode_source(source)
    if single_speaker:
        voices = analyze_clip_voices(audio.samples, engine)
    else:
        voices = analyze_recording(audio.samples, engine, cores)
    return FileAnalysis(audio.duration_seconds, audio.quality, voices, [])


def analyze_enrollment_file(
    source: RecordingSource, cores: int, engine_config: EngineConfig
) -> FileAnalysis:
    audio = decode_source(source)
    voices = analyze_enrollment(audio.samples, load_cached_engine(engine_config), cores)
    return FileAnalysis(audio.duration_seconds, audio.quality, voices, [])


def score_file(
    source: RecordingSource,
    cores: int,
    engine_config: EngineConfig,
    speakers: Sequence[SpeakerModel],
    single_speaker: bool,
) -> FileAnalysis:
    analysis = analyze_file(source, cores, engine_config, single_speaker)
    llrs = score_against_speakers(analysis.voices, speakers, load_cached_engine(engine_config))
    # Frame features are large, and nothing after scoring needs them.
    return replace(
        analysis, voices=[replace(voice, features={}) for voice in analysis.voices], llrs=llrs
    )


def enroll_speaker(
    recordings: Sequence[Sequence[Voice]], engine_config: EngineConfig
) -> tuple[SpeakerModel, list[list[bool]]]:
    """Return the model, and which voices of each recording went into it."""
    engine = load_cached_engine(engine_config)
    selection = select_enrollment_voices(recordings, engine)
    voices = [
        voice
        for voices, is_selected_by_voice in zip(recordings, selection, strict=True)
        for voice, is_selected in zip(voices, is_selected_by_voice, strict=True)
        if is_selected
    ]
    return build_speaker_model(voices, engine), selection
