"""Time one call at a time through `voxskim.skim`, and through one `voxskim.Skimmer`.

Usage: python_api.py CALLS SPEAKERS. It takes the first five calls, on one core.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import voxskim
from voxskim.audio.discovery import find_recordings


def measure_median_seconds(skim: Callable[[Path], object], calls: list[Path]) -> float:
    durations = []
    for call in calls:
        started = time.perf_counter()
        skim(call)
        durations.append(time.perf_counter() - started)
    return statistics.median(durations)


if __name__ == "__main__":
    calls, speakers = find_recordings(sys.argv[1])[:5], sys.argv[2]
    function_seconds = measure_median_seconds(
        lambda call: voxskim.skim(call, speakers, jobs=1), calls
    )
    with voxskim.Skimmer(speakers, jobs=1) as skimmer:
        skimmer_seconds = measure_median_seconds(skimmer.skim, calls)
    print(f"skim {function_seconds:.2f} s per call, Skimmer {skimmer_seconds:.2f} s")
    print(f"Skimmer is {function_seconds / skimmer_seconds:.1f} times as fast")
