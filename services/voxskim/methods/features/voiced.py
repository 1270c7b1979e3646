"""Pitch, LP cepstra and group delay of pitch-synchronous voiced segments."""

import numpy as np

from voxskim.methods.features.pitch import MAX_PITCH_PERIOD_SAMPLES, track_pitch
from voxskim.speech.arrays import Arrays, Floats, Mask, select_by_prefix
from voxskim.speech.dsp.spectrum import HOP_SAMPLES
from voxskim.speech.voice import SAMPLE_RATE

LPC_ORDER = 16
# A shorter period leaves too few cepstral coefficients inside the lifter.
HIGH_PITCH_PERIOD_SAMPLES = 0.005 * SAMPLE_RATE
BAND_EDGES_HZ = (np.arange(13) + 0.5) * 262  # 12 bands centred on 262 to 3144 Hz

_FFT_SIZE = 512
_EDGE_ANGLES = np.outer(
    np.arange(MAX_PITCH_PERIOD_SAMPLES), 2 * np.pi * BAND_EDGES_HZ / SAMPLE_RATE
)


def extract_voiced_features(samples: Floats, speech_mask: Mask, detectors: Arrays) -> Floats:
    """Return (segments, 29): the log pitch period, 16 LP cepstra and 12 group delays."""
    frame_periods, voiced_mask = track_pitch(samples, select_by_prefix("voicing", detectors))
    segments, periods = extract_pitch_synchronous_segments(
        np.diff(samples, prepend=samples[:1]), frame_periods, voiced_mask & speech_mask
    )
    powers = np.abs(np.fft.rfft(segments, _FFT_SIZE)) ** 2
    powers += 1e-4 * powers.mean(axis=1, keepdims=True) + 1e-20  # keeps the prediction stable
    predictors = solve_levinson_durbin(np.fft.irfft(powers)[:, : LPC_ORDER + 1].astype(float))
    columns = [
        np.log(periods)[:, None],
        compute_lp_cepstra(predictors),
        compute_group_delays(powers, periods),
    ]
    return np.hstack(columns, dtype=np.float32)


def extract_pitch_synchronous_segments(
    samples: Floats, frame_periods: Floats, voiced_mask: Mask
) -> tuple[Floats, Floats]:
    """Return zero-padded segments of `samples`, and the pitch period of each in samples.

    Segments are three periods long, one period apart and Hamming-windowed. `frame_periods` and
    `voiced_mask` have one value per 10 ms.
    """
    cycles = np.cumsum(np.repeat(voiced_mask / frame_periods, HOP_SAMPLES))
    centres = np.flatnonzero(np.diff(np.floor(cycles))) + 1
    periods = frame_periods[centres // HOP_SAMPLES].astype(np.float32)
    half_width = 3 * MAX_PITCH_PERIOD_SAMPLES // 2
    offsets = np.arange(-half_width, half_width + 1)
    phases = offsets.astype(np.float32) / (1.5 * periods[:, None])
    windows = (0.54 + 0.46 * np.cos(np.pi * phases)) * (np.abs(phases) <= 1)
    return np.pad(samples, half_width)[centres[:, None] + offsets + half_width] * windows, periods


def solve_levinson_durbin(autocorrelations: Floats) -> Floats:
    """Return for each row of `autocorrelations` the a with x[n] ≈ sum of a[k - 1] * x[n - k].

    `librosa.lpc` uses Burg's method on samples, so it cannot take the regularized
    autocorrelations. On the 1,352 segments of 8 s of speech it takes 96 ms against 10 ms, after
    7 s of numba compilation on first use.
    """
    predictors = np.zeros_like(autocorrelations[:, 1:])
    error = autocorrelations[:, 0].copy()
    for order in range(predictors.shape[1]):
        lower_order = predictors[:, :order]
        prediction = (lower_order * autocorrelations[:, order:0:-1]).sum(axis=1)
        reflection = (autocorrelations[:, order + 1] - prediction) / error
        lower_order -= reflection[:, None] * lower_order[:, ::-1]
        predictors[:, order] = reflection
        error *= 1 - reflection**2
    return predictors


def compute_lp_cepstra(predictors: Floats) -> Floats:
    """Return the cepstral coefficients, from c1, of the all-pole model of each of `predictors`."""
    cepstra = predictors.copy()
    for n in range(1, cepstra.shape[1]):
        cepstra[:, n] += (
            (cepstra[:, :n] * predictors[:, n - 1 :: -1]) @ np.arange(1, n + 1) / (n + 1)
        )
    return cepstra


def compute_group_delays(powers: Floats, periods: Floats) -> Floats:
    """Return the mean group delay in each band, in samples. No phase needs unwrapping."""
    high_pitch_mask = periods < HIGH_PITCH_PERIOD_SAMPLES
    phases = np.empty((len(powers), len(BAND_EDGES_HZ)))
    phases[~high_pitch_mask] = _compute_cepstral_phases(
        powers[~high_pitch_mask], periods[~high_pitch_mask]
    )
    phases[high_pitch_mask] = _compute_minimum_phase_signal_phases(powers[high_pitch_mask])
    delays: Floats = -np.diff(phases) / np.diff(_EDGE_ANGLES[1])
    return delays


def _compute_cepstral_phases(powers: Floats, periods: Floats) -> Floats:
    """The lifter ends at 0.8 periods, before the glottal source's peak (Murthy)."""
    cepstrum = np.fft.irfft(np.log(powers))[:, :MAX_PITCH_PERIOD_SAMPLES]
    lifter = np.arange(MAX_PITCH_PERIOD_SAMPLES) < 0.8 * periods[:, None]
    phases: Floats = -(cepstrum * lifter) @ np.sin(_EDGE_ANGLES)
    return phases


def _compute_minimum_phase_signal_phases(powers: Floats) -> Floats:
    """The causal half of a magnitude spectrum's inverse transform has minimum phase (Duncan)."""
    taper = np.maximum(1 - np.arange(MAX_PITCH_PERIOD_SAMPLES) / HIGH_PITCH_PERIOD_SAMPLES, 0)
    taper[0] = 0.5
    signal = np.fft.irfft(np.sqrt(powers))[:, :MAX_PITCH_PERIOD_SAMPLES] * taper
    phases: Floats = np.angle(signal @ np.exp(-1j * _EDGE_ANGLES))
    return phases
