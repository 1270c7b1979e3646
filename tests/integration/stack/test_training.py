"""Training on a local and on a remote Ray."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from tests.case_helpers import (
    build_recording_event,
    create_case,
    enroll_speakers,
    list_proposed_names,
)
from tests.integration.stack.harness import CALL_PATHS, SPEAKER_DIRECTORIES
from tools.stack.processes import wait_until

# Ray has one connection per process, so each script runs in a subprocess.
SCRIPT_PRELUDE = """
import os, signal, sys, threading
from functools import partial
from pathlib import Path
from voxskim.infra.retry import is_dependency_unavailable, retry_with_backoff
from voxskim.infra.settings import load_settings
from voxskim.workers.training import fanout

def compute_square(number, marker=Path(sys.argv[1], "killed")):
    if number == 2 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    assert number < 3 or not Path.home().stat().st_mode & 0o077, "spilled objects must be private"
    return number * number
"""
LOCAL_RAY_SCRIPT = """
fanout._MIN_OFFLOAD_SECONDS = -1
assert fanout.map_with_ray_offload(compute_square, range(4), core_count=2) == [0, 1, 4, 9]
"""
REMOTE_RAY_SCRIPT = """
import numpy as np
from voxskim.engines.registry import load_engine
from voxskim.fitting.engine.fit import fit_engine

map_on_ray = partial(fanout.map_on_ray, remote_settings=load_settings())
retry_with_backoff(lambda: map_on_ray(abs, []), threading.Event(), is_dependency_unavailable)
assert map_on_ray(compute_square, range(4)) == [0, 1, 4, 9]

directories = sorted(Path(os.environ["VOXSKIM_SHARED"], "speech", "background").iterdir())
speakers = [(path.name, files) for path in directories if len(files := sorted(path.iterdir())) == 2]
base_parameters = load_engine("classic").fitted_parameters
fit = partial(fit_engine, "classic", dict(speakers[:6]), [], base_parameters)
remote, local = fit(map_function=map_on_ray), fit()
np.testing.assert_allclose(remote["backend/calibration"], local["backend/calibration"], atol=1e-3)
"""


def run_script(stack, script, marker_directory):
    command = [
        *stack.wrapper_command,
        sys.executable,
        "-c",
        SCRIPT_PRELUDE + script,
        marker_directory,
    ]
    return subprocess.run(command, env=os.environ | stack.environment).returncode


def test_remote_ray_retries_task_of_killed_worker_and_fits_an_engine(stack, tmp_path):
    assert run_script(stack, REMOTE_RAY_SCRIPT, tmp_path) == 0
    assert (tmp_path / "killed").exists()


@pytest.fixture(scope="module")
def ray_stop_time(stack):
    """Stop the Ray cluster. The last test of this file starts it again."""
    stack.processes.stop("ray")
    yield time.monotonic()
    if not stack.processes.find_process("ray"):
        stack.start_components("ray")


@pytest.mark.usefixtures("ray_stop_time")
def test_local_ray_retries_task_of_killed_worker(stack, tmp_path):
    assert run_script(stack, LOCAL_RAY_SCRIPT, tmp_path) == 0
    assert (tmp_path / "killed").exists()


def kill_busy_worker(ray_process):
    """Kill a worker that is running a task, which its command line shows. Return if one was."""
    for child in ray_process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "_apply_function" in "".join(child.cmdline()):
                child.kill()
                return True
    return False


def test_fusion_model_is_trained_after_ray_restarts_and_loses_a_worker(
    harness, stack, ray_stop_time
):
    case = create_case(harness.client, "fusion", "neural", "fusion")
    # Until the training service's idle connection times out.
    time.sleep(max(ray_stop_time + 12 - time.monotonic(), 0))
    enroll_speakers(harness.client, case, *SPEAKER_DIRECTORIES)
    harness.publish_events(build_recording_event(case, "call", CALL_PATHS[0]))
    stack.start_components("ray")
    ray_process = stack.processes.find_process("ray")
    wait_until(lambda: kill_busy_worker(ray_process), "a task", poll_interval_seconds=0.05)
    recording = harness.wait_for_recordings(case, 1)["call"]
    assert list_proposed_names(recording) == ["core-en", "core-fr"]
    training_log = harness.read_log("training")
    assert not [
        line
        for line in training_log
        if line.get("case") == case.uid and line["message"].startswith("job failed")
    ]
