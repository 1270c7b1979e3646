"""How well the people of a case are told apart, measured without labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.stages.decide import compute_label_threshold
from voxskim.speech.voice import Voiceprint

type SeparationGrade = Literal["good", "fair", "poor"]

_MIN_PAIR_COUNT = 10
_MAX_GOOD_RATE, _MAX_FAIR_RATE = 0.1, 0.25


@dataclass(frozen=True)
class Separation:
    pair_count: int  # pairs of different people: two speakers, or two voices of one recording
    confused_pair_count: int  # those whose LLR reaches the label threshold
    stranger_naming_rate: float  # the estimated probability that a stranger's voice gets a name

    @property
    def grade(self) -> SeparationGrade:
        if self.stranger_naming_rate <= _MAX_GOOD_RATE:
            return "good"
        return "fair" if self.stranger_naming_rate <= _MAX_FAIR_RATE else "poor"


def measure_separation(
    speakers: Sequence[Voiceprint], recordings: Sequence[Sequence[Voiceprint]], engine: Engine
) -> Separation | None:
    """Score pairs that are known to be different people. Return None if there are too few."""
    backend = engine.backend
    llrs: list[Floats] = [np.zeros(0)]
    for group in (speakers, *recordings):
        if scorable := [voiceprint for voiceprint in group if voiceprint.is_scorable]:
            rows = backend.project_voiceprints(scorable)
            llrs.append(backend.compute_llrs(rows, rows)[np.triu_indices(len(rows), 1)])
    is_confused = np.concatenate(llrs) >= compute_label_threshold(len(speakers), engine)
    if len(is_confused) < _MIN_PAIR_COUNT:
        return None
    rate = 1 - (1 - is_confused.mean()) ** max(len(speakers), 1)
    return Separation(len(is_confused), int(is_confused.sum()), float(rate))
