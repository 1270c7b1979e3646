"""Finding names, file names and phone numbers in the text of audit entries."""

import re
from collections.abc import Iterable, Iterator

from voxskim import v1
from voxskim.audio.discovery import fold_name
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.rows import CaseReader
from voxskim.catalog.db.tables import SpeakerRow, changes

type Words = tuple[str, ...]

_UNSPACED_SCRIPTS = r"\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af"  # each character is a word
_WORD_PATTERN = re.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\W_{_UNSPACED_SCRIPTS}]+")
_NUMBER_PATTERN = re.compile(r"(?<![^\W_])\d(?:[\s()./-]*\d)*")
# A long detail is truncated, so it is scanned instead of parsed.
_JSON_STRING_PATTERN = re.compile(r'"((?:[^"\\]|\\.)*)"?(: )?')
_JSON_ESCAPE_PATTERN = re.compile(r"\\(?:u[0-9a-f]{4}|.)")
_GENERATED_VALUE_PATTERN = re.compile(
    r"cases/[\w.-]+(/[a-z]+/\d+)*|[a-z]+/\d+|\d+ bytes|\d{4}-\d\d-\d\dT[\d:.]+Z"
    r"|(ROLE|STATE|ORDER|VERDICT|DIRECTION|KIND)_[A-Z_]+"
)
_RETURNED_RESOURCES_PATTERN = re.compile(r'"returned": \[(?:"[a-z]+/\d+"(?:, )?)*+\]')
_NON_TEXT_FIELDS = {"principal", "paths", "etag"}
_MIN_PHRASE_BYTES = 3
_NUMBER_SUFFIX_DIGITS = 7  # equal in every national and international form of a number


class MentionMatcher:
    """Matches text regardless of letter case and punctuation.

    `phrases` match as whole words anywhere, and `values` only as the whole of a field. A very short
    phrase counts as a value. `phone_numbers` match in any format.
    """

    def __init__(
        self, phrases: Iterable[str], values: Iterable[str] = (), phone_numbers: Iterable[str] = ()
    ) -> None:
        all_phrases = set(map(split_words, phrases))
        self._values = (all_phrases | set(map(split_words, values))) - {()}
        self._phrases = {
            words for words in all_phrases if len("".join(words).encode()) >= _MIN_PHRASE_BYTES
        }
        self._phrase_lengths = set(map(len, self._phrases))
        self._number_suffixes = {
            digits[-_NUMBER_SUFFIX_DIGITS:]
            for number in phone_numbers
            for digits in _iter_numbers(number)
        }

    def build_prefilter(self) -> re.Pattern[str]:
        """Return a pattern that occurs in all folded text that mentions a phrase or a value."""
        keywords = {re.escape(max(words, key=len)) for words in self._values}
        return re.compile("|".join(keywords) or "(?!)")

    def matches_text(self, text: str) -> bool:
        words = split_words(text)
        return (
            words in self._values
            or any(
                words[start : start + length] in self._phrases
                for length in self._phrase_lengths
                for start in range(len(words) - length + 1)
            )
            or any(
                digits[start : start + _NUMBER_SUFFIX_DIGITS] in self._number_suffixes
                for digits in _iter_numbers(text)
                for start in range(max(len(digits) - _NUMBER_SUFFIX_DIGITS, 0) + 1)
            )
        )

    def matches_detail(self, detail: str) -> bool:
        """Match the strings that a user entered in the JSON `detail`."""
        detail = _RETURNED_RESOURCES_PATTERN.sub("", detail)  # most of a search's entry
        return any(map(self.matches_text, _iter_entered_strings(detail)))


def split_words(text: str) -> Words:
    return tuple(_WORD_PATTERN.findall(fold_name(text)))


def list_speaker_names(reader: CaseReader, speakers: Iterable[SpeakerRow]) -> dict[int, set[str]]:
    """Return the present and former names of `speakers`, and of all merged into them, by id."""
    names_by_id = {row.id: {row.display_name, *row.former_names} for row in speakers}
    is_merge = changes.c.kind == v1.Change.KIND_MERGE_SPEAKERS
    # Newest first, because a merge into a speaker precedes the merge of that speaker.
    for change in reversed(reader.list_rows(changes, is_merge, ~changes.c.undone)):
        if isinstance(change.label, SpeakerLabel) and change.label.speaker_id in names_by_id:
            source = change.record["speaker"]
            names_by_id[source["id"]] = {source["display_name"], *source["former_names"]}
    return names_by_id


def _iter_numbers(text: str) -> Iterator[str]:
    for number in _NUMBER_PATTERN.findall(text):
        yield "".join(str(int(character)) for character in number if character.isdecimal())


def _iter_entered_strings(detail: str) -> Iterator[str]:
    field = ""
    for string, colon in _JSON_STRING_PATTERN.findall(detail):
        if colon:
            field = string
        elif field not in _NON_TEXT_FIELDS and not _GENERATED_VALUE_PATTERN.fullmatch(string):
            yield _JSON_ESCAPE_PATTERN.sub(" ", string)
