"""Turns, voices, voiceprints and speaker models."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from voxskim.speech.arrays import Arrays, Floats

type Seconds = float
type Pcm = NDArray[np.int16]
"""A recording at `SAMPLE_RATE`, shaped (channels, samples)."""

SAMPLE_RATE = 8000
MIN_SCORING_SECONDS: Seconds = 0.8


@dataclass(frozen=True, order=True)
class Turn:
    start: Seconds
    end: Seconds

    @property
    def duration(self) -> Seconds:
        return self.end - self.start


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """A speaker embedding and its quality measures, before back-end projection."""

    vector: Floats  # float32, at most 512 dimensions
    speech_seconds: Seconds
    snr_db: float
    voice_count: int = 1  # the number of voices that were pooled

    @property
    def is_scorable(self) -> bool:
        return self.speech_seconds >= MIN_SCORING_SECONDS

    def to_array(self) -> Floats:
        return np.append(self.vector, [self.speech_seconds, self.snr_db, self.voice_count]).astype(
            "<f4"
        )

    @classmethod
    def from_array(cls, array: Floats) -> Voiceprint:
        seconds, snr_db, voice_count = array[-3:].tolist()
        return cls(array[:-3], seconds, snr_db, int(voice_count))


@dataclass(frozen=True, eq=False)
class Voice:
    """All the turns of one person in one recording."""

    turns: tuple[Turn, ...]
    channel: int  # the channel on which the voice is loudest
    voiceprint: Voiceprint
    features: Arrays = field(default_factory=dict)  # from `Method.extract_features`

    @property
    def duration_seconds(self) -> Seconds:
        return sum(turn.duration for turn in self.turns)


@dataclass(frozen=True, eq=False)
class SpeakerModel:
    voiceprint: Voiceprint
    parameters: Arrays = field(default_factory=dict)  # from `Method.train_speaker`


def pool_voiceprints(voiceprints: Sequence[Voiceprint]) -> Voiceprint:
    """Return the duration-weighted mean of `voiceprints`. The operation is associative."""
    seconds = np.array([voiceprint.speech_seconds for voiceprint in voiceprints])
    mean = np.average(
        [voiceprint.to_array() for voiceprint in voiceprints], axis=0, weights=seconds + 1e-9
    )
    vector, snr_db = mean[:-3].astype(np.float32), float(mean[-2])
    return Voiceprint(
        vector,
        float(seconds.sum()),
        snr_db,
        sum(voiceprint.voice_count for voiceprint in voiceprints),
    )
