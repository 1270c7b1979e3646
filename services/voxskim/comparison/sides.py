"""From the analyzed files of each side to its people, without audio that occurs twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np

from voxskim.audio.decode import DecodedAudio
from voxskim.comparison.results import ComparedFile, FileTurn, SideVoice
from voxskim.speech.dsp.fingerprint import (
    Fingerprint,
    compute_fingerprint,
    matches_known_fingerprint,
)
from voxskim.speech.engine import Engine
from voxskim.speech.stages.enroll import select_enrollment_voices
from voxskim.speech.voice import SAMPLE_RATE, Voice, Voiceprint, pool_voiceprints

_QUERY_FRAMES = 3000  # a longer query overfills the fingerprint matcher's index of 16-bit keys

type _FileVoice = tuple[str, Voice]  # with the id of its file


@dataclass(frozen=True, eq=False)
class AnalyzedFile:
    file: ComparedFile
    voices: Sequence[Voice] = ()  # those with enough speech to score
    # Of the speech only, because unrelated calls share ring tones and hold music.
    fingerprint: Fingerprint = field(default_factory=lambda: np.zeros(0, np.uint64))

    @classmethod
    def from_analysis(cls, sha256: str, audio: DecodedAudio, voices: Sequence[Voice]) -> Self:
        quality = audio.quality
        file = ComparedFile(
            id="",
            sha256=sha256,
            seconds=audio.duration_seconds,
            snr_db=quality.snr,
            clipped_fraction=quality.clipping,
            damage=quality.damage or "",
        )
        voices = [voice for voice in voices if voice.voiceprint.is_scorable]
        fingerprints = [
            compute_fingerprint(
                audio.samples[
                    voice.channel, round(turn.start * SAMPLE_RATE) : round(turn.end * SAMPLE_RATE)
                ]
            )
            for voice in voices
            for turn in voice.turns
        ]
        return cls(file, voices, np.concatenate([np.zeros(0, np.uint64), *fingerprints]))

    @classmethod
    def from_error(cls, error: str) -> Self:
        return cls(ComparedFile(id="", error=error))


@dataclass(frozen=True, eq=False)
class Person:
    voice: SideVoice
    voiceprint: Voiceprint


def prepare_side(
    files: Sequence[AnalyzedFile], id_prefix: str, known_files: Sequence[AnalyzedFile] = ()
) -> list[AnalyzedFile]:
    """Assign ids, and remove the voices of each file that repeats another.

    A copy of one of `known_files` would be compared with itself. A copy within the side would
    count its speech twice.
    """
    prepared_files: list[AnalyzedFile] = []
    id_by_sha256 = {item.file.sha256: item.file.id for item in reversed(known_files)}
    for number, item in enumerate(files, 1):
        file = replace(item.file, id=f"{id_prefix}{number}")
        if not file.error:
            copy_of = id_by_sha256.get(file.sha256) or _find_shared_speech(item, known_files)
            file = replace(file, copy_of=copy_of)
            id_by_sha256.setdefault(file.sha256, copy_of or file.id)
        prepared_files.append(AnalyzedFile(file) if file.copy_of else replace(item, file=file))
    return prepared_files


def find_people(files: Sequence[AnalyzedFile], engine: Engine, is_known_side: bool) -> list[Person]:
    """Group the voices of `files` by person.

    The known person is stated to be in every known file, so the first group is chosen as an
    enrollment is. Any other voices are pooled only on evidence that they are one person's.
    """
    recordings = [[(item.file.id, voice) for voice in item.voices] for item in files]
    people: list[Person] = []
    while voices := [pair for recording in recordings for pair in recording]:
        if people or not is_known_side:
            recordings = [voices]
        masks = select_enrollment_voices([[v for _, v in pairs] for pairs in recordings], engine)
        mask = [is_selected for recording_mask in masks for is_selected in recording_mask]
        people.append(_build_person(len(people) + 1, list(compress(voices, mask))))
        recordings = [list(compress(voices, (not is_selected for is_selected in mask)))]
    return people


def _find_shared_speech(item: AnalyzedFile, known_files: Sequence[AnalyzedFile]) -> str:
    """Return the id of the first of `known_files` that shares an utterance with `item`, or ""."""
    starts = range(0, len(item.fingerprint), _QUERY_FRAMES)
    queries = [item.fingerprint[start : start + _QUERY_FRAMES] for start in starts]
    for known in known_files:
        if any(matches_known_fingerprint(query, [known.fingerprint]) for query in queries):
            return known.file.id
    return ""


def _build_person(number: int, voices: Sequence[_FileVoice]) -> Person:
    voiceprint = pool_voiceprints([voice.voiceprint for _, voice in voices])
    turns = tuple(
        FileTurn(file_id, turn.start, turn.end) for file_id, voice in voices for turn in voice.turns
    )
    return Person(
        SideVoice(number, voiceprint.speech_seconds, voiceprint.snr_db, turns), voiceprint
    )
