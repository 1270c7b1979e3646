"""voxskim labels who speaks when in calls. Start with `skim`, `transcribe` or `compare`."""

from typing import TYPE_CHECKING

from voxskim.errors import ModelsUnavailableError, UsageError, VoxskimError

if TYPE_CHECKING:
    from voxskim.comparison.results import Comparison
    from voxskim.local.api import Skimmer, score, skim
    from voxskim.local.comparison import compare
    from voxskim.local.results import (
        Failure,
        LabelledVoice,
        Probe,
        Progress,
        Recording,
        ScoreResult,
        SkimResult,
        Speaker,
    )
    from voxskim.local.transcription import TranscribedRecording, TranscribeResult, transcribe

__all__ = [
    "Comparison",
    "Failure",
    "LabelledVoice",
    "ModelsUnavailableError",
    "Probe",
    "Progress",
    "Recording",
    "ScoreResult",
    "SkimResult",
    "Skimmer",
    "Speaker",
    "TranscribeResult",
    "TranscribedRecording",
    "UsageError",
    "VoxskimError",
    "compare",
    "score",
    "skim",
    "transcribe",
]
_MODULES = {
    **dict.fromkeys(["Skimmer", "score", "skim"], "local.api"),
    **dict.fromkeys(
        ["TranscribeResult", "TranscribedRecording", "transcribe"], "local.transcription"
    ),
    "Comparison": "comparison.results",
    "compare": "local.comparison",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name):
        """Import on first use: every command and service starts by importing this package."""
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"voxskim.{_MODULES.get(name, 'local.results')}"), name)

    def __dir__():
        return __all__
