"""Normalization of text to search terms. Transcripts and queries go through the same function."""

import re
import string
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from voxskim.speech.transcript import UNSPACED_SCRIPT_PATTERN

VOICE_BOUNDARY = "\u00a6"  # a token that is no term, so that no phrase spans two voices

_MAX_TERM_LENGTH = 100  # characters; PostgreSQL limits a lexeme to 2 KiB
_FRACTION_SLASH = "\u2044"
# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel signs, and the tatweel. The marks of
# other scripts distinguish words, and stay.
_OPTIONAL_MARK_PATTERN = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]"
)
# Letters without a Unicode decomposition, and the Persian forms of kaf and yeh.
_LETTER_TRANSLATION = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i"}
    | {"\u06a9": "\u0643", "\u06cc": "\u064a"}
    | dict.fromkeys("\u02b9\u02bb\u02bc\u200b", " ")  # apostrophe letters, zero-width space
)
# Korean has spaces, but attaches particles to its words.
_HANGUL_SYLLABLE_PATTERN = re.compile("[\uac00-\ud7a3]")


@lru_cache(maxsize=1 << 16)
def _decompose_character(character: str) -> str:
    """A symbol or a fraction gets spaces, or U+2122 would append `tm` to the term before it."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    is_separate = unicodedata.category(character)[0] == "S" or _FRACTION_SLASH in decomposed
    return f" {decomposed} " if is_separate else decomposed


@lru_cache(maxsize=1 << 16)
def _translate_character(character: str) -> str:
    category = unicodedata.category(character)
    if category in ("Cf", "Me"):  # such as a soft hyphen, a direction mark or a keycap
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category[0] not in "LMN":
        return " "
    if UNSPACED_SCRIPT_PATTERN.match(character) or _HANGUL_SYLLABLE_PATTERN.match(character):
        return f" {character} "
    return character


def extract_terms(text: str) -> list[str]:
    """Return the terms of `text`, without letter case, accents and punctuation.

    In a script without spaces each character is a term, so that a word there is a phrase.
    """
    if text.isascii() and (stripped := text.strip(string.punctuation)).isalnum():
        return [stripped[:_MAX_TERM_LENGTH].lower()]
    decomposed = "".join(map(_decompose_character, unicodedata.normalize("NFD", text)))
    unmarked = _OPTIONAL_MARK_PATTERN.sub("", decomposed).translate(_LETTER_TRANSLATION)
    spaced = "".join(map(_translate_character, unicodedata.normalize("NFC", unmarked)))
    return [term[:_MAX_TERM_LENGTH] for term in spaced.split()]


def format_terms(terms: Iterable[str]) -> str:
    """Return the stored form of `terms`, in which each has a space on both sides."""
    return " ".join(["", *terms, ""])


def join_voice_terms(voice_terms: Iterable[str]) -> str:
    """Return the stored terms of a recording, from the stored terms of each of its voices."""
    return VOICE_BOUNDARY.join(voice_terms)
