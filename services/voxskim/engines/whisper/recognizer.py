"""A `Recognizer` that runs Whisper with greedy decoding."""

import math
import os
import string
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

# Read on import. Without it, the attention matrices are mapped and unmapped in every layer.
os.environ.setdefault("CT2_CPU_ALLOCATOR_CACHE_MB", "512")

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from voxskim.engines.whisper.conversion import TOKENIZER_FILENAME
from voxskim.engines.whisper.features import (
    ENCODER_FRAME_RATE,
    FRAME_RATE,
    compute_log_mel,
    normalize_level,
)
from voxskim.engines.whisper.models import PreparedModel
from voxskim.engines.whisper.words import group_words
from voxskim.errors import UsageError
from voxskim.speech.arrays import Floats
from voxskim.speech.recognition.recognizer import EncodedAudio, Hypothesis, RecognizedWord
from voxskim.speech.voice import SAMPLE_RATE, Seconds

DEVICES = "cpu", "cuda"

_DIGIT_PROMPT = "4710"  # sets the format: numerals, separated by commas
_MAX_TOKENS = 224  # half of the decoder's context
_MIN_TOKENS = 24
_MAX_TOKENS_PER_SECOND = 20  # scripts that need several tokens per character come near this


def validate_device(device: str) -> None:
    if device not in DEVICES:
        raise UsageError(f"The device {device!r} is not one of {', '.join(DEVICES)}.")
    if device == "cuda" and not ctranslate2.get_cuda_device_count():
        raise UsageError("The device is 'cuda', but CTranslate2 finds no NVIDIA GPU.")


@lru_cache(maxsize=1)
def load_recognizer(model: PreparedModel, device: str, thread_count: int) -> WhisperRecognizer:
    return WhisperRecognizer(model, device, thread_count)


class WhisperRecognizer:
    def __init__(self, model: PreparedModel, device: str = "cpu", thread_count: int = 1) -> None:
        validate_device(device)
        self.name, self.digest = model.name, model.digest
        try:
            self._model = ctranslate2.models.Whisper(
                str(model.directory), device, compute_type="auto", intra_threads=thread_count
            )
        except RuntimeError as error:
            raise UsageError(f"The model in {model.directory} cannot be loaded: {error}") from None
        self._tokenizer = Tokenizer.from_file(model.directory / TOKENIZER_FILENAME).compile()
        self._end_token_id = self._get_token_id("endoftext")

    def encode_audio(self, waveform: Floats, input_seconds: Seconds) -> EncodedAudio:
        features = compute_log_mel(
            normalize_level(waveform), round(input_seconds * FRAME_RATE), self._model.n_mels
        )
        states = self._model.encode(_create_view([features]), to_cpu=True)
        return EncodedAudio(
            np.array(states.to(ctranslate2.DataType.float32))[0], len(waveform) / SAMPLE_RATE
        )

    def detect_language(self, encoded: EncodedAudio) -> Mapping[str, float]:
        if not self._model.is_multilingual:
            return {"en": 1.0}
        (probabilities,) = self._model.detect_language(_create_view([encoded.states]))
        return {token.strip("<|>"): probability for token, probability in probabilities}

    def decode_batch(
        self, batch: Sequence[EncodedAudio], languages: Sequence[str]
    ) -> list[Hypothesis]:
        prompts = [self._build_prompt(language) for language in languages]
        longest_seconds = max(encoded.audio_seconds for encoded in batch)
        token_limit = min(
            _MIN_TOKENS + math.ceil(longest_seconds * _MAX_TOKENS_PER_SECOND), _MAX_TOKENS
        )
        results = self._model.generate(
            _create_view([encoded.states for encoded in batch]),
            [[*prompt, self._get_token_id("notimestamps")] for prompt in prompts],
            beam_size=1,
            max_length=2 * token_limit,  # CTranslate2 reserves half for the prompt
            return_no_speech_prob=True,
        )
        return [
            Hypothesis(
                self._align_words(encoded, prompt, result.sequences_ids[0]),
                result.no_speech_prob,
                is_truncated=len(result.sequences_ids[0]) >= token_limit,
            )
            for encoded, prompt, result in zip(batch, prompts, results, strict=True)
        ]

    def decode_digits(self, encoded: EncodedAudio, language: str, max_count: int) -> str:
        """Return the most probable digits, with all other words excluded."""
        digit_by_id = self._digit_by_token_id
        comma_id = self._get_text_token_id(",")
        allowed_ids = {*digit_by_id, comma_id, self._get_text_token_id("."), self._end_token_id}
        id_by_digit = {digit: token_id for token_id, digit in digit_by_id.items()}
        prompt = [
            self._get_token_id("startofprev"),
            *(token_id for digit in _DIGIT_PROMPT for token_id in (id_by_digit[digit], comma_id)),
            *self._build_prompt(language),
            self._get_token_id("notimestamps"),
        ]
        (result,) = self._model.generate(
            _create_view([encoded.states]),
            [prompt],
            beam_size=1,
            max_length=4 * max_count,  # two tokens per digit, and half is reserved for the prompt
            suppress_tokens=list(set(range(self._get_token_id("notimestamps"))) - allowed_ids),
        )
        digits = "".join(digit_by_id.get(token_id, "") for token_id in result.sequences_ids[0])
        return digits[:max_count]

    @cached_property
    def _digit_by_token_id(self) -> dict[int, str]:
        """The tokenizer writes a leading space as "Ġ"."""
        return {self._get_text_token_id(f"Ġ{digit}"): digit for digit in string.digits}

    def _align_words(
        self, encoded: EncodedAudio, prompt: list[int], token_ids: list[int]
    ) -> list[RecognizedWord]:
        """Time the tokens by dynamic time warping of the decoder's cross-attention."""
        if not (text_ids := [token_id for token_id in token_ids if token_id < self._end_token_id]):
            return []
        (result,) = self._model.align(
            _create_view([encoded.states]),
            prompt,
            [text_ids],
            math.ceil(encoded.audio_seconds * FRAME_RATE),
        )
        token_indices, frame_indices = np.array(result.alignments).T
        first_steps = np.searchsorted(token_indices, np.arange(len(text_ids) + 1))
        frames = frame_indices[np.minimum(first_steps, len(frame_indices) - 1)]
        return group_words(
            text_ids,
            (frames / ENCODER_FRAME_RATE).tolist(),
            result.text_token_probs,
            self._tokenizer.decode,
        )

    def _build_prompt(self, language: str) -> list[int]:
        start_id = self._get_token_id("startoftranscript")
        language_id = self._tokenizer.token_to_id(f"<|{language}|>")
        if self._model.is_multilingual and language_id is not None:
            return [start_id, language_id, self._get_token_id("transcribe")]
        if language != "en":
            raise UsageError(f"The model {self.name} does not support the language {language!r}.")
        return [start_id]

    def _get_token_id(self, name: str) -> int:
        return self._get_text_token_id(f"<|{name}|>")

    def _get_text_token_id(self, token: str) -> int:
        token_id = self._tokenizer.token_to_id(token)
        if token_id is None:
            raise UsageError(f"The tokenizer of the model {self.name} has no token {token}.")
        return token_id


def _create_view(arrays: Sequence[Floats]) -> Any:
    """Return `arrays` as one batch. The view keeps a reference to the stacked array."""
    return ctranslate2.StorageView.from_array(np.ascontiguousarray(arrays, np.float32))
