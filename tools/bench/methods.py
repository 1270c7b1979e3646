"""Measure each method through `voxskim score`, and time scoring mixtures against scikit-learn.

Usage: methods.py [--engine E] [METHOD...], with VOXSKIM_SHARED set.
"""

import argparse
import csv
import io
import os
import resource
import subprocess
import sys
import time
import timeit
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from voxskim.evaluation.trials import TrialScores
from voxskim.methods.classifier import stack_models
from voxskim.methods.gmm import compute_mean_log_likelihoods
from voxskim.methods.registry import CLASSIFIERS, load_classifier_class


def measure_method(spec: str, engine: str, case_directory: Path) -> str:
    command = [sys.executable, "-m", "voxskim", "score", case_directory / "probes/phone"]
    command += ["--speakers", case_directory / "speakers", "--jobs", "1"]
    command += ["--method", spec, "--engine", engine]
    start_cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_seconds

    _, *rows = csv.reader(io.StringIO(output))
    llrs = {(probe, speaker): float(llr or 0) for probe, speaker, llr in rows}
    _, *key_rows = csv.reader((case_directory / "probes/phone.csv").read_text().splitlines())
    person_by_probe = dict(key_rows)
    speakers = sorted({speaker for _, speaker in llrs})
    matrix = np.array([[llrs[probe, speaker] for speaker in speakers] for probe in person_by_probe])
    trials = TrialScores(matrix, list(person_by_probe.values()), speakers)
    metrics = trials.compute_metrics(defaultdict(lambda: 1))
    return (
        f"{spec:28} EER {metrics['eer']:4.1f} %  Cllr {metrics['cllr']:.2f}"
        f" (least {metrics['cllr_min']:.2f})"
        f"  impostors above LLR 3: {100 * (matrix[~trials.target_mask] > 3).mean():.1f} %"
        f"  {cpu_seconds:.0f} CPU s"
    )


def benchmark_mixture_scoring(component_count: int) -> str:
    """Score 10 s of frames against 100 mixtures; both sides get float32."""
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((800, 26), dtype=np.float32)
    options = {"init_params": "random_from_data", "tol": 1e9, "covariance_type": "diag"}
    mixtures = [
        GaussianMixture(component_count, reg_covar=0.3, random_state=seed, **options).fit(frames)
        for seed in range(100)
    ]
    models = stack_models(
        [
            {"weights": gmm.weights_, "means": gmm.means_, "variances": gmm.covariances_}
            for gmm in mixtures
        ]
    )
    scorers = (
        lambda: [gmm.score(frames) for gmm in mixtures],
        lambda: compute_mean_log_likelihoods(frames, models),
    )
    np.testing.assert_allclose(*(scorer() for scorer in scorers), rtol=1e-4)
    sklearn_seconds, voxskim_seconds = (
        min(timeit.repeat(scorer, timer=time.process_time, number=1)) for scorer in scorers
    )
    return (
        f"100 mixtures of {component_count}: {1000 * voxskim_seconds:.1f} ms;"
        f" scikit-learn {1000 * sklearn_seconds:.0f} ms,"
        f" {sklearn_seconds / voxskim_seconds:.1f} times as long"
    )


if __name__ == "__main__":
    text_independent = [
        name for name in CLASSIFIERS if not load_classifier_class(name).is_text_dependent
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["embedding", "fusion", *text_independent])
    parser.add_argument("--engine", default="neural")
    arguments = parser.parse_args()
    case_directory = Path(os.environ["VOXSKIM_SHARED"]) / "speech/case"
    for spec in arguments.methods:
        print(measure_method(spec, arguments.engine, case_directory), flush=True)
    with threadpool_limits(1):
        for component_count in (4, 32, 64):
            print(benchmark_mixture_scoring(component_count))
