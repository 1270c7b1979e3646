"""The probability of a label sequence under connectionist temporal classification (CTC)."""

from collections.abc import Sequence

import numpy as np

from voxskim.speech.arrays import Floats


def compute_sequence_log_probability(log_posteriors: Floats, labels: Sequence[int]) -> float:
    """Sum over all alignments of `labels`, in which no label follows itself.

    `log_posteriors` is shaped (frames, classes), and its last class is the blank. The
    probabilities of all sequences add up to 1.
    """
    classes = np.full(2 * len(labels) + 1, -1)
    classes[1::2] = labels
    scores = np.where(np.arange(len(classes)) == 0, 0, -np.inf)
    for emissions in log_posteriors[:, classes]:
        previous_scores = scores.copy()
        scores[1:] = np.logaddexp(scores[1:], previous_scores[:-1])
        scores[3::2] = np.logaddexp(scores[3::2], previous_scores[1:-2:2])  # skips a blank
        scores += emissions
    return float(np.logaddexp.reduce(scores[-2:]))
