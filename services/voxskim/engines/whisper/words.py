"""Grouping Whisper's byte-level tokens into words."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from voxskim.speech.recognition.recognizer import RecognizedWord
from voxskim.speech.transcript import UNSPACED_SCRIPT_PATTERN

_REPLACEMENT_CHARACTER = "\ufffd"
_MAX_CHARACTER_TOKENS = 8  # beyond this, the bytes are invalid and not merely incomplete
_OPENING_CHARACTERS = "\"'([{\u00a1\u00ab\u00bf\u201c\u201e\u300c\u300e\uff08-$\u00a3\u20ac"


def group_words(
    token_ids: Sequence[int],
    boundaries: Sequence[float],
    probabilities: Sequence[float],
    decode_tokens: Callable[[Sequence[int]], str],
) -> list[RecognizedWord]:
    """Return words with their punctuation, which counts for neither time nor probability.

    Token i lasts from `boundaries[i]` to `boundaries[i + 1]`. In a script without spaces, each run
    of tokens that decodes to whole characters is a word.
    """
    groups: list[tuple[str, list[int]]] = []  # each word's text, and its spoken tokens' indices
    prefix = ""
    for text, indices in _decode_pieces(token_ids, decode_tokens):
        if not any(unicodedata.category(character)[0] in "LNM" for character in text):
            is_opening = text.strip()[:1] in _OPENING_CHARACTERS and (
                text[:1].isspace() or unicodedata.category(text[0]) == "Ps"
            )
            if prefix or is_opening or not groups:
                prefix += text
            else:
                groups[-1] = groups[-1][0] + text, groups[-1][1]
            continue
        text, prefix = prefix + text, ""
        if not groups or _starts_word(groups[-1][0], text):
            groups.append((text, [*indices]))
        else:
            groups[-1] = groups[-1][0] + text, [*groups[-1][1], *indices]
    return [
        RecognizedWord(
            boundaries[indices[0]],
            boundaries[indices[-1] + 1],
            " ".join(text.split()),
            fmean(probabilities[index] for index in indices),
        )
        for text, indices in groups
    ]


def _starts_word(previous_text: str, text: str) -> bool:
    if unicodedata.category(text[0]).startswith("M"):
        return False  # a combining mark
    return text[0].isspace() or bool(UNSPACED_SCRIPT_PATTERN.search(previous_text[-1] + text[0]))


def _decode_pieces(
    token_ids: Sequence[int], decode_tokens: Callable[[Sequence[int]], str]
) -> Iterator[tuple[str, range]]:
    """Yield the text and the indices of each shortest run of tokens that is valid UTF-8."""
    start = 0
    for stop in range(1, len(token_ids) + 1):
        text = decode_tokens(token_ids[start:stop])
        is_incomplete = text.endswith(_REPLACEMENT_CHARACTER) and stop < len(token_ids)
        if not is_incomplete or stop - start == _MAX_CHARACTER_TOKENS:
            if text := text.replace(_REPLACEMENT_CHARACTER, ""):
                yield text, range(start, stop)
            start = stop
