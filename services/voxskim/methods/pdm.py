"""Prototype distribution maps: where a voice's segments fall on a self-organizing map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.classifier import (
    BackgroundFrames,
    compute_squared_distances,
    pool_background_frames,
)
from voxskim.methods.voiced import VoicedSegmentClassifier
from voxskim.speech.arrays import Arrays, Floats, l2_normalize

SOM_GRID_SIZE = 20
MIN_RELATIVE_HIT_COUNT = 0.1  # of the highest count

_SOM_FRAME_COUNT = 20_000
_PITCH_WEIGHT = 3  # pitch is one column, and the envelope is 28
_ASSIGNMENT_TEMPERATURE = 2.0  # of the softmax over squared distances to the neurons


@dataclass(frozen=True, kw_only=True)
class PdmClassifier(VoicedSegmentClassifier):
    """The overlap of two filtered hit histograms on a 20 by 20 self-organizing map."""

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        frames = apply_pitch_weight(pool_background_frames(background, _SOM_FRAME_COUNT))
        return {"map": fit_self_organizing_map(frames, SOM_GRID_SIZE)}

    def train(self, voices: Sequence[Floats]) -> Arrays:
        frames, neurons = apply_pitch_weight(np.vstack(voices)), self.shared_parameters["map"]
        return {"distribution": compute_prototype_distribution(frames, neurons)}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        """The similarity is the Bhattacharyya coefficient."""
        similarities = models["distribution"] @ self.train([frames])["distribution"]
        scores: Floats = np.log(similarities + 1e-2)
        return scores


def apply_pitch_weight(frames: Floats) -> Floats:
    return np.column_stack([_PITCH_WEIGHT * frames[:, 0], frames[:, 1:]])


def fit_self_organizing_map(frames: Floats, grid_size: int, seed: int = 0) -> Floats:
    """Return the neurons, shaped (`grid_size`², dimensions), by Kohonen's batch algorithm."""
    grid = np.indices((grid_size, grid_size), dtype=np.float32).reshape(2, -1).T
    grid_distances = compute_squared_distances(grid, grid)
    neurons = frames[np.random.default_rng(seed).choice(len(frames), len(grid))]
    for radius in np.geomspace(grid_size / 2, 0.3, 16):
        winners = compute_squared_distances(neurons, frames).argmin(axis=1)
        sums = np.column_stack([np.bincount(winners, column, len(grid)) for column in frames.T])
        neighborhood = np.exp(-grid_distances / (2 * radius**2)) + 1e-30
        counts = neighborhood @ np.bincount(winners, minlength=len(grid))
        neurons = (neighborhood @ sums / counts[:, None]).astype(np.float32)
    return neurons


def compute_soft_assignments(frames: Floats, neurons: Floats) -> Floats:
    """Return (..., neurons, frames) weights that sum to one for each frame."""
    distances = compute_squared_distances(frames, neurons) / _ASSIGNMENT_TEMPERATURE
    weights: Floats = np.exp(np.maximum(distances.min(axis=-2, keepdims=True) - distances, -40))
    weights /= weights.sum(axis=-2, keepdims=True)
    return weights


def compute_prototype_distribution(frames: Floats, neurons: Floats) -> Floats:
    """Return the square root of the hit histogram, with rarely hit `neurons` set to zero."""
    counts = compute_soft_assignments(frames, neurons).sum(axis=-1)
    frequent_mask = counts >= MIN_RELATIVE_HIT_COUNT * counts.max(axis=-1, keepdims=True)
    return l2_normalize(np.sqrt(counts * frequent_mask))
