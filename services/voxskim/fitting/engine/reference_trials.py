"""Held-out trials that a fitted file keeps, so that a report can show where an LLR lies."""

from collections.abc import Sequence

import numpy as np

from voxskim.fitting.engine.case_calibration import CaseFold, sample_trials
from voxskim.speech.arrays import Floats

_MAX_TRIALS_PER_CLASS = 2000


def sample_reference_trials(folds: Sequence[CaseFold]) -> Floats:
    """Score trials without adaptation. Return float16, shaped (trials, 4).

    The columns are the LLR, 1 for a target trial, and the seconds of enrollment and of test speech.
    """
    rng, batches = np.random.default_rng(0), []
    for fold in folds:
        for case in fold.cases:
            voice_indices, speaker_indices = sample_trials(case, rng)
            llrs = fold.backend.compute_llrs(
                fold.backend.project_arrays(case.voices), fold.backend.project_arrays(case.speakers)
            )
            columns = [
                llrs[voice_indices, speaker_indices],
                case.target_mask[voice_indices, speaker_indices],
                case.speakers[speaker_indices, -3],
                case.voices[voice_indices, -3],
            ]
            batches.append(np.column_stack(columns))
    trials = rng.permutation(np.concatenate(batches)).astype(np.float16)
    return np.concatenate([trials[trials[:, 1] == flag][:_MAX_TRIALS_PER_CLASS] for flag in (1, 0)])
