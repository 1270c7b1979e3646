"""Recordings of single digits, and utterances that are assembled from them."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import Generator

from voxskim.audio.decode import decode_audio
from voxskim.speech.arrays import Floats
from voxskim.speech.voice import SAMPLE_RATE

type Takes = Sequence[Sequence[Floats]]
"""One speaker's recordings, indexed by digit and then by take."""

type Split = Literal["training", "validation", "test"]

# By the speaker's index modulo 10. Settings are chosen on "validation", and nothing on "test".
_SPLIT_BY_REMAINDER: Mapping[int, Split] = {
    1: "test",
    3: "test",
    4: "validation",
    6: "test",
    8: "test",
}


@dataclass(frozen=True)
class DigitCorpus:
    """`directory` has `digits.csv` (speaker, digit, start, end) and one Opus file per speaker."""

    directory: Path

    def list_speakers(self, split: Split) -> list[str]:
        speakers = sorted(path.stem for path in self.directory.glob("*.opus"))
        return [
            speaker
            for index, speaker in enumerate(speakers)
            if _SPLIT_BY_REMAINDER.get(index % 10, "training") == split
        ]

    def read_takes(self, speaker: str) -> Takes:
        path = self.directory / f"{speaker}.opus"
        samples = decode_audio(path, path.name).samples[0] / np.float32(32768)
        takes: list[list[Floats]] = [[] for _ in range(10)]
        with (self.directory / "digits.csv").open() as file:
            for row in csv.DictReader(file):
                if row["speaker"] == speaker:
                    start, end = (round(float(row[key]) * SAMPLE_RATE) for key in ("start", "end"))
                    takes[int(row["digit"])].append(samples[start:end])
        return takes


def join_with_pauses(words: Sequence[Floats], rng: Generator) -> Floats:
    """Concatenate `words`, with a reaction time before them and random pauses between them."""
    max_pause_seconds = rng.uniform(0, 0.4)
    pause_seconds = [*rng.uniform(0, max_pause_seconds, len(words) - 1), 0.5]
    padded = [
        np.pad(word, (0, round(seconds * SAMPLE_RATE)))
        for word, seconds in zip(words, pause_seconds, strict=True)
    ]
    return np.pad(np.concatenate(padded), (round(rng.uniform(0.2, 0.8) * SAMPLE_RATE), 0))
