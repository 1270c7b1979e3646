"""Scores the calibration trials with the `embedding` method, so that it can be fused."""

import numpy as np

from voxskim.fitting.methods.corpus import CalibrationTrials
from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.stages.analyze import analyze_clip


def compute_embedding_llrs(trials: CalibrationTrials, engine: Engine) -> Floats:
    """Return each trial's LLR, which is zero if either side has too little speech."""
    enrollments = [_project_clip(voices[0], engine) for voices in trials.enrollments]
    llrs = []
    for samples, indices in zip(trials.probes, trials.enrollment_indices, strict=True):
        probe = _project_clip(samples, engine)
        for enrollment in (enrollments[index] for index in indices):
            if probe is None or enrollment is None:
                llrs.append(0.0)
            else:
                llrs.append(engine.backend.compute_llrs(probe, enrollment).item())
    return np.array(llrs, float)


def _project_clip(samples: Floats, engine: Engine) -> Floats | None:
    voice = analyze_clip((samples * 32767).astype(np.int16)[None], engine)
    if voice is None or not voice.voiceprint.is_scorable:
        return None
    return engine.backend.project_voiceprints([voice.voiceprint])
