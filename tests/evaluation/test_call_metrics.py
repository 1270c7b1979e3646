import pytest

from voxskim.evaluation.call_metrics import compute_call_metrics, score_call
from voxskim.local.results import LabelledVoice
from voxskim.speech.voice import Turn

ENROLLED = {"ann", "bob"}


def make_scored_call(reference, *voices, enrolled=ENROLLED):
    """Score a call in which each person and each voice has one turn."""
    labelled = [
        LabelledVoice(
            "speaker" if label in enrolled else label.rpartition("-")[0],
            label,
            (Turn(start, end),),
            0,
            {label: 9.0},
        )
        for label, start, end in voices
    ]
    turns = {person: [Turn(*times)] for person, times in reference.items()}
    return score_call("call", 30, turns, labelled, enrolled)


def compute_metric_values(*calls, enrolled=ENROLLED):
    return {
        key: estimate.value for key, estimate in compute_call_metrics(calls, enrolled, 0).items()
    }


def test_der_components_exclude_the_collar():
    # Each reference turn has 10 s that are scored.
    reference = {"ann": (0, 10.5), "bob": (12, 22.5)}
    metrics = compute_metric_values(
        make_scored_call(reference, ("ann", 1.25, 14.25), ("bob", 14.25, 22.7))
    )
    expected = {"missed": 5, "false_alarm": 5, "confusion": 10, "der": 20, "named_error": 20}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_der_includes_overlap():
    metrics = compute_metric_values(
        make_scored_call({"ann": (0, 10), "bob": (0, 10)}, ("ann", 0, 10))
    )
    assert (metrics["der"], metrics["presence_recall"], metrics["right_voices"]) == (50, 50, 0)


def test_swapped_names_affect_named_error_but_not_der():
    metrics = compute_metric_values(
        make_scored_call({"ann": (0, 10), "bob": (10, 20)}, ("bob", 0, 10), ("ann", 10, 20))
    )
    assert (metrics["der"], metrics["named_error"], metrics["right_voices"]) == (0, 100, 100)


def test_named_error_treats_strangers_as_one_name():
    reference = {"x": (0, 10), "y": (10, 20)}
    metrics = compute_metric_values(
        make_scored_call(reference, ("unknown-1", 0, 15), ("too-little-speech-1", 15, 20))
    )
    assert metrics["der"] > 20
    assert metrics["named_error"] == metrics["strangers_named"] == 0
    assert "presence_recall" not in metrics  # no speaker is present


def test_named_stranger_lowers_presence_precision():
    metrics = compute_metric_values(
        make_scored_call({"ann": (0, 10), "x": (10, 20)}, ("ann", 0, 10), ("bob", 10, 20)),
        make_scored_call({"x": (0, 10)}, ("unknown-1", 0, 10)),
    )
    assert metrics["presence_recall"] == 100
    assert metrics["presence_precision"] == metrics["strangers_named"] == 50


def test_call_without_voices_is_all_missed():
    assert compute_metric_values(make_scored_call({"ann": (0, 10)}))["missed"] == 100


def test_linking_metrics_count_purity_and_splits():
    def make_monologue(person, label, start=0):
        return make_scored_call({person: (0, 10)}, (label, start, start + 10), enrolled=())

    calls = [
        *[make_monologue("x", "unknown-1")] * 2,
        make_monologue("y", "unknown-1"),  # linked to another person
        make_monologue("y", "unknown-2"),
        make_monologue("y", "unknown-3", start=15),  # not speech at all
    ]
    metrics = compute_metric_values(*calls, enrolled=())
    assert (metrics["purity"], metrics["unknowns_per_person"]) == (60, 1.5)
    assert "named_error" not in metrics


def test_interval_narrows_with_more_calls():
    correct_call, missed_call = (
        make_scored_call({"ann": (0, 10)}, ("ann", 0, 10)),
        make_scored_call({"ann": (0, 10)}),
    )
    few, many = (
        compute_call_metrics([correct_call, missed_call] * count, ENROLLED, 200)["der"]
        for count in (5, 50)
    )
    assert few.low < many.low < many.value == few.value == 50 < many.high < few.high
    assert many.high - many.low == pytest.approx(2 * 1.96 * 5, abs=4)
