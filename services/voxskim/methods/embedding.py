"""The default method: the engine's voiceprints, compared by its back end."""

from collections.abc import Sequence
from dataclasses import dataclass

from voxskim.speech.arrays import Arrays, Floats
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.voice import SpeakerModel, Voice


@dataclass(frozen=True)
class EmbeddingMethod:
    backend: Backend
    needs_features: bool = False
    backend_weight: float = 1.0

    def replace_backend(self, backend: Backend) -> EmbeddingMethod:
        return EmbeddingMethod(backend)

    def extract_features(self, speech: Floats) -> Arrays:
        return {}

    def train_speaker(self, voices: Sequence[Voice]) -> Arrays:
        return {}

    def score_voices(self, voices: Sequence[Voice], speakers: Sequence[SpeakerModel]) -> Floats:
        return self.backend.compute_llrs(
            self.backend.project_voiceprints([voice.voiceprint for voice in voices]),
            self.backend.project_voiceprints([speaker.voiceprint for speaker in speakers]),
        )
