"""Voicing and pitch, estimated in the time, spectral and cepstral domains in parallel."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from voxskim.methods.features.perceptron import compute_logits
from voxskim.methods.features.vad import compute_zero_crossing_rates
from voxskim.speech.arrays import Arrays, Floats, Mask
from voxskim.speech.dsp.spectrum import split_into_frames
from voxskim.speech.voice import SAMPLE_RATE

MIN_PITCH_PERIOD_SAMPLES = 18  # 444 Hz
MAX_PITCH_PERIOD_SAMPLES = 125  # 64 Hz
LOG_PERIOD_TOLERANCE = 0.06  # two periods agree if their logarithms differ by less

_LAGS = np.arange(MIN_PITCH_PERIOD_SAMPLES, MAX_PITCH_PERIOD_SAMPLES + 1)
_WINDOW = np.hanning(360).astype(np.float32)
_FFT_SIZE = 512
_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE).astype(np.float32)
_LOWPASS_GAINS = 1 / (1 + (_FREQUENCIES_HZ / 1500) ** 6)  # where harmonics exceed the noise


@dataclass(frozen=True)
class Periodicity:
    """The three domains' estimates for each 10 ms frame."""

    periods: Floats  # (frames, 3), in samples
    voicing_features: Floats  # (frames, 8), the voicing detector's input

    def compute_consensus_periods(self) -> tuple[Floats, Mask]:
        """Return the median of the three periods, and a mask of where a second one agrees."""
        sorted_periods = np.sort(self.periods, axis=1)
        agreement_mask = np.diff(np.log(sorted_periods)).min(axis=1) < LOG_PERIOD_TOLERANCE
        return sorted_periods[:, 1], agreement_mask


def compute_periodicity(samples: Floats) -> Periodicity:
    frames = split_into_frames(samples, len(_WINDOW))
    powers = np.abs(np.fft.rfft(frames * _WINDOW, _FFT_SIZE)) ** 2
    energies = powers.sum(axis=1) + 1e-12
    powers = powers / energies[:, None] + 1e-7

    saliences = (
        _compute_autocorrelation_salience(powers),
        _compute_harmonic_salience(powers),
        _compute_cepstral_salience(powers),
    )
    peaks = [_find_highest_peaks(salience) for salience in saliences]
    periods = np.column_stack([lags for lags, _ in peaks])
    voicing_features = [
        *(heights * scale for (_, heights), scale in zip(peaks, (3, 5, 8), strict=True)),
        *np.minimum(np.diff(np.log(np.sort(periods, axis=1))).T, 0.2) * 5,
        3 * compute_zero_crossing_rates(samples),
        powers @ _LOWPASS_GAINS,
        np.log10(energies / energies.mean() + 1e-4),
    ]
    return Periodicity(periods, np.column_stack(voicing_features).astype(np.float32))


def track_pitch(samples: Floats, voicing_detector: Arrays) -> tuple[Floats, Mask]:
    """Return each 10 ms frame's period in samples, and a mask of the reliably voiced frames."""
    periodicity = compute_periodicity(samples)
    periods, agreement_mask = periodicity.compute_consensus_periods()
    voicing_logits = compute_logits(voicing_detector, periodicity.voicing_features)[:, 0]
    voiced_mask = agreement_mask & (voicing_logits > 0)
    # Pitch changes slowly, so a period that matches neither adjacent frame is an error.
    is_continuous = np.abs(np.diff(np.log(periods))) < 2 * LOG_PERIOD_TOLERANCE
    is_continuous &= voiced_mask[1:] & voiced_mask[:-1]
    return periods, np.append(is_continuous, False) | np.insert(is_continuous, 0, False)


def _compute_autocorrelation_salience(powers: Floats) -> Floats:
    autocorrelation = np.fft.irfft(powers * _LOWPASS_GAINS)
    taper = np.fft.irfft(np.abs(np.fft.rfft(_WINDOW, _FFT_SIZE)) ** 2)
    # Correcting the window's taper only in part favours a period over its multiples.
    correction = (taper[_LAGS] / taper[0]) ** 0.7
    salience: Floats = autocorrelation[:, _LAGS] / autocorrelation[:, :1] / correction
    return salience


def _compute_harmonic_salience(powers: Floats) -> Floats:
    loudness = powers**0.25 * _LOWPASS_GAINS
    norms = np.linalg.norm(loudness, axis=1, keepdims=True)
    salience: Floats = loudness @ _build_harmonic_sieve() / norms
    return salience


def _compute_cepstral_salience(powers: Floats) -> Floats:
    log_powers = np.log(powers + 1e-4)
    mean_levels = log_powers @ _LOWPASS_GAINS / _LOWPASS_GAINS.sum()
    return np.fft.irfft((log_powers - mean_levels[:, None]) * _LOWPASS_GAINS)[:, _LAGS]


@cache
def _build_harmonic_sieve() -> Floats:
    """Return (bins, lags) weights: positive at a period's harmonics, negative between them."""
    harmonic = _FREQUENCIES_HZ[:, None] * _LAGS / SAMPLE_RATE
    weights = np.cos(2 * np.pi * harmonic) * (harmonic > 0.25) / np.sqrt(np.maximum(harmonic, 1))
    return np.asarray(weights / np.linalg.norm(weights, axis=0), dtype=np.float32)


def _find_highest_peaks(salience: Floats) -> tuple[Floats, Floats]:
    """Return the interpolated lag and the height of each row's highest local maximum."""
    left, middle, right = salience[:, :-2], salience[:, 1:-1], salience[:, 2:]
    indices = np.where((middle > left) & (middle >= right), middle, -np.inf).argmax(axis=1)
    before, peak, after = (side[np.arange(len(indices)), indices] for side in (left, middle, right))
    parabolic_shift = 0.5 * (before - after) / np.minimum(before - 2 * peak + after, -1e-9)
    return _LAGS[indices + 1] + np.clip(parabolic_shift, -0.5, 0.5), peak
