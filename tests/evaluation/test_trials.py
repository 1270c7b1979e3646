import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss, roc_curve

from voxskim.evaluation.trials import TrialScores, compute_metrics_by_sex, compute_trial_metrics


def compute_metric_values(trials):
    return {
        key: estimate.value
        for key, estimate in compute_trial_metrics({"set": trials}, 0)[1].items()
    }


def make_calibrated_trials(mean, probe_count=4000, speaker_count=10):
    """Return LLRs calibrated by construction: normal at ±`mean`, with variance 2 `mean`."""
    names = [str(index) for index in range(speaker_count)]
    target_mask = np.arange(probe_count)[:, None] % speaker_count == np.arange(speaker_count)
    llrs = np.random.default_rng(1).normal(np.where(target_mask, mean, -mean), math.sqrt(2 * mean))
    return TrialScores(llrs, [names[index % speaker_count] for index in range(probe_count)], names)


def test_metrics_match_closed_form_on_small_example():
    llrs = np.array([[3.0, -3], [-1, 1], [-2, 2], [-4, 4]])
    metrics = compute_metric_values(TrialScores(llrs, ["a", "a", "b", "b"], ["a", "b"]))
    bits = [math.log2(1 + math.exp(-llr)) for llr in (3, -1, 2, 4)]
    assert metrics == pytest.approx(
        {"eer": 25, "min_dcf": 0.25, "cllr": np.mean(bits), "cllr_min": 0.25, "top1": 75}
    )


def test_metrics_reach_bounds_for_perfect_and_zero_llrs():
    perfect = compute_metric_values(
        TrialScores(np.array([[50.0, -50], [-50, 50]]), ["a", "b"], ["a", "b"])
    )
    assert perfect == pytest.approx(
        {"eer": 0, "min_dcf": 0, "cllr": 0, "cllr_min": 0, "top1": 100}, abs=1e-9
    )
    unscored = TrialScores.from_rows([None, None], ["a", "b"], ["a", "b"])
    assert unscored.unscored_count == 2
    assert compute_metric_values(unscored) == pytest.approx(
        {"eer": 50, "min_dcf": 1, "cllr": 1, "cllr_min": 1, "top1": 0}
    )


def test_calibrated_gaussian_llrs_match_theory():
    metrics = compute_metric_values(make_calibrated_trials(4))
    assert metrics["eer"] == pytest.approx(100 * norm.cdf(-math.sqrt(2)), abs=0.5)
    assert metrics["cllr_min"] == pytest.approx(metrics["cllr"], abs=0.005)


def test_llr_offset_changes_only_cllr():
    trials = make_calibrated_trials(4, 500)
    unshifted, shifted = (
        compute_metric_values(trials),
        compute_metric_values(TrialScores(trials.llrs + 5, trials.probe_speakers, trials.speakers)),
    )
    assert shifted.pop("cllr") > 2 * unshifted.pop("cllr")
    assert shifted == pytest.approx(unshifted)


def test_rank_histogram_metrics_match_scikit_learn():
    unrounded = make_calibrated_trials(2, 300)
    trials = TrialScores(
        unrounded.llrs.round(), unrounded.probe_speakers, unrounded.speakers
    )  # with many ties
    target_mask, llrs = trials.target_mask.ravel(), trials.llrs.ravel()
    false_alarm_rates, hit_rates, _ = roc_curve(target_mask, llrs)
    weights = np.where(target_mask, 1 / target_mask.sum(), 1 / (~target_mask).sum())
    ideal = IsotonicRegression().fit_transform(llrs, target_mask, sample_weight=weights)
    metrics = compute_metric_values(trials)
    assert metrics["min_dcf"] == pytest.approx(min(1 - hit_rates + 99 * false_alarm_rates))
    assert metrics["cllr_min"] == pytest.approx(
        log_loss(target_mask, ideal, sample_weight=weights) / math.log(2)
    )


def test_more_probes_of_same_people_do_not_narrow_interval():
    few = make_calibrated_trials(2, 60)
    many = TrialScores(np.tile(few.llrs, (10, 1)), list(few.probe_speakers) * 10, few.speakers)
    metrics_by_set, mean = compute_trial_metrics({"few": few, "many": many}, 100)
    many_cllr, few_cllr = metrics_by_set["many"]["cllr"], metrics_by_set["few"]["cllr"]
    assert few_cllr.low < few_cllr.value < few_cllr.high
    assert (many_cllr.low, many_cllr.high) == pytest.approx((few_cllr.low, few_cllr.high))
    assert mean["cllr"].value == pytest.approx(few_cllr.value)


def test_error_free_trials_do_not_report_zero_width_interval():
    names = list("abcde")
    trials = TrialScores(np.eye(5) * 10 - 5, names, names)
    metrics = compute_trial_metrics({"set": trials}, 50)[0]["set"]
    assert metrics["eer"].format_value("eer") == "0.00"
    assert metrics["top1"].format_value("top1") == "100.0 (56.6 to 100.0)"


def test_naming_errors_are_counted_for_all_probes_and_by_sex():
    llrs = np.array([[5.0, -3], [1, -1], [-2, 4], [4, -4], [-3, -3]])
    trials = TrialScores(llrs, ["a", "a", "b", "x", "y"], ["a", "b"])
    trials = replace(trials, labels=["a", None, "b", "a", None])
    by_sex = compute_metrics_by_sex(trials, {"a": "f", "x": "f", "b": "m", "y": "m"}, 0)
    columns = compute_trial_metrics({"all": trials}, 0)[0] | by_sex
    assert {
        name: (round(metrics["strangers_named"].value), round(metrics["speakers_missed"].value))
        for name, metrics in columns.items()
    } == {"all": (50, 33), "f": (100, 50), "m": (0, 0)}
