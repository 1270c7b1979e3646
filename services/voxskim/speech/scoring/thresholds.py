"""Per-speaker decision thresholds, and the error rates at a threshold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voxskim.speech.arrays import Floats


def compute_speaker_threshold(genuine: ArrayLike, impostors: ArrayLike) -> float:
    """Return the score that is equally many standard deviations from both class means.

    This is the rule of Maciel et al.: T = (μ1·σ2 + μ2·σ1) / (σ1 + σ2), where 1 stands for the
    genuine scores and 2 for impostors' scores against the speaker's model.
    """  # noqa: RUF002
    genuine_scores, impostor_scores = (
        _validate_scores(genuine, "genuine", 2),
        _validate_scores(impostors, "impostor", 2),
    )
    deviations = np.array([impostor_scores.std(ddof=1), genuine_scores.std(ddof=1)]) + 1e-12
    return float(np.average([genuine_scores.mean(), impostor_scores.mean()], weights=deviations))


@dataclass(frozen=True)
class ErrorRates:
    """Rates in percent."""

    false_acceptance: float
    false_rejection: float

    @property
    def total_success(self) -> float:
        return 100 - (self.false_acceptance + self.false_rejection) / 2


def compute_error_rates(
    genuine: ArrayLike, impostors: ArrayLike, threshold: float = 0.0
) -> ErrorRates:
    """Return the error rates of accepting every score above `threshold`.

    For per-speaker thresholds, subtract each speaker's threshold from the scores first.
    """
    return ErrorRates(
        100 * float(np.mean(_validate_scores(impostors, "impostor", 1) > threshold)),
        100 * float(np.mean(_validate_scores(genuine, "genuine", 1) <= threshold)),
    )


def _validate_scores(values: ArrayLike, kind: str, min_count: int) -> Floats:
    scores = np.asarray(values, dtype=float).ravel()
    if len(scores) < min_count or np.isnan(scores).any():
        raise ValueError(
            f"Expected at least {min_count} {kind} scores, none of them NaN;"
            f" got {len(scores)}, of which {np.isnan(scores).sum()} are NaN."
        )
    return scores
