"""Short-time spectra of 8 kHz speech, and the features that the engines derive from them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxskim.speech.arrays import Floats
from voxskim.speech.voice import SAMPLE_RATE

HOP_SAMPLES = 80  # 10 ms
WINDOW_SAMPLES = 200  # 25 ms
FFT_SIZE = 256
FRAME_RATE = SAMPLE_RATE // HOP_SAMPLES
_DELTA_RADIUS_FRAMES = 2
_FFT_FREQUENCIES_HZ = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)


def split_into_frames(
    samples: Floats, window_samples: int = WINDOW_SAMPLES, hop_samples: int = HOP_SAMPLES
) -> Floats:
    """Return a (frames, window_samples) view. Frame i is centered on the i-th hop."""
    padded = np.pad(samples, ((window_samples - hop_samples) // 2, window_samples))
    return sliding_window_view(padded, window_samples)[::hop_samples][: len(samples) // hop_samples]


def compute_power_spectra(
    samples: Floats,
    window_samples: int = WINDOW_SAMPLES,
    hop_samples: int = HOP_SAMPLES,
    preemphasis: float = 0.94,
) -> Floats:
    """Return float32 (frames, 129), after pre-emphasis and a Hamming window."""
    emphasized = samples.astype(np.float32)
    emphasized[1:] -= np.float32(preemphasis) * emphasized[:-1]
    # At this size one matrix product is faster than NumPy's FFT, and avoids importing SciPy's.
    basis = np.fft.rfft(np.diag(np.hamming(window_samples)), FFT_SIZE).astype(np.complex64)
    real_and_imaginary = np.ascontiguousarray(
        split_into_frames(emphasized, window_samples, hop_samples)
    ) @ basis.view(np.float32)
    real_and_imaginary *= real_and_imaginary
    return real_and_imaginary[:, 0::2] + real_and_imaginary[:, 1::2]


def build_mel_filterbank(band_count: int, low_hz: float, high_hz: float) -> Floats:
    """Return (129, band_count) filters from `low_hz` to `high_hz`, triangular on the mel scale."""
    edges = np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), band_count + 2)
    distance = np.abs(np.log1p(_FFT_FREQUENCIES_HZ / 700)[:, None] - edges[1:-1])
    filters: Floats = np.maximum(1 - distance / (edges[1] - edges[0]), 0).astype(np.float32)
    return filters


def compute_cepstra(log_energies: Floats, coefficient_count: int) -> Floats:
    """Return the first coefficients, C0 included, of each row's orthonormal DCT-II."""
    band_count = log_energies.shape[1]
    basis = np.cos(
        np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(coefficient_count))
    )
    cepstra: Floats = log_energies @ (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)
    return cepstra


def compute_deltas(features: Floats) -> Floats:
    """Return each column's least-squares slope over two frames on both sides."""
    if not len(features):
        return features
    offsets = np.arange(-_DELTA_RADIUS_FRAMES, _DELTA_RADIUS_FRAMES + 1, dtype=np.float32)
    padded = np.pad(features, ((_DELTA_RADIUS_FRAMES, _DELTA_RADIUS_FRAMES), (0, 0)), mode="edge")
    slopes: Floats = sliding_window_view(padded, len(offsets), axis=0) @ offsets
    return slopes / (offsets @ offsets)
