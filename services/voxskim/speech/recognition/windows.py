"""Joining a voice's turns into windows for the recognizer, and mapping times back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Protocol

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.recognition.recognizer import RecognizedWord
from voxskim.speech.transcript import Word
from voxskim.speech.voice import SAMPLE_RATE, Pcm, Seconds, Turn

# Attention's cost is quadratic in a window's duration: per second, 30 s cost twice as much as 15 s.
_TARGET_WINDOW_SECONDS: Seconds = 14.5
_MAX_CLIP_SECONDS: Seconds = 10
# The mean duration is largest with two windows, and the clips at its ends extend a window.
MAX_WINDOW_SECONDS = 1.25 * _TARGET_WINDOW_SECONDS + _MAX_CLIP_SECONDS

_MARGIN_SECONDS: Seconds = 0.2  # a turn's boundary may cut its first or last phoneme
_SEPARATOR_SECONDS: Seconds = 0.1  # of silence after each clip
_MIN_WORD_SECONDS: Seconds = 0.02
_ENERGY_FRAME_SAMPLES = SAMPLE_RATE // 50
_PAUSE_FRAME_COUNT = 10


class VoiceTurns(Protocol):
    @property
    def turns(self) -> Sequence[Turn]: ...
    @property
    def channel(self) -> int: ...


@dataclass(frozen=True)
class Clip:
    speech: Turn
    audio: Turn  # `speech` with its margins


@dataclass(frozen=True)
class Window:
    """Clips of one voice, in order, that are recognized as one waveform."""

    voice_index: int
    channel: int
    clips: tuple[Clip, ...]

    @cached_property
    def _offsets(self) -> Floats:
        """Each clip's start in the waveform, followed by the waveform's end."""
        return np.cumsum([0, *(clip.audio.duration + _SEPARATOR_SECONDS for clip in self.clips)])

    @property
    def duration(self) -> Seconds:
        return float(self._offsets[-1])

    def extract_waveform(self, samples: Pcm) -> Floats:
        waveform = np.zeros(_count_samples(self.duration), np.float32)
        for clip, offset in zip(self.clips, self._offsets, strict=False):
            audio = _slice_samples(samples[self.channel], clip.audio)
            waveform[_count_samples(offset) :][: len(audio)] = audio / np.float32(32768)
        return waveform

    def locate_word(self, word: RecognizedWord) -> Word:
        """Return `word` in the recording's time, within the turn that it overlaps most."""
        shifts = np.array([clip.audio.start for clip in self.clips]) - self._offsets[:-1]
        starts = np.maximum(word.start + shifts, [clip.speech.start for clip in self.clips])
        ends = np.minimum(word.end + shifts, [clip.speech.end for clip in self.clips])
        index = int(np.argmax(ends - starts))  # without any overlap, the nearest turn
        speech = self.clips[index].speech
        start = max(min(float(starts[index]), speech.end - _MIN_WORD_SECONDS), 0)
        end = max(float(ends[index]), start + _MIN_WORD_SECONDS)
        probability = round(word.probability, 3)
        return Word(round(start, 3), round(end, 3), word.text, probability, self.voice_index)

    def split_in_two(self, samples: Pcm) -> list[Window]:
        """Split at the clip boundary nearest the middle, or at a pause if none is near it."""
        index = int(np.argmin(np.abs(self._offsets - self.duration / 2)))
        clips = list(self.clips)
        if not 0.25 < self._offsets[index] / self.duration < 0.75:
            index = int(np.argmax(np.diff(self._offsets)))
            duration = clips[index].speech.duration
            clips[index : index + 1] = _split_clip(
                clips[index], samples[self.channel], duration / 3, duration * 2 / 3
            )
            index += 1
        return [
            Window(self.voice_index, self.channel, tuple(part))
            for part in (clips[:index], clips[index:])
        ]


def build_windows(samples: Pcm, voices: Sequence[VoiceTurns]) -> list[Window]:
    """Return windows of up to `MAX_WINDOW_SECONDS` that cover every turn of `voices`."""
    windows = []
    for voice_index, voice in enumerate(voices):
        other_turns = [
            turn
            for other in voices
            if other is not voice and other.channel == voice.channel
            for turn in other.turns
        ]
        clips = _build_clips(voice.turns, other_turns, samples.shape[1] / SAMPLE_RATE)
        windows += [
            Window(voice_index, voice.channel, group)
            for group in _pack_clips([*_limit_clip_durations(clips, samples[voice.channel])])
        ]
    return windows


