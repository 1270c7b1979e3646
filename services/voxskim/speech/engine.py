"""The models and parameters that the pipeline stages use."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from voxskim.speech.arrays import Arrays
from voxskim.speech.components import EngineComponents
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.vad import VoiceActivityDetector
from voxskim.speech.method import Method
from voxskim.speech.scoring.adaptive_backend import AdaptiveBackend
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.statistics import CaseStatistics


@dataclass(frozen=True, eq=False)
class Engine:
    name: str
    digest: str  # covers all that determines a voiceprint; different digests are never compared
    components: EngineComponents
    model_locator: Callable[[], None]
    detector: VoiceActivityDetector
    diarizer: Diarizer
    coarse_diarizer: Diarizer | None  # groups segments for the encoder, so that one pass is enough
    merge_backend: Backend  # calibrated for two voices of one recording
    backend: Backend  # calibrated for voices of different recordings
    method_name: str
    method: Method
    uses_backend_scores: bool  # whether `method` returns the LLRs of `backend` unchanged
    fitted_parameters: Arrays  # includes the method's parameters; a case stores a copy

    @property
    def is_adaptive(self) -> bool:
        """False for a fitted file of format 1, whose scores `adapt_to_case` leaves unchanged."""
        return isinstance(self.backend, AdaptiveBackend)

    def adapt_to_case(self, statistics: CaseStatistics) -> Engine:
        """Return this engine with `backend` and `method` adapted, in place of any earlier case."""
        backend = self.backend.adapt_to_people(statistics.people)
        return replace(self, backend=backend, method=self.method.replace_backend(backend))

    def prepare_models(self) -> None:
        """Verify the model files now instead of at first use, and download them if needed."""
        self.model_locator()
