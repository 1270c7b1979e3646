"""The package as users install it: in a new environment, outside the checkout, without the lock."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT_DIRECTORY = Path(__file__).parents[3]
UV = sys.executable, "-m", "uv"
ENVIRONMENT = {
    key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VOXSKIM_SERVER")
}

pytestmark = pytest.mark.timeout(900)


def run_command(*command, cwd):
    environment = ENVIRONMENT | {"VOXSKIM_HOME": str(cwd / "cases")}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    """Both installs share it, so that the dependencies are installed once."""
    directory = tmp_path_factory.mktemp("install")
    run_command(*UV, "venv", "--python", sys.executable, "venv", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(install_directory):
    run_command(*UV, "build", "--wheel", "-o", ".", CHECKOUT_DIRECTORY, cwd=install_directory)
    return next(install_directory.glob("voxskim-*.whl"))


def test_wheel_has_small_sample_and_no_third_party_weights(wheel):
    sizes = {file.filename: file.file_size for file in zipfile.ZipFile(wheel).infolist()}
    assert {"voxskim/sample/CREDITS.md", "voxskim/py.typed"} <= sizes.keys()
    assert sum(size for name, size in sizes.items() if "/sample/" in name) <= 2_000_000
    assert not [name for name in sizes if name.endswith(".onnx")]


@pytest.mark.parametrize(
    ("source", "demo_options"), [("wheel", []), ("git", ["--engine", "classic"])]
)
def test_installed_package_runs_demo(source, demo_options, install_directory, wheel):
    requirement = wheel if source == "wheel" else f"git+{CHECKOUT_DIRECTORY.as_uri()}"
    install_options = "--python", "venv/bin/python", "--reinstall-package", "voxskim"
    run_command(*UV, "pip", "install", *install_options, requirement, cwd=install_directory)
    demo = run_command("venv/bin/voxskim", "demo", *demo_options, cwd=install_directory)
    assert str(install_directory.resolve()) in demo.stderr
    assert "goes on with the classic engine" not in demo.stderr
    assert all(name in demo.stdout for name in ("core-en", "core-fr", "core-it", "unknown-1"))
