"""Detecting and removing a recognizer's hallucinations, repetition loops and omissions."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import fmean

from voxskim.speech.recognition.recognizer import Hypothesis, RecognizedWord
from voxskim.speech.transcript import Word
from voxskim.speech.voice import Seconds

_NO_SPEECH_PROBABILITY = 0.6
_MIN_PROBABILITY_IF_NO_SPEECH = 0.6  # the mean over a hypothesis's words
_MIN_PROBABILITY = 0.15
# Alignment gives no time to words that the audio does not contain.
_MAX_UNALIGNED_SECONDS: Seconds = 0.03
_MIN_UNALIGNED_RUN = 3
# People repeat themselves too, so a loop needs both this many copies and this many words.
_MIN_LOOP_COPIES = 4
_MIN_LOOP_WORDS = 12
_MAX_WORD_CHARACTERS = 64  # a longer word is a loop without spaces
_MAX_UNEXPLAINED_SECONDS: Seconds = 2.5
_SECONDS_PER_LETTER: Seconds = 0.1
_SECONDS_PER_DIGIT: Seconds = 0.8
_MAX_CROSSTALK_LOOKBACK = 8  # in words


def filter_words(hypothesis: Hypothesis) -> list[RecognizedWord]:
    """Return the words that the audio supports."""
    words = _remove_repetitions(hypothesis.words)
    is_no_speech = hypothesis.no_speech_probability > _NO_SPEECH_PROBABILITY
    threshold = _MIN_PROBABILITY_IF_NO_SPEECH if is_no_speech else _MIN_PROBABILITY
    return words if words and fmean(word.probability for word in words) >= threshold else []


def has_decoding_failure(hypothesis: Hypothesis, audio_seconds: Seconds) -> bool:
    """Return whether the decoder looped, reached its token limit or skipped speech."""
    words = hypothesis.words
    if hypothesis.no_speech_probability > _NO_SPEECH_PROBABILITY and not filter_words(hypothesis):
        return False
    return (
        hypothesis.is_truncated
        or len(_remove_repetitions(words)) < len(words)
        or _measure_unexplained_seconds(words, audio_seconds) > _MAX_UNEXPLAINED_SECONDS
    )


def remove_crosstalk(words: Sequence[Word], channels: Sequence[int]) -> list[Word]:
    """Keep the more probable copy of a word that two voices of one channel have at one time.

    `words` are ordered by start time, and `channels` has each voice's channel.
    """
    duplicate_indices = set()
    for index, word in enumerate(words):
        for other_index in range(max(index - _MAX_CROSSTALK_LOOKBACK, 0), index):
            other = words[other_index]
            if (
                other.voice_index != word.voice_index
                and channels[other.voice_index] == channels[word.voice_index]
                and other.end > word.start
                and _normalize_text(other.text) == _normalize_text(word.text)
            ):
                is_less_probable = word.probability <= other.probability
                duplicate_indices.add(index if is_less_probable else other_index)
    return [word for index, word in enumerate(words) if index not in duplicate_indices]


def _remove_repetitions(words: Sequence[RecognizedWord]) -> list[RecognizedWord]:
    aligned_words: list[RecognizedWord] = []
    for is_aligned, group in groupby(
        _remove_loops(words), lambda word: word.end - word.start > _MAX_UNALIGNED_SECONDS
    ):
        run = list(group)
        if is_aligned or len(run) < _MIN_UNALIGNED_RUN:
            aligned_words += run
    return [word for word in aligned_words if len(word.text) <= _MAX_WORD_CHARACTERS]


def _remove_loops(words: Sequence[RecognizedWord]) -> list[RecognizedWord]:
    """Keep only the first copy of each phrase that repeats in a loop."""
    texts = [_normalize_text(word.text) for word in words]
    for period in range(1, len(words) // _MIN_LOOP_COPIES + 1):
        run_length = 0  # of words that equal the word one period earlier
        for index in range(period, len(words) + 1):
            if index < len(words) and texts[index] == texts[index - period]:
                run_length += 1
            elif run_length + period >= max(_MIN_LOOP_COPIES * period, _MIN_LOOP_WORDS):
                return _remove_loops([*words[: index - run_length], *words[index:]])
            else:
                run_length = 0
    return list(words)


def _measure_unexplained_seconds(
    words: Sequence[RecognizedWord], audio_seconds: Seconds
) -> Seconds:
    """Return the longest interval between word ends, less the time that its word can take."""
    ends = [0.0, *(word.end for word in words), audio_seconds]
    texts = [*(word.text for word in words), ""]
    return max(
        end - start - sum(_SECONDS_PER_DIGIT if c.isdigit() else _SECONDS_PER_LETTER for c in text)
        for (start, end), text in zip(pairwise(ends), texts, strict=True)
    )


def _normalize_text(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
