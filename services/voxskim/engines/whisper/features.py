"""Whisper's log-mel spectrogram, computed from 8 kHz audio without resampling.

Whisper's frames of 25 ms have frequency bins 40 Hz apart at any sample rate, so the bins up to
4 kHz equal those of the upsampled audio, and the others are empty.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxskim.speech.arrays import Floats
from voxskim.speech.voice import SAMPLE_RATE

FRAME_RATE = 100
ENCODER_FRAME_RATE = FRAME_RATE // 2

_TARGET_RMS = 0.05
_MAX_GAIN = 30
_MODEL_SAMPLE_RATE = 16_000
_HOP_SAMPLES = SAMPLE_RATE // FRAME_RATE
_WINDOW_SAMPLES = SAMPLE_RATE // 40
_DYNAMIC_RANGE = 8  # in powers of ten
# Slaney's mel scale is linear up to 1 kHz, and logarithmic above it.
_LINEAR_MEL_COUNT = 15
_LOG_STEP = np.log(6.4) / 27


def normalize_level(waveform: Floats) -> Floats:
    """The features depend on the level, and a telephone line's is arbitrary."""
    return waveform * (_TARGET_RMS / max(float(waveform.std()), _TARGET_RMS / _MAX_GAIN))


def compute_log_mel(waveform: Floats, frame_count: int, band_count: int) -> Floats:
    """Return float32 (band_count, frame_count). `waveform` is padded with silence."""
    padded = np.zeros(frame_count * _HOP_SAMPLES + _WINDOW_SAMPLES, np.float32)
    padded[_WINDOW_SAMPLES // 2 :][: len(waveform)] = waveform
    frames = sliding_window_view(padded, _WINDOW_SAMPLES)[::_HOP_SAMPLES][:frame_count]
    window = np.hanning(_WINDOW_SAMPLES + 1)[:-1] * (_MODEL_SAMPLE_RATE / SAMPLE_RATE)
    powers = np.abs(np.fft.rfft(frames * window.astype(np.float32))) ** 2
    log_mel = np.log10(np.maximum(_build_filterbank(band_count) @ powers.T, 1e-10))
    features: Floats = (np.maximum(log_mel, log_mel.max() - _DYNAMIC_RANGE) + 4) / 4
    return features


@cache
def _build_filterbank(band_count: int) -> Floats:
    """Return unit-area triangular filters, shaped (band_count, bins up to 4 kHz)."""
    max_mel = _LINEAR_MEL_COUNT + np.log(_MODEL_SAMPLE_RATE / 2 / 1000) / _LOG_STEP
    mels = np.linspace(0, max_mel, band_count + 2)
    edges_hz = 1000 * np.where(
        mels < _LINEAR_MEL_COUNT,
        mels / _LINEAR_MEL_COUNT,
        np.exp(_LOG_STEP * (mels - _LINEAR_MEL_COUNT)),
    )
    frequencies_hz = np.fft.rfftfreq(_WINDOW_SAMPLES, 1 / SAMPLE_RATE)
    return np.array(
        [
            np.interp(frequencies_hz, edges, [0, 2 / (edges[2] - edges[0]), 0])
            for edges in sliding_window_view(edges_hz, 3)
        ],
        np.float32,
    )
