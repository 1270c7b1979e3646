"""Calibrating a back end on pseudo-cases, each adapted to as a real case would be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from voxskim.fitting.engine.backend import (
    FOLD_COUNT,
    UNBOUNDED_LIMITS,
    BackendFitter,
    LabeledVoiceprint,
    compute_calibration_terms,
    fit_trial_calibration,
    fit_uncalibrated_backend,
)
from voxskim.fitting.engine.pseudo_cases import (
    PseudoCase,
    compute_session_offsets,
    drop_duplicate_people,
    group_by_speaker,
    sample_pseudo_case,
)
from voxskim.speech.arrays import Floats, Ints
from voxskim.speech.scoring.adaptive_backend import AdaptiveBackend
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.statistics import estimate_people
from voxskim.speech.scoring.verification import measure_threshold_margin

type ScoredCase = tuple[PseudoCase, Floats]
"""A case with its LLRs, shaped (voices, speakers)."""

TARGET_PRIOR = 0.1  # Labels are decided at positive LLRs, so the fit should be best there.

_SHRINKAGE = 0.5
_PRIOR_COUNT = 4
_CASES_PER_PERSON, _MIN_CASES_PER_FOLD, _MAX_CASES_PER_FOLD = 2, 30, 120
_UNADAPTED_INTERVAL = 10  # every tenth case has no statistics
_MAX_TARGET_TRIALS, _MAX_NONTARGET_TRIALS = 24, 96  # per case


@dataclass(frozen=True, eq=False)
class CaseFold:
    backend: Backend  # fitted without the people of `cases`
    cases: list[PseudoCase]


def build_calibrated_folds(
    examples: Sequence[LabeledVoiceprint], populations: Mapping[int, str]
) -> list[CaseFold]:
    """Like `build_case_folds`, with one calibration that is fitted on the cases of all folds."""
    folds = build_case_folds(examples, _fit_uncalibrated_backend, populations)
    # Estimating a case's people needs a calibration, so the first pass uses only its speakers.
    for uses_voices in (False, True):
        limits, calibration = _fit_calibration(folds, uses_voices)
        folds = [
            replace(fold, backend=replace(fold.backend, limits=limits, calibration=calibration))
            for fold in folds
        ]
    return folds


def fit_adaptive_backend(
    examples: Sequence[LabeledVoiceprint], folds: Sequence[CaseFold], stranger_naming_rate: float
) -> AdaptiveBackend:
    """Fit a back end whose label threshold names the fraction `stranger_naming_rate` of strangers.

    `folds` are the result of `build_calibrated_folds`.
    """
    scored_folds = [score_cases(fold) for fold in folds]
    # The median is robust to a corpus that has one person under two names.
    label_offset = np.median(
        [_measure_label_offset(cases, stranger_naming_rate) for cases in scored_folds]
    )
    return replace(
        _fit_uncalibrated_backend(examples),
        limits=folds[0].backend.limits,
        calibration=folds[0].backend.calibration,
        slack=measure_slack([case for cases in scored_folds for case in cases]),
        label_offset=np.array(label_offset, np.float32),
    )


def build_case_folds(
    examples: Sequence[LabeledVoiceprint],
    fitter: BackendFitter,
    populations: Mapping[int, str] | None = None,
) -> list[CaseFold]:
    """Hold out each of several `populations`, or else each of `FOLD_COUNT` sets of speakers.

    `populations` has each speaker's language or corpus. A speaker that it omits is never held out.
    """
    rng = np.random.default_rng(0)
    people = group_by_speaker(
        [example for example in examples if not populations or example.speaker in populations]
    )
    speakers = sorted(people, key=lambda speaker: (len(people[speaker]) == 1, speaker))
    if populations and len(names := sorted({populations[speaker] for speaker in speakers})) > 1:
        partitions = [[index for index in speakers if populations[index] == name] for name in names]
    else:
        partitions = [speakers[fold::FOLD_COUNT] for fold in range(FOLD_COUNT)]
    session_offsets, folds = compute_session_offsets(list(people.values())), []
    for partition in partitions:
        held_out = drop_duplicate_people([people[speaker] for speaker in partition])
        case_count = min(
            max(_CASES_PER_PERSON * len(held_out), _MIN_CASES_PER_FOLD), _MAX_CASES_PER_FOLD
        )
        backend = fitter([example for example in examples if example.speaker not in partition])
        cases = [sample_pseudo_case(held_out, session_offsets, rng) for _ in range(case_count)]
        folds.append(CaseFold(backend, cases))
    return folds


def score_cases(fold: CaseFold) -> list[ScoredCase]:
    scored_cases = []
    for case, backend in _adapt_to_cases([fold]):
        rows = backend.project_arrays(case.voices), backend.project_arrays(case.speakers)
        scored_cases.append((case, backend.compute_llrs(*rows)))
    return scored_cases


def measure_slack(scored_cases: Sequence[ScoredCase]) -> Floats:
    impostor_llrs = np.concatenate([llrs[~case.target_mask] for case, llrs in scored_cases])
    return np.array(measure_threshold_margin(impostor_llrs), np.float32)


def sample_trials(case: PseudoCase, rng: Generator) -> tuple[Ints, Ints]:
    """Return voice and speaker indices, so few that a large case does not outweigh small ones."""
    targets = rng.permutation(np.argwhere(case.target_mask))[:_MAX_TARGET_TRIALS]
    nontargets = rng.permutation(np.argwhere(~case.target_mask))[:_MAX_NONTARGET_TRIALS]
    voice_indices, speaker_indices = np.vstack([targets, nontargets]).T
    return voice_indices, speaker_indices


def _fit_uncalibrated_backend(examples: Sequence[LabeledVoiceprint]) -> AdaptiveBackend:
    return AdaptiveBackend(
        **vars(fit_uncalibrated_backend(examples, _SHRINKAGE)),
        prior_count=np.array(_PRIOR_COUNT, np.float32),
        label_offset=np.zeros((), np.float32),
    )


def _adapt_to_cases(
    folds: Sequence[CaseFold], uses_voices: bool = True
) -> Iterator[tuple[PseudoCase, Backend]]:
    for fold in folds:
        for index, case in enumerate(fold.cases):
            people = case.speakers
            if index % _UNADAPTED_INTERVAL == 0:
                people = people[:0]
            elif uses_voices:
                voices = case.voices[: case.adaptation_voice_count]
                people = estimate_people(people, voices[np.argsort(-voices[:, -3])], fold.backend)
            yield case, fold.backend.adapt_to_people(people)


def _fit_calibration(folds: Sequence[CaseFold], uses_voices: bool) -> tuple[Floats, Floats]:
    """Return `Backend.limits` and `Backend.calibration`."""
    rng, conditions, terms, is_target = np.random.default_rng(0), [], [], []
    for case, adapted in _adapt_to_cases(folds, uses_voices):
        voice_indices, speaker_indices = sample_trials(case, rng)
        arrays = np.vstack([case.speakers, case.voices])
        first = voice_indices + len(case.speakers)
        backend = replace(adapted, limits=UNBOUNDED_LIMITS)
        conditions.append(backend.compute_directions_and_conditions(arrays)[1])
        terms.append(compute_calibration_terms(backend, arrays, first, speaker_indices))
        is_target.append(case.target_mask[voice_indices, speaker_indices])
    limits = np.percentile(np.concatenate(conditions), [0.5, 99.5], axis=0).astype(np.float32)
    return limits, fit_trial_calibration(
        np.concatenate(terms), np.concatenate(is_target), TARGET_PRIOR
    )


def _measure_label_offset(scored_cases: Sequence[ScoredCase], naming_rate: float) -> float:
    """Return the offset at which the fraction `naming_rate` of strangers' voices get a name.

    Only the larger cases count, because the threshold of a small one is its lower limit.
    Only the longer voices count, because the clips are mostly shorter than the voices of a call.
    """
    min_count = np.median([len(case.speakers) for case, _ in scored_cases])
    voices = np.concatenate([case.voices for case, _ in scored_cases])
    min_seconds = np.median(voices[:, -3])
    margins = [
        llrs[~case.target_mask.any(axis=1) & (case.voices[:, -3] >= min_seconds)].max(axis=1)
        - np.log(len(case.speakers))
        for case, llrs in scored_cases
        if len(case.speakers) >= min_count
    ]
    return float(np.quantile(np.concatenate(margins), 1 - naming_rate))
