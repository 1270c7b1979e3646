"""The transcribe stage, with a recognizer that reads words from sample values."""

import weakref
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxskim.speech.recognition.guards import filter_words, has_decoding_failure
from voxskim.speech.recognition.language import choose_languages
from voxskim.speech.recognition.recognizer import (
    MAX_INPUT_SECONDS,
    EncodedAudio,
    Hypothesis,
    RecognizedWord,
)
from voxskim.speech.recognition.windows import build_windows
from voxskim.speech.stages.transcribe import MAX_BATCH_SIZE, transcribe_recording
from voxskim.speech.transcript import (
    Word,
    deserialize_transcript,
    group_segments,
    join_words,
    serialize_transcript,
)
from voxskim.speech.voice import SAMPLE_RATE, Turn


class FakeRecognizer:
    """Each run of one nonzero sample value is a word. Negative values are German."""

    name, digest = "fake", "0"

    def __init__(self):
        self.input_durations, self.live_encodings, self.max_live_count = [], weakref.WeakSet(), 0

    def encode_audio(self, waveform, input_seconds):
        assert len(waveform) <= input_seconds * SAMPLE_RATE
        self.input_durations.append(input_seconds)
        encoded = EncodedAudio(np.round(waveform[::80] * 32768), len(waveform) / SAMPLE_RATE)
        self.live_encodings.add(encoded)
        self.max_live_count = max(self.max_live_count, len(self.live_encodings))
        return encoded

    def detect_language(self, encoded):
        return {"de": 1.0, "en": 0.0} if encoded.states.min() < 0 else {"de": 0.0, "en": 1.0}

    def decode_batch(self, batch, languages):
        return [self.decode_item(encoded) for encoded in batch]

    def decode_item(self, encoded):
        words, start = [], 0.0
        for value, run in groupby(encoded.states.astype(int).tolist()):
            end = start + len(list(run)) / 100
            if value:
                words.append(RecognizedWord(start, end, str(value), 0.9))
            start = end
        return Hypothesis(words, 0.0, is_truncated=False)


def build_voice(*intervals, channel=0):
    return SimpleNamespace(turns=[Turn(*interval) for interval in intervals], channel=channel)


def build_counting_audio(seconds):
    """Return one channel whose word N lasts from second N - 1 to second N."""
    return np.repeat(np.arange(1, seconds + 1, dtype=np.int16), SAMPLE_RATE)[None]


def build_hypothesis(text, seconds_per_word=0.3, probability=0.9, no_speech_probability=0.0):
    words = [
        RecognizedWord(index * seconds_per_word, (index + 1) * seconds_per_word, word, probability)
        for index, word in enumerate(text.split())
    ]
    return Hypothesis(words, no_speech_probability, is_truncated=False)


def test_words_get_recording_times_voices_and_languages_from_one_encoder_pass():
    samples = build_counting_audio(24)
    samples[:, 6 * SAMPLE_RATE : 12 * SAMPLE_RATE] *= -1
    voices = [build_voice((0, 6), (12, 24)), build_voice((6, 12)), build_voice()]
    transcript = transcribe_recording(samples, voices, recognizer := FakeRecognizer())
    assert [abs(int(word.text)) for word in transcript.words] == list(range(1, 25))
    assert [word.start for word in transcript.words] == pytest.approx(range(24), abs=0.02)
    assert [word.voice_index for word in transcript.words] == [0] * 6 + [1] * 6 + [0] * 12
    assert (transcript.languages, transcript.language) == (("en", "de", ""), "en")
    assert recognizer.input_durations == [20, 15]
    assert deserialize_transcript(serialize_transcript(transcript)) == transcript


def test_each_voice_is_read_from_its_channel_in_the_stated_language():
    samples = np.vstack([build_counting_audio(2), -build_counting_audio(2)])
    voices = [build_voice((0, 2)), build_voice((0, 2), channel=1)]
    transcript = transcribe_recording(samples, voices, FakeRecognizer(), "fr")
    assert [segment.text for segment in group_segments(transcript.words)] == ["-1 -2", "1 2"]
    assert transcript.languages == ("fr", "fr")


def test_word_in_overlapping_turns_appears_once():
    voices = [build_voice((0, 3)), build_voice((2, 5))]
    transcript = transcribe_recording(build_counting_audio(5), voices, FakeRecognizer())
    assert [word.text for word in transcript.words] == list("12345")


