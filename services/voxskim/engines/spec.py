"""The definition of an engine."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from voxskim.engines.model_store import ModelFile, locate_model
from voxskim.speech.arrays import Arrays
from voxskim.speech.components import EngineComponents

# The section of a fitted file that `build_components` receives.
COMPONENTS_SECTION = "frontend"


@dataclass(frozen=True)
class EngineSpec:
    name: str  # also the stem of its file in `fitted/`
    build_components: Callable[[Arrays], EngineComponents]  # must not open any model file
    # `Diarizer.evidence` for a new fit; tuned on simulated calls between held-out speakers
    segment_evidence_weight: float
    # The same for `Engine.coarse_diarizer`. None if the encoder is too fast to need one.
    coarse_evidence_weight: float | None = None
    diarization_models: tuple[ModelFile, ...] = ()  # files that the speaker embedder does not use
    embedder_models: tuple[ModelFile, ...] = ()  # files that determine voiceprints

    @property
    def model_files(self) -> tuple[ModelFile, ...]:
        return self.diarization_models + self.embedder_models

    def locate_models(self) -> None:
        """Verify or download `model_files`. Raise `ModelsUnavailableError` if one is missing."""
        for model in self.model_files:
            locate_model(model)

    def compute_digest(self, component_parameters: Arrays) -> str:
        """Return the SHA-256 that identifies the embedding space of the voiceprints."""
        digest = hashlib.sha256("".join(model.sha256 for model in self.embedder_models).encode())
        for key in sorted(component_parameters):
            digest.update(key.encode() + component_parameters[key].tobytes())
        return digest.hexdigest()
