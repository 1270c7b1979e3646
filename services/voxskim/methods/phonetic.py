"""The ensemble of Marchetto et al.: a mixture for each phonetic class, and a vote by rank."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import (
    CMS_HELP,
    BackgroundFrames,
    Classifier,
    Extractor,
    normalize_scores,
    stack_models,
)
from voxskim.methods.features import mfcc, phones
from voxskim.methods.gmm import compute_mean_log_likelihoods, fit_mixture
from voxskim.methods.options import declare_option
from voxskim.speech.arrays import Arrays, Floats, Ints, add_key_prefix, select_by_prefix

COMPONENTS_PER_CLASS = 4
RANK_WEIGHTS = np.array([1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 0])  # only the top five ranks get a vote

_MIN_CLASS_TRAINING_FRAMES = 24  # with fewer, the class's background mixture is the fallback
_MIN_CLASS_SCORING_FRAMES = 3
_FALLBACK_FRAME_COUNT = 4000
_WEIGHT_ESTIMATION_SPEAKER_COUNT = 60


def _parse_class_weights(class_count: int, text: str) -> str | None:
    """Return `text` if it is `class_count` numbers joined by "/", not all zero; otherwise None."""
    numbers = text.split("/")
    is_valid = len(numbers) == class_count and all(
        re.fullmatch(r"\d{1,6}(\.\d{1,9})?", number) for number in numbers
    )
    return text if is_valid and any(map(float, numbers)) else None


def _declare_weights_option(class_names: Sequence[str]) -> str:
    return declare_option(
        "estimated",
        f"Class weights; or give them, as numbers for {'/'.join(class_names)}.",
        ("estimated", "equal"),
        requires_fitting=False,
        custom_parser=partial(_parse_class_weights, len(class_names)),
    )


@dataclass(frozen=True, kw_only=True)
class NarrowPhoneticClassifier(Classifier):
    """A mixture for each of five phonetic classes, which vote by rank."""

    background_recording_count = 2
    required_detectors = ("phones",)
    quantization_steps: ClassVar = {"means": 0.5, "variances": 0.4}
    narrow_class_mapping: ClassVar[Ints] = np.arange(len(phones.NARROW_PHONE_CLASSES))

    weights: str = _declare_weights_option(phones.NARROW_PHONE_CLASSES)
    cms: bool = declare_option(True, CMS_HELP)

    @property
    def extractor(self) -> Extractor:
        return mfcc.extract_etsi_mfcc

    def compensate(self, frames: Floats) -> Floats:
        return super().compensate(frames) if self.cms else frames

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        """A class's estimated weight is proportional to the speakers that it ranks first."""
        speakers = background[-_WEIGHT_ESTIMATION_SPEAKER_COUNT:]
        enrollments = [self._split_by_class([recordings[0]]) for recordings in speakers]
        probes = [self._split_by_class([recordings[-1]]) for recordings in speakers]
        fallback = stack_models(
            [_fit_fallback_mixture(np.vstack(frames)) for frames in zip(*enrollments, strict=True)]
        )
        models = stack_models([_train_classes(enrollment, fallback) for enrollment in enrollments])
        top_speakers = np.array([_score_classes(probe, models).argmax(axis=0) for probe in probes])
        hit_counts = (top_speakers == np.arange(len(speakers))[:, None]).sum(axis=0) + 1
        return {**add_key_prefix("usual", fallback), "estimated": hit_counts / hit_counts.sum()}

    def train(self, voices: Sequence[Floats]) -> Arrays:
        fallback = select_by_prefix("usual", self.shared_parameters)
        return _train_classes(self._split_by_class(voices), fallback)

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        return _score_classes(self._split_by_class([frames]), models)

    def compute_evidence(
        self, scores: Floats, cohort_scores: Floats, reverse_scores: Floats
    ) -> Floats:
        """The speaker is ranked within the cohort, so other enrolled speakers have no effect."""
        ranks = np.minimum((cohort_scores >= scores[:, None]).sum(axis=1), len(RANK_WEIGHTS) - 1)
        return np.hstack([ranks, normalize_scores(scores, cohort_scores)])

    def combine_evidence(self, evidence: Floats) -> Floats:
        """Return the total vote, and the final score: the highest among the classes that voted."""
        ranks, scores = np.split(evidence, 2, axis=-1)
        weights = self.get_class_weights()
        votes = RANK_WEIGHTS[ranks.astype(int)] * weights
        voter_mask = np.where(votes.any(axis=-1, keepdims=True), votes > 0, weights > 0)
        final_scores = np.where(voter_mask, scores, -np.inf).max(axis=-1)
        return np.stack([votes.sum(axis=-1), final_scores], axis=-1)

    def get_class_weights(self) -> Floats:
        estimated = self.shared_parameters["estimated"]
        presets = {"estimated": estimated, "equal": np.ones(len(estimated))}
        weights: Floats = np.array(presets.get(self.weights, self.weights.split("/")), dtype=float)
        return weights / float(weights.sum())

    def _split_by_class(self, voices: Sequence[Floats]) -> list[Floats]:
        perceptron = select_by_prefix("phones", self.shared_parameters)
        narrow_classes = np.concatenate(
            [phones.predict_narrow_classes(frames, perceptron) for frames in voices]
        )
        frames, classes = np.vstack(voices), self.narrow_class_mapping[narrow_classes]
        return [frames[classes == index] for index in range(self.narrow_class_mapping.max() + 1)]


@dataclass(frozen=True, kw_only=True)
class BroadPhoneticClassifier(NarrowPhoneticClassifier):
    """A mixture for each of three phonetic classes, which vote by rank."""

    narrow_class_mapping = phones.NARROW_TO_BROAD_CLASS

    weights: str = _declare_weights_option(phones.BROAD_PHONE_CLASSES)


def _fit_fallback_mixture(frames: Floats) -> Arrays:
    resized = np.resize(frames, (_FALLBACK_FRAME_COUNT, frames.shape[1]))
    return fit_mixture(resized, COMPONENTS_PER_CLASS)


def _train_classes(frames_by_class: Sequence[Floats], fallback: Arrays) -> Arrays:
    mixtures = [
        fit_mixture(frames, COMPONENTS_PER_CLASS)
        if len(frames) >= _MIN_CLASS_TRAINING_FRAMES
        else {name: array[index] for name, array in fallback.items()}
        for index, frames in enumerate(frames_by_class)
    ]
    return stack_models(mixtures)


def _score_classes(frames_by_class: Sequence[Floats], models: Arrays) -> Floats:
    """Return (models, classes). A class that the voice lacks ties all models, so it has no vote."""
    scores = np.zeros(models["weights"].shape[:2])
    for index, frames in enumerate(frames_by_class):
        if len(frames) >= _MIN_CLASS_SCORING_FRAMES:
            mixtures = {name: array[:, index] for name, array in models.items()}
            scores[:, index] = compute_mean_log_likelihoods(frames, mixtures)
    return scores
