"""Single Gaussians, compared by the arithmetic-harmonic sphericity measure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.voiced import COVARIANCE_RIDGE, VoicedSegmentClassifier
from voxskim.speech.arrays import Arrays, Floats


@dataclass(frozen=True, kw_only=True)
class SphericityClassifier(VoicedSegmentClassifier):
    """How far two covariance matrices of voiced segments are from proportional."""

    def train(self, voices: Sequence[Floats]) -> Arrays:
        return {"moments": compute_second_moments(self.normalize_envelopes(voices))}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        distances = compute_sphericity(self.train([frames])["moments"], models["moments"])
        scores: Floats = -np.log(distances + 1e-4)
        return scores


def compute_second_moments(frames: Floats) -> Floats:
    """With a constant appended, the matrix holds the mean pitch as well as the covariances."""
    rows = np.column_stack([frames, np.ones(len(frames))])
    moments: Floats = rows.T @ rows / len(rows) + COVARIANCE_RIDGE * np.eye(rows.shape[1])
    return moments


def compute_sphericity(probe: Floats, models: Floats) -> Floats:
    """Return log(arithmetic / harmonic mean) of the eigenvalues of each model @ inv(`probe`)."""
    forward = (models * np.linalg.inv(probe)).sum(axis=(1, 2))
    backward = (np.linalg.inv(models) * probe).sum(axis=(1, 2))
    measures: Floats = np.log(forward * backward / len(probe) ** 2)
    return measures
