"""Measure the time and peak memory of `voxskim export` on a seeded case.

Usage: python -m tools.bench.bundle [RECORDING_COUNT...]

Each recording has a 5 s mu-law original, so each also gets a playable copy. One in ten is
redacted. The objects are hard links to one file, and the bundle is discarded as it is written.
"""

import hashlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile
from tools.bench.commands import AUTHORITY_OPTIONS, time_command
from tools.bench.seeding import seed_case

from voxskim.audio.serialization import serialize_audio
from voxskim.catalog import keys
from voxskim.catalog.db import tables
from voxskim.catalog.recordings.redactions import insert_redaction
from voxskim.catalog.resources import CaseRepository
from voxskim.local.embedded import embedded
from voxskim.speech.voice import SAMPLE_RATE

_CASE_ID = "bench"
_COMMAND = [sys.executable, "-m", "voxskim"]
_RECORDING_SECONDS = 5


def add_audio(repository: CaseRepository, home: Path, recording_count: int) -> None:
    """Give audio to the first `recording_count` recordings."""
    sample_count = _RECORDING_SECONDS * SAMPLE_RATE
    samples = np.random.default_rng(0).normal(0, 1000, (1, sample_count)).astype(np.int16)
    original = io.BytesIO()
    soundfile.write(original, samples.T, SAMPLE_RATE, "ULAW", format="WAV")
    (home / "original").write_bytes(original.getvalue())
    (home / "audio").write_bytes(serialize_audio(samples))
    digest = hashlib.sha256(original.getvalue()).hexdigest()
    is_selected = tables.recordings.c.id <= recording_count
    values = {"sha256": digest, "size": len(original.getvalue()), "duration": _RECORDING_SECONDS}
    repository.update_rows(tables.recordings, is_selected, **values)
    for row in repository.list_rows(tables.recordings, is_selected):
        for source, key in ("original", row.original_key), ("audio", keys.build_audio_key(row.id)):
            path = home / "objects" / repository.build_object_key(key)
            path.parent.mkdir(parents=True)
            path.hardlink_to(home / source)
        if row.id % 10 == 0:
            insert_redaction(repository, row.id, 1, 2, "Personal data", "bench")


def measure_export(recording_count: int) -> str:
    start_time, size_bytes, peak_bytes = time.monotonic(), 0, 0
    command = [*_COMMAND, "export", _CASE_ID, "-", "--limit", str(recording_count)]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while chunk := process.stdout.read(1 << 20):
            size_bytes += len(chunk)
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            cpu_seconds = sum(process.cpu_times()[:2])
    if process.returncode:
        raise SystemExit(f"The export failed with status {process.returncode}.")
    return (
        f"{recording_count:,} recordings: {size_bytes / 1e9:.2f} GB in"
        f" {time.monotonic() - start_time:.0f} s, {cpu_seconds:.0f} s of CPU,"
        f" peak memory {peak_bytes / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    recording_counts = list(map(int, sys.argv[1:])) or [1000, 10_000]
    os.environ.pop("VOXSKIM_SERVER", None)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["VOXSKIM_HOME"] = directory
        time_command("case", "create", _CASE_ID, *AUTHORITY_OPTIONS, "--engine", "classic")
        with embedded(work=False) as server:
            seed_case(server.catalog, _CASE_ID, max(recording_counts))
            with server.catalog.resources.lock_case(tables.cases.c.name == _CASE_ID) as repository:
                add_audio(repository, Path(directory), max(recording_counts))
        for count in recording_counts:
            print(measure_export(count), flush=True)
