"""The vector quantizer of Nagaraja and Jayanna."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import CMS_HELP, Classifier, Extractor, compute_squared_distances
from voxskim.methods.features import mfcc
from voxskim.methods.options import declare_option
from voxskim.speech.arrays import Arrays, Floats

_SPLIT_EPSILON = 0.05
_CONVERGENCE_TOLERANCE = 0.005  # the relative decrease in distortion at which iteration stops


@dataclass(frozen=True, kw_only=True)
class VqClassifier(Classifier):
    """An LBG codebook of 13 MFCCs for each speaker."""

    quantization_steps: ClassVar = {"codebook": 0.5}

    codewords: int = declare_option(128, "The size of a speaker's codebook.", (16, 32, 64, 128))
    cms: bool = declare_option(True, CMS_HELP)

    @property
    def extractor(self) -> Extractor:
        return mfcc.thirteen

    def compensate(self, frames: Floats) -> Floats:
        return super().compensate(frames) if self.cms else frames

    def train(self, voices: Sequence[Floats]) -> Arrays:
        return {"codebook": train_lbg_codebook(np.vstack(voices), self.codewords)}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        min_distances = [
            compute_squared_distances(frames, codebook).min(axis=0)
            for codebook in models["codebook"]
        ]
        distortions: Floats = np.sqrt(np.maximum(min_distances, 0)).mean(axis=1)
        return -distortions


def train_lbg_codebook(frames: Floats, size: int) -> Floats:
    """Return `size` codewords, a power of two, by the Linde-Buzo-Gray splitting algorithm."""
    codebook: Floats = frames.mean(axis=0, keepdims=True)
    while len(codebook) < size:
        # The papers' y(1 ± ε) cannot split a codeword at the origin, where CMS puts the first.
        perturbation = _SPLIT_EPSILON * (codebook + frames.std(axis=0))
        codebook = _run_lloyd_iterations(
            frames, np.vstack([codebook + perturbation, codebook - perturbation])
        )
    return codebook


def _run_lloyd_iterations(frames: Floats, codebook: Floats) -> Floats:
    """Refine `codebook` until convergence. A codeword with no assigned frames is unchanged."""
    previous_distortion = np.inf
    while True:
        distances = compute_squared_distances(codebook, frames)
        assignments = np.eye(len(codebook), dtype=np.float32)[distances.argmin(axis=1)]
        counts = assignments.sum(axis=0)[:, None]
        codebook = np.where(counts > 0, assignments.T @ frames / np.maximum(counts, 1), codebook)
        distortion = max(float(np.vdot(distances, assignments)), 0)
        if not distortion < (1 - _CONVERGENCE_TOLERANCE) * previous_distortion:
            return codebook
        previous_distortion = distortion
