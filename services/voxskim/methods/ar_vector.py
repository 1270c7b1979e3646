"""Vector autoregression of voiced segments, compared by the Itakura distance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.voiced import COVARIANCE_RIDGE, VoicedSegmentClassifier
from voxskim.speech.arrays import Arrays, Floats

AR_ORDER = 2

# Closer segments overlap, so they would predict each other regardless of the speaker.
_LAG_STEP_SEGMENTS = 3


@dataclass(frozen=True, kw_only=True)
class ArVectorClassifier(VoicedSegmentClassifier):
    """How well each side's second-order predictor predicts the other's voiced segments."""

    cohort_size = 16

    def train(self, voices: Sequence[Floats]) -> Arrays:
        return {"lags": compute_autocorrelations(self.normalize_envelopes(voices))}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        distances = compute_itakura_distances(self.train([frames])["lags"], models["lags"])
        scores: Floats = -np.log(distances + 1e-4)
        return scores


def compute_autocorrelations(frames: Floats) -> Floats:
    """Return the mean of x[t] x[t - lag]ᵀ, shaped (AR_ORDER + 1, dimensions, dimensions)."""
    lags = range(0, _LAG_STEP_SEGMENTS * AR_ORDER + 1, _LAG_STEP_SEGMENTS)
    products = np.array([frames[lag:].T @ frames[: len(frames) - lag] for lag in lags])
    autocorrelations = products / len(frames)
    autocorrelations[0] += COVARIANCE_RIDGE * np.eye(frames.shape[1])
    return autocorrelations


def compute_itakura_distances(probe: Floats, models: Floats) -> Floats:
    """Return the distance from the autocorrelations `probe` to each of the stacked `models`.

    It is averaged over both sides, and over forward and backward prediction.
    """
    distances = np.zeros(len(models))
    for pair in ((probe, models), (probe.mT, models.mT)):  # transposing reverses time
        moments = [build_block_toeplitz_moments(autocorrelations) for autocorrelations in pair]
        filters = [compute_prediction_error_filter(matrix) for matrix in moments]
        for side in (0, 1):
            matched_residual, cross_residual = (
                error_filter @ moments[side] @ error_filter.mT
                for error_filter in (filters[side], filters[1 - side])
            )
            ratio = np.linalg.solve(matched_residual, cross_residual)
            distances += np.log(np.trace(ratio, axis1=-2, axis2=-1) / ratio.shape[-1]) / 4
    return np.maximum(distances, 0)


def build_block_toeplitz_moments(autocorrelations: Floats) -> Floats:
    """Return the block Toeplitz second moments of [x[t], x[t - 1], x[t - 2]]."""
    blocks, orders = np.moveaxis(autocorrelations, -3, 0), range(AR_ORDER + 1)
    return np.block(
        [[blocks[j - i] if j >= i else blocks[i - j].mT for j in orders] for i in orders]
    )


def compute_prediction_error_filter(moments: Floats) -> Floats:
    """Solve the Yule-Walker equations for block Toeplitz `moments`, and return [I, -A1, -A2]."""
    size = moments.shape[-1] // (AR_ORDER + 1)
    predictor = np.linalg.solve(moments[..., size:, size:], moments[..., size:, :size]).mT
    identity = np.broadcast_to(np.eye(size, dtype=moments.dtype), (*moments.shape[:-2], size, size))
    return np.concatenate([identity, -predictor], axis=-1)
