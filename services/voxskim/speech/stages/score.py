"""The `score` stage: from voices and speaker models to LLRs."""

from collections.abc import Sequence

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.voice import SpeakerModel, Voice, Voiceprint


def score_against_speakers(
    voices: Sequence[Voice], speakers: Sequence[SpeakerModel], engine: Engine
) -> list[Floats | None]:
    """Return each voice's LLR against every speaker, or None where it has too little speech."""
    scorable = [voice for voice in voices if voice.voiceprint.is_scorable]
    if scorable and speakers:
        rows = iter(engine.method.score_voices(scorable, speakers))
    else:
        rows = iter(np.zeros((len(scorable), 0)))
    return [next(rows) if voice.voiceprint.is_scorable else None for voice in voices]


def combine_clip_llrs(rows: Sequence[Floats | None]) -> Floats | None:
    """Return each speaker's highest LLR over the voices of a clip, or None if none was scored."""
    scored_rows = [row for row in rows if row is not None]
    return np.max(scored_rows, axis=0) if scored_rows else None


def compute_llr_corrections(
    voices: Sequence[Voiceprint], speakers: Sequence[Voiceprint], engine: Engine, adapted: Engine
) -> Floats:
    """Return what to add to the LLRs of `engine` to get those of `adapted`: (voices, speakers).

    Unlike scoring again, this needs no frame features.
    """
    if not voices or not speakers:
        return np.zeros((len(voices), len(speakers)), np.float32)
    before, after = (
        backend.compute_llrs(
            backend.project_voiceprints(voices), backend.project_voiceprints(speakers)
        )
        for backend in (engine.backend, adapted.backend)
    )
    return engine.method.backend_weight * (after - before)
