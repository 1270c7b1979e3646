"""Time the case commands as a user runs them, each in a subprocess.

Usage: python -m tools.bench.commands [startup] [sample] [intake] [large]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.bench.seeding import add_audit_entries, add_placeholder_objects, seed_case

from voxskim.local.embedded import embedded
from voxskim.sample import SAMPLE

AUTHORITY_OPTIONS = "--authority", "benchmark", "--expires", "2150-01-01"
CLIP = SAMPLE / "probes/core-en.wav"


def run_command(*arguments: object) -> None:
    command = [sys.executable, "-m", "voxskim", *map(str, arguments)]
    process = subprocess.run(
        command, check=False, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    if process.returncode:
        raise SystemExit(f"{command[3:]} ended with status {process.returncode}: {process.stderr}")


def time_command(*arguments: object, repeat_count: int = 1) -> None:
    """Print the medians of `repeat_count` runs."""
    durations = []
    for _ in range(repeat_count):
        start_time, cpu_start = time.perf_counter(), sum(os.times()[2:4])
        run_command(*arguments)
        durations.append((time.perf_counter() - start_time, sum(os.times()[2:4]) - cpu_start))
    wall_seconds, cpu_seconds = map(statistics.median, zip(*durations, strict=True))
    label = " ".join(Path(str(word)).name for word in arguments)
    print(f"{wall_seconds:6.2f} s, {cpu_seconds:6.2f} s of CPU  voxskim {label}", flush=True)


def benchmark_startup(work_directory: Path) -> None:
    """Commands on an empty case, which do little but start."""
    run_command("case", "create", "empty", *AUTHORITY_OPTIONS, "--engine", "classic")
    for arguments in ["--help"], ["case", "list"], ["case", "show", "empty"], ["search", "empty"]:
        time_command(*arguments, repeat_count=5)
    time_command("skim", CLIP, "--engine", "classic", repeat_count=5)


def benchmark_sample(work_directory: Path) -> None:
    time_command("case", "create", "sample", *AUTHORITY_OPTIONS)
    time_command("enroll", "sample", "--speakers", SAMPLE / "speakers")
    time_command("add", "sample", SAMPLE / "calls", "--manifest", SAMPLE / "calls.csv")
    time_command("search", "sample", "--with", "core-en", "--with", "core-fr", "--to", "2026-03-05")
    time_command("review", "confirm", "sample", "core-en", "--min-llr", "0")
    time_command("verify", "sample", "core-en", CLIP)
    time_command("skim", SAMPLE / "calls", "--speakers", SAMPLE / "speakers")


def benchmark_intake(work_directory: Path) -> None:
    """With --no-wait nothing is labelled."""
    (directory := work_directory / "2000-files").mkdir()
    call = (SAMPLE / "calls/call3.gsm").read_bytes()
    for number in range(2000):
        (directory / f"{number}.gsm").write_bytes(call)
    time_command("case", "create", "many", *AUTHORITY_OPTIONS)
    time_command("add", "many", directory, "--no-wait")
    time_command("add", "many", directory, "--no-wait")
    time_command("case", "erase", "many", "--yes")


def benchmark_large_case(work_directory: Path) -> None:
    """A seeded case of 10,000 calls, with 100,000 entries in its audit trail."""
    time_command("case", "create", "large", *AUTHORITY_OPTIONS)
    with embedded(work=False) as server:
        seed_case(server.catalog, "large", 10_000)
        add_placeholder_objects(server.catalog, "large")
        add_audit_entries(server.catalog, "large", 100_000)
    time_command("search", "large", "--with", "Speaker 1", "--with", "Speaker 2")
    time_command("search", "large", "--clip", CLIP)
    time_command("search", "large", "--json")
    time_command("unknowns", "large")
    time_command("review", "confirm", "large", "Speaker 1", "--min-llr", 0)
    time_command("enroll", "large", "New", CLIP)
    time_command("audit", "verify", "large")
    time_command("audit", "list", "large", "--csv", work_directory / "trail.csv")
    time_command("recording", "erase", "large", *range(1, 11), "--yes")
    time_command("case", "export", "large", work_directory / "large.zip")
    time_command("case", "import", "copy", work_directory / "large.zip")
    time_command("case", "move", "copy", "--engine", "classic", "--no-wait")
    time_command("case", "erase", "copy", "--yes")


BENCHMARKS = {
    "startup": benchmark_startup,
    "sample": benchmark_sample,
    "intake": benchmark_intake,
    "large": benchmark_large_case,
}

if __name__ == "__main__":
    os.environ.pop("VOXSKIM_SERVER", None)
    for name, run_benchmark in BENCHMARKS.items():
        if name in (sys.argv[1:] or BENCHMARKS):
            with tempfile.TemporaryDirectory() as directory:
                os.environ["VOXSKIM_HOME"] = f"{directory}/home"
                run_benchmark(Path(directory))
