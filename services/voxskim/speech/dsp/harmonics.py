"""The harmonic structure of a power spectrum, and pitch salience."""

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.dsp.gaussian_mixture import softmax
from voxskim.speech.dsp.runs import compute_moving_average
from voxskim.speech.dsp.spectrum import FFT_SIZE
from voxskim.speech.voice import SAMPLE_RATE

_FFT_BINS = np.arange(8, 64)  # 250 to 2000 Hz
_PERIOD_SAMPLES = np.arange(18, 104)
_COMB_FILTERS = np.cos(2 * np.pi / FFT_SIZE * np.outer(_FFT_BINS, _PERIOD_SAMPLES)).astype(
    np.float32
) / len(_FFT_BINS)

PITCH_CANDIDATES_HZ = SAMPLE_RATE / _PERIOD_SAMPLES  # 444 down to 77 Hz
PITCH_BIN_COUNT = 12

_PITCH_BIN_CENTERS_OCTAVES = np.linspace(np.log2(85), np.log2(380), PITCH_BIN_COUNT)
_PITCH_OFFSETS_OCTAVES = np.log2(PITCH_CANDIDATES_HZ)[:, None] - _PITCH_BIN_CENTERS_OCTAVES
_PITCH_BIN_WEIGHTS = softmax(-0.5 * (_PITCH_OFFSETS_OCTAVES / 0.15) ** 2).astype(np.float32)


def extract_partials(spectra: Floats, floor: Floats | np.floating | float) -> Floats:
    """Return the log spectrum minus its envelope. `floor` is added to the power first."""
    log_power = np.log(spectra[:, _FFT_BINS] + floor)
    partials: Floats = log_power - compute_moving_average(log_power.T, 4).T
    return partials


def compute_pitch_salience(partials: Floats) -> Floats:
    """Return the comb filter responses, shaped (frames, len(PITCH_CANDIDATES_HZ))."""
    salience: Floats = partials @ _COMB_FILTERS
    return salience


def compute_pitch_histograms(spectra: Floats) -> Floats:
    """Return each frame's soft assignment to the pitch bins, scaled by its voicing strength."""
    salience = compute_pitch_salience(extract_partials(spectra, 0.003 * spectra.mean() + 1e-11))
    voicing = salience.max(axis=1, keepdims=True).clip(0) ** 3
    features: Floats = voicing * _PITCH_BIN_WEIGHTS[salience.argmax(axis=1)]
    return features
