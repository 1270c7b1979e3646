"""Install the third-party servers, and reinstall them when their versions change."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CACHE_DIRECTORY = Path(__file__).resolve().parents[2] / ".cache" / "stack"
KAFKA_JARS_DIRECTORY = CACHE_DIRECTORY / "kafka"
# Under root, PostgreSQL runs as another user, who may be unable to enter the checkout.
CONDA_PREFIX = Path("/var/cache/voxskim-stack") if os.geteuid() == 0 else CACHE_DIRECTORY / "conda"

_POM_PATH = Path(__file__).with_name("pom.xml")
_CONDA_PACKAGES = [
    "minio-server",
    "postgresql=18.6",
    *(["strace"] if sys.platform == "linux" else []),  # for the integration tests
]


def install_servers() -> None:
    _install_if_outdated(KAFKA_JARS_DIRECTORY, _POM_PATH.read_text(), _install_kafka_jars)
    _install_if_outdated(CONDA_PREFIX, " ".join(_CONDA_PACKAGES), _install_conda_packages)


def _install_if_outdated(directory: Path, specification: str, install: Callable[[], None]) -> None:
    """Run `install` unless the stamp file in `directory` holds `specification`."""
    stamp_path = directory / "installed"
    if stamp_path.exists() and stamp_path.read_text() == specification:
        return
    if directory.exists():
        shutil.rmtree(directory)  # or the jars of two versions would be on the class path
    install()
    stamp_path.write_text(specification)


def _install_kafka_jars() -> None:
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={KAFKA_JARS_DIRECTORY}"]
    subprocess.run([_find_executable("mvn"), "-q", "-B", "-f", _POM_PATH, *goal], check=True)


def _install_conda_packages() -> None:
    conda = _find_executable("micromamba", "mamba", "conda")
    channel = ["-c", "conda-forge", "--override-channels"]
    subprocess.run(
        [conda, "create", "-q", "-y", "-p", CONDA_PREFIX, *channel, *_CONDA_PACKAGES], check=True
    )


def _find_executable(*names: str) -> str:
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    raise SystemExit(
        f"Cannot find {' or '.join(names)} on PATH."
        " The local stack needs Java 25, Maven, and micromamba or conda."
    )
