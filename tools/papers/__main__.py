"""Repeat the papers' experiments, and print each one's table."""

import argparse
import os
from pathlib import Path

from threadpoolctl import threadpool_limits
from tools.papers import checks, experiments
from tools.papers.context import ExperimentContext

from voxskim.formats.exports import format_table

# By command-line name. A function's docstring is printed as the title of its table.
EXPERIMENTS = {
    "mixtures": experiments.compare_component_counts,
    "noise": experiments.compare_noise_types,
    "ensemble": experiments.compare_phonetic_ensembles,
    "codebooks": experiments.compare_codebook_sizes,
    "language": experiments.measure_language_mismatch,
    "classifiers": experiments.compare_multi_method_members,
    "thresholds": experiments.measure_speaker_thresholds,
    "preprocessing": experiments.compare_preprocessing_options,
    "phones": checks.measure_phone_class_recall,
    "phrases": checks.measure_passphrase_methods,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.papers", description=__doc__)
    parser.add_argument("--only", action="append", choices=EXPERIMENTS)
    shared_directory = os.environ.get("VOXSKIM_SHARED")
    parser.add_argument(
        "--shared", type=Path, default=shared_directory, required=not shared_directory
    )
    arguments = parser.parse_args()
    context = ExperimentContext(arguments.shared / "speech")
    with threadpool_limits(1):
        for name in arguments.only or EXPERIMENTS:
            experiment = EXPERIMENTS[name]
            header, *rows = experiment(context)
            print(f"{name}: {experiment.__doc__}\n{format_table(header, rows)}", flush=True)


main()
