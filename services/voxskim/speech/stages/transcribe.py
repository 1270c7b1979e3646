"""The `transcribe` stage: from samples and voices to words.

Each voice's own turns are joined into windows, so a word's voice is known before it is decoded and
pauses cost nothing. A window is encoded once, for its language, its words and their times. Only
one batch of windows is in memory at a time, plus one window for each voice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from voxskim.speech.recognition.guards import filter_words, has_decoding_failure, remove_crosstalk
from voxskim.speech.recognition.language import choose_languages
from voxskim.speech.recognition.recognizer import (
    MAX_INPUT_SECONDS,
    EncodedAudio,
    Hypothesis,
    Recognizer,
)
from voxskim.speech.recognition.windows import VoiceTurns, Window, build_windows
from voxskim.speech.transcript import Transcript, Word
from voxskim.speech.voice import Pcm, Seconds

MAX_BATCH_SIZE = 4  # each window holds up to 110 MB of attention keys and values in whisper-small

# The encoder's cost is proportional to its input, but the decoder loops on a very short one.
_MIN_INPUT_SECONDS: Seconds = 15
_TRAILING_SILENCE_SECONDS: Seconds = 2
_MAX_BATCH_PADDING_SECONDS: Seconds = 2  # beyond this, padding costs more than batching saves
_MIN_SPLIT_SECONDS: Seconds = 8


@dataclass(frozen=True)
class _Batch:
    windows: list[Window]
    input_seconds: Seconds


def transcribe_recording(
    samples: Pcm, voices: Sequence[VoiceTurns], recognizer: Recognizer, language: str | None = None
) -> Transcript:
    """Transcribe the turns of `voices`. If `language` is None, detect it for each voice."""
    batches = list(_group_batches(build_windows(samples, voices)))
    encoded_by_window: dict[Window, EncodedAudio] = {}
    if language:
        language_by_voice = dict.fromkeys(range(len(voices)), language)
    else:
        encoded_by_window = _encode_longest_windows(samples, batches, recognizer)
        language_by_voice = _detect_languages(encoded_by_window, recognizer)
    words: list[Word] = []
    for batch in batches:
        encoded_batch = [
            encoded_by_window.pop(window)
            if window in encoded_by_window
            else recognizer.encode_audio(window.extract_waveform(samples), batch.input_seconds)
            for window in batch.windows
        ]
        languages = [language_by_voice[window.voice_index] for window in batch.windows]
        hypotheses = recognizer.decode_batch(encoded_batch, languages)
        for window, code, hypothesis in zip(batch.windows, languages, hypotheses, strict=True):
            words += _select_words(samples, window, code, hypothesis, recognizer)
    # The sort is stable, so words with equal start times stay in their spoken order.
    words.sort(key=lambda word: word.start)
    words = remove_crosstalk(words, [voice.channel for voice in voices])
    transcribed_voices = {word.voice_index for word in words}
    return Transcript(
        tuple(words),
        tuple(
            language_by_voice[index] if index in transcribed_voices else ""
            for index in range(len(voices))
        ),
        recognizer.name,
        recognizer.digest,
    )


def _group_batches(windows: Sequence[Window]) -> Iterator[_Batch]:
    """Yield batches of windows of similar duration, longest first."""
    batch = None
    for window in sorted(windows, key=lambda window: -window.duration):
        input_seconds = _compute_input_seconds(window)
        if batch and (
            len(batch.windows) == MAX_BATCH_SIZE
            or batch.input_seconds - input_seconds > _MAX_BATCH_PADDING_SECONDS
        ):
            yield batch
            batch = None
        batch = batch or _Batch([], input_seconds)
        batch.windows.append(window)
    if batch:
        yield batch


def _compute_input_seconds(window: Window) -> Seconds:
    seconds = round(window.duration + _TRAILING_SILENCE_SECONDS)
    return min(max(seconds, _MIN_INPUT_SECONDS), MAX_INPUT_SECONDS)


def _encode_longest_windows(
    samples: Pcm, batches: Sequence[_Batch], recognizer: Recognizer
) -> dict[Window, EncodedAudio]:
    longest_by_voice: dict[int, tuple[Window, Seconds]] = {}
    for batch in batches:
        for window in batch.windows:
            longest_by_voice.setdefault(window.voice_index, (window, batch.input_seconds))
    return {
        window: recognizer.encode_audio(window.extract_waveform(samples), input_seconds)
        for window, input_seconds in longest_by_voice.values()
    }


def _detect_languages(
    encoded_by_window: dict[Window, EncodedAudio], recognizer: Recognizer
) -> dict[int, str]:
    codes = choose_languages(
        [recognizer.detect_language(encoded) for encoded in encoded_by_window.values()],
        [window.duration for window in encoded_by_window],
    )
    return {window.voice_index: code for window, code in zip(encoded_by_window, codes, strict=True)}


def _select_words(
    samples: Pcm, window: Window, language: str, hypothesis: Hypothesis, recognizer: Recognizer
) -> list[Word]:
    """Return the words of `hypothesis`, or of a retry if it failed and the retry is better."""
    words = [window.locate_word(word) for word in filter_words(hypothesis)]
    if not has_decoding_failure(hypothesis, window.duration):
        return words
    if window.duration >= _MIN_SPLIT_SECONDS:
        parts = window.split_in_two(samples)
        input_seconds = max(map(_compute_input_seconds, parts))
    else:
        parts, input_seconds = [window], MAX_INPUT_SECONDS
    hypotheses = recognizer.decode_batch(
        [recognizer.encode_audio(part.extract_waveform(samples), input_seconds) for part in parts],
        [language] * len(parts),
    )
    retried_words = [
        part.locate_word(word)
        for part, part_hypothesis in zip(parts, hypotheses, strict=True)
        for word in filter_words(part_hypothesis)
    ]
    return max(retried_words, words, key=_estimate_correct_word_count)


def _estimate_correct_word_count(words: Sequence[Word]) -> float:
    return sum(word.probability for word in words)
