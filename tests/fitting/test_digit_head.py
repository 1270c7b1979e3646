"""Fitting the digit recognizer, on one speaker's digits."""

import numpy as np
from tests.telephony.spoken_digits import make_spoken_digits

from voxskim.engines.whisper.digits import CtcDigitChecker, load_digit_recognizer
from voxskim.fitting.digits.fit import fit_digit_head


def test_fitted_layer_prefers_each_spoken_digit():
    takes = [[make_spoken_digits(str(digit))[0] / np.float32(32768)] for digit in range(10)]
    recognizer = load_digit_recognizer()
    checker = CtcDigitChecker(recognizer, fit_digit_head(recognizer, [takes], [], example_count=8))
    waveform = make_spoken_digits("4071")[0] / np.float32(32768)
    classes = checker.compute_log_posteriors(waveform).argmax(axis=1)
    assert {4, 0, 7, 1} <= set(classes.tolist())
