"""Mixing channels to mono without cancelling those in opposite phase."""

import numpy as np
from numpy.typing import NDArray

# Two different speakers are nearly uncorrelated, and a line's echo is weaker than this.
_OPPOSITE_PHASE_CORRELATION = -0.5


def mix_down(samples: NDArray[np.int16]) -> NDArray[np.int16]:
    """Return the mean of `samples`, shaped (channels, samples), as one channel.

    A channel in opposite phase to an earlier one is inverted first.
    """
    if len(samples) == 1:
        return samples.reshape(-1)
    channels = samples.astype(np.float32)
    products = (channels @ channels.T).astype(np.float64)
    norms = np.sqrt(products.diagonal()) + 1e-9
    correlations = products / np.outer(norms, norms)
    signs = np.ones(len(samples), np.float32)
    for index in range(1, len(samples)):
        if (correlations[index, :index] * signs[:index]).min() < _OPPOSITE_PHASE_CORRELATION:
            signs[index] = -1
    mixed: NDArray[np.float32] = np.rint(signs @ channels / len(samples))
    return mixed.clip(-32768, 32767).astype(np.int16)
