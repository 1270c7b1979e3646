"""A universal background model with MAP adaptation, as Tashev et al. describe it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import (
    BackgroundFrames,
    Classifier,
    Extractor,
    pool_background_frames,
)
from voxskim.methods.features import mfcc
from voxskim.methods.options import declare_option
from voxskim.speech.arrays import Arrays, Floats, add_key_prefix, l2_normalize, select_by_prefix
from voxskim.speech.dsp.gaussian_mixture import DiagonalGmm

MAP_RELEVANCE_FACTOR = 16

_UBM_FRAME_COUNT = 60_000


@dataclass(frozen=True, kw_only=True)
class SupervectorClassifier(Classifier):
    """The base class of methods that represent speech by the offsets of a UBM's adapted means."""

    background_recording_count = 5
    models_session_variability = True
    quantization_steps: ClassVar = {
        "nuisance": 0.5,
        "supervector": 1,
        "impostors": 0.5,
        "normal": 0.5,
    }
    component_count: ClassVar[int] = 128
    nuisance_direction_count: ClassVar[int] = 60

    @property
    def extractor(self) -> Extractor:
        return mfcc.extract_mfcc20_with_deltas

    def fit_ubm(self, background: BackgroundFrames) -> DiagonalGmm:
        return DiagonalGmm.fit(
            pool_background_frames(background, _UBM_FRAME_COUNT),
            self.component_count,
            max_iterations=10,
        )

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        """Fit the UBM, and the principal directions of within-speaker variability."""
        from sklearn.utils.extmath import randomized_svd

        ubm = self.fit_ubm(background)
        offsets_by_speaker = [
            np.array([_compute_mean_offsets(frames, ubm) for frames in recordings])
            for recordings in background
        ]
        residuals = np.vstack([offsets - offsets.mean(axis=0) for offsets in offsets_by_speaker])
        _, _, nuisance = randomized_svd(
            residuals, self.nuisance_direction_count, n_iter=3, random_state=0
        )
        centre = np.vstack(offsets_by_speaker).mean(axis=0)
        return {**add_key_prefix("ubm", ubm.to_arrays()), "nuisance": nuisance, "centre": centre}

    @cached_property
    def ubm_mixture(self) -> DiagonalGmm:
        return DiagonalGmm.from_arrays(select_by_prefix("ubm", self.shared_parameters))

    def compute_supervector(self, frames: Floats) -> Floats:
        """Return the unit vector of the mean offsets, with the nuisance directions removed."""
        nuisance = self.shared_parameters["nuisance"]
        offsets = _compute_mean_offsets(frames, self.ubm_mixture) - self.shared_parameters["centre"]
        return l2_normalize(offsets - (nuisance @ offsets) @ nuisance)


@dataclass(frozen=True, kw_only=True)
class GmmUbmClassifier(SupervectorClassifier):
    """A universal background model whose means are adapted to each speaker."""

    cohort_size = 128
    is_symmetric = True

    ubm: str = declare_option(
        "pooled",
        "pooled: fitted on all background speech. merged: from two groups of speakers.",
        ("pooled", "merged"),
    )
    norm: str = declare_option(
        "cohort",
        "ubm: the score is relative to the UBM. cohort: and then to other speakers' scores.",
        ("cohort", "ubm"),
        requires_fitting=False,
    )

    def fit_ubm(self, background: BackgroundFrames) -> DiagonalGmm:
        if self.ubm == "pooled":
            return super().fit_ubm(background)
        # The speakers' sex is unknown, so they are split along their first principal component.
        coarse_ubm = DiagonalGmm.fit(pool_background_frames(background, _UBM_FRAME_COUNT // 4), 8)
        offsets = np.array(
            [_compute_mean_offsets(np.vstack(recordings), coarse_ubm) for recordings in background]
        )
        projections = np.linalg.svd(offsets - offsets.mean(axis=0), full_matrices=False).U[:, 0]
        mixtures = []
        for indices in np.array_split(projections.argsort(), 2):
            group = [background[index] for index in indices]
            frames = pool_background_frames(group, _UBM_FRAME_COUNT // 2)
            mixtures.append(DiagonalGmm.fit(frames, self.component_count // 2, max_iterations=10))
        return merge_mixtures(mixtures)

    def train(self, voices: Sequence[Floats]) -> Arrays:
        return {"supervector": self.compute_supervector(np.vstack(voices))}

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        """To first order, the log-likelihood ratio to the UBM is the supervectors' dot product."""
        scores: Floats = models["supervector"] @ self.compute_supervector(frames)
        return scores

    def compute_evidence(
        self, scores: Floats, cohort_scores: Floats, reverse_scores: Floats
    ) -> Floats:
        return np.hstack([super().compute_evidence(scores, cohort_scores, reverse_scores), scores])

    def combine_evidence(self, evidence: Floats) -> Floats:
        return evidence[:, :1] if self.norm == "cohort" else evidence[:, 1:]


def adapt_means(ubm: DiagonalGmm, frames: Floats) -> DiagonalGmm:
    """Return `ubm` with its means adapted to `frames` by MAP estimation."""
    posteriors = ubm.compute_posteriors(frames)
    counts = posteriors.sum(axis=0)[:, None]
    return replace(
        ubm,
        means=(posteriors.T @ frames + MAP_RELEVANCE_FACTOR * ubm.means)
        / (counts + MAP_RELEVANCE_FACTOR),
    )


def merge_mixtures(mixtures: Sequence[DiagonalGmm]) -> DiagonalGmm:
    return DiagonalGmm(
        np.concatenate([mixture.weights for mixture in mixtures]) / len(mixtures),
        np.vstack([mixture.means for mixture in mixtures]),
        np.vstack([mixture.variances for mixture in mixtures]),
    )


def _compute_mean_offsets(frames: Floats, ubm: DiagonalGmm) -> Floats:
    offsets = (adapt_means(ubm, frames).means - ubm.means) / np.sqrt(ubm.variances)
    # The square root of each offset's norm keeps a few frequent sounds from dominating.
    compressed = offsets / np.sqrt(np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-3)
    return l2_normalize(compressed.ravel())
