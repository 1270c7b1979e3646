"""Words, transcripts and their serialization. This module imports only the standard library."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from itertools import pairwise

LOW_WORD_PROBABILITY = 0.5  # below this, a word is shown as doubtful

_MAX_SEGMENT_GAP_SECONDS = 1.0
_MAX_SEGMENT_SECONDS = 15.0
_SENTENCE_END_PATTERN = re.compile("[.?!\u3002\uff1f\uff01\u061f\u0964][\"'\u201d\u00bb)]*$")
_ABBREVIATION_PATTERN = re.compile(r"(?:Mrs?|Ms|Dr|St|Sra?|Mme|[A-Z])\.")
# Thai, Lao, Tibetan, Myanmar, Khmer, CJK punctuation, kana, Han and full-width forms.
UNSPACED_SCRIPT_PATTERN = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"
    "\U00020000-\U0003ffff]"
)


@dataclass(frozen=True, order=True)
class Word:
    start: float  # in seconds from the start of the recording
    end: float
    text: str  # with its punctuation, without surrounding whitespace
    probability: float
    voice_index: int  # into the voices that were transcribed


@dataclass(frozen=True)
class Transcript:
    """A recording's words, ordered by start time."""

    words: tuple[Word, ...]
    languages: tuple[str, ...]  # a code for each voice; empty for a voice without words
    model: str  # the recognizer's name
    model_digest: str  # the SHA-256 of its weights

    @property
    def language(self) -> str:
        """The language with the most seconds of words, or an empty string without words."""
        seconds: dict[str, float] = {}
        for word in self.words:
            language = self.languages[word.voice_index]
            seconds[language] = seconds.get(language, 0) + word.end - word.start
        return max(seconds, key=seconds.__getitem__, default="")


@dataclass(frozen=True, order=True)
class Segment:
    """Consecutive words of one voice: a sentence, or the part of one between two pauses."""

    words: tuple[Word, ...]

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def voice_index(self) -> int:
        return self.words[0].voice_index

    @property
    def text(self) -> str:
        return join_words(word.text for word in self.words)


def join_words(texts: Iterable[str]) -> str:
    """Join `texts` with spaces, except between two characters of scripts that use none."""
    return "".join(
        get_word_separator(previous, text) + text for previous, text in pairwise(["", *texts])
    )


def get_word_separator(previous_text: str, text: str) -> str:
    boundary = previous_text[-1:] + text[:1]
    return "" if len(boundary) < 2 or all(map(UNSPACED_SCRIPT_PATTERN.match, boundary)) else " "


def group_segments(words: Iterable[Word]) -> list[Segment]:
    """Return segments ordered by start time. Those of different voices may overlap."""
    words_by_voice: dict[int, list[Word]] = {}
    for word in words:
        words_by_voice.setdefault(word.voice_index, []).append(word)
    return sorted(
        segment for group in words_by_voice.values() for segment in _split_voice_words(group)
    )


def _split_voice_words(words: list[Word]) -> Iterator[Segment]:
    first_index = 0
    for index, (previous, word) in enumerate(pairwise(words), 1):
        if (
            word.start - previous.end > _MAX_SEGMENT_GAP_SECONDS
            or word.end - words[first_index].start > _MAX_SEGMENT_SECONDS
            or _is_sentence_end(previous.text)
        ):
            yield Segment(tuple(words[first_index:index]))
            first_index = index
    yield Segment(tuple(words[first_index:]))


def _is_sentence_end(text: str) -> bool:
    return bool(_SENTENCE_END_PATTERN.search(text) and not _ABBREVIATION_PATTERN.fullmatch(text))


def serialize_transcript(transcript: Transcript) -> bytes:
    fields = vars(transcript) | {"words": [astuple(word) for word in transcript.words]}
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def deserialize_transcript(data: bytes) -> Transcript:
    fields = json.loads(data)
    return Transcript(
        tuple(Word(*row) for row in fields["words"]),
        tuple(fields["languages"]),
        fields["model"],
        fields["model_digest"],
    )
