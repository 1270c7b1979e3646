"""Time reading a call log and matching its rows to files, as `add` does before it uploads.

Usage: manifest.py [ROW_COUNT]. The default is 100,000 rows, with 2,000 distinct numbers. The files
are names only, so the time leaves out listing the directory.
"""

import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from voxskim.audio.sources import InputFile
from voxskim.client.delivery import DeliveryOptions, describe_files

_DISTINCT_NUMBER_COUNT = 2000
_FIRST_UNIX_TIME = 1_772_000_000
_LOGS = {
    "calls.csv": ("file,started_at,caller,callee\n", "{id}.wav,{start},{caller},{callee}\n"),
    "Master.csv": (
        "",
        '"","{caller}","{callee}","from-trunk","""Desk"" <{caller}>","PJSIP/a-{index}",'
        '"PJSIP/b-{index}","Dial","PJSIP/102","{start}","{start}","{start}",28,28,"ANSWERED",'
        '"DOCUMENTATION","{id}",""\n',
    ),
}


def measure_cpu_seconds(log_name: str, row_count: int) -> float:
    header, template = _LOGS[log_name]
    files, lines = [], [header]
    for index in range(row_count):
        unix_time = _FIRST_UNIX_TIME + 60 * index
        start, unique_id = datetime.fromtimestamp(unix_time, UTC), f"{unix_time}.{index}"
        caller, callee = (f"202555{index * step % _DISTINCT_NUMBER_COUNT:04}" for step in (1, 7))
        files.append(InputFile(Path(f"calls/{start:%Y/%m/%d}/{unique_id}.wav")))
        values = {"id": unique_id, "index": index, "caller": caller, "callee": callee}
        lines.append(template.format(start=f"{start:%F %T}", **values))
    log = InputFile(Path("calls", log_name), content="".join(lines).encode())

    started = time.process_time()
    delivery = describe_files(files, [log], DeliveryOptions(region="US"))
    seconds = time.process_time() - started
    if sum(bool(recording.entry.started_at) for recording in delivery.recordings) != row_count:
        raise SystemExit(f"Not every file of {log_name} was matched: {delivery.warnings}")
    return seconds


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    for name in _LOGS:
        print(f"{name}: {count:,} rows matched in {measure_cpu_seconds(name, count):.1f} s of CPU")
