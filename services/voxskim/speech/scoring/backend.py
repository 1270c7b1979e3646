"""The back end: from voiceprints to calibrated log-likelihood ratios (LLRs).

Voiceprints are centered, whitened by the within-speaker covariance, and compared by cosine
similarity. Each side of a trial then contributes to a slope and an offset, which depend on its
speech duration, its SNR and its distance from the background population.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from voxskim.speech.arrays import Arrays, Floats
from voxskim.speech.voice import MIN_SCORING_SECONDS, Voiceprint

_BATCH_SIZE = 4096


@dataclass(frozen=True, eq=False)
class Backend:
    """The field names are the keys in a fitted file."""

    mean: Floats  # (size,)
    whitening: Floats  # (size, dimensions): scaled so that a background voiceprint has mean norm 1
    cohort: Floats  # (speakers, size): background speakers' vectors, used as impostors
    limits: Floats  # (2, conditions): the range of each condition over which calibration is valid
    calibration: Floats  # (conditions, 2): each condition's weight in the slope and in the offset
    slack: Floats  # scalar: the result of `verification.measure_threshold_margin`

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Backend:
        return cls(*(arrays[field.name].astype(np.float32) for field in fields(cls)))

    def to_arrays(self) -> Arrays:
        half_precision = {
            name: getattr(self, name).astype(np.float16) for name in ("whitening", "cohort")
        }
        return {field.name: getattr(self, field.name) for field in fields(self)} | half_precision

    def adapt_to_people(self, people: Floats) -> Backend:
        """See `AdaptiveBackend`. This class does not adapt."""
        return self

    def project_voiceprints(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        """Return the rows for `compute_llrs`: a direction, a slope and an offset for each."""
        return self.project_arrays(np.array([voiceprint.to_array() for voiceprint in voiceprints]))

    def project_arrays(self, arrays: Floats) -> Floats:
        """Like `project_voiceprints`, for rows from `Voiceprint.to_array`."""
        rows = np.empty((len(arrays), self.whitening.shape[1] + 2), np.float32)
        for start in range(0, len(arrays), _BATCH_SIZE):
            directions, conditions = self.compute_directions_and_conditions(
                arrays[start : start + _BATCH_SIZE]
            )
            rows[start : start + _BATCH_SIZE] = np.hstack(
                [directions, conditions @ self.calibration]
            )
        return rows

    def compute_llrs(self, first: Floats, second: Floats) -> Floats:
        """Return natural-log likelihood ratios, shaped (first, second)."""
        llrs = first[:, :-2] @ second[:, :-2].T
        llrs *= first[:, -2, None] + second[:, -2]
        llrs += first[:, -1, None] + second[:, -1]
        return llrs

    def compute_directions_and_conditions(self, arrays: Floats) -> tuple[Floats, Floats]:
        """Return each voiceprint's unit vector, and its conditions clipped to `limits`.

        An unseen language or channel shifts all voiceprints the same way, which raises their cosine
        similarity regardless of speaker. Such voiceprints project less onto the mean and lie
        farther from it. The last two conditions measure that, so calibration discounts it.
        """
        vectors = arrays[:, :-3]
        whitened = (vectors - self.mean) @ self.whitening
        distances = np.linalg.norm(whitened, axis=1) + 1e-12
        conditions = np.column_stack(
            [
                compute_quality_conditions(arrays),
                vectors @ self.mean / (self.mean @ self.mean),
                distances,
            ]
        )
        return whitened / distances[:, None], conditions.clip(*self.limits)


def compute_quality_conditions(arrays: Floats) -> Floats:
    """Return a constant, and a term each for duration, SNR and pooling: (voiceprints, 4)."""
    seconds, snr_db, voice_count = arrays[:, -3:].T
    return np.column_stack(
        [
            np.ones_like(seconds),
            np.maximum(seconds, MIN_SCORING_SECONDS) ** -0.5,
            np.minimum(snr_db, 25) / 25,
            1 / voice_count,
        ]
    )
