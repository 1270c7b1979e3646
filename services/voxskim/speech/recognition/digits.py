"""Checking that an utterance is a given sequence of digits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.voice import SAMPLE_RATE, Pcm, Seconds, Turn

_MARGIN_SECONDS: Seconds = 0.45  # around each interval, which can be only the middle of a digit


@dataclass(frozen=True)
class DigitMatch:
    is_match: bool
    intervals: Sequence[Turn]  # where the digits are spoken; meaningful only with `is_match`


class DigitChecker(Protocol):
    def check_digits(self, waveform: Floats, digits: str) -> DigitMatch:
        """Check that `waveform` has all of `digits`, in order, and no other digit.

        `digits` has no repeated digit. `waveform` is not empty.
        """


def extract_digit_audio(samples: Pcm, digits: str, checker: DigitChecker) -> Pcm | None:
    """Return the mono audio in which `digits` are spoken, or None if `samples` has other digits.

    Only this audio is scored, so a recording of the speaker cannot accompany an impostor's digits.
    """
    if not len(mono := samples.mean(axis=0, dtype=np.float32)):
        return None
    match = checker.check_digits(mono / 32768, digits)
    if not (match.is_match and match.intervals):
        return None
    is_kept = np.zeros(len(mono), bool)
    for interval in match.intervals:
        start = max(round((interval.start - _MARGIN_SECONDS) * SAMPLE_RATE), 0)
        is_kept[start : round((interval.end + _MARGIN_SECONDS) * SAMPLE_RATE)] = True
    digit_samples: Pcm = mono[None, is_kept].astype(np.int16)
    return digit_samples
