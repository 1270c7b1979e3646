"""Adapting a back end to in-domain recordings, weighted by the number of their speakers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from voxskim.audio.decode import decode_audio
from voxskim.comparison.reference_trials import REFERENCE_TRIALS_KEY
from voxskim.engines.registry import build_engine
from voxskim.errors import UsageError
from voxskim.fitting.engine.backend import (
    FOLD_COUNT,
    LabeledVoiceprint,
    compute_class_residuals,
    compute_whitening_matrix,
)
from voxskim.fitting.engine.case_calibration import (
    TARGET_PRIOR,
    ScoredCase,
    build_case_folds,
    measure_slack,
    score_cases,
)
from voxskim.fitting.engine.reference_trials import sample_reference_trials
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Arrays, add_key_prefix
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.calibration import fit_calibration
from voxskim.speech.stages.analyze import analyze_clip, analyze_turns
from voxskim.speech.voice import SAMPLE_RATE, Turn, Voiceprint

_EQUAL_WEIGHT_SPEAKER_COUNT = 30  # at which the in-domain data and the base have equal weight
_RIDGE_PENALTY = 1e-3  # bounds the slope when the trials are separable
_CLIPS_PER_RECORDING = 6  # in addition to the whole voice


def adapt_backend(
    engine_name: str, base_parameters: Arrays, corpus: BackgroundCorpus, map_function: MapFunction
) -> Arrays:
    engine = build_engine(engine_name, base_parameters)
    batches = map_function(
        partial(_compute_session_voiceprints, engine_name, base_parameters), corpus.speakers
    )
    examples = [
        LabeledVoiceprint(speaker, session, voiceprint)
        for speaker, sessions in enumerate(batches)
        for session, voiceprints in enumerate(filter(None, sessions))
        for voiceprint in voiceprints
    ]
    multi_session_count = len({example.speaker for example in examples if example.session})
    if multi_session_count < 2 * FOLD_COUNT:
        raise UsageError(
            f"Fewer than {2 * FOLD_COUNT} speakers have speech in two of their recordings:"
            f" there are {multi_session_count}."
        )
    fitter = partial(_interpolate_backend, engine.backend)
    folds = build_case_folds(examples, fitter)
    scored_cases = [case for fold in folds for case in score_cases(fold)]
    # So few people support only a common slope and offset for the base calibration.
    slope, offset = _fit_llr_correction(scored_cases, _compute_adaptation_weight(examples))
    calibration = slope * engine.backend.calibration
    calibration[0, 1] += offset / 2  # The first condition is constant, and on both sides.
    slack = measure_slack([(case, slope * llrs + offset) for case, llrs in scored_cases])
    adapted = replace(
        fitter(examples), calibration=calibration, slack=np.minimum(engine.backend.slack, slack)
    )
    folds = [
        replace(fold, backend=replace(fold.backend, calibration=calibration)) for fold in folds
    ]
    return {
        **base_parameters,
        REFERENCE_TRIALS_KEY: sample_reference_trials(folds),
        **add_key_prefix("backend", adapted.to_arrays()),
        # The merge back end stays unadapted, so diarization does not change.
        **add_key_prefix("merger", engine.merge_backend.to_arrays()),
    }


def _fit_llr_correction(scored_cases: Sequence[ScoredCase], weight: float) -> tuple[float, float]:
    """Return a slope and an offset, the fraction `weight` of the way from (1, 0) to the best."""
    llrs = np.concatenate([llrs.ravel() for _, llrs in scored_cases])
    is_target = np.concatenate([case.target_mask.ravel() for case, _ in scored_cases])
    slope, offset = fit_calibration(llrs[:, None], is_target, TARGET_PRIOR, _RIDGE_PENALTY).tolist()
    return 1 + weight * (slope - 1), weight * offset


def _compute_adaptation_weight(examples: Sequence[LabeledVoiceprint]) -> float:
    speaker_count = len({example.speaker for example in examples})
    return speaker_count / (speaker_count + _EQUAL_WEIGHT_SPEAKER_COUNT)


def _interpolate_backend(base: Backend, examples: Sequence[LabeledVoiceprint]) -> Backend:
    weight = _compute_adaptation_weight(examples)
    vectors = np.array([example.voiceprint.vector for example in examples])
    means, residuals = compute_class_residuals(
        vectors, np.array([example.speaker for example in examples])
    )
    residuals = residuals @ base.whitening
    correction = compute_whitening_matrix(residuals.T @ residuals / len(residuals), 1 - weight / 2)
    # The base calibration is still used in part, so the mean norm must not change.
    correction /= np.linalg.norm(correction, axis=0).mean()
    mean = base.mean + weight * (means.mean(axis=0) - base.mean)
    return replace(base, mean=mean, whitening=base.whitening @ correction)


def _compute_session_voiceprints(
    engine_name: str, base_parameters: Arrays, paths: Sequence[Path]
) -> list[list[Voiceprint]]:
    """Return, for each recording, voiceprints of its longest voice and of random clips of it."""
    engine, rng = build_engine(engine_name, base_parameters), np.random.default_rng(0)
    sessions = []
    for path in paths:
        samples = decode_audio(path, path.name).samples[:, : 600 * SAMPLE_RATE]
        voices = [main_voice] if (main_voice := analyze_clip(samples, engine)) else []
        for _ in range(_CLIPS_PER_RECORDING if main_voice else 0):
            turns = voices[0].turns
            start = turns[rng.integers(len(turns))].start
            end = start + np.exp(rng.uniform(np.log(1.5), np.log(20)))
            clip = [
                Turn(turn.start, min(turn.end, end)) for turn in turns if start <= turn.start < end
            ]
            voices.append(analyze_turns(samples, clip, voices[0].channel, engine))
        sessions.append([voice.voiceprint for voice in voices if voice.voiceprint.is_scorable])
    return sessions
