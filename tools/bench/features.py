"""Time each feature of a case through the command line, the Python client and the console.

Usage: python -m tools.bench.features [--scale N] [--interfaces NAME...] [--directory DIR]

Scale 1 is the usual size; see `Workload`. The Python client's times are those of gRPC. The engine
is `classic`, so that the times are the catalog's and the interface's rather than the network's.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
from tools.bench.catalog import PROBE_PATH
from tools.bench.commands import run_command
from tools.bench.feature_case import (
    CASE_ID,
    ENGINE,
    HELD_CASE_ID,
    INTERFACES,
    Workload,
    prepare_workload,
)
from tools.browser import start_console

from voxskim import v1
from voxskim.client import Client, save
from voxskim.client.case import CaseClient
from voxskim.client.delivery import DeliveryOptions, read_delivery
from voxskim.client.delivery_uploads import refresh_existing_recordings, upload_delivered_recording
from voxskim.local.embedded import embedded
from voxskim.sample import SAMPLE

KNOWN_PATH = SAMPLE / "speakers/core-en/first.mp3"


def read_cpu_seconds() -> float:
    """Return the CPU time of this process and of its descendants, running or ended."""
    process = psutil.Process()
    return sum(sum(member.cpu_times()[:4]) for member in [process, *process.children(True)])


@contextmanager
def measure_duration(title: str) -> Iterator[None]:
    cpu_start, start_time = read_cpu_seconds(), time.perf_counter()
    yield
    wall_seconds, cpu_seconds = time.perf_counter() - start_time, read_cpu_seconds() - cpu_start
    print(f"  {title:36} {wall_seconds:7.3f} s, {cpu_seconds:6.2f} s of CPU", flush=True)


def measure_warm_duration(title: str, operation: Callable[[], object]) -> None:
    """Time the second run, because a server's first call also imports and compiles its code."""
    operation()
    with measure_duration(title):
        operation()


def measure_commands(workload: Workload) -> None:
    call_id, delivery_path = workload.long_call_id, workload.get_delivery_path("CLI")
    bundle_path = workload.directory / "bundle.zip"
    commands: dict[str, tuple[object, ...]] = {
        "store a delivery": ("add", HELD_CASE_ID, delivery_path),
        "the same delivery again": ("add", HELD_CASE_ID, delivery_path),
        "search with possible matches": (
            *("search", CASE_ID, "--with", "Speaker 1", "--include-possible", "--limit", 50),
        ),
        "queue of possible matches": ("review", "list", CASE_ID, "--possible", "--limit", 50),
        "read a transcript": ("transcript", "show", CASE_ID, call_id),
        "correct a word": ("transcript", "correct", CASE_ID, call_id, "word1", "one"),
        "correct turns, until relabelled": ("turns", "no-speech", CASE_ID, call_id, "10-15"),
        "export a bundle": ("export", CASE_ID, bundle_path, "--limit", workload.file_count),
        "compare": ("compare", KNOWN_PATH, workload.questioned_path, "--engine", ENGINE),
        "enroll, until relabelled": ("enroll", CASE_ID, "First", PROBE_PATH),
        "erase a recording": ("recording", "erase", CASE_ID, workload.recording_count, "--yes"),
        "erase a speaker": ("speaker", "erase", CASE_ID, "Speaker 10", "--yes"),
    }
    for title, arguments in commands.items():
        with measure_duration(title):
            run_command(*arguments)


