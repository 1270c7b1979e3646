"""Voice activity detection (VAD): a small MLP separates speech from noise, tones and music."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxskim.speech.arrays import Arrays, Floats, Mask, l2_normalize
from voxskim.speech.components import SegmentationOutput
from voxskim.speech.dsp.harmonics import compute_pitch_salience, extract_partials
from voxskim.speech.dsp.runs import (
    compute_moving_average,
    drop_short_runs,
    fill_short_gaps,
    find_runs,
)
from voxskim.speech.dsp.spectrum import build_mel_filterbank

VAD_STEP_FRAMES = 4  # frames per decision
MIN_SPEECH_FRAMES = 16

_MEL_FILTERBANK = build_mel_filterbank(16, 200, 3600)
_MIN_PAUSE_FRAMES = 20
_CONTRAST_STEPS = 25
# A run above the offset threshold is speech if it reaches the onset threshold and a frame nearby
# reaches the anchor threshold. That keeps speech in babble, and drops isolated word-like music.
_OFFSET_LOG_ODDS, _ONSET_LOG_ODDS, _ANCHOR_LOG_ODDS = -1.0, 1.0, 5.0
_ANCHOR_RADIUS_FRAMES = 1000
_DISTANT_TALK_DB = 18  # below the typical level of speech
_MIN_QUIET_SIDE_FRACTION = 0.25


@dataclass(frozen=True)
class VoiceActivityDetector:
    layers: Arrays  # "0", "1", ...: weights, with the biases as their last row

    def detect_speech(self, spectra: Floats, segmentation: SegmentationOutput) -> Mask:
        """Return the speech mask, shaped (frames,)."""
        # The detector of a format-1 file has fewer inputs, which are the leading features.
        activations = extract_vad_features(spectra, segmentation)[:, : len(self.layers["0"]) - 1]
        for index in range(len(self.layers)):
            layer = self.layers[str(index)]
            inputs = np.maximum(activations, 0) if index else activations
            activations = inputs @ layer[:-1] + layer[-1]
        step_log_odds = compute_moving_average(activations[:, 0], 1)
        log_odds = np.repeat(step_log_odds, VAD_STEP_FRAMES)[: len(spectra)]
        speech_mask = log_odds > _OFFSET_LOG_ODDS
        for start, stop in find_runs(speech_mask):
            context = log_odds[max(start - _ANCHOR_RADIUS_FRAMES, 0) : stop + _ANCHOR_RADIUS_FRAMES]
            speech_mask[start:stop] = (
                log_odds[start:stop].max() > _ONSET_LOG_ODDS and context.max() > _ANCHOR_LOG_ODDS
            )
        speech_mask = fill_short_gaps(speech_mask, _MIN_PAUSE_FRAMES)
        speech_mask = drop_short_runs(speech_mask, MIN_SPEECH_FRAMES)
        return drop_distant_talk(speech_mask, spectra.sum(axis=1), log_odds)


def drop_distant_talk(speech_mask: Mask, powers: Floats, log_odds: Floats) -> Mask:
    """Clear the runs that are both faint and doubtful. All arguments are shaped (frames,).

    If much of the speech is faint and some of that is clear, it is a quiet side, and all is kept.
    """
    if not speech_mask.any():
        return speech_mask
    run_powers, is_doubtful = np.zeros_like(powers), np.zeros_like(speech_mask)
    for start, stop in find_runs(speech_mask):
        run_powers[start:stop] = powers[start:stop].mean()
        is_doubtful[start:stop] = log_odds[start:stop].max() < _ANCHOR_LOG_ODDS
    typical_power = np.percentile(run_powers[speech_mask], 75)
    is_faint = speech_mask & (run_powers < typical_power * 10 ** (-_DISTANT_TALK_DB / 10))
    is_frequent = is_faint.sum() >= _MIN_QUIET_SIDE_FRACTION * speech_mask.sum()
    if is_frequent and (is_faint & ~is_doubtful).any():
        return speech_mask
    result: Mask = speech_mask & ~(is_faint & is_doubtful)
    return result


def extract_vad_features(spectra: Floats, segmentation: SegmentationOutput) -> Floats:
    """Return gain-invariant MLP inputs, one row per `VAD_STEP_FRAMES` frames."""
    energies = spectra @ _MEL_FILTERBANK
    power = _average_per_step(energies.sum(axis=1, keepdims=True))
    peak = _compute_rolling_percentile(power, 97) + 1e-9
    floor = 1e-6 * np.repeat(peak, VAD_STEP_FRAMES, axis=0)[: len(spectra)]
    log_energies = np.log(energies + floor)

    relative = _average_per_step(log_energies) - np.log(peak)
    above_noise = relative - _compute_rolling_percentile(relative, 15)
    features = np.column_stack(
        [
            np.log(np.exp(relative).sum(axis=1)),
            above_noise.reshape(len(relative), 4, -1).mean(axis=2),
            _average_per_step(
                _extract_harmonic_features(extract_partials(spectra, floor), log_energies)
            ),
            _average_per_step(
                np.column_stack([segmentation.speech_probability, segmentation.overlap_probability])
            ),
        ]
    )
    short_mean = compute_moving_average(features, 3)
    long_mean = compute_moving_average(features, 25)
    return np.hstack(
        [
            relative,
            above_noise,
            *(_shift_rows(features, offset) for offset in (-3, -2, -1, 0, 1, 2, 3)),
            *(_shift_rows(short_mean, offset) for offset in (-14, -7, 7, 14)),
            *(_shift_rows(long_mean, offset) for offset in (-25, 25)),
            compute_moving_average(np.abs(features - short_mean), 12),
            compute_moving_average(np.abs(relative - compute_moving_average(relative, 3)), 12),
            compute_moving_average(above_noise, 6),
            _extract_local_contrast(relative),
        ]
    )


def _extract_local_contrast(log_energies: Floats) -> Floats:
    """Return the level of four bands relative to their extremes in the second on each side.

    Unlike the 10 s statistics, these are valid for a quiet speaker between the turns of a loud one.
    """
    bands = compute_moving_average(log_energies.reshape(len(log_energies), 4, -1).mean(axis=2), 1)
    padded = np.pad(bands, ((_CONTRAST_STEPS, _CONTRAST_STEPS), (0, 0)), mode="symmetric")
    windows = sliding_window_view(padded, _CONTRAST_STEPS + 1, axis=0)
    extremes = np.hstack([windows.min(axis=2), windows.max(axis=2)])
    contrast = np.tile(bands, 4) - np.hstack([extremes[: len(bands)], extremes[_CONTRAST_STEPS:]])
    return np.hstack([contrast, compute_moving_average(contrast, 8)])


def _extract_harmonic_features(partials: Floats, log_energies: Floats) -> Floats:
    """Return each frame's periodicity, persistence of partials at three lags, and spectral flux.

    The pitch of speech varies continuously, whereas that of notes and tones is constant.
    """
    periodicity = compute_pitch_salience(partials).max(axis=1)
    partials = l2_normalize(partials)
    persistence = [
        (_shift_rows(partials, -lag) * _shift_rows(partials, lag)).sum(axis=1) for lag in (1, 3, 8)
    ]
    flux = np.abs(_shift_rows(log_energies, 2) - _shift_rows(log_energies, -2)).mean(axis=1)
    return np.column_stack([periodicity, *persistence, flux])


def _average_per_step(values: Floats) -> Floats:
    padded = np.pad(values, ((0, -len(values) % VAD_STEP_FRAMES), (0, 0)), mode="edge")
    means: Floats = padded.reshape(-1, VAD_STEP_FRAMES, values.shape[1]).mean(axis=1)
    return means


def _shift_rows(values: Floats, offset: int) -> Floats:
    return values.take(np.arange(len(values)) + offset, axis=0, mode="clip")


def _compute_rolling_percentile(values: Floats, percentile: int) -> Floats:
    """Return `percentile` of each column over a 10 s window centered on each step."""
    radius, hop = 62, 12  # in units of two steps
    padded = np.pad(values[::2], ((radius, radius + hop), (0, 0)), mode="symmetric")
    windows = sliding_window_view(padded, 2 * radius + 1, axis=0)[hop // 2 :: hop]
    rank = 2 * radius * percentile // 100
    return np.repeat(np.sort(windows)[..., rank], 2 * hop, axis=0)[: len(values)]
