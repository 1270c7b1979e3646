"""Metrics of the discrimination and the calibration of LLRs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import fmean

import numpy as np
import sklearn
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import log_loss, roc_curve

from voxskim.evaluation.metrics import (
    MetricCounts,
    MetricEstimates,
    bootstrap_metrics,
    compute_ratio_metrics,
    widen_to_wilson_interval,
)
from voxskim.speech.arrays import Floats, Ints, Mask

MIN_DCF_TARGET_PRIOR = 0.01


@dataclass(frozen=True, eq=False)
class TrialScores:
    """Every probe of one set against every speaker."""

    llrs: Floats  # (probes, speakers)
    probe_speakers: Sequence[str]  # the true person of each probe
    speakers: Sequence[str]
    unscored_count: int = 0  # probes with too little speech
    labels: Sequence[str | None] = ()  # the name that each probe gets; empty if not decided
    probe_ids: Sequence[str] = ()

    @classmethod
    def from_rows(
        cls, rows: Sequence[Floats | None], probe_speakers: Sequence[str], speakers: Sequence[str]
    ) -> TrialScores:
        """A probe with too little speech gets LLRs of zero. Omitting it would bias metrics."""
        llrs = np.array([np.zeros(len(speakers)) if row is None else row for row in rows], float)
        shape = len(probe_speakers), len(speakers)
        return cls(llrs.reshape(shape), probe_speakers, speakers, sum(row is None for row in rows))

    @cached_property
    def target_mask(self) -> Mask:
        probe_speakers = np.array(self.probe_speakers, object)
        mask: Mask = probe_speakers[:, None] == np.array(self.speakers, object)
        return mask

    @property
    def is_measurable(self) -> bool:
        return bool(self.target_mask.any() and not self.target_mask.all())

    def select_probes(self, mask: Sequence[bool]) -> TrialScores:
        """Return the trials of the probes in `mask`, against all speakers."""
        return TrialScores(
            self.llrs[np.array(mask, bool)],
            list(compress(self.probe_speakers, mask)),
            self.speakers,
            labels=list(compress(self.labels, mask)),
        )

    def count_naming_errors(self) -> list[MetricCounts]:
        """Return the counts of each person who has a probe, or [] without `labels`."""
        labels_by_person: dict[str, list[str | None]] = defaultdict(list)
        for person, label in zip(self.probe_speakers, self.labels, strict=False):
            labels_by_person[person].append(label)
        counts: list[MetricCounts] = []
        for person, labels in labels_by_person.items():
            expected = person if person in self.speakers else None
            errors = sum(label != expected for label in labels), len(labels)
            counts.append(
                {
                    "strangers_named": errors if expected is None else (0, 0),
                    "speakers_missed": (0, 0) if expected is None else errors,
                }
            )
        return counts

    def compute_metrics(self, draw_counts: Mapping[str, int]) -> dict[str, float]:
        """Return the metrics with each person weighted by `draw_counts`; {} if undefined."""
        probe_weights = np.array([draw_counts[person] for person in self.probe_speakers], float)
        speaker_weights = np.array([draw_counts[speaker] for speaker in self.speakers], float)
        target_weights = probe_weights[self.target_mask.any(axis=1)]
        nontarget_weights = np.outer(probe_weights, speaker_weights)[~self.target_mask]
        if not target_weights.any() or not nontarget_weights.any():
            return {}
        rank_count = 2 * len(target_weights) + 1
        histograms, mean_costs = [], []
        for weights, ranks, costs in zip(
            (target_weights, nontarget_weights), self._ranks, self._costs, strict=True
        ):
            probabilities = weights / weights.sum()
            histograms.append(np.bincount(ranks, probabilities, rank_count).astype(float))
            mean_costs.append(costs @ probabilities)
        return _compute_discrimination_metrics(*histograms) | {
            "cllr": float(np.mean(mean_costs)),
            "top1": float(100 * np.average(self.top1_mask, weights=target_weights)),
        }

    @cached_property
    def top1_mask(self) -> Mask:
        """For each probe of a speaker, whether that speaker alone has the highest LLR."""
        best_nontarget_llrs = np.where(self.target_mask, -np.inf, self.llrs).max(axis=1)
        return np.asarray(
            self.llrs[self.target_mask] > best_nontarget_llrs[self.target_mask.any(axis=1)]
        )

    @cached_property
    def _ranks(self) -> list[Ints]:
        """Ranks of target and non-target LLRs among the targets: the same ROC in fewer points."""
        targets = np.sort(self.llrs[self.target_mask])
        return [
            targets.searchsorted(llrs, "left") + targets.searchsorted(llrs, "right")
            for llrs in (self.llrs[self.target_mask], self.llrs[~self.target_mask])
        ]

    @cached_property
    def _costs(self) -> list[Floats]:
        """The cross-entropy of each target trial and of each non-target trial, in bits."""
        error_log_odds = -self.llrs[self.target_mask], self.llrs[~self.target_mask]
        return [np.logaddexp(0, llrs) / np.log(2) for llrs in error_log_odds]


def compute_trial_metrics(
    probe_sets: Mapping[str, TrialScores], resample_count: int
) -> tuple[dict[str, MetricEstimates], MetricEstimates]:
    """Return each set's metrics, and their mean. All sets share each resample of people."""
    people = list_trial_speakers(list(probe_sets.values()))

    def compute_metrics(counts: Ints) -> dict[tuple[str | None, str], float]:
        """Keys are (set name, metric), with None as the name of the mean."""
        draw_counts = dict(zip(people, counts.tolist(), strict=True))
        by_set = {name: trials.compute_metrics(draw_counts) for name, trials in probe_sets.items()}
        mean = {
            metric: fmean(values[metric] for values in by_set.values())
            for metric in min(by_set.values(), key=len)
        }
        columns = [*by_set.items(), (None, mean)]
        return {(name, key): value for name, values in columns for key, value in values.items()}

    estimates = bootstrap_metrics(compute_metrics, len(people), resample_count)
    if resample_count:
        for name, trials in probe_sets.items():
            estimates[name, "top1"] = widen_to_wilson_interval(
                estimates[name, "top1"], int(trials.top1_mask.sum()), len(trials.top1_mask)
            )
    *columns, mean = (
        {metric: estimate for (key, metric), estimate in estimates.items() if key == name}
        for name in [*probe_sets, None]
    )
    return {
        name: column | compute_ratio_metrics(trials.count_naming_errors(), resample_count)
        for (name, trials), column in zip(probe_sets.items(), columns, strict=True)
    }, mean


