"""The interface of a speaker modelling and scoring method."""

from collections.abc import Sequence
from typing import Protocol

from voxskim.speech.arrays import Arrays, Floats
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.voice import SpeakerModel, Voice


class Method(Protocol):
    @property
    def needs_features(self) -> bool:
        """Whether `score_voices` reads `Voice.features` in addition to the voiceprint."""

    @property
    def backend_weight(self) -> float:
        """The coefficient of the back end's LLR in the result of `score_voices`."""

    def replace_backend(self, backend: Backend) -> Method:
        """Return this method with `backend` wherever it compares voiceprints."""

    def extract_features(self, speech: Floats) -> Arrays:
        """Return `Voice.features`. `speech` is the concatenated turns at 8 kHz, in [-1, 1]."""

    def train_speaker(self, voices: Sequence[Voice]) -> Arrays:
        """Return `SpeakerModel.parameters` for the speaker of `voices`."""

    def score_voices(self, voices: Sequence[Voice], speakers: Sequence[SpeakerModel]) -> Floats:
        """Return calibrated natural-log likelihood ratios, shaped (voices, speakers)."""
