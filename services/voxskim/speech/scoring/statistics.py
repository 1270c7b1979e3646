"""What a back end adapts to: a summary of the people of one case, computed without labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.speech.arrays import Floats, pack_arrays, unpack_arrays
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.voice import Voiceprint

MAX_ADAPTATION_RECORDINGS = 256  # more recordings add time, and no accuracy

_MAX_SPEAKER_COUNT, _MAX_PERSON_COUNT, _MAX_VOICE_COUNT = 256, 320, 1024
_MIN_PERSON_SECONDS = 2.0
# Counting one person twice makes them their own impostor, which costs more than omitting a person.
_MAX_NEW_PERSON_LLR = -2.0
_PASS_COUNT = 2  # each pass compares the voices with a back end adapted to the previous result


@dataclass(frozen=True, eq=False)
class CaseStatistics:
    """Derived from voices, so it is stored and erased with them."""

    people: Floats  # (people, size + 3): rows from `Voiceprint.to_array`

    @property
    def person_count(self) -> int:
        """The estimated number of different people."""
        return len(self.people)

    def to_bytes(self) -> bytes:
        """Equal statistics give equal bytes."""
        return pack_arrays({"people": self.people})

    @classmethod
    def from_bytes(cls, data: bytes) -> CaseStatistics:
        return cls(unpack_arrays(data)["people"])


def compute_case_statistics(
    speakers: Sequence[Voiceprint], recordings: Sequence[Sequence[Voiceprint]], backend: Backend
) -> CaseStatistics:
    """Summarize the enrolled `speakers` and the voices of `recordings`. Any order gives one result.

    Either may be empty. The result is the same whether or not `backend` is already adapted.
    """
    voices = [voiceprint for voiceprints in recordings for voiceprint in voiceprints]
    speaker_rows, voice_rows = (
        _stack_longest_first(voiceprints, len(backend.mean)) for voiceprints in (speakers, voices)
    )
    return CaseStatistics(estimate_people(speaker_rows[:_MAX_SPEAKER_COUNT], voice_rows, backend))


def estimate_people(speakers: Floats, voices: Floats, backend: Backend) -> Floats:
    """Return `speakers`, and one row for each other person who seems to be among `voices`.

    All are rows from `Voiceprint.to_array`. Earlier voices take precedence. A person counts once
    however often they speak, so the holder of a monitored line does not become the case's mean.
    """
    rows = np.vstack([speakers, voices[voices[:, -3] >= _MIN_PERSON_SECONDS][:_MAX_VOICE_COUNT]])
    people = speakers
    for _ in range(_PASS_COUNT):
        adapted = backend.adapt_to_people(people)
        projections = adapted.project_arrays(rows)
        is_different = adapted.compute_llrs(projections, projections) < _MAX_NEW_PERSON_LLR
        indices = list(range(len(speakers)))
        for index in range(len(speakers), len(rows)):
            if is_different[index, indices].all():
                indices.append(index)
        people = rows[indices[:_MAX_PERSON_COUNT]]
    return people


def _stack_longest_first(voiceprints: Sequence[Voiceprint], size: int) -> Floats:
    rows = sorted(
        (voiceprint.to_array() for voiceprint in voiceprints if voiceprint.is_scorable),
        key=lambda row: (-row[-3], row.tobytes()),
    )
    return np.array(rows, np.float32).reshape(-1, size + 3)
