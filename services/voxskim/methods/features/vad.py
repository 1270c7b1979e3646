"""Speech activity detectors. Each returns a speech mask with one value per 10 ms of `samples`.

They estimate the noise from the quietest frames, because a voice's concatenated turns need not
start with silence.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxskim.speech.arrays import Floats, Mask
from voxskim.speech.dsp.spectrum import HOP_SAMPLES, split_into_frames

_AMPLITUDE_BIN_COUNT = 10  # octaves of the difference between consecutive extrema
_SPACING_BIN_COUNT = 4  # samples between consecutive extrema


def detect_speech_by_noise_floor(samples: Floats) -> Mask:
    """Detect frames above an adaptive noise floor (Maciel et al.)."""
    powers = _get_sliding_windows(_compute_frame_powers(samples), 1).mean(axis=-1)
    levels_db = 10 * np.log10(powers + 1e-12)
    floor_db = _get_sliding_windows(levels_db, 100).min(axis=-1)
    # On a clean line the floor is so low that breaths and echoes would exceed it.
    return _dilate_mask(levels_db > np.maximum(floor_db + 4, np.quantile(levels_db, 0.95) - 35))


def detect_speech_by_energy(samples: Floats) -> Mask:
    """Detect high-energy runs, and extend them over adjacent frication (Rabiner and Sambur)."""
    magnitudes = np.abs(split_into_frames(samples)).mean(axis=1)
    noise_mask = _find_quietest_frames(magnitudes)
    noise, peak = magnitudes[noise_mask].mean(), np.quantile(magnitudes, 0.99)
    lower_threshold = noise + 0.03 * (peak - noise)
    upper_threshold = max(min(5 * lower_threshold, noise + 0.25 * (peak - noise)), 1.5 * noise)
    energy_mask = _select_seeded_runs(magnitudes > lower_threshold, magnitudes > upper_threshold)
    rates = compute_zero_crossing_rates(samples)
    frication_mask = rates > rates[noise_mask].mean() + 2 * rates[noise_mask].std()
    candidate_mask = energy_mask | (frication_mask & _dilate_mask(energy_mask, 25))
    return _dilate_mask(_select_seeded_runs(candidate_mask, energy_mask))


def detect_speech_by_extrema(samples: Floats) -> Mask:
    """Detect frames whose histogram of extrema spacing and amplitude differs from the noise's."""
    frame_count = len(samples) // HOP_SAMPLES
    extrema = np.flatnonzero(np.diff(np.diff(samples[: frame_count * HOP_SAMPLES]) > 0)) + 1
    if len(extrema) < frame_count:
        return np.zeros(frame_count, dtype=bool)
    octaves = np.log2(np.abs(np.diff(samples[extrema])) + 1e-9)
    amplitude_bins = np.clip(octaves - np.median(octaves) + 5, 0, _AMPLITUDE_BIN_COUNT - 1)
    spacing_bins = np.minimum(np.diff(extrema), _SPACING_BIN_COUNT) - 1
    counts = np.zeros((frame_count, _AMPLITUDE_BIN_COUNT, _SPACING_BIN_COUNT))
    np.add.at(counts, (extrema[1:] // HOP_SAMPLES, amplitude_bins.astype(int), spacing_bins), 1)
    smoothed_counts = _get_sliding_windows(counts.reshape(frame_count, -1) + 1e-6, 2).sum(axis=-1)
    histograms = smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True)
    powers = _get_sliding_windows(_compute_frame_powers(samples), 2).mean(axis=-1)
    noise_mask = _find_quietest_frames(powers)
    # The squared Hellinger distance.
    distances = 1 - np.sqrt(histograms) @ np.sqrt(histograms[noise_mask].mean(axis=0))
    return _dilate_mask(distances > min(2.5 * float(np.median(distances[noise_mask])), 0.3))


VAD_DETECTORS: Mapping[str, Callable[[Floats], Mask]] = {
    "floor": detect_speech_by_noise_floor,
    "energy": detect_speech_by_energy,
    "extrema": detect_speech_by_extrema,
}


def compute_zero_crossing_rates(samples: Floats) -> Floats:
    """Return the fraction of each frame's samples at which the sign changes."""
    rates: Floats = np.diff(split_into_frames(samples) > 0).mean(axis=1)
    return rates


def _compute_frame_powers(samples: Floats) -> Floats:
    powers: Floats = split_into_frames(samples**2).mean(axis=1)
    return powers


def _find_quietest_frames(levels: Floats) -> Mask:
    return levels <= np.quantile(levels, 0.1)


def _get_sliding_windows(values: Floats, radius_frames: int) -> Floats:
    """Add a last axis with each row and `radius_frames` rows on both sides of it."""
    padding = [(radius_frames, radius_frames)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, mode="edge"), 2 * radius_frames + 1, axis=0)


def _dilate_mask(mask: Mask, radius_frames: int = 2) -> Mask:
    return np.asarray(_get_sliding_windows(mask.astype(np.float32), radius_frames).any(axis=-1))


def _select_seeded_runs(candidate_mask: Mask, seed_mask: Mask) -> Mask:
    """Keep the runs of `candidate_mask` that contain a frame of `seed_mask`."""
    run_indices = np.cumsum(~candidate_mask)
    return candidate_mask & np.isin(run_indices, run_indices[seed_mask & candidate_mask])
