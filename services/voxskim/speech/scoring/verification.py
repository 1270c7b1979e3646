"""LLR thresholds for accepting a claimed identity."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import NormalDist

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.adaptive_backend import AdaptiveBackend
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.thresholds import compute_speaker_threshold
from voxskim.speech.voice import Voiceprint, pool_voiceprints

_MEASURED_FALSE_ACCEPTANCE_RATES = (0.05, 0.01, 0.001)
_MIN_CHALLENGE_OFFSET, _MAX_CHALLENGE_OFFSET = 0.75, 1.5  # docs/telephony.md has their error rates


def compute_threshold_for_far(
    false_acceptance: float, engine: Engine, is_challenge: bool = False
) -> float:
    """Return the LLR bound minus the margin that was measured on held-out back-end trials."""
    margin = float(engine.backend.slack) if engine.uses_backend_scores else 0
    offset = _compute_challenge_offset(engine.backend) if is_challenge else 0
    return max(compute_llr_bound_for_far(false_acceptance) - margin, 0) + offset


def _compute_challenge_offset(backend: Backend) -> float:
    """People who say the same ten words score alike, less so once `backend` has adapted."""
    person_count = len(backend.people) if isinstance(backend, AdaptiveBackend) else 0
    return max(_MAX_CHALLENGE_OFFSET / max(person_count / 2, 1), _MIN_CHALLENGE_OFFSET)


def measure_threshold_margin(impostor_llrs: Floats) -> float:
    """Return how far the bound can be lowered before `impostor_llrs` exceed a measured rate."""
    margins = [
        compute_llr_bound_for_far(rate) - np.quantile(impostor_llrs, 1 - rate)
        for rate in _MEASURED_FALSE_ACCEPTANCE_RATES
    ]
    return max(float(min(margins)), 0)


def compute_llr_bound_for_far(false_acceptance: float) -> float:
    """Return the LLR that at most the fraction `false_acceptance` of impostors reach.

    Calibrated, normally distributed impostor LLRs have mean -m and variance 2m, where m grows with
    the speech duration. A threshold t lies (t + m) / sqrt(2m) standard deviations above that mean.
    The minimum over m is sqrt(2t), at m = t, so the bound holds for any duration.
    """
    return NormalDist().inv_cdf(false_acceptance) ** 2 / 2


def compute_enrollment_threshold(
    chunks: Sequence[Voiceprint], probes: Sequence[Voiceprint], backend: Backend
) -> float:
    """Apply `compute_speaker_threshold` to two or more chunks of a speaker's enrollment.

    `probes[i]` has the speech of `chunks[i]`, and is a genuine trial against the other chunks. The
    impostors are the vectors of `backend.cohort`, with the durations and SNRs of `probes`. The
    result is at least 0, so evidence against the speaker is never accepted.
    """
    leave_one_out_models = backend.project_voiceprints(
        [pool_voiceprints([*chunks[:i], *chunks[i + 1 :]]) for i in range(len(chunks))]
    )
    genuine_llrs = np.diag(
        backend.compute_llrs(backend.project_voiceprints(probes), leave_one_out_models)
    )
    impostors = [
        replace(probe, vector=vector)
        for vector, probe in zip(backend.cohort, cycle(probes), strict=False)
    ]
    speaker_model = backend.project_voiceprints([pool_voiceprints(chunks)])
    impostor_llrs = backend.compute_llrs(backend.project_voiceprints(impostors), speaker_model)
    return max(compute_speaker_threshold(genuine_llrs, impostor_llrs), 0.0)
