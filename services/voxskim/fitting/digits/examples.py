"""Training examples: digits over a simulated telephone line, with a class for each frame."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.signal import resample_poly

from voxskim.audio.degradation import simulate_telephone_line
from voxskim.engines.whisper.features import ENCODER_FRAME_RATE
from voxskim.fitting.digits.corpus import Takes
from voxskim.speech.arrays import Floats, Ints
from voxskim.speech.voice import SAMPLE_RATE

BLANK_CLASS, UNLABELED = 10, -1

_FRAME_SAMPLES = SAMPLE_RATE // ENCODER_FRAME_RATE
_WORD_RANGE_DB = 28
_MAX_PAUSE_FRAMES = (0, 12, 22)  # one for each utterance


def simulate_example(takes: Takes, noises: Sequence[Floats], rng: Generator) -> tuple[Floats, Ints]:
    """Return 5 to 8 s of one speaker's random digits, and each encoder frame's class."""
    classes = np.full(rng.integers(5, 9) * ENCODER_FRAME_RATE, BLANK_CLASS)
    frames = np.zeros((len(classes), _FRAME_SAMPLES), np.float32)
    max_pause_frames = rng.choice(_MAX_PAUSE_FRAMES)
    resampling_divisor = int(rng.integers(17, 25))  # moves the pitch and the formants
    start = int(rng.integers(5, 40))
    while True:
        digit = int(rng.integers(10))
        take = takes[digit][int(rng.integers(len(takes[digit])))]
        word = _split_audible_frames(resample_poly(take, 20, resampling_divisor))
        if start + len(word) > len(frames):
            break
        frames[start : start + len(word)] = word
        # Only the middle of a word has its class, as its bounds are uncertain.
        bounds = (start + len(word) * np.array([0.1, 0.85, 0.25, 0.7])).astype(int)
        classes[bounds[0] : bounds[1]], classes[bounds[2] : bounds[3]] = UNLABELED, digit
        start += len(word) + int(rng.integers(max_pause_frames + 1))
    return simulate_telephone_line(frames.ravel(), rng, noises, rng.uniform(2, 24)), classes


def _split_audible_frames(word: Floats) -> Floats:
    """Return (frames, samples), without the silence at both ends."""
    frames = word[: len(word) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    powers = np.mean(np.diff(frames) ** 2, axis=1)  # the difference raises weak fricatives
    first, last = np.flatnonzero(powers >= powers.max() * 10 ** (-_WORD_RANGE_DB / 10))[[0, -1]]
    return frames[first : last + 1]