def compute_metrics_by_sex(
    trials: TrialScores, sexes: Mapping[str, str], resample_count: int
) -> dict[str, MetricEstimates]:
    """Return the metrics of the probes of each sex. `sexes` may omit any person."""
    subsets = {
        sex: trials.select_probes([sexes.get(person) == sex for person in trials.probe_speakers])
        for sex in sorted(set(sexes.values()))
    }
    return {
        sex: compute_trial_metrics({sex: subset}, resample_count)[0][sex]
        for sex, subset in subsets.items()
        if subset.is_measurable
    }


def list_trial_speakers(probe_sets: Sequence[TrialScores]) -> list[str]:
    return sorted(
        {person for trials in probe_sets for person in (*trials.probe_speakers, *trials.speakers)}
    )


def _compute_discrimination_metrics(targets: Floats, nontargets: Floats) -> dict[str, float]:
    """Return the metrics that depend only on rank, from the two histograms over ranks."""
    occupied_mask = targets + nontargets > 0
    targets, nontargets = targets[occupied_mask], nontargets[occupied_mask]
    labels, weights = np.repeat([1, 0], len(targets)), np.append(targets, nontargets)
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        ranks = np.tile(np.arange(len(targets)), 2)
        false_alarm_rates, hit_rates, _ = roc_curve(labels, ranks, sample_weight=weights)
        ideal_posteriors = isotonic_regression(
            targets / (targets + nontargets), sample_weight=targets + nontargets
        )
        cllr_min = log_loss(
            labels, np.tile(ideal_posteriors.clip(0, 1), 2), sample_weight=weights
        ) / np.log(2)
    miss_rates = 1 - hit_rates
    return {
        "eer": 100 * float(np.interp(0, false_alarm_rates - miss_rates, false_alarm_rates)),
        "min_dcf": float(
            np.min(
                miss_rates + false_alarm_rates * (1 - MIN_DCF_TARGET_PRIOR) / MIN_DCF_TARGET_PRIOR
            )
        ),
        "cllr_min": float(cllr_min),
    }
