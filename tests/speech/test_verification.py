from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from tests.builders import load_sample_audio

from voxskim.engines.registry import load_engine
from voxskim.speech.scoring.statistics import CaseStatistics
from voxskim.speech.scoring.verification import (
    compute_enrollment_threshold,
    compute_llr_bound_for_far,
    compute_threshold_for_far,
    measure_threshold_margin,
)
from voxskim.speech.stages.analyze import analyze_clip
from voxskim.speech.voice import pool_voiceprints


@pytest.mark.parametrize("rate", [0.1, 0.01, 1e-4])
def test_llr_bound_gives_the_far_at_worst_case_separation(rate):
    threshold = compute_llr_bound_for_far(rate)
    means = np.geomspace(0.05, 100, 2000)
    rates = [1 - NormalDist(-mean, np.sqrt(2 * mean)).cdf(threshold) for mean in means]
    assert max(rates) == pytest.approx(rate, rel=1e-3)


@pytest.mark.parametrize(("spread", "lowered"), [(2.0, True), (3.5, False)])
def test_threshold_margin_is_limited_by_impostor_llrs(classic, spread, lowered):
    fitting_llrs, held_out_llrs = np.random.default_rng(0).normal(-4, spread, (2, 200_000))
    backend = replace(classic.backend, slack=np.array(measure_threshold_margin(fitting_llrs)))
    threshold = compute_threshold_for_far(0.01, replace(classic, backend=backend))
    assert (
        (threshold < compute_llr_bound_for_far(0.01))
        == lowered
        == (np.mean(held_out_llrs >= threshold) <= 0.01)
    )
    other = replace(load_engine("classic", "gmm"), backend=backend)
    assert compute_threshold_for_far(0.01, other) == compute_llr_bound_for_far(0.01)


def test_challenge_threshold_is_higher_and_falls_as_a_case_grows(classic):
    people = np.zeros((30, len(classic.backend.mean) + 3), np.float32)
    thresholds = [
        compute_threshold_for_far(0.01, classic.adapt_to_case(CaseStatistics(people[:count])), True)
        for count in (1, 3, 30)
    ]
    assert thresholds[0] > thresholds[1] > thresholds[2] > compute_threshold_for_far(0.01, classic)


def test_enrollment_threshold_is_between_zero_and_genuine_score(classic):
    def compute_chunk_voiceprints(voice):
        clips = np.array_split(load_sample_audio(f"speakers/{voice}/first.mp3"), 4, axis=1)
        return [analyze_clip(clip, classic).voiceprint for clip in clips]

    backend, chunks = classic.backend, compute_chunk_voiceprints("core-fr")
    genuine_llr = backend.compute_llrs(
        backend.project_voiceprints(chunks[:1]),
        backend.project_voiceprints([pool_voiceprints(chunks[1:])]),
    )
    assert 0 <= compute_enrollment_threshold(chunks, chunks, backend) < genuine_llr.item()
    opposite = [replace(chunk, vector=2 * backend.mean - chunk.vector) for chunk in chunks]
    assert compute_enrollment_threshold(chunks, opposite, backend) == 0
