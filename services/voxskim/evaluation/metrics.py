"""The definitions of the reported metrics, and their confidence intervals."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binomtest

from voxskim.speech.arrays import Ints

type MetricCounts = Mapping[str, tuple[float, float]]
"""One call's or person's contribution to the numerator and the denominator of each metric."""

DEFAULT_RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class MetricDefinition:
    title: str
    decimal_places: int
    description: str
    is_count_ratio: bool = False  # a percentage of counts rather than of durations


METRIC_DEFINITIONS = {
    "der": MetricDefinition(
        "DER %", 2, "Missed, false and confused speech, as a share of all speech."
    ),
    "missed": MetricDefinition("Missed speech %", 2, "Speech that was given to no voice."),
    "false_alarm": MetricDefinition(
        "False speech %", 2, "Noise, music or silence taken for a voice."
    ),
    "confusion": MetricDefinition(
        "Confused speech %", 2, "Speech that was given to the wrong voice."
    ),
    "named_error": MetricDefinition(
        "Named error %", 2, "As DER, but the name must be right. All strangers count as one name."
    ),
    "presence_recall": MetricDefinition(
        "Presence recall %", 1, "Of the times a speaker is in a call, how many are found.", True
    ),
    "possible_recall": MetricDefinition(
        "Recall with possible matches %", 1, "As presence recall, counting possible matches.", True
    ),
    "presence_precision": MetricDefinition(
        "Presence precision %", 1, "Of the times a call gets a name, how many are right.", True
    ),
    "right_voices": MetricDefinition(
        "Right number of voices %", 1, "Calls with as many voices as there are people.", True
    ),
    "strangers_named": MetricDefinition(
        "Strangers named %", 1, "Voices of people who are not enrolled that got a name.", True
    ),
    "speakers_missed": MetricDefinition(
        "Speakers missed %", 1, "Speakers' probes that did not get their own name.", True
    ),
    "purity": MetricDefinition(
        "Purity of unknowns %", 1, "Unknowns' voices that are of their unknown's main person.", True
    ),
    "unknowns_per_person": MetricDefinition(
        "Unknowns a person", 2, "How many unknowns a stranger is split into. The best is 1."
    ),
    "cpwer": MetricDefinition(
        "cpWER %", 1, "Wrong, missing and extra words, with voices matched optimally to people."
    ),
    "eer": MetricDefinition(
        "EER %", 2, "The error rate at the threshold where misses equal false alarms."
    ),
    "min_dcf": MetricDefinition(
        "minDCF", 3, "The cost at the best threshold if 1% of trials match. Always 'no' costs 1."
    ),
    "cllr": MetricDefinition(
        "Cllr", 3, "The cost of the LLRs as they are, in bits. Saying nothing costs 1."
    ),
    "cllr_min": MetricDefinition(
        "Cllr-min", 3, "Cllr after ideal calibration. A wide gap to Cllr calls for adapting."
    ),
    "top1": MetricDefinition(
        "Top-1 %", 1, "Speakers' probes whose own speaker scores highest.", True
    ),
}


@dataclass(frozen=True)
class MetricEstimate:
    """A value with its 95% confidence interval, which is None if the data cannot give one."""

    value: float
    low: float | None = None
    high: float | None = None

    def format_value(self, metric: str) -> str:
        digits = METRIC_DEFINITIONS[metric].decimal_places
        interval = "" if self.low is None else f" ({self.low:.{digits}f} to {self.high:.{digits}f})"
        return f"{self.value:.{digits}f}{interval}"


type MetricEstimates = dict[str, MetricEstimate]


def bootstrap_metrics[K: Hashable](
    compute_metrics: Callable[[Ints], Mapping[K, float]], unit_count: int, resample_count: int
) -> dict[K, MetricEstimate]:
    """Return the metrics of all units, with percentile intervals from resampling the units.

    `compute_metrics` receives how often each unit is drawn, and omits undefined metrics.
    """
    rng = np.random.default_rng(0)
    resamples = [
        compute_metrics(
            np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)
        )
        for _ in range(resample_count)
    ]
    estimates = {}
    for key, value in compute_metrics(np.ones(unit_count, int)).items():
        values = [resample[key] for resample in resamples if key in resample] or [value]
        low, high = np.percentile(values, [2.5, 97.5]).tolist()
        # An interval of zero width shows that there is too little data, not that `value` is exact.
        is_degenerate = math.isclose(low, high, abs_tol=1e-9)
        estimates[key] = (
            MetricEstimate(value) if is_degenerate else MetricEstimate(value, low, high)
        )
    return estimates


def compute_ratio_metrics(units: Sequence[MetricCounts], resample_count: int) -> MetricEstimates:
    """Return each metric's sum of numerators over its sum of denominators, unless that is zero."""
    if not units:
        return {}
    keys = list(units[0])
    counts = np.array([[unit[key] for key in keys] for unit in units], float)

    def compute_ratios(draw_counts: Ints) -> dict[str, float]:
        sums = zip(keys, np.tensordot(draw_counts, counts, 1).tolist(), strict=True)
        return {
            key: _get_scale(key) * numerator / denominator
            for key, (numerator, denominator) in sums
            if denominator
        }

    estimates = bootstrap_metrics(compute_ratios, len(units), resample_count)
    for key, totals in zip(keys, counts.sum(axis=0).round().astype(int).tolist(), strict=True):
        if resample_count and key in estimates and METRIC_DEFINITIONS[key].is_count_ratio:
            estimates[key] = widen_to_wilson_interval(estimates[key], *totals)
    return estimates


def widen_to_wilson_interval(
    estimate: MetricEstimate, success_count: int, total_count: int
) -> MetricEstimate:
    """Include the Wilson interval, because resampling cannot produce an unobserved error."""
    interval = binomtest(success_count, total_count).proportion_ci(method="wilson")
    low, high = (100 * float(bound) for bound in interval)
    if estimate.low is not None and estimate.high is not None:
        low, high = min(low, estimate.low), max(high, estimate.high)
    return replace(estimate, low=low, high=high)


def _get_scale(metric: str) -> int:
    return 100 if METRIC_DEFINITIONS[metric].title.endswith("%") else 1
