"""The methods' parameter files: compressed `.npz` of quantized arrays."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from voxskim.errors import UsageError
from voxskim.methods.registry import MethodConfig
from voxskim.speech.arrays import Arrays, unpack_arrays

BUNDLED_PARAMETERS_DIRECTORY = Path(__file__).parent / "fitted"
DETECTORS_FILE_STEM = "detectors"
TRIALS_FILE_STEM = "trials"
PHRASE_TRIALS_FILE_STEM = "trials.phrases"

_FORMAT_VERSION = 1
_STEP_KEY_SUFFIX = "*step"


def get_parameters_directory() -> Path:
    return Path(os.environ.get("VOXSKIM_METHODS") or BUNDLED_PARAMETERS_DIRECTORY)


def get_parameter_file_stem(config: MethodConfig, engine_name: str = "") -> str:
    """Only the file of `embedding` depends on `engine_name`."""
    if config.classifier is None:
        return f"{config.name}.{engine_name}"
    return config.format_spec(only_fitted=True).translate(str.maketrans(":,=", "..-"))


def get_trials_file_stem(config: MethodConfig) -> str:
    """Text-independent methods share their trials, as do pass-phrase ones, so any can be fused."""
    if config.classifier and config.classifier.is_text_dependent:
        return PHRASE_TRIALS_FILE_STEM
    return TRIALS_FILE_STEM


def get_parameter_file_path(directory: Path, stem: str) -> Path:
    return directory / f"{stem}.npz"


def write_parameter_file(directory: Path, stem: str, arrays: Arrays) -> None:
    path = get_parameter_file_path(directory, stem)
    np.savez_compressed(path, allow_pickle=False, format=_FORMAT_VERSION, **arrays)


def read_parameter_file(directory: Path, stem: str) -> Arrays:
    path = get_parameter_file_path(directory, stem)
    try:
        arrays = dict(unpack_arrays(path.read_bytes()))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read"
        raise UsageError(f"{path} {cause}; `voxskim methods fit` makes it.") from None
    if (version := arrays.pop("format", None)) != _FORMAT_VERSION:
        raise UsageError(
            f"{path} is not in a format that this version of voxskim reads:"
            f" its format is {version}, not {_FORMAT_VERSION}."
        )
    return dequantize_arrays(arrays)


def quantize_arrays(arrays: Arrays, relative_steps: Mapping[str, float] | None = None) -> Arrays:
    """Convert float `arrays` to float16, or to int8 steps, which compress better.

    `relative_steps` maps the last part of an array's key to its step, in standard deviations.
    """
    quantized = dict(arrays)
    for key, array in arrays.items():
        if relative_step := (relative_steps or {}).get(key.rpartition("/")[2]):
            step = max(float(array.std()) * relative_step, float(np.abs(array).max()) / 127)
            min_level = 1 if array.min() > 0 else -127  # variances stay positive
            quantized[key] = np.maximum(np.round(array / step), min_level).astype(np.int8)
            quantized[key + _STEP_KEY_SUFFIX] = np.array(step, dtype=np.float32)
        elif array.dtype.kind == "f":
            quantized[key] = array.astype(np.float16)
    return quantized


def dequantize_arrays(arrays: Arrays) -> Arrays:
    """Convert the result of `quantize_arrays` to float32."""
    restored = {key: array for key, array in arrays.items() if not key.endswith(_STEP_KEY_SUFFIX)}
    for key, array in restored.items():
        if array.dtype.kind == "f" or key + _STEP_KEY_SUFFIX in arrays:
            restored[key] = array.astype(np.float32) * arrays.get(key + _STEP_KEY_SUFFIX, 1)
    return restored
