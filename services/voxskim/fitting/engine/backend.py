"""Fitting a back end on voiceprints of known speakers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from voxskim.fitting.simulation.clips import sample_clip_spectra
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Floats, Ints, Mask, l2_normalize
from voxskim.speech.components import SpeakerEmbedder
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.calibration import fit_calibration
from voxskim.speech.scoring.voiceprint import compute_voiceprint
from voxskim.speech.voice import Seconds, Voiceprint, pool_voiceprints

FOLD_COUNT = 3
UNBOUNDED_LIMITS = np.array([-np.inf, np.inf])

_SHRINKAGE = 0.7
# Part of the between-speaker covariance is whitened too, so that no single direction dominates.
_BETWEEN_SPEAKER_WEIGHT = 0.2
_MAX_COHORT_SIZE = 80
# The largest simulated domain shift: opposite to the mean, as a fraction of the mean, and in a
# random direction, as a fraction of the cohort's spread.
_MAX_MEAN_SHIFT, _MAX_RANDOM_SHIFT = 0.6, 0.5
_SIMULATED_DOMAIN_COUNT = 6
_RIDGE_PENALTY = 2e-4


@dataclass(frozen=True)
class LabeledVoiceprint:
    speaker: int
    session: int
    voiceprint: Voiceprint


@dataclass(frozen=True)
class ClipPlan:
    """How many clips to draw from each session, and the range of their durations."""

    count: int
    duration_range: tuple[Seconds, Seconds]


type BackendFitter = Callable[[Sequence[LabeledVoiceprint]], Backend]


def collect_labeled_voiceprints(
    embedder: SpeakerEmbedder,
    corpus: BackgroundCorpus,
    multi_session_plan: ClipPlan,
    single_session_plan: ClipPlan,
    map_function: MapFunction,
) -> list[LabeledVoiceprint]:
    tasks = [
        (speaker, multi_session_plan if len(sessions) > 1 else single_session_plan)
        for speaker, sessions in enumerate(corpus.speakers)
    ]
    batches = map_function(partial(_sample_speaker_voiceprints, embedder, corpus), tasks)
    return [example for batch in batches for example in batch]


def fit_uncalibrated_backend(
    examples: Sequence[LabeledVoiceprint], shrinkage: float = _SHRINKAGE
) -> Backend:
    """Fit `mean`, `whitening` and `cohort`. The calibration fields are placeholders."""
    examples = [example for example in examples if example.voiceprint.speech_seconds >= 2]
    vectors = np.array([example.voiceprint.vector for example in examples])
    means, residuals = compute_class_residuals(
        vectors, np.array([example.speaker for example in examples])
    )
    mean = means.mean(axis=0)
    whitening = compute_whitening_matrix(
        residuals.T @ residuals / len(residuals) + _BETWEEN_SPEAKER_WEIGHT * np.cov(means.T),
        shrinkage,
    )
    whitening /= np.linalg.norm((vectors - mean) @ whitening, axis=1).mean()
    cohort = np.array(
        list({example.speaker: example.voiceprint.vector for example in examples}.values())
    )
    cohort = cohort[:: -(-len(cohort) // _MAX_COHORT_SIZE)]
    return Backend(
        mean, whitening.astype(np.float32), cohort, UNBOUNDED_LIMITS, np.empty(0), np.zeros(())
    )


def fit_merge_backend(examples: Sequence[LabeledVoiceprint]) -> Backend:
    """Fit all but `calibration`, which is zero. `limits` come from held-out speakers."""
    multi_session_speakers = sorted({example.speaker for example in examples if example.session})
    rng, conditions = np.random.default_rng(0), []
    for fold in range(FOLD_COUNT):
        held_out = multi_session_speakers[fold::FOLD_COUNT]
        backend = fit_uncalibrated_backend(
            [example for example in examples if example.speaker not in held_out]
        )
        arrays = _stack_voiceprints(_select_with_pooled(examples, held_out))
        conditions += [
            backend.compute_directions_and_conditions(domain)[1]
            for domain in simulate_domain_shifts(backend, arrays, rng)
        ]
    limits = np.percentile(np.concatenate(conditions), [1, 99], axis=0).astype(np.float32)
    calibration = np.zeros((limits.shape[1], 2), np.float32)
    return replace(fit_uncalibrated_backend(examples), limits=limits, calibration=calibration)


def simulate_domain_shifts(backend: Backend, arrays: Floats, rng: Generator) -> list[Floats]:
    """Return copies of `arrays`: half unchanged, and half shifted to simulate unseen domains.

    Another language or channel shifts all voiceprints equally. Without such trials, calibration
    would treat the common shift as evidence that two speakers of that domain are the same.
    """
    vectors = arrays[:, :-3]
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    spread = np.linalg.norm(backend.cohort - backend.mean, axis=1).mean()

    def shift_domain(distance: float) -> Floats:
        random_shift = (
            _MAX_RANDOM_SHIFT * spread * l2_normalize(rng.standard_normal(len(backend.mean)))
        )
        shifted = norms * l2_normalize(
            vectors + distance * (random_shift - _MAX_MEAN_SHIFT * backend.mean)
        )
        return np.hstack([shifted, arrays[:, -3:]], dtype=np.float32)

    distances = (np.arange(_SIMULATED_DOMAIN_COUNT) + 0.5) / _SIMULATED_DOMAIN_COUNT
    return [arrays] * _SIMULATED_DOMAIN_COUNT + [shift_domain(distance) for distance in distances]


def compute_calibration_terms(
    backend: Backend, arrays: Floats, first: Ints, second: Ints
) -> Floats:
    """Return the inputs of `Backend.calibration` for the row pairs (`first`, `second`)."""
    directions, conditions = backend.compute_directions_and_conditions(arrays)
    condition_sums = conditions[first] + conditions[second]
    cosines = (directions @ directions.T)[first, second, None]
    return np.hstack([cosines * condition_sums, condition_sums])


def fit_trial_calibration(terms: Floats, is_target: Mask, target_prior: float) -> Floats:
    weights = fit_calibration(terms, is_target, target_prior, _RIDGE_PENALTY)
    calibration = weights[:-1].reshape(2, -1).T
    calibration[0, 1] += weights[-1] / 2  # The first condition is constant, and on both sides.
    return calibration


def compute_class_residuals(vectors: Floats, classes: Ints) -> tuple[Floats, Floats]:
    """Return the mean of each class, and each vector minus the mean of its class."""
    unique_classes, index = np.unique(classes, return_inverse=True)
    means = np.array([vectors[index == i].mean(axis=0) for i in range(len(unique_classes))])
    return means, vectors - means[index]


def compute_whitening_matrix(covariance: Floats, shrinkage: float) -> Floats:
    """Return the whitening matrix of `covariance`, after shrinkage towards a scaled identity."""
    variances, axes = np.linalg.eigh(covariance)
    whitening: Floats = axes / np.sqrt((1 - shrinkage) * variances + shrinkage * variances.mean())
    return whitening


def _sample_speaker_voiceprints(
    embedder: SpeakerEmbedder, corpus: BackgroundCorpus, task: tuple[int, ClipPlan]
) -> list[LabeledVoiceprint]:
    speaker, plan = task
    session_count = len(corpus.speakers[speaker])
    return [
        LabeledVoiceprint(speaker, session, compute_voiceprint(spectra, embedder))
        for session in range(session_count)
        for spectra in sample_clip_spectra(
            corpus,
            speaker,
            session,
            plan.count,
            plan.duration_range,
            apply_recoding=True,
            alternate_halves=session_count == 1,
        )
    ]


def _stack_voiceprints(examples: Sequence[LabeledVoiceprint]) -> Floats:
    return np.array([example.voiceprint.to_array() for example in examples])


def _select_with_pooled(
    examples: Sequence[LabeledVoiceprint], speakers: list[int]
) -> list[LabeledVoiceprint]:
    """Return the examples of `speakers`, plus pooled ones that simulate multi-call enrollment."""
    rng = np.random.default_rng(0)
    examples = [example for example in examples if example.speaker in speakers]
    clips_by_session: dict[tuple[int, int], list[Voiceprint]] = {}
    for example in examples:
        clips_by_session.setdefault((example.speaker, example.session), []).append(
            example.voiceprint
        )
    return examples + [
        LabeledVoiceprint(
            *key, pool_voiceprints([clips[i] for i in rng.permutation(len(clips))[:count]])
        )
        for key, clips in clips_by_session.items()
        for count in (2, 2, 3, 3, 5, 8)
    ]