def test_recording_without_voices_runs_no_model():
    transcript = transcribe_recording(build_counting_audio(1), [], recognizer := FakeRecognizer())
    assert (transcript.words, transcript.language, recognizer.input_durations) == ((), "", [])


def test_long_recording_holds_bounded_number_of_encodings():
    voices = [build_voice((0, 900)), build_voice((900, 1800))]
    transcript = transcribe_recording(
        build_counting_audio(1800), voices, recognizer := FakeRecognizer()
    )
    assert len({word.text for word in transcript.words}) == 1800
    assert recognizer.max_live_count <= 2 * MAX_BATCH_SIZE + len(voices)


@pytest.mark.parametrize("failure", ["loop", "omission"])
@pytest.mark.parametrize(("seconds", "expected_inputs"), [(6, [15, 30]), (12, [15, 15, 15])])
def test_failed_window_is_decoded_again(failure, seconds, expected_inputs):
    class FailingRecognizer(FakeRecognizer):
        def decode_item(self, encoded):
            if len(self.input_durations) > 1:
                return super().decode_item(encoded)
            return build_hypothesis("1 " * (40 if failure == "loop" else 1), 0.1)

    voices, recognizer = [build_voice((0, seconds))], FailingRecognizer()
    transcript = transcribe_recording(build_counting_audio(seconds), voices, recognizer)
    assert {int(word.text) for word in transcript.words} == set(range(1, seconds + 1))
    assert recognizer.input_durations == expected_inputs


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(0, 3), st.floats(0.01, 40)), min_size=1, max_size=8))
def test_windows_fit_the_model_and_cover_every_turn(gaps_and_durations):
    bounds = np.cumsum(gaps_and_durations).reshape(-1, 2).tolist()
    samples = np.zeros((1, int(bounds[-1][1] + 1) * SAMPLE_RATE), np.int16)
    windows = build_windows(samples, [build_voice(*bounds)])
    assert max(window.duration for window in windows) < MAX_INPUT_SECONDS - 1
    speech = [clip.speech for window in windows for clip in window.clips]
    for time in np.linspace(*np.transpose(bounds), 20).ravel():
        assert any(turn.start <= time <= turn.end for turn in speech)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("well " + "thank you. " * 20 + "bye", "well thank you. bye"),
        ("I am at the door " * 4, "I am at the door"),
        ("so " + "ha" * 60, "so"),
        ("no, no, no, no, no", "no, no, no, no, no"),
        ("hello is anyone there " * 3, ("hello is anyone there " * 3).strip()),
    ],
)
def test_loop_is_removed_and_natural_repetition_is_kept(text, expected):
    hypothesis = build_hypothesis(text)
    assert " ".join(word.text for word in filter_words(hypothesis)) == expected
    assert has_decoding_failure(hypothesis, hypothesis.words[-1].end) == (expected != text.strip())


def test_words_without_aligned_audio_are_removed():
    spoken = build_hypothesis("see you tomorrow").words
    invented = [RecognizedWord(0.9, 0.9, text, 0.9) for text in ("thanks", "for", "watching")]
    assert filter_words(Hypothesis([*spoken, *invented], 0.0, is_truncated=False)) == spoken


def test_improbable_words_are_removed_only_without_speech():
    hypothesis = build_hypothesis("Thank you.", probability=0.4, no_speech_probability=0.9)
    assert filter_words(hypothesis) == []
    assert not has_decoding_failure(hypothesis, 20)
    assert len(filter_words(build_hypothesis("Thank you.", probability=0.4))) == 2


@pytest.mark.parametrize(
    ("german_probability", "seconds", "expected"),
    [(0.9, 1, "en"), (0.6, 20, "en"), (0.99, 8, "de")],
)
def test_weak_language_evidence_follows_other_voices(german_probability, seconds, expected):
    voice = {"de": german_probability, "en": 1 - german_probability}
    languages = choose_languages([{"de": 0.001, "en": 0.999}, voice], [20, seconds])
    assert languages == ["en", expected]


def test_segments_end_at_sentences_and_pauses():
    starts_and_texts = [(0, "Ask"), (1, "Mr."), (2, "Lee."), (3, "He"), (9, "knows")]
    words = [Word(start, start + 1, text, 1.0, 0) for start, text in starts_and_texts]
    assert [segment.text for segment in group_segments(words)] == ["Ask Mr. Lee.", "He", "knows"]
    assert join_words(["我们", "明天", "见。", "OK", "네", "네"]) == "我们明天见。 OK 네 네"
