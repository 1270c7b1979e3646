"""`voxskim methods fit`, on speakers made by resampling the sample's voices."""

import shutil
from itertools import product

import numpy as np
import pytest
from tests.builders import ENROLLED_SPEAKERS, load_sample_audio, make_speech, write_audio
from tests.commands import run_cli

from voxskim.errors import UsageError
from voxskim.methods.loading import load_method_parameters
from voxskim.methods.parameter_files import (
    BUNDLED_PARAMETERS_DIRECTORY,
    DETECTORS_FILE_STEM,
    dequantize_arrays,
    get_parameter_file_path,
    quantize_arrays,
    read_parameter_file,
)


@pytest.fixture(scope="module")
def background_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("background")
    for name, sample_rate in product(ENROLLED_SPEAKERS, range(6400, 8500, 300)):
        first = load_sample_audio(f"speakers/{name}/first.mp3")[:, :72_000]
        write_audio(directory / f"{name}-{sample_rate}" / "first.wav", first, sample_rate)
        if sample_rate in (6700, 7300, 7900):
            write_audio(
                directory / f"{name}-{sample_rate}" / "second.wav",
                make_speech(name, 4),
                sample_rate,
            )
    return directory


@pytest.fixture(scope="module")
def fitted_directory(background_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fitted")
    shutil.copy(
        get_parameter_file_path(BUNDLED_PARAMETERS_DIRECTORY, DETECTORS_FILE_STEM),
        directory,
    )
    result = run_cli("methods", "fit", background_directory, "--out", directory, "--method", "knn")
    assert result.out.endswith("knn\n")
    return directory


def test_fitted_directory_replaces_bundled_parameters(fitted_directory, sample, monkeypatch):
    bundled = load_method_parameters("knn", "classic")
    monkeypatch.setenv("VOXSKIM_METHODS", str(fitted_directory))
    refitted = load_method_parameters("knn", "classic")
    assert refitted.keys() == bundled.keys()
    assert len(refitted["method/knn/cohort/frames"]) < len(bundled["method/knn/cohort/frames"])
    evidence, target_mask = (
        read_parameter_file(fitted_directory, "knn")["evidence"],
        read_parameter_file(fitted_directory, "trials")["same"],
    )
    assert np.nanmean(evidence[target_mask]) > np.nanmean(evidence[~target_mask]) + 1


def test_files_fitted_on_different_corpora_are_rejected(
    fitted_directory, background_directory, tmp_path, monkeypatch
):
    shutil.copy(get_parameter_file_path(fitted_directory, "knn"), tmp_path)
    shutil.copy(get_parameter_file_path(BUNDLED_PARAMETERS_DIRECTORY, "trials"), tmp_path)
    monkeypatch.setenv("VOXSKIM_METHODS", str(tmp_path))
    with pytest.raises(UsageError, match="fitted on other speech"):
        load_method_parameters("knn", "classic")
    result = run_cli("methods", "fit", background_directory, "--out", tmp_path, expected_status=2)
    assert "Use an empty directory" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "There are 3 and 0"), (["--method", "dtw"], "--phrases"), (["--method", "x"], "gmm-ubm")],
)
def test_fit_command_reports_missing_input(options, message, sample, tmp_path):
    output_directory = tmp_path / "out"
    arguments = sample / "speakers", "--out", output_directory, *options
    assert message in run_cli("methods", "fit", *arguments, expected_status=2).err
    assert not output_directory.exists()


def test_damaged_or_newer_parameter_file_is_named_in_error(tmp_path):
    get_parameter_file_path(tmp_path, "damaged").write_bytes(
        get_parameter_file_path(BUNDLED_PARAMETERS_DIRECTORY, "knn").read_bytes()[:999]
    )
    with pytest.raises(UsageError, match=r"damaged\.npz cannot be read"):
        read_parameter_file(tmp_path, "damaged")
    np.savez(get_parameter_file_path(tmp_path, "newer"), format=2)
    with pytest.raises(UsageError, match=r"newer\.npz is not in a format"):
        read_parameter_file(tmp_path, "newer")


def test_quantization_error_is_within_half_step_and_variances_stay_positive():
    values = np.random.default_rng(0).normal(size=5000)
    arrays = {"a/means": values, "a/variances": values**2 + 1e-4, "exact": np.arange(3)}
    restored = dequantize_arrays(quantize_arrays(arrays, {"means": 0.5, "variances": 0.5}))
    assert restored.keys() == arrays.keys()
    assert np.abs(restored["a/means"] - values).max() <= 0.251 * values.std()
    assert restored["a/variances"].min() > 0
