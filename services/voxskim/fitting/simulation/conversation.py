"""Arranging clean recordings into the turns of a conversation."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from voxskim.fitting.simulation.corpus import label_speech_frames, read_clean_recording
from voxskim.speech.arrays import Floats, Mask
from voxskim.speech.dsp.runs import find_runs
from voxskim.speech.dsp.spectrum import FRAME_RATE, HOP_SAMPLES
from voxskim.speech.voice import SAMPLE_RATE, Seconds

type TurnIterator = Iterator[tuple[Floats, Mask]]

# Quiet speech is only this far above its room's noise, whose pauses must not count as speech.
_MIN_SPEECH_RANGE_DB = 9
_MAX_TURN_SECONDS: Seconds = 12
_ISOLATED_WORDS_PROBABILITY = 0.2
_MAX_WORD_FRAMES = 70


def simulate_conversation(
    speakers: Sequence[Sequence[Path]], intro_frames: int, duration_seconds: Seconds, rng: Generator
) -> tuple[Floats, Mask]:
    """Alternate turns until `duration_seconds` have passed or the speakers' sessions run out.

    Return waveforms, shaped (speakers, samples), and activity, shaped (speakers, frames).
    """
    frame_count = intro_frames + int((duration_seconds + 3 * _MAX_TURN_SECONDS) * FRAME_RATE)
    waveforms = np.zeros((len(speakers), frame_count * HOP_SAMPLES), np.float32)
    activity = np.zeros((len(speakers), frame_count), bool)
    median_seconds = rng.uniform(1.2, 4)
    max_gap_seconds = 1 if rng.random() < 0.8 else 3
    has_isolated_words = rng.random() < _ISOLATED_WORDS_PROBABILITY
    iter_turns = _iter_word_turns if has_isolated_words else _iter_speaker_turns
    turn_iterators = {
        index: iter_turns(sessions, median_seconds, rng) for index, sessions in enumerate(speakers)
    }
    turn_weights = rng.uniform(0.3, 1, len(speakers))
    if len(speakers) > 2 and rng.random() < 0.5:  # The third person speaks only once.
        turn_iterators[2] = islice(iter_turns(speakers[2], 3, rng), 1)
    current_frame, speaker = intro_frames + int(rng.integers(100)), -1
    while current_frame < intro_frames + duration_seconds * FRAME_RATE and turn_iterators:
        excluded = speaker if rng.random() < 0.7 else -1
        candidates = [index for index in turn_iterators if index != excluded] or [speaker]
        weights = turn_weights[candidates]
        previous, speaker = speaker, int(rng.choice(candidates, p=weights / weights.sum()))
        if (turn := next(turn_iterators[speaker], None)) is None:
            del turn_iterators[speaker]
            if len(turn_iterators) == 1:
                break
            continue
        samples, speech_mask = turn
        overlaps = speaker != previous and rng.random() < 0.15
        gap_seconds = rng.uniform(-0.8, 0) if overlaps else rng.uniform(0.02, max_gap_seconds)
        start = max(intro_frames, current_frame + int(gap_seconds * FRAME_RATE))
        waveforms[speaker, start * HOP_SAMPLES : start * HOP_SAMPLES + len(samples)] += samples
        activity[speaker, start : start + len(speech_mask)] |= speech_mask
        current_frame = max(current_frame, start + len(speech_mask))
    frame_count = current_frame + int(rng.integers(20, 150))
    return waveforms[:, : frame_count * HOP_SAMPLES], activity[:, :frame_count]


def _iter_speaker_turns(
    sessions: Sequence[Path], median_seconds: Seconds, rng: Generator
) -> TurnIterator:
    """Yield turns from one session, or from all of them to simulate changes of emotion."""
    if rng.random() < 0.15:
        sessions = [sessions[int(rng.integers(len(sessions)))]]
    varies_level = rng.random() < (0.8 if len(sessions) > 2 else 0.15)
    iterators = [_iter_session_turns(path, median_seconds, rng) for path in sessions]
    while iterators:
        index = rng.integers(len(iterators))
        if (turn := next(iterators[index], None)) is None:
            del iterators[index]
            continue
        gain_db = rng.uniform(-13, 5) if varies_level else 0
        yield turn[0] * np.float32(10 ** (gain_db / 20)), turn[1]


def _iter_session_turns(path: Path, median_seconds: Seconds, rng: Generator) -> TurnIterator:
    """Split a recording into turns at its pauses, and inside phrases that are too long."""
    samples, _ = read_clean_recording(path)
    speech_mask = label_speech_frames(samples, _MIN_SPEECH_RANGE_DB)
    phrases = find_runs(speech_mask)
    remaining = list(np.roll(phrases, rng.integers(max(len(phrases), 1)), axis=0))
    while remaining:
        target_frames = _sample_turn_frame_count(median_seconds, rng)
        start, stop = remaining.pop(0)
        while remaining and stop < remaining[0][1] < start + target_frames:
            stop = remaining.pop(0)[1]
        if stop - start > 1.5 * target_frames + 40:
            remaining.insert(0, np.array([start + target_frames, stop]))
            stop = start + target_frames
        yield samples[start * HOP_SAMPLES : stop * HOP_SAMPLES], speech_mask[start:stop]


def _iter_word_turns(
    sessions: Sequence[Path], median_seconds: Seconds, rng: Generator
) -> TurnIterator:
    """Yield turns of words from a small vocabulary, as when somebody dictates a number.

    The repetitions of one word form a cluster, which must not be taken for another speaker.
    """
    samples, speech_mask = read_clean_recording(sessions[int(rng.integers(len(sessions)))])
    vocabulary = rng.permutation(find_runs(speech_mask))[: rng.integers(6, 20)]
    max_pause_frames = int(rng.integers(15, 70))
    while len(vocabulary):
        target_frames = _sample_turn_frame_count(median_seconds, rng)
        waveform: Floats = np.zeros(0, np.float32)
        activity: Mask = np.zeros(0, bool)
        while len(activity) < target_frames:
            start, stop = rng.choice(vocabulary)
            word = samples[start * HOP_SAMPLES : min(stop, start + _MAX_WORD_FRAMES) * HOP_SAMPLES]
            word = soxr.resample(word, SAMPLE_RATE * rng.uniform(0.97, 1.03), SAMPLE_RATE)
            word_frames = len(word) // HOP_SAMPLES
            pause_frames = int(rng.integers(8, max_pause_frames))
            word = word[: word_frames * HOP_SAMPLES] * np.float32(rng.uniform(0.7, 1.3))
            waveform = np.append(waveform, np.pad(word, (0, pause_frames * HOP_SAMPLES)))
            activity = np.append(activity, np.arange(word_frames + pause_frames) < word_frames)
        yield waveform, activity


def _sample_turn_frame_count(median_seconds: Seconds, rng: Generator) -> int:
    return int(FRAME_RATE * np.clip(median_seconds * rng.lognormal(0, 0.7), 0.4, _MAX_TURN_SECONDS))
