import numpy as np
import pytest
from tests.builders import make_speech

from voxskim.engines.registry import load_engine
from voxskim.speech.arrays import add_key_prefix, pack_arrays
from voxskim.speech.scoring.separation import measure_separation
from voxskim.speech.scoring.statistics import compute_case_statistics
from voxskim.speech.stages.analyze import analyze_clip
from voxskim.speech.stages.decide import (
    AnalystDecision,
    compute_label_threshold,
    decide_labels,
    decide_possible_matches,
)
from voxskim.speech.stages.enroll import build_speaker_model
from voxskim.speech.stages.link import link_voices
from voxskim.speech.stages.score import compute_llr_corrections
from voxskim.speech.voice import Voiceprint, pool_voiceprints


def test_best_speaker_above_threshold_is_proposed(neural):
    assert decide_labels([{"a": 6, "b": 9}, {"a": 1}, {}], 2, engine=neural) == ["b", None, None]


def test_label_threshold_rises_with_speaker_count(neural, classic):
    thresholds = [compute_label_threshold(count, neural) for count in (0, 5, 200)]
    assert 0 < thresholds[0] <= thresholds[1] < 4 < thresholds[2]
    labels = [decide_labels([{"a": 4}], count, engine=neural) for count in (5, 200)]
    assert labels == [["a"], [None]]
    assert compute_label_threshold(200) <= thresholds[2] < compute_label_threshold(200, classic)


def test_analyst_decisions_override_scores(neural):
    decisions = [AnalystDecision(confirmed="c"), AnalystDecision(rejected=frozenset("b"))]
    assert decide_labels([{"a": 6, "b": 9}] * 2, 3, decisions, engine=neural) == ["c", "a"]


def test_unadapted_method_does_not_name_a_voice_that_resembles_every_speaker():
    llrs = [{"a": 7, "b": -1, "c": 0.5}, {"a": 7, "b": 6, "c": 6}]
    assert decide_labels(llrs, 3, engine=load_engine("classic", "gmm")) == ["a", None]


def test_possible_matches_are_the_best_unrejected_speakers_of_an_unlabelled_voice():
    llrs = {"a": 1.2, "b": 2.0, "c": -3.0, "d": 1.5, "e": 1.1}
    assert decide_possible_matches(llrs, None) == ["b", "d", "a"]
    assert decide_possible_matches(llrs, None, AnalystDecision(rejected=frozenset("bde"))) == ["a"]
    assert decide_possible_matches(llrs, "b") == []


def test_format_1_file_keeps_its_scores_and_threshold(classic):
    arrays = {
        **classic.fitted_parameters,
        **add_key_prefix("backend", classic.merge_backend.to_arrays()),
        "format": np.array(1),
    }
    engine = load_engine("classic", fitted_bytes=pack_arrays(arrays))
    statistics = compute_case_statistics(list_cohort(classic), [], engine.backend)
    assert classic.is_adaptive and not engine.is_adaptive
    assert engine.adapt_to_case(statistics).backend is engine.backend
    assert compute_label_threshold(30, engine) == pytest.approx(2.8, abs=0.01)


@pytest.mark.parametrize("method", ["embedding", "fusion", "gmm"])
def test_corrected_llrs_equal_those_of_the_adapted_engine(method):
    engine = load_engine("classic", method)
    voices = [analyze_clip(make_speech(name), engine) for name in ("core-en", "core-it")]
    speakers = [build_speaker_model(voices[:1], engine)]
    adapted = engine.adapt_to_case(compute_case_statistics(list_cohort(engine), [], engine.backend))
    corrections = compute_llr_corrections(
        [voice.voiceprint for voice in voices], [speakers[0].voiceprint], engine, adapted
    )
    assert corrections.any() == (method != "gmm")
    assert engine.method.score_voices(voices, speakers) + corrections == pytest.approx(
        adapted.method.score_voices(voices, speakers), abs=1e-3
    )


def test_separation_counts_different_people_who_score_as_one(neural):
    people = list_cohort(neural)[::4]
    assert measure_separation(people[:2], [], neural) is None
    assert measure_separation(people, [], neural).grade == "good"
    separation = measure_separation(people[:1] * 5, [people[:1] * 2], neural)
    assert (separation.confused_pair_count, separation.grade) == (11, "poor")


def list_cohort(engine):
    return [Voiceprint(vector, 10, 20) for vector in engine.merge_backend.cohort]


def test_voice_links_to_its_matching_group_or_none(neural):
    def project_clips(*clips):
        return neural.backend.project_voiceprints(
            [analyze_clip(clip, neural).voiceprint for clip in clips]
        )

    groups = project_clips(make_speech("core-it"), make_speech("core-en")[:, :32_000])
    voices = project_clips(make_speech("core-en")[:, 32_000:], make_speech("core-ru"))
    assert link_voices(voices, groups, neural.backend) == [1, None]
    assert link_voices(voices, groups[:0], neural.backend) == [None, None]


def test_voiceprint_pooling_is_associative():
    rng = np.random.default_rng(0)
    parts = [Voiceprint(rng.normal(size=8), seconds, 10 + seconds) for seconds in (1, 5, 9)]
    stepwise = pool_voiceprints([pool_voiceprints(parts[:2]), parts[2]])
    assert stepwise.to_array() == pytest.approx(pool_voiceprints(parts).to_array(), abs=1e-5)
    assert (stepwise.speech_seconds, stepwise.voice_count) == (15, 3)