def measure_client(workload: Workload) -> None:
    with embedded() as server:
        client = Client(server.channel)
        case, held_case = CaseClient(client, CASE_ID), CaseClient(client, HELD_CASE_ID)
        call_name = case.build_resource_name("recordings", workload.long_call_id)
        for title in "store a delivery", "the same delivery again":
            with measure_duration(title):
                paths = [workload.get_delivery_path("Python")]
                delivery = read_delivery(paths, DeliveryOptions(region="US"))
                recordings = dict(enumerate(delivery.recordings))
                for index in recordings.keys() - refresh_existing_recordings(held_case, recordings):
                    upload_delivered_recording(client, held_case.name, recordings[index])

        query = v1.Query(all_of=[case.build_resource_name("speakers", 1)], include_possible=True)
        queue = case.list_review_queue(strongest_first=True, possible=True)
        measure_warm_duration(
            "search with possible matches", lambda: case.search_recordings(query).get_page(50)
        )
        measure_warm_duration("queue of possible matches", lambda: queue.get_page(50))
        measure_warm_duration("read a transcript", lambda: case.get_transcript(call_name))
        transcript = case.get_transcript(call_name)
        with measure_duration("correct a word"):
            voice_name = transcript.segments[0].voice
            case.correct_words(call_name, voice_name, range(2, 3), "two", transcript.etag)
        with measure_duration("correct turns, until relabelled"):
            case.remove_turns(call_name, [v1.Turn(start_seconds=20, end_seconds=25)])
            client.wait(case.name)
        with measure_duration("export a bundle"):
            chunks = case.export_bundle(v1.Query(), limit=workload.file_count)
            save(chunks, workload.directory / "bundle.zip")
        with measure_duration("compare"):
            result = client.compare_voices(KNOWN_PATH, workload.questioned_path, engine=ENGINE)
        if result.llr is None:
            raise SystemExit(f"The comparison has no LLR: {result.outcome}")
        with measure_duration("enroll, until relabelled"):
            case.enroll_speaker("Second", [SAMPLE / "probes/core-fr.wav"])
        with measure_duration("erase a recording"):
            case.erase_recordings(
                [case.build_resource_name("recordings", workload.recording_count - 1)]
            )
            client.wait(case.name)
        with measure_duration("erase a speaker"):
            case.erase_speaker(case.build_resource_name("speakers", 11))
            client.wait(case.name)


def measure_console(workload: Workload) -> None:
    with embedded(work=False) as server:
        case = CaseClient(Client(server.channel), CASE_ID)
        call_name = case.build_resource_name("recordings", workload.long_call_id)
        transcript = case.get_transcript(call_name)
        bundled = case.search_recordings(v1.Query()).iter_items(workload.file_count)
        last_start_time = list(bundled)[-1].metadata.start_time.ToDatetime()
    hooks = {"response": [lambda response: response.is_redirect or response.raise_for_status()]}
    with (
        start_console() as process,
        httpx2.Client(
            follow_redirects=True, timeout=600, event_hooks=hooks, trust_env=False
        ) as http,
    ):
        home_page = http.get(process.stdout.readline().strip())
        http.base_url = home_page.url
        http.headers["X-CSRF-Token"] = re.findall('name="csrf" content="(.*?)"', home_page.text)[0]
        for title in "store a delivery", "the same delivery again":
            with measure_duration(title), workload.get_delivery_path("console").open("rb") as file:
                http.post(f"cases/{HELD_CASE_ID}/uploads/archive", files={"archive": file})
        pages = {
            "search with possible matches": (
                f"{case.name}/recordings?with=speaker-1&include_possible=true"
            ),
            "queue of possible matches": f"{case.name}/review?possible=true",
            "read a transcript": f"{call_name}/transcript",
        }
        for title, path in pages.items():
            measure_warm_duration(title, lambda path=path: http.get(path))
        with measure_duration("correct a word"):
            voice_id = transcript.segments[0].voice.rpartition("/")[2]
            fields = {"voice": voice_id, "first_index": 3, "word_count": 1, "text": "three"}
            http.post(f"{call_name}/transcript/correct", data=fields | {"etag": transcript.etag})
        with measure_duration("export a bundle"):
            http.get(f"{case.name}/bundle", params={"to": f"{last_start_time:%F %T}"})
        with measure_duration("compare"):
            paths = {"known": KNOWN_PATH, "questioned": workload.questioned_path}
            files = {field: (path.name, path.read_bytes()) for field, path in paths.items()}
            http.post("compare", data={"engine": ENGINE}, files=files)
        with measure_duration("correct turns, until saved"):
            http.post(f"{call_name}/turns/assign", data={"target": "none", "start": 30, "end": 35})


BENCHMARKS = dict(zip(INTERFACES, (measure_commands, measure_client, measure_console), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--directory", type=Path, help="One run prepares it, the next uses it up.")
    options = parser.parse_args()
    os.environ.pop("VOXSKIM_SERVER", None)
    with tempfile.TemporaryDirectory() as temporary_directory:
        workload = Workload(options.directory or Path(temporary_directory), options.scale)
        os.environ["VOXSKIM_HOME"] = str(home := workload.directory / "home")
        if not home.exists():
            workload.directory.mkdir(exist_ok=True)
            prepare_workload(workload)
            if options.directory:
                return
        for interface in options.interfaces:
            print(interface)
            BENCHMARKS[interface](workload)


if __name__ == "__main__":
    main()
