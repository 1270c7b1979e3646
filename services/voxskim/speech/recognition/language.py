"""Choosing each voice's language from the recognizer's probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np

from voxskim.speech.voice import Seconds

_RELIABLE_SECONDS: Seconds = 6  # less speech than this is weaker evidence of its language
_MIN_PRIOR = 0.01


def choose_languages(
    probabilities: Sequence[Mapping[str, float]], durations: Sequence[Seconds]
) -> list[str]:
    """Return a code for each voice, with the recording's mean probabilities as the prior.

    A voice with little or unclear speech therefore gets the language of the other voices.
    """
    if not probabilities:
        return []
    codes = sorted(probabilities[0])
    matrix = np.array([[row[code] for code in codes] for row in probabilities])
    prior = np.average(matrix, axis=0, weights=durations) + _MIN_PRIOR
    exponents = np.minimum(np.array(durations) / _RELIABLE_SECONDS, 1)
    return [codes[index] for index in (matrix ** exponents[:, None] * prior).argmax(axis=1)]
