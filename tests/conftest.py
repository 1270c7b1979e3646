"""Fixtures for all tests. `tests.builders` makes their inputs."""

import os
from pathlib import Path

# pytest-xdist already fills the cores. Set before NumPy loads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("VOXSKIM_MODELS", str(Path(__file__).parents[1] / ".cache" / "models"))
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TZ"] = "UTC"  # the default time zone of a new case
os.environ["VOXSKIM_TRANSCRIPTION_MODEL"] = "tiny"
os.environ.pop("VOXSKIM_SERVER", None)

import pytest
from hypothesis import HealthCheck, settings

from voxskim.sample import SAMPLE

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_data_directory(tmp_path_factory):
    """Keep the tests away from the data directory of the user who runs them."""
    os.environ["VOXSKIM_HOME"] = str(tmp_path_factory.mktemp("voxskim-home"))


@pytest.fixture(scope="session")
def sample():
    """The sample directory. `tests.builders.SPEAKERS_BY_CALL` has the reference labels."""
    return SAMPLE


@pytest.fixture(scope="session")
def classic():
    from voxskim.engines.registry import load_engine

    return load_engine("classic")


@pytest.fixture(scope="session")
def neural():
    """Needs the models, which `make test` puts in .cache/models."""
    from voxskim.engines.registry import load_engine

    return load_engine("neural")
