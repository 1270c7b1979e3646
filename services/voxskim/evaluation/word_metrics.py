"""Word error with speakers matched optimally (cpWER), and the error of word times."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from voxskim.errors import UsageError
from voxskim.formats.tables import read_csv_table
from voxskim.local.transcription import TranscribeResult
from voxskim.speech.transcript import UNSPACED_SCRIPT_PATTERN, join_words
from voxskim.speech.voice import Seconds, Turn

_COLUMN_ALIASES = {
    "call": "call file recording",
    "start": "start",
    "end": "end",
    "speaker": "speaker",
    "text": "text words transcript",
}


@dataclass(frozen=True, order=True)
class Utterance:
    turn: Turn
    speaker: str
    text: str


@dataclass(frozen=True)
class WordErrorReport:
    error_count: int  # substitutions, deletions and insertions
    word_count: int  # of the reference
    call_count: int
    # How far each recognized word's midpoint lies outside the turns of its matched speaker.
    outside_seconds: tuple[Seconds, ...]

    @property
    def cpwer(self) -> float:
        """In percent."""
        return 100 * self.error_count / max(self.word_count, 1)


def read_reference_words(path: Path) -> dict[str, list[Utterance]]:
    """Return each call's utterances from a table with the columns of `_COLUMN_ALIASES`."""
    utterances = defaultdict(list)
    for row_number, row in read_csv_table(path, str(path), _COLUMN_ALIASES).rows.items():
        try:
            turn = Turn(float(row["start"]), float(row["end"]))
            if not 0 <= turn.start <= turn.end < math.inf:
                raise ValueError
            utterances[row["call"]].append(Utterance(turn, row["speaker"], row["text"]))
        except ValueError:
            raise UsageError(
                f"{path}, row {row_number}: expected a call, a start and an end in seconds,"
                " a speaker and a text."
            ) from None
    return {call: sorted(rows) for call, rows in utterances.items()}


def measure_word_errors(reference_path: Path, result: TranscribeResult) -> WordErrorReport:
    """Score the recordings that `reference_path` lists. A failed one has only deletions."""
    hypotheses: dict[str, list[Utterance]] = {
        failure.path.stem: [] for failure in result.failures
    } | {
        recording.id: [
            Utterance(Turn(word.start, word.end), str(word.voice_index), word.text)
            for word in recording.transcript.words
        ]
        for recording in result.recordings
    }
    languages = {recording.id: recording.language for recording in result.recordings}
    references = read_reference_words(reference_path)
    if not (calls := [call for call in references if call in hypotheses]):
        raise UsageError(f"{reference_path} lists none of the calls.")
    return combine_reports(
        [score_words(references[call], hypotheses[call], languages.get(call)) for call in calls]
    )


def combine_reports(reports: Sequence[WordErrorReport]) -> WordErrorReport:
    return WordErrorReport(
        sum(report.error_count for report in reports),
        sum(report.word_count for report in reports),
        sum(report.call_count for report in reports),
        tuple(seconds for report in reports for seconds in report.outside_seconds),
    )


def score_words(
    reference: Iterable[Utterance], hypothesis: Iterable[Utterance], language: str | None = "en"
) -> WordErrorReport:
    """Score one call. Both sides are in spoken order."""
    references, hypotheses = _group_by_speaker(reference), _group_by_speaker(hypothesis)
    size = max(len(references), len(hypotheses))
    for groups in references, hypotheses:
        groups += [[]] * (size - len(groups))
    reference_words, hypothesis_words = (
        [normalize_words(join_words(item.text for item in group), language) for group in groups]
        for groups in (references, hypotheses)
    )
    distances = np.array(
        [
            Levenshtein.distance(left, right)
            for left in reference_words
            for right in hypothesis_words
        ]
    ).reshape(size, size)
    rows, columns = linear_sum_assignment(distances)
    outside_seconds = tuple(
        _measure_outside_seconds(item.turn, references[row])
        for row, column in zip(rows, columns, strict=True)
        for item in hypotheses[column]
        if references[row]
    )
    return WordErrorReport(
        int(distances[rows, columns].sum()), sum(map(len, reference_words)), 1, outside_seconds
    )


def normalize_words(text: str, language: str | None = "en") -> list[str]:
    """Apply Whisper's normalizer. Each digit, and each character of unspaced scripts, is a word."""
    normalized = _load_normalizers()[not language or language == "en"](text)
    normalized = re.sub(r"[.,:$%]", " ", normalized)
    return re.sub(rf"\d|{UNSPACED_SCRIPT_PATTERN.pattern}", r" \g<0> ", normalized).split()


@cache
def _load_normalizers() -> Mapping[bool, Any]:
    """Return the normalizers by whether the text is English."""
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    return {True: EnglishTextNormalizer(), False: BasicTextNormalizer()}


def _group_by_speaker(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return list(groups.values())


def _measure_outside_seconds(word: Turn, reference: Sequence[Utterance]) -> Seconds:
    midpoint = (word.start + word.end) / 2
    return min(max(item.turn.start - midpoint, midpoint - item.turn.end, 0) for item in reference)
