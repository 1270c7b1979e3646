"""Concealing lost packets, which a VoIP recorder fills with a constant value."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxskim.speech.arrays import Floats
from voxskim.speech.dsp.runs import find_runs

_GAP_RANGE_SAMPLES = 78, 800  # 10 to 100 ms. A longer gap is silence suppression.
_PERIOD_RANGE_SAMPLES = 40, 120
_MATCH_SAMPLES = 40
_CONTEXT_SAMPLES = _PERIOD_RANGE_SAMPLES[1] + _MATCH_SAMPLES
_MIN_CONTEXT_DEVIATION = 1e-3  # of full scale; quieter audio can be constant by quantization


def conceal_packet_loss(waveform: Floats) -> Floats:
    """Fill each gap by repeating the pitch periods on both of its sides, with a cross-fade.

    Digital silence inside a word is far from anything that the speaker embedder was trained on.
    """
    result = waveform.copy()
    gaps = find_runs(np.diff(waveform) == 0) + np.array([0, 1])
    lengths = gaps[:, 1] - gaps[:, 0]
    is_lost = (lengths >= _GAP_RANGE_SAMPLES[0]) & (lengths <= _GAP_RANGE_SAMPLES[1])
    has_context = (gaps[:, 0] >= _CONTEXT_SAMPLES) & (gaps[:, 1] <= len(result) - _CONTEXT_SAMPLES)
    for start, stop in gaps[is_lost & has_context].tolist():
        before = result[start - _CONTEXT_SAMPLES : start]
        after = result[stop : stop + _CONTEXT_SAMPLES]
        if max(before.std(), after.std()) >= _MIN_CONTEXT_DEVIATION:
            forward = _repeat_last_period(before, stop - start)
            backward = _repeat_last_period(after[::-1], stop - start)[::-1]
            result[start:stop] = forward + np.linspace(0, 1, stop - start) * (backward - forward)
    return result


def _repeat_last_period(context: Floats, length: int) -> Floats:
    periods = np.arange(_PERIOD_RANGE_SAMPLES[0], _PERIOD_RANGE_SAMPLES[1] + 1)
    candidates = sliding_window_view(context, _MATCH_SAMPLES)[-1 - periods]
    similarities = candidates @ context[-_MATCH_SAMPLES:]
    period = periods[np.argmax(similarities / (np.linalg.norm(candidates, axis=1) + 1e-9))]
    return np.resize(context[-period:], length)
