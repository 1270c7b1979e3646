"""The base class and the time alignment of the text-dependent methods, `dtw` and `hmm`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import Classifier, Extractor
from voxskim.methods.features import mfcc
from voxskim.speech.arrays import Floats, Ints

# Every utterance is resampled to this length, so that warping only corrects local timing.
UTTERANCE_FRAME_COUNT = 128

# (states, frames) advanced by a skip, a move and a self-loop. On a tie, the first is taken.
_PATH_STEPS = np.array([[2, 1], [1, 1], [0, 1]])


@dataclass(frozen=True, kw_only=True)
class PassphraseClassifier(Classifier):
    """Each voice is one utterance of the phrase. The cohort says other words."""

    is_text_dependent = True
    cohort_size = 6
    quantization_steps: ClassVar = {"templates": 0.5}

    @property
    def extractor(self) -> Extractor:
        return mfcc.extract_etsi_mfcc

    def compute_evidence(
        self, scores: Floats, cohort_scores: Floats, reverse_scores: Floats
    ) -> Floats:
        """The cohort's mean shows how hard the voice is to match; its variance is uninformative."""
        return scores - float(cohort_scores.mean())


def resample_frames(frames: Floats) -> Floats:
    """Interpolate `frames` linearly to `UTTERANCE_FRAME_COUNT` frames."""
    source_times = np.arange(len(frames))
    target_times = np.linspace(0, len(frames) - 1, UTTERANCE_FRAME_COUNT)
    columns = [np.interp(target_times, source_times, column) for column in frames.T]
    return np.column_stack(columns).astype(np.float32)


def find_best_path(costs: Floats) -> Ints:
    """Return each frame's state on the minimum-cost path through `costs`, (states, frames).

    The path starts in the first state and ends in the last. At each frame it stays in its state,
    moves to the next or skips one.
    """
    import librosa  # imports numba, so only on first use

    _, path = librosa.sequence.dtw(
        C=costs,
        step_sizes_sigma=_PATH_STEPS,
        weights_add=np.zeros(len(_PATH_STEPS)),
        weights_mul=np.ones(len(_PATH_STEPS)),
    )
    state_indices: Ints = path[::-1, 0]
    return state_indices


def compute_best_path_costs(costs: Floats) -> Floats:
    """Return the cost of `find_best_path` for each matrix of `costs`, (..., states, frames).

    `librosa.sequence.dtw` gives the same costs, but aligns one matrix per call. For the 90
    templates of 30 speakers it takes 105 ms, and this batched recursion takes 15 ms.
    """
    costs_by_frame = np.moveaxis(costs, (-1, -2), (0, 1))
    _, state_count, *batch_shape = costs_by_frame.shape
    # Two unreachable states precede the first, so that every state has three predecessors.
    totals = np.full((state_count + 2, *batch_shape), np.inf, dtype=costs.dtype)
    totals[2] = costs_by_frame[0, 0]
    for frame_costs in costs_by_frame[1:]:
        totals[2:] = frame_costs + np.minimum(np.minimum(totals[2:], totals[1:-1]), totals[:-2])
    final_costs: Floats = totals[-1]
    return final_costs
