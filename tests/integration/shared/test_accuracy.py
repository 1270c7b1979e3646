"""The default settings on the benchmark sets. docs/benchmarks.md has the current figures.

A limit on a count allows about one more error than was measured, because processors round apart.
"""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from voxskim.evaluation.dataset import load_dataset
from voxskim.evaluation.evaluate import evaluate

LIMITS = [  # the probe set is None for the calls
    ("case", "neural", None, "der", 0, 1.8),
    ("case", "neural", None, "named_error", 0, 3.8),
    ("case", "neural", None, "presence_recall", 94, 100),
    ("case", "neural", None, "possible_recall", 97, 100),
    ("case", "neural", None, "presence_precision", 98, 100),
    ("case", "neural", None, "right_voices", 90, 100),
    ("case", "neural", None, "strangers_named", 0, 5),
    ("case", "neural", "short", "eer", 0, 1.5),
    ("case", "neural", "short", "cllr", 0, 0.085),
    ("case", "neural", "short", "strangers_named", 0, 6),
    ("case", "neural", "short", "speakers_missed", 0, 9),
    ("case", "classic", None, "strangers_named", 0, 5),
    ("real-calls", "neural", None, "der", 0, 4),
    ("domains/digits", "neural", "phone", "cllr", 0, 0.06),
    ("domains/digits", "neural", "phone", "strangers_named", 0, 5),
    ("domains/digits", "neural", "phone", "speakers_missed", 0, 6),
    ("domains/emotion", "neural", "phone", "cllr", 0, 0.22),
    ("domains/emotion", "neural", "phone", "strangers_named", 0, 5),
    ("domains/emotion", "neural", "phone", "speakers_missed", 0, 41),
]


@cache
def evaluate_directory(directory, engine):
    """Measure the calls and the probe set that have limits below."""
    dataset = load_dataset(Path(os.environ["VOXSKIM_SHARED"], "speech", directory))
    probe_sets = {row[2] for row in LIMITS if row[:2] == (directory, engine)}
    probes = {name: dataset.probes[name] for name in probe_sets - {None}}
    dataset = replace(dataset, calls=dataset.calls if None in probe_sets else {}, probes=probes)
    result = evaluate(dataset, engine=engine, resamples=0)
    assert not result.failures
    return {None: result.call_figures, **result.probe_metrics}


@pytest.mark.parametrize(
    ("directory", "engine", "probe_set", "metric", "minimum", "maximum"), LIMITS
)
def test_metric_is_within_limits(directory, engine, probe_set, metric, minimum, maximum):
    assert minimum <= evaluate_directory(directory, engine)[probe_set][metric].value <= maximum
