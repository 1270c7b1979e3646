"""Each paper's MFCC variant. Extractors return (frames, dimensions), of the speech frames only.

librosa computes the cepstra and the deltas. It is imported on first use, because it imports numba,
which takes about 1 s; neither call compiles anything.
"""

import numpy as np
from numpy.typing import NDArray

from voxskim.speech.arrays import Arrays, Floats, Mask
from voxskim.speech.dsp.spectrum import (
    HOP_SAMPLES,
    WINDOW_SAMPLES,
    build_mel_filterbank,
    compute_power_spectra,
    split_into_frames,
)

ETSI_HOP_SAMPLES = WINDOW_SAMPLES // 2

_SHORT_WINDOW_SAMPLES = 160  # 20 ms
_DELTA_WIDTH_FRAMES = 5
_RELATIVE_MAGNITUDE_FLOOR = 1e-3
_RELATIVE_POWER_FLOOR = 1e-6


def extract_etsi_mfcc(samples: Floats, speech_mask: Mask, detectors: Arrays) -> Floats:
    """Return log energy, 12 cepstra and their deltas, after ETSI ES 201 108 (Marchetto et al.)."""
    powers = compute_power_spectra(samples, WINDOW_SAMPLES, ETSI_HOP_SAMPLES, preemphasis=0.97)
    log_mel = _compute_log_mel(np.sqrt(powers), 23, 64, 4000, _RELATIVE_MAGNITUDE_FLOOR)
    cepstra = _compute_mfcc(log_mel, 13)
    energies = split_into_frames(samples**2, WINDOW_SAMPLES, ETSI_HOP_SAMPLES).sum(axis=1)
    cepstra[:, 0] = _compute_floored_log(energies, _RELATIVE_POWER_FLOOR)
    features = np.hstack([cepstra, _compute_deltas(cepstra)])
    return features[resample_to_etsi_frames(speech_mask, samples)]


def extract_asterisk_mfcc(samples: Floats, speech_mask: Mask, detectors: Arrays) -> Floats:
    """Return C0, 12 cepstra, deltas and accelerations of 20 ms frames (Maciel et al.)."""
    powers = compute_power_spectra(samples, _SHORT_WINDOW_SAMPLES)
    cepstra = _compute_mfcc(_compute_log_mel(powers, 24, 64, 4000, _RELATIVE_POWER_FLOOR), 13)
    deltas = _compute_deltas(cepstra)
    return np.hstack([cepstra, deltas, _compute_deltas(deltas)])[speech_mask]


def thirteen(samples: Floats, speech_mask: Mask, detectors: Arrays) -> Floats:
    """Return C1 to C13 of 35 filters over 20 ms frames (Nagaraja and Jayanna)."""
    magnitudes = np.sqrt(compute_power_spectra(samples, _SHORT_WINDOW_SAMPLES))
    log_mel = _compute_log_mel(magnitudes, 35, 0, 4000, _RELATIVE_MAGNITUDE_FLOOR)
    return _compute_mfcc(log_mel, 14)[speech_mask, 1:]


def extract_mfcc20_with_deltas(samples: Floats, speech_mask: Mask, detectors: Arrays) -> Floats:
    """Return 20 cepstra and their deltas: the 40 values that Tashev et al. call typical."""
    powers = compute_power_spectra(samples)
    cepstra = _compute_mfcc(_compute_log_mel(powers, 32, 100, 3600, _RELATIVE_POWER_FLOOR), 20)
    return np.hstack([cepstra, _compute_deltas(cepstra)])[speech_mask]


def resample_to_etsi_frames[T: np.generic](values: NDArray[T], samples: Floats) -> NDArray[T]:
    """Given `values` for each 10 ms of `samples`, return the one at each ETSI frame's centre."""
    centres = np.arange(len(samples) // ETSI_HOP_SAMPLES) * ETSI_HOP_SAMPLES + ETSI_HOP_SAMPLES // 2
    return values.take(centres // HOP_SAMPLES, mode="clip")


def _compute_log_mel(
    spectra: Floats, filter_count: int, low_hz: float, high_hz: float, relative_floor: float
) -> Floats:
    """Return the log filter-bank outputs of `spectra`, shaped (frames, `filter_count`).

    The shipped parameters are fitted to filters that are triangular in mels. Those of
    `librosa.filters.mel` are triangular in Hz, with any arguments: their weights differ by up to
    0.009, which changes LLRs on the sample's probes by up to 0.28.
    """
    filterbank = build_mel_filterbank(filter_count, low_hz, high_hz)
    return _compute_floored_log(spectra @ filterbank, relative_floor)


def _compute_floored_log(values: Floats, relative_floor: float) -> Floats:
    """The floor is relative to the mean of `values`, so that a change of gain only shifts C0."""
    logs: Floats = np.log(values + (relative_floor * values.mean() + 1e-20))
    return logs


def _compute_mfcc(log_mel: Floats, coefficient_count: int) -> Floats:
    """Return (frames, `coefficient_count`), starting at C0."""
    import librosa

    cepstra = librosa.feature.mfcc(S=log_mel.T, n_mfcc=coefficient_count, dct_type=2, norm="ortho")
    return np.ascontiguousarray(cepstra.T)


def _compute_deltas(features: Floats) -> Floats:
    """Return each column's least-squares slope over time, with the edge frames repeated."""
    import librosa

    return librosa.feature.delta(features, width=_DELTA_WIDTH_FRAMES, axis=0, mode="nearest")