def _build_clips(
    turns: Sequence[Turn], other_turns: Sequence[Turn], recording_seconds: Seconds
) -> list[Clip]:
    """Return `turns` with margins that exclude `other_turns`."""
    other_starts = np.array([turn.start for turn in other_turns])
    other_ends = np.array([turn.end for turn in other_turns])
    clips: list[Clip] = []
    for turn in sorted(turns):
        speech = Turn(max(turn.start, 0), min(turn.end, recording_seconds))
        if speech.duration <= 0:
            continue
        previous_end = float(other_ends[other_starts < speech.start].max(initial=0))
        next_start = float(other_starts[other_ends > speech.end].min(initial=recording_seconds))
        audio = Turn(
            min(max(speech.start - _MARGIN_SECONDS, previous_end), speech.start),
            max(min(speech.end + _MARGIN_SECONDS, next_start), speech.end),
        )
        clips.append(Clip(speech, audio))
    return _merge_clips(clips)


def _merge_clips(clips: Iterable[Clip]) -> list[Clip]:
    """Merge consecutive clips whose audio touches."""
    merged: list[Clip] = []
    for clip in clips:
        if merged and clip.audio.start <= (previous := merged[-1]).audio.end:
            merged[-1] = Clip(
                Turn(previous.speech.start, max(clip.speech.end, previous.speech.end)),
                Turn(previous.audio.start, max(clip.audio.end, previous.audio.end)),
            )
        else:
            merged.append(clip)
    return merged


def _pack_clips(clips: Sequence[Clip]) -> Iterator[tuple[Clip, ...]]:
    """Yield groups of about equal duration. A clip goes to the group that holds its midpoint."""
    durations = np.array([clip.audio.duration + _SEPARATOR_SECONDS for clip in clips])
    midpoints = np.cumsum(durations) - durations / 2
    group_count = max(round(durations.sum() / _TARGET_WINDOW_SECONDS), 1)
    group_indices = midpoints * group_count // durations.sum()
    for _, group in groupby(zip(group_indices, clips, strict=True), itemgetter(0)):
        yield tuple(_merge_clips(clip for _, clip in group))


def _limit_clip_durations(clips: Sequence[Clip], channel_samples: Pcm) -> Iterator[Clip]:
    max_seconds = _MAX_CLIP_SECONDS - _SEPARATOR_SECONDS - 2 * _MARGIN_SECONDS
    for clip in clips:
        remainder = clip
        while remainder.speech.duration > max_seconds:
            latest_seconds = min(max_seconds, remainder.speech.duration * 2 / 3)
            head, remainder = _split_clip(
                remainder, channel_samples, latest_seconds * 2 / 3, latest_seconds
            )
            yield head
        yield remainder


def _split_clip(
    clip: Clip, channel_samples: Pcm, earliest_seconds: Seconds, latest_seconds: Seconds
) -> tuple[Clip, Clip]:
    """Split at the lowest energy between the two offsets from the start of the speech."""
    search_range = Turn(clip.speech.start + earliest_seconds, clip.speech.start + latest_seconds)
    audio = _slice_samples(channel_samples, search_range).astype(np.float32)
    energies = np.add.reduceat(audio**2, np.arange(0, len(audio), _ENERGY_FRAME_SAMPLES))
    pause_energies = np.convolve(energies, np.ones(_PAUSE_FRAME_COUNT), "valid")
    frame_index = int(np.argmin(pause_energies)) + _PAUSE_FRAME_COUNT // 2
    time = search_range.start + frame_index * _ENERGY_FRAME_SAMPLES / SAMPLE_RATE
    return (
        Clip(Turn(clip.speech.start, time), Turn(clip.audio.start, time)),
        Clip(Turn(time, clip.speech.end), Turn(time, clip.audio.end)),
    )


def _slice_samples(channel_samples: Pcm, interval: Turn) -> Pcm:
    return channel_samples[_count_samples(interval.start) : _count_samples(interval.end)]


def _count_samples(seconds: Seconds) -> int:
    return round(float(seconds) * SAMPLE_RATE)
