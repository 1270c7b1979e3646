"""The `analyze` stage: from samples to voices.

A recording is processed in blocks of a few minutes, so run time is linear in its length and memory
is almost constant. Each channel of each block is split into voices. Voices of different
blocks and channels are then merged if their voiceprints indicate the same speaker.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from voxskim.speech.diarization.channels import detect_speech_tracks
from voxskim.speech.diarization.merge import merge_tracks
from voxskim.speech.diarization.track_voices import TrackDiarization, compute_track_voiceprint
from voxskim.speech.dsp.spectrum import HOP_SAMPLES
from voxskim.speech.engine import Engine
from voxskim.speech.voice import (
    SAMPLE_RATE,
    Pcm,
    Seconds,
    Turn,
    Voice,
    Voiceprint,
    pool_voiceprints,
)

MAX_BLOCK_SECONDS: Seconds = 180
_MAX_METHOD_FEATURE_SECONDS: Seconds = 120
_MIN_CONVERSATION_CHANGE_COUNT = 6  # changes of voice
_MAX_THREAD_COUNT = 3  # bounds memory: each thread holds a block and its own compiled networks


@dataclass(frozen=True)
class _SpeakerPrior:
    """What is known about the number of speakers before the audio is analyzed."""

    is_mixed_call: bool = False
    merge_log_odds: float = 0  # that any two clusters have one speaker


_CALL = _SpeakerPrior(is_mixed_call=True)
_ENROLLMENT = _SpeakerPrior()
_ONE_SPEAKER = _SpeakerPrior(merge_log_odds=2.0)  # a clip, or one channel of several


def analyze_recording(samples: Pcm, engine: Engine, core_count: int = 1) -> list[Voice]:
    """Return the voices in `samples`, ordered by their first turn.

    Blocks are processed on up to `core_count` threads, which does not affect the result.
    """
    return _sort_by_first_turn(_analyze_voices(samples, engine, _CALL, core_count))


def analyze_enrollment(samples: Pcm, engine: Engine, core_count: int = 1) -> list[Voice]:
    """Like `analyze_recording`, but expect one speaker unless the voices take turns.

    The cluster merger splits one person who repeats a few words, and a model needs all the words.
    """
    voices = _sort_by_first_turn(_analyze_voices(samples, engine, _ENROLLMENT, core_count))
    if engine.diarizer.merges_by_voiceprints or not (
        0 < _count_voice_changes(voices) < _MIN_CONVERSATION_CHANGE_COUNT
    ):
        return voices
    return _sort_by_first_turn(analyze_clip_voices(samples, engine))


def analyze_clip_voices(samples: Pcm, engine: Engine) -> list[Voice]:
    """Return the voices of a clip that is expected to have one speaker, longest first."""
    voices = _analyze_voices(samples, engine, _ONE_SPEAKER)
    return sorted(voices, key=lambda voice: voice.duration_seconds, reverse=True)


def analyze_clip(samples: Pcm, engine: Engine) -> Voice | None:
    """Return the longest voice of a clip, or None if it has no speech."""
    return next(iter(analyze_clip_voices(samples, engine)), None)


def analyze_turns(
    samples: Pcm, turns: Sequence[Turn], channel: int | None, engine: Engine
) -> Voice:
    """Compute one `Voice` from `turns` of `samples`, shaped (channels, samples).

    If `channel` is None, use the channel with the most speech.
    """
    candidate_channels = samples if channel is None else samples[channel : channel + 1]
    voiceprints_by_channel: dict[int, list[Voiceprint]] = {}
    for _, block in split_into_blocks(concatenate_turns(candidate_channels, turns)):
        for track in detect_speech_tracks(block, engine):
            voiceprint = compute_track_voiceprint(track, track.speech_mask, engine)
            voiceprints_by_channel.setdefault(track.channel, []).append(voiceprint)
    pooled = {index: pool_voiceprints(parts) for index, parts in voiceprints_by_channel.items()}
    if not pooled:
        pooled[0] = Voiceprint(np.zeros_like(engine.backend.mean), 0, 0)
    best_channel = max(pooled, key=lambda index: pooled[index].speech_seconds)
    voiceprint = replace(pooled[best_channel], voice_count=1)
    voice = Voice(tuple(turns), best_channel if channel is None else channel, voiceprint)
    return _finalize_voice(voice, samples, engine)


def _count_voice_changes(voices: Sequence[Voice]) -> int:
    turns = sorted((turn, index) for index, voice in enumerate(voices) for turn in voice.turns)
    return sum(first != second for (_, first), (_, second) in pairwise(turns))


def _sort_by_first_turn(voices: Sequence[Voice]) -> list[Voice]:
    return sorted(voices, key=lambda voice: voice.turns)


def _analyze_voices(
    samples: Pcm, engine: Engine, prior: _SpeakerPrior, core_count: int = 1
) -> list[Voice]:
    blocks = list(split_into_blocks(samples))
    thread_count = min(core_count, len(blocks), _MAX_THREAD_COUNT)
    with ThreadPoolExecutor(max(thread_count, 1)) as executor:
        map_function = executor.map if thread_count > 1 else map
        tracks_by_block = map_function(partial(_diarize_block, engine, prior), blocks)
        voices_by_track = list(chain.from_iterable(tracks_by_block))
    voices = merge_tracks(voices_by_track, engine.merge_backend, prior.merge_log_odds)
    return [_finalize_voice(voice, samples, engine) for voice in voices]


def _diarize_block(
    engine: Engine, prior: _SpeakerPrior, block: tuple[Seconds, Pcm]
) -> list[list[Voice]]:
    """Return the voices of each track of `block`."""
    offset_seconds, samples = block
    tracks = detect_speech_tracks(samples, engine)
    if len(tracks) > 1 and prior.is_mixed_call:
        prior = _ONE_SPEAKER
    return [
        TrackDiarization(track, offset_seconds, engine, prior.is_mixed_call).compute_voices(
            prior.merge_log_odds
        )
        for track in tracks
    ]


def split_into_blocks(samples: Pcm) -> Iterator[tuple[Seconds, Pcm]]:
    """Yield the offset and samples of blocks of equal length, cut at frame boundaries."""
    block_count = -(-samples.shape[1] // int(MAX_BLOCK_SECONDS * SAMPLE_RATE))
    frame_bounds = np.linspace(0, samples.shape[1] // HOP_SAMPLES, block_count + 1).astype(int)
    for start, stop in pairwise((frame_bounds * HOP_SAMPLES).tolist()):
        yield start / SAMPLE_RATE, samples[:, start:stop]


def _finalize_voice(voice: Voice, samples: Pcm, engine: Engine) -> Voice:
    """Round the voiceprint to its stored precision, and add the method's features."""
    # The rounding makes a stored voiceprint score exactly like a newly computed one.
    voice = replace(voice, voiceprint=Voiceprint.from_array(voice.voiceprint.to_array()))
    if not engine.method.needs_features or not voice.voiceprint.speech_seconds:
        return voice
    speech = concatenate_turns(samples[voice.channel : voice.channel + 1], voice.turns)
    waveform = speech[0, : int(_MAX_METHOD_FEATURE_SECONDS * SAMPLE_RATE)] / np.float32(32768)
    return replace(voice, features=engine.method.extract_features(waveform))


def concatenate_turns(samples: Pcm, turns: Sequence[Turn]) -> Pcm:
    slices = [
        samples[:, round(turn.start * SAMPLE_RATE) : round(turn.end * SAMPLE_RATE)]
        for turn in turns
    ]
    return np.concatenate([samples[:, :0], *slices], axis=1)
