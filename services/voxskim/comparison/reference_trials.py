"""Where an LLR lies among the held-out trials that an engine's fitted file holds."""

import math

import numpy as np

from voxskim.comparison.results import ReferenceTrials
from voxskim.speech.arrays import Arrays

REFERENCE_TRIALS_KEY = "reference/trials"
"""Shaped (trials, 4): the LLR, 1 for the same speaker, and the seconds of speech on each side."""

_SIMILAR_TRIAL_FRACTION = 1 / 3
_MAX_BIN_COUNT = 48


def summarize_reference_trials(
    fitted_parameters: Arrays, llr: float, shorter_side_seconds: float
) -> ReferenceTrials | None:
    """Use the trials whose shorter side is nearest in duration. Return None if there are none."""
    if REFERENCE_TRIALS_KEY not in fitted_parameters:
        return None
    trials = fitted_parameters[REFERENCE_TRIALS_KEY].astype(float)
    seconds = trials[:, 2:].min(axis=1)
    distances = np.abs(np.log(seconds / shorter_side_seconds))
    is_similar = distances <= np.quantile(distances, _SIMILAR_TRIAL_FRACTION)
    llrs, is_target = trials[is_similar, 0], trials[is_similar, 1] > 0
    if is_target.all() or not is_target.any():
        return None
    low, high = min(llrs.min(), llr, 0), max(llrs.max(), llr, 0)
    bin_width = math.ceil(2 * (high - low) / _MAX_BIN_COUNT) / 2
    edges = bin_width * np.arange(low // bin_width, high // bin_width + 2)
    return ReferenceTrials(
        bin_edges=tuple(edges.tolist()),
        same_speaker_counts=tuple(np.histogram(llrs[is_target], edges)[0].tolist()),
        different_speaker_counts=tuple(np.histogram(llrs[~is_target], edges)[0].tolist()),
        same_speaker_below_count=int((llrs[is_target] <= llr).sum()),
        different_speaker_above_count=int((llrs[~is_target] >= llr).sum()),
        min_speech_seconds=float(seconds[is_similar].min()),
        max_speech_seconds=float(seconds[is_similar].max()),
    )
