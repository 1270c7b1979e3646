"""The interface of a speech recognition model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from voxskim.speech.arrays import Floats
from voxskim.speech.voice import Seconds

MAX_INPUT_SECONDS: Seconds = 30


@dataclass(frozen=True)
class RecognizedWord:
    start: Seconds  # from the start of the waveform
    end: Seconds
    text: str
    probability: float


@dataclass(frozen=True)
class Hypothesis:
    words: Sequence[RecognizedWord]
    no_speech_probability: float
    is_truncated: bool  # the decoder reached its token limit


@dataclass(frozen=True, eq=False)
class EncodedAudio:
    states: Floats  # the encoder's output, shaped (frames, dimensions)
    audio_seconds: Seconds  # without the padding


class Recognizer(Protocol):
    name: str
    digest: str

    def encode_audio(self, waveform: Floats, input_seconds: Seconds) -> EncodedAudio:
        """Encode `waveform`, at `SAMPLE_RATE` and padded with silence to `input_seconds`."""

    def detect_language(self, encoded: EncodedAudio) -> Mapping[str, float]:
        """Return the probability of each language code."""

    def decode_batch(
        self, batch: Sequence[EncodedAudio], languages: Sequence[str]
    ) -> list[Hypothesis]:
        """Decode each item in its language. All must have the same `input_seconds`."""
