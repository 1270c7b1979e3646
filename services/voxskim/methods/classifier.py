"""The base class of the papers' methods. `CalibratedMethod` adds a cohort and calibration."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from voxskim.methods.features.preprocessing import PreprocessingOptions
from voxskim.speech.arrays import Arrays, Floats, Mask

type Extractor = Callable[[Floats, Mask, Arrays], Floats]
"""Maps samples, their 10 ms speech mask and the fitted detectors to (frames, dimensions)."""

type BackgroundFrames = Sequence[Sequence[Floats]]
"""Frames by speaker, then by recording. The first speakers are the cohort."""

CMS_HELP = (
    "Subtract each voice's cepstral mean and even out its spread, against handsets and noise."
)

_MAX_ADAPTIVE_COHORT_SIZE = 24


@dataclass(frozen=True, kw_only=True)
class Classifier(PreprocessingOptions, ABC):
    """Subclasses are frozen dataclasses whose `declare_option` fields are the method's options.

    The first line of a subclass's docstring is its summary in `voxskim methods`. The frames that
    it receives are standardized by the background's mean and standard deviation.
    """

    cohort_size: ClassVar[int] = 24
    # The number of recordings of each background speaker that `fit_background` needs.
    background_recording_count: ClassVar[int] = 1
    # Only the trials' speakers have several sessions. If this is set, the classifier is fitted
    # again with them after the trials are scored.
    models_session_variability: ClassVar[bool] = False
    is_symmetric: ClassVar[bool] = False  # whether probe and enrollment are interchangeable
    is_text_dependent: ClassVar[bool] = False  # whether every voice must say the same words
    required_detectors: ClassVar[tuple[str, ...]] = ()  # any of "voicing" and "phones"
    # The large fitted arrays that tolerate quantization, with steps in standard deviations.
    quantization_steps: ClassVar[Mapping[str, float]] = {}

    # The result of `fit_background`, and the required detectors.
    shared_parameters: Arrays = field(default_factory=dict, compare=False, repr=False)

    @property
    @abstractmethod
    def extractor(self) -> Extractor: ...

    def compensate(self, frames: Floats) -> Floats:
        """Remove channel effects from one voice's `frames`.

        A handset shifts their mean and noise reduces their variance, so by default both are
        normalized.
        """
        normalized: Floats = (frames - frames.mean(axis=0)) / (frames.std(axis=0) + 1e-3)
        return normalized

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        """Return the parameters that all speakers' models share."""
        return {}

    @abstractmethod
    def train(self, voices: Sequence[Floats]) -> Arrays:
        """Return a speaker's model. Its arrays have the same shapes for every speaker."""

    @abstractmethod
    def compare(self, frames: Floats, models: Arrays) -> Floats:
        """Score one voice's `frames` against stacked `models`; higher is more similar.

        Returns (models,), or (models, parts) if a model has parts that are scored separately.
        """

    def compute_evidence(
        self, scores: Floats, cohort_scores: Floats, reverse_scores: Floats
    ) -> Floats:
        """Normalize a voice's `scores`, shaped (speakers, parts), to (speakers, values).

        `cohort_scores`, shaped (cohort, parts), are the voice's scores against the cohort.
        `reverse_scores`, shaped (speakers, cohort, parts), are those of each speaker's enrollment.
        """
        normalized = normalize_scores(scores, cohort_scores)
        if self.is_symmetric:
            return (normalized + normalize_scores(scores, reverse_scores)) / 2
        return normalized

    def combine_evidence(self, evidence: Floats) -> Floats:
        """Reduce the last axis of `evidence` to the scores that calibration weights.

        Each score increases with similarity, and is near zero for an impostor. An option that
        acts only here needs no parameter file of its own.
        """
        return evidence


def normalize_scores(scores: Floats, cohort_scores: Floats) -> Floats:
    """Standardize `scores` by the highest half of `cohort_scores`, or by the highest 24."""
    top_count = min(cohort_scores.shape[-2] // 2, _MAX_ADAPTIVE_COHORT_SIZE)
    top_scores = np.sort(cohort_scores, axis=-2)[..., -top_count:, :]
    normalized: Floats = (scores - top_scores.mean(axis=-2)) / (top_scores.std(axis=-2) + 1e-6)
    return normalized


def stack_models(models: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([model[name] for model in models]) for name in models[0]}


def subsample_frames(frames: Floats, max_count: int) -> Floats:
    """Return at most `max_count` evenly spaced frames."""
    indices = np.linspace(0, len(frames) - 1, min(max_count, len(frames)), dtype=int)
    return np.take(frames, indices, 0)


def pool_background_frames(background: BackgroundFrames, max_count: int) -> Floats:
    """Return at most `max_count` frames, with an equal quota for each speaker."""
    quota = max_count // len(background)
    return np.vstack([subsample_frames(np.vstack(recordings), quota) for recordings in background])


def compute_squared_distances(frames: Floats, points: Floats) -> Floats:
    """Return (..., points, frames) for `points` shaped (..., points, dimensions)."""
    distances: Floats = (-2 * points) @ frames.T
    distances += (points**2).sum(axis=-1, keepdims=True)
    distances += (frames**2).sum(axis=1)
    return distances
