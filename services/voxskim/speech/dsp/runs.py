"""Run-length operations on frame masks, and moving averages."""

import numpy as np

from voxskim.speech.arrays import Floats, Ints, Mask


def find_runs(mask: Mask) -> Ints:
    """Return the start and stop of each run of True, shaped (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def drop_short_runs(mask: Mask, min_length: int) -> Mask:
    """Clear the runs of True that are shorter than `min_length`."""
    result = mask.copy()
    for start, stop in find_runs(mask):
        result[start:stop] = stop - start >= min_length
    return result


def fill_short_gaps(mask: Mask, min_length: int) -> Mask:
    """Fill the interior runs of False that are shorter than `min_length`."""
    padded = np.pad(~mask, min_length, constant_values=True)
    return ~drop_short_runs(padded, min_length)[min_length:-min_length]


def compute_moving_average(values: Floats, radius: int) -> Floats:
    """Average the first axis over a window of `2 * radius + 1`, with symmetric padding."""
    width = 2 * radius + 1
    padding = [(radius + 1, radius)] + [(0, 0)] * (values.ndim - 1)
    sums = np.cumsum(np.pad(values, padding, mode="symmetric"), axis=0, dtype=np.float64)
    return ((sums[width:] - sums[:-width]) / width).astype(np.float32)
