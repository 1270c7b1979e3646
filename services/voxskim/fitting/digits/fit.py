"""Fitting the linear layer that maps Whisper's encoder states to digits."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
from sklearn.linear_model import LogisticRegression

from voxskim.fitting.digits.corpus import Takes
from voxskim.fitting.digits.examples import BLANK_CLASS, UNLABELED, simulate_example
from voxskim.speech.arrays import Arrays, Floats
from voxskim.speech.recognition.recognizer import Recognizer
from voxskim.speech.voice import SAMPLE_RATE

_DIGIT_FRAME_SHARE, _BLANK_FRAME_SHARE = 0.6, 0.3  # adjacent frames are redundant
_L2_PENALTY = 50


def fit_digit_head(
    recognizer: Recognizer, speakers: Sequence[Takes], noises: Sequence[Floats], example_count: int
) -> Arrays:
    """Return `weights`, shaped (dimensions, 11), and `biases`."""
    rng, batches = np.random.default_rng(0), []
    for takes in islice(cycle(speakers), example_count):
        waveform, classes = simulate_example(takes, noises, rng)
        states = recognizer.encode_audio(waveform, len(waveform) / SAMPLE_RATE).states
        shares = np.where(classes == BLANK_CLASS, _BLANK_FRAME_SHARE, _DIGIT_FRAME_SHARE)
        is_sampled = (classes != UNLABELED) & (rng.random(len(classes)) < shares)
        batches.append((states[is_sampled], classes[is_sampled]))
    states, classes = map(np.concatenate, zip(*batches, strict=True))
    means, deviations = states.mean(axis=0), states.std(axis=0)
    model = LogisticRegression(alpha=_L2_PENALTY).fit((states - means) / deviations, classes)
    weights = (model.coef_ / deviations).T.astype(np.float32)
    return {"weights": weights, "biases": (model.intercept_ - means @ weights).astype(np.float32)}
