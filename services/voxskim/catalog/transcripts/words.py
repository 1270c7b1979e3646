"""The words of one voice, as `voice_transcripts.words` stores them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from voxskim.catalog.transcripts.terms import extract_terms, format_terms
from voxskim.catalog.transcripts.word_query import WordQuery
from voxskim.speech.transcript import LOW_WORD_PROBABILITY, UNSPACED_SCRIPT_PATTERN, join_words

_MAX_TIME_SECONDS = 1e9


class StoredWord(NamedTuple):
    start: float
    end: float
    text: str  # an analyst's text can have several words, or be empty for a deletion
    probability: float
    correction_id: int = 0  # zero for machine text

    @property
    def is_doubtful(self) -> bool:
        return self.probability < LOW_WORD_PROBABILITY


def load_stored_words(rows: Iterable[Sequence[Any]]) -> list[StoredWord]:
    return list(starmap(StoredWord, rows))


def parse_stored_words(rows: Iterable[Sequence[Any]]) -> list[StoredWord]:
    """Like `load_stored_words`, for a worker's or an archive's rows. Raise for invalid ones."""
    words = load_stored_words(rows)
    for index, word in enumerate(words):
        if not (
            0 <= word.start <= word.end < _MAX_TIME_SECONDS
            and 0 <= word.probability <= 1
            and b"\0" not in word.text.encode()
            and isinstance(word.correction_id, int)
            and 0 <= word.correction_id < 2**63
        ):
            raise ValueError(f"word {index} has an invalid time, probability, text or correction")
    return words


def join_word_texts(rows: Iterable[Sequence[Any]]) -> str:
    """Join the texts of `rows`, which are `StoredWord`s or their stored form."""
    texts = [text for _, _, text, _, _ in rows if text]
    spaced = " ".join(texts)
    return join_words(texts) if UNSPACED_SCRIPT_PATTERN.search(spaced) else spaced


def format_word_terms(words: Iterable[StoredWord]) -> str:
    return format_terms(term for word in words for term in extract_terms(word.text))


def merge_corrected_words(
    machine_words: Iterable[StoredWord], previous_words: Iterable[StoredWord]
) -> list[StoredWord]:
    """Return new `machine_words`, except where an analyst has corrected `previous_words`."""
    corrected = [word for word in previous_words if word.correction_id]
    uncorrected = [
        word
        for word in machine_words
        if not any(other.start <= (word.start + word.end) / 2 <= other.end for other in corrected)
    ]
    return sorted([*uncorrected, *corrected], key=lambda word: word.start)


def iter_matching_ranges(
    query: WordQuery, texts: Iterable[str], stored_terms: str
) -> Iterator[range]:
    """Yield the index ranges in `texts` of the query's phrases, ordered and without overlaps.

    `texts` are a voice's words, and `stored_terms` is their `format_word_terms`. They are read
    only as far as the caller needs.
    """
    occurrences = sorted(
        occurrence
        for phrase in query.phrases
        for occurrence in _iter_occurrences(stored_terms, phrase.substring)
    )
    # The offset in `stored_terms` of the space that follows each word's last term.
    end_offsets, offset, remaining_texts = [], 0, iter(texts)
    pending = range(0)
    for start_offset, end_offset in occurrences:
        while offset < end_offset and (text := next(remaining_texts, None)) is not None:
            for term in extract_terms(text):
                offset += len(term) + 1
            end_offsets.append(offset)
        if offset < end_offset:  # only if an archive's terms do not match its words
            continue
        start = bisect_right(end_offsets, start_offset)
        stop = bisect_right(end_offsets, end_offset - 1) + 1
        if start < pending.stop:
            pending = range(pending.start, max(stop, pending.stop))
            continue
        if pending:
            yield pending
        pending = range(start, stop)
    if pending:
        yield pending


def _iter_occurrences(text: str, substring: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of `substring`. The end excludes its trailing space."""
    start = -1
    while (start := text.find(substring, start + 1)) >= 0:
        yield start, start + len(substring.rstrip())
