"""Two `DigitChecker`s on Whisper: a fitted one for English, and a general one."""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from voxskim.engines.whisper.features import ENCODER_FRAME_RATE
from voxskim.engines.whisper.files import DIGIT_MODEL
from voxskim.engines.whisper.models import prepare_model
from voxskim.engines.whisper.recognizer import WhisperRecognizer
from voxskim.speech.arrays import Arrays, Floats, unpack_arrays
from voxskim.speech.dsp.runs import compute_moving_average, find_runs
from voxskim.speech.recognition.ctc import compute_sequence_log_probability
from voxskim.speech.recognition.digits import DigitChecker, DigitMatch
from voxskim.speech.recognition.recognizer import MAX_INPUT_SECONDS, EncodedAudio
from voxskim.speech.voice import SAMPLE_RATE, Seconds, Turn

MIN_SEQUENCE_PROBABILITY = 0.02
"""Since the probabilities add up to 1, no audio matches more than 50 sequences."""

_FITTED_LANGUAGE = "en"
# Adjacent encoder frames are not independent evidence. Averaging them into longer steps, and this
# scale, calibrate the probability of a sequence.
_STEP_FRAMES, _STEP_RADIUS_FRAMES, _LOGIT_SCALE = 6, 4, 1.5
_DECODER_INPUT_SECONDS: Seconds = 10  # the decoder fails on shorter inputs


def get_digit_model(language: str, transcription_model: str) -> str:
    """Without a fitted layer, the smallest model rejects most correct answers."""
    return DIGIT_MODEL if language == _FITTED_LANGUAGE else transcription_model


def load_digit_checker(language: str, transcription_model: str) -> DigitChecker:
    if language == _FITTED_LANGUAGE:
        return load_ctc_checker()
    return DecoderDigitChecker(load_digit_recognizer(transcription_model), language)


@dataclass(frozen=True, eq=False)
class CtcDigitChecker:
    """Scores the expected sequence against all others, by a linear layer on the encoder."""

    recognizer: WhisperRecognizer
    head: Arrays

    def check_digits(self, waveform: Floats, digits: str) -> DigitMatch:
        log_posteriors = self.compute_log_posteriors(waveform)
        bounds = (
            find_runs(log_posteriors[:, -1] < math.log(0.5)) * _STEP_FRAMES / ENCODER_FRAME_RATE
        )
        return DigitMatch(
            is_probable_sequence(log_posteriors, digits),
            [Turn(start, end) for start, end in bounds.tolist()],
        )

    def compute_log_posteriors(self, waveform: Floats) -> Floats:
        """Return (steps, 11): the digits, then the blank."""
        states = _encode_audio(self.recognizer, waveform, min_input_seconds=1).states
        frame_logits = states @ self.head["weights"] + self.head["biases"]
        logits = (
            _LOGIT_SCALE * compute_moving_average(frame_logits, _STEP_RADIUS_FRAMES)[::_STEP_FRAMES]
        )
        log_posteriors: Floats = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return log_posteriors


@dataclass(frozen=True)
class DecoderDigitChecker:
    """Compares with the most probable digits. Numerals are the same tokens in every language."""

    recognizer: WhisperRecognizer
    language: str

    def check_digits(self, waveform: Floats, digits: str) -> DigitMatch:
        encoded = _encode_audio(self.recognizer, waveform, _DECODER_INPUT_SECONDS)
        decoded = self.recognizer.decode_digits(encoded, self.language, len(digits) + 1)
        # With a shortened input, Whisper often starts again instead of ending. A challenge repeats
        # no digit, so a repetition marks the end.
        is_match = decoded.startswith(digits) and set(decoded) == set(digits)
        return DigitMatch(is_match, [Turn(0, encoded.audio_seconds)])


def is_probable_sequence(log_posteriors: Floats, digits: str) -> bool:
    log_probability = compute_sequence_log_probability(log_posteriors, list(map(int, digits)))
    return log_probability >= math.log(MIN_SEQUENCE_PROBABILITY)


def _encode_audio(
    recognizer: WhisperRecognizer, waveform: Floats, min_input_seconds: Seconds
) -> EncodedAudio:
    waveform = waveform[: int(MAX_INPUT_SECONDS * SAMPLE_RATE)]
    input_seconds = max(math.ceil(len(waveform) / SAMPLE_RATE), min_input_seconds)
    return recognizer.encode_audio(waveform, input_seconds)


@cache
def load_ctc_checker() -> CtcDigitChecker:
    head = unpack_arrays((files("voxskim.engines") / "fitted" / "digits.npz").read_bytes())
    return CtcDigitChecker(load_digit_recognizer(), head)


@cache
def load_digit_recognizer(model: str = DIGIT_MODEL) -> WhisperRecognizer:
    return WhisperRecognizer(prepare_model(model))
