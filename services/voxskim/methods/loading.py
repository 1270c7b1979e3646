"""Assembles the parameters of a method from the parameter files.

The files hold each method's evidence on the same background trials. Calibration and fusion are
fitted to that evidence at load time, so they match any combination of options and members.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from voxskim.errors import UsageError
from voxskim.methods.parameter_files import (
    DETECTORS_FILE_STEM,
    get_parameter_file_path,
    get_parameter_file_stem,
    get_parameters_directory,
    get_trials_file_stem,
    read_parameter_file,
)
from voxskim.methods.registry import (
    DEFAULT_METHOD,
    MethodConfig,
    normalize_method_spec,
    parse_method_spec,
)
from voxskim.speech.arrays import Arrays, Floats, add_key_prefix, select_by_prefix
from voxskim.speech.scoring.calibration import fit_calibration


def load_method_parameters(
    spec: str, engine_name: str, stored_parameters: Arrays | None = None
) -> Arrays:
    """Return the arrays that `build_method` needs for `spec` and `stored_parameters` lacks."""
    spec = normalize_method_spec(spec)
    if spec == DEFAULT_METHOD or select_by_prefix(f"method/{spec}", stored_parameters or {}):
        return {}
    directory, configs = get_parameters_directory(), parse_method_spec(spec)
    parameters: dict[str, Floats] = {}
    member_llrs = []
    for config in configs:
        member_parameters, trial_llrs = _load_and_calibrate(config, engine_name, directory)
        parameters.update(add_key_prefix(config.format_spec(), member_parameters))
        member_llrs.append(trial_llrs)
    if len(configs) > 1:
        weights = _fit_fusion_weights(configs, member_llrs, directory)
        parameters.update(add_key_prefix(spec, {"weights": weights}))
    return add_key_prefix("method", parameters)


def _load_and_calibrate(
    config: MethodConfig, engine_name: str, directory: Path
) -> tuple[Arrays, Floats]:
    """Return one method's parameters, and its LLRs on the calibration trials."""
    from voxskim.methods.calibrated import CalibratedMethod
    from voxskim.methods.features.preprocessing import PREPROCESSING_VARIANTS

    stem, trials_stem = get_parameter_file_stem(config, engine_name), get_trials_file_stem(config)
    trials = read_parameter_file(directory, trials_stem)
    parameters = dict(read_parameter_file(directory, stem))
    evidence = parameters.pop("evidence")
    if parameters.pop("trials") != trials["digest"]:
        raise UsageError(
            f"{get_parameter_file_path(directory, stem)} was fitted on other speech than"
            f" {get_parameter_file_path(directory, trials_stem)}."
        )
    if (classifier := config.classifier) is None:
        return {}, evidence

    qualities = trials["qualities"]  # (2, trials, 2): of the probes, then of the enrollments
    variant_index = PREPROCESSING_VARIANTS.index(classifier.preprocessing_options)
    parameters["scale"] = parameters.pop("scales")[variant_index]
    parameters["limits"] = np.quantile(np.hstack([*qualities]), [0.01, 0.99], axis=0).clip(0.1)
    for key, array in read_parameter_file(directory, DETECTORS_FILE_STEM).items():
        if key.startswith(classifier.required_detectors):
            parameters[f"detectors/{key}"] = array
    scored_mask = ~np.isnan(evidence).any(axis=1)
    inputs = (evidence[scored_mask], *qualities[:, scored_mask])
    method = CalibratedMethod(config.format_spec(), classifier, parameters)
    parameters["calibration"] = method.fit_calibration_weights(trials["same"][scored_mask], *inputs)
    llrs = np.zeros(len(evidence))
    llrs[scored_mask] = method.compute_llrs(*inputs)
    return parameters, llrs


def _fit_fusion_weights(
    configs: Sequence[MethodConfig], member_llrs: Sequence[Floats], directory: Path
) -> Floats:
    """Return a weight for each member, then the offset.

    Pass-phrase methods have separate trials, so their correlation with the other methods is
    unknown. The two groups' LLRs are therefore averaged, which cannot overstate the evidence.
    """
    trials_stems = np.array([get_trials_file_stem(config) for config in configs])
    group_weights = []
    for stem in np.unique(trials_stems):
        member_indices = np.flatnonzero(trials_stems == stem).tolist()
        llrs = np.column_stack([member_llrs[index] for index in member_indices])
        target_mask = read_parameter_file(directory, stem)["same"]
        weights = np.zeros(len(configs) + 1)
        weights[[*member_indices, -1]] = fit_calibration(llrs, target_mask)
        group_weights.append(weights)
    mean_weights: Floats = np.mean(group_weights, axis=0)
    return mean_weights
