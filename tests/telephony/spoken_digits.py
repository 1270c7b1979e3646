"""Digits in the voices of two of the sample's speakers."""

from functools import cache
from pathlib import Path

import numpy as np
from tools.scripted_asterisk import build_digit_speaker

DIGITS_DIRECTORY = Path(__file__).parent / "digits"

_load_speaker = cache(build_digit_speaker)


def make_spoken_digits(digits, speaker="core-en"):
    """Return int16 (1, samples). The same digit always has the same audio."""
    return np.frombuffer(_load_speaker(DIGITS_DIRECTORY / speaker)(digits), "<i2")[None]
