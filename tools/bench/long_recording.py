"""Peak memory and time of `voxskim skim` on ever longer recordings.

Each recording is the given calls, joined and repeated. Stereo alternates them between channels.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.decode import decode_audio
from voxskim.audio.discovery import find_recordings
from voxskim.sample import SAMPLE


def write_recording(path: Path, calls: list[Path], hours: float, channels: int) -> None:
    length = round(hours * 3600 * SAMPLE_RATE)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, channels, "ALAW") as file:
        for index, call in enumerate(itertools.cycle(calls)):
            mono = decode_audio(call, call.name).samples.mean(axis=0)[: length - file.frames]
            gains = np.roll([1.0, 0.03][:channels], index)
            file.write(np.outer(mono, gains).astype(np.int16))
            if file.frames == length:
                return


def measure_skim(path: Path, engine: str, jobs: int) -> tuple[float, float]:
    """Return the command's seconds, and the peak in MB of the larger of it and its worker."""
    command = [sys.executable, "-m", "voxskim", "skim", path, "--engine", engine, f"--jobs={jobs}"]
    started = time.monotonic()
    process = subprocess.Popen([*command, "-q"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"skim ended with status {os.waitstatus_to_exitcode(status)}")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="?", type=Path, default=SAMPLE / "calls")
    parser.add_argument("--hours", nargs="+", type=float, default=[0.5, 4])
    parser.add_argument("--channels", nargs="+", type=int, choices=[1, 2], default=[1, 2])
    parser.add_argument("--engines", nargs="+", default=["neural", "classic"])
    parser.add_argument("--jobs", nargs="+", type=int, default=[1])
    options = parser.parse_args()
    print("engine   channels  hours  jobs  seconds  x real time  peak MB")
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "long.wav")
        for channels, hours in itertools.product(options.channels, options.hours):
            write_recording(path, find_recordings(options.calls), hours, channels)
            for engine, jobs in itertools.product(options.engines, options.jobs):
                seconds, peak = measure_skim(path, engine, jobs)
                measurements = f"{jobs:5} {seconds:8.0f} {hours * 3600 / seconds:12.0f} {peak:8.0f}"
                print(f"{engine:8} {channels:8} {hours:6g} {measurements}", flush=True)
