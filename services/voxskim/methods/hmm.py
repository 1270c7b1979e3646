"""A left-to-right hidden Markov model of a pass phrase."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.passphrase import (
    UTTERANCE_FRAME_COUNT,
    PassphraseClassifier,
    compute_best_path_costs,
    find_best_path,
    resample_frames,
)
from voxskim.speech.arrays import Arrays, Floats, Ints

HMM_STATE_COUNT = 32

_TRAINING_ITERATIONS = 4
_PRIOR_VARIANCE = 0.5  # relative to the background's variance
_PRIOR_FRAME_COUNT = 10  # the weight of `_PRIOR_VARIANCE` in each state's estimate


@dataclass(frozen=True, kw_only=True)
class HmmClassifier(PassphraseClassifier):
    """For a fixed pass phrase: 32 Gaussian states in a row, trained and scored by Viterbi."""

    def train(self, voices: Sequence[Floats]) -> Arrays:
        utterances = [resample_frames(frames) for frames in voices]
        all_frames = np.vstack(utterances)
        uniform_path = np.arange(UTTERANCE_FRAME_COUNT) * HMM_STATE_COUNT // UTTERANCE_FRAME_COUNT
        model = _estimate_states(all_frames, np.tile(uniform_path, len(utterances)))
        for _ in range(_TRAINING_ITERATIONS):
            paths = [
                find_best_path(_compute_emission_costs(frames, model)) for frames in utterances
            ]
            model = _estimate_states(all_frames, np.concatenate(paths))
        return model

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        """All transitions are equally likely, so only the emissions affect the score."""
        costs = _compute_emission_costs(resample_frames(frames), models)
        return -compute_best_path_costs(costs) / UTTERANCE_FRAME_COUNT


def _estimate_states(frames: Floats, state_indices: Ints) -> Arrays:
    """Return each state's Gaussian, given the state that each of `frames` is aligned to."""
    assignments = np.eye(HMM_STATE_COUNT, dtype=np.float32)[:, state_indices]
    counts = assignments.sum(axis=1, keepdims=True)
    means = assignments @ frames / (counts + 1)
    scatter = assignments @ (frames - means[state_indices]) ** 2
    variances = (scatter + _PRIOR_FRAME_COUNT * _PRIOR_VARIANCE) / (counts + _PRIOR_FRAME_COUNT)
    return {"means": means, "variances": variances}


def _compute_emission_costs(frames: Floats, model: Arrays) -> Floats:
    """Return the negative log-likelihoods, up to a constant, shaped (..., states, frames)."""
    means, precisions = model["means"], 1 / model["variances"]
    constant = (means**2 * precisions - np.log(precisions)).sum(axis=-1, keepdims=True)
    costs: Floats = (precisions @ frames.T**2 + constant) / 2 - (means * precisions) @ frames.T
    return costs
