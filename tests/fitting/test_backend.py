from dataclasses import replace

import numpy as np
import pytest

from voxskim.fitting.engine.backend import LabeledVoiceprint
from voxskim.fitting.engine.case_calibration import (
    build_calibrated_folds,
    build_case_folds,
    fit_adaptive_backend,
)
from voxskim.fitting.engine.fit import assign_populations
from voxskim.fitting.engine.reference_trials import sample_reference_trials
from voxskim.speech.arrays import l2_normalize
from voxskim.speech.scoring.statistics import CaseStatistics, compute_case_statistics
from voxskim.speech.voice import Voiceprint

EMBEDDING_SIZE = 64


def sample_population(axis_index, speaker_count, rng):
    """Return three sessions per speaker. The speakers' means scatter around one axis."""
    speaker_means = 0.6 * np.eye(EMBEDDING_SIZE)[axis_index] + 0.7 * l2_normalize(
        rng.normal(size=(speaker_count, EMBEDDING_SIZE))
    )
    return [
        LabeledVoiceprint(
            speaker,
            session,
            Voiceprint(
                l2_normalize(mean + 0.7 * l2_normalize(rng.normal(size=EMBEDDING_SIZE))), 10, 20
            ),
        )
        for speaker, mean in enumerate(speaker_means)
        for session in range(3)
    ]


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    return [
        replace(example, speaker=40 * axis_index + example.speaker)
        for axis_index in range(3)
        for example in sample_population(axis_index, 40, rng)
    ]


@pytest.fixture(scope="module")
def folds(examples):
    return build_calibrated_folds(examples, {index: str(index // 40) for index in range(120)})


@pytest.fixture(scope="module")
def backend(examples, folds):
    return fit_adaptive_backend(examples, folds, 0.03)


@pytest.fixture(scope="module")
def sessions():
    """Three sessions of 260 people of an unseen population, as one list per session."""
    examples = sample_population(9, 260, np.random.default_rng(1))
    return [[example.voiceprint for example in examples[session::3]] for session in range(3)]


def score_case(backend, speakers, voices, probes):
    statistics = compute_case_statistics(speakers, [[voice] for voice in voices], backend)
    adapted = backend.adapt_to_people(statistics.people)
    return adapted.compute_llrs(
        adapted.project_voiceprints(probes), adapted.project_voiceprints(speakers)
    )


@pytest.mark.parametrize(("speaker_count", "voice_count"), [(1, 60), (30, 2), (30, 60), (200, 260)])
def test_unseen_population_is_not_evidence_of_same_speaker(
    backend, sessions, speaker_count, voice_count
):
    llrs = score_case(backend, sessions[0][:speaker_count], sessions[1][:voice_count], sessions[2])
    threshold = max(np.log(speaker_count) + backend.label_offset, 2.5)
    assert np.mean(llrs[speaker_count:].max(axis=1) >= threshold) <= 0.1
    assert np.median(llrs[speaker_count:]) < -2 and np.median(np.diag(llrs)) > 1


def test_person_in_every_call_counts_once(backend, sessions):
    speakers, others = sessions[0][:10], sessions[1][10:30]
    llrs = [
        score_case(backend, speakers, others + [sessions[1][0]] * call_count, sessions[2])
        for call_count in (1, 200)
    ]
    assert llrs[0] == pytest.approx(llrs[1], abs=1e-4)


def test_statistics_do_not_depend_on_order_or_on_earlier_adaptation(backend, sessions):
    speakers, recordings = sessions[0][:3], [[voice] for voice in sessions[1][:40]]
    statistics = compute_case_statistics(speakers, recordings, backend)
    adapted = backend.adapt_to_people(CaseStatistics.from_bytes(statistics.to_bytes()).people)
    reordered = compute_case_statistics(speakers[::-1], recordings[::-1], adapted)
    assert statistics.person_count > 3 and reordered.to_bytes() == statistics.to_bytes()


def test_one_speaker_and_one_voice_change_no_score(backend, sessions):
    speakers, voices = sessions[0][:1], sessions[1][:1]
    unadapted = backend.compute_llrs(*map(backend.project_voiceprints, (voices, speakers)))
    assert score_case(backend, speakers, voices, voices) == pytest.approx(unadapted)


def test_populations_come_from_name_prefixes():
    names = [*(f"de{index:02}" for index in range(10)), "fr01", "ann"]
    assert assign_populations(names) == ["de"] * 10 + ["", ""]


def test_speakers_without_a_population_are_fitted_on_but_never_scored(examples):
    populations = {index: str(index // 40) for index in range(80)}
    folds = build_case_folds(examples, lambda training: {e.speaker for e in training}, populations)
    assert [fold.backend for fold in folds] == [{*range(40, 120)}, {*range(40), *range(80, 120)}]
    vectors = np.concatenate([case.voices[:, :-3] for fold in folds for case in fold.cases])
    omitted = np.array([e.voiceprint.vector for e in examples if e.speaker not in populations])
    assert (vectors @ omitted.T).max() < 0.99


def test_reference_trials_hold_llr_class_and_durations(folds):
    llrs, is_target, speaker_seconds, voice_seconds = sample_reference_trials(folds).T
    assert np.median(llrs[is_target == 0]) < 0 < np.median(llrs[is_target == 1])
    assert set(voice_seconds) == {10} and speaker_seconds.min() == 10
