"""Nearest neighbours, as Tashev et al. describe them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import (
    Classifier,
    Extractor,
    compute_squared_distances,
    subsample_frames,
)
from voxskim.methods.features import mfcc
from voxskim.speech.arrays import Arrays, Floats

NEIGHBOR_COUNT = 3
_MODEL_FRAME_COUNT = 384
_MAX_SCORING_FRAMES = 400  # further frames add little information


@dataclass(frozen=True, kw_only=True)
class KnnClassifier(Classifier):
    """The distance from each frame to the three nearest frames of the speaker."""

    is_symmetric = True
    quantization_steps: ClassVar = {"frames": 0.5}

    @property
    def extractor(self) -> Extractor:
        return mfcc.thirteen

    def train(self, voices: Sequence[Floats]) -> Arrays:
        frames = subsample_frames(np.vstack(voices), _MODEL_FRAME_COUNT)
        return {"frames": np.resize(frames, (_MODEL_FRAME_COUNT, frames.shape[1]))}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        queries = subsample_frames(frames, _MAX_SCORING_FRAMES)
        return -np.array(
            [compute_mean_neighbor_distance(queries, references) for references in models["frames"]]
        )


def compute_mean_neighbor_distance(queries: Floats, references: Floats) -> float:
    """Return the mean distance from `queries` to their `NEIGHBOR_COUNT` nearest `references`."""
    distances, rows = compute_squared_distances(references, queries), np.arange(len(queries))
    total = 0.0
    for _ in range(NEIGHBOR_COUNT):  # faster than `np.partition` for so few neighbours
        nearest = distances.argmin(axis=1)
        total += float(np.sqrt(np.maximum(distances[rows, nearest], 0)).mean())
        distances[rows, nearest] = np.inf
    return total / NEIGHBOR_COUNT
