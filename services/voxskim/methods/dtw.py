"""Templates of a pass phrase, compared by dynamic time warping."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.classifier import compute_squared_distances
from voxskim.methods.passphrase import (
    UTTERANCE_FRAME_COUNT,
    PassphraseClassifier,
    compute_best_path_costs,
    resample_frames,
)
from voxskim.speech.arrays import Arrays, Floats

_TEMPLATE_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class DtwClassifier(PassphraseClassifier):
    """For a fixed pass phrase: the warped distance to up to three utterances of it."""

    def train(self, voices: Sequence[Floats]) -> Arrays:
        indices = np.linspace(0, len(voices) - 1, _TEMPLATE_COUNT).round().astype(int)
        return {"templates": np.array([resample_frames(voices[index]) for index in indices])}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        squared_distances = compute_squared_distances(resample_frames(frames), models["templates"])
        path_costs = compute_best_path_costs(np.sqrt(np.maximum(squared_distances, 0)))
        scores: Floats = -path_costs.mean(axis=1) / UTTERANCE_FRAME_COUNT
        return scores
