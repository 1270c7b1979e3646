"""Measure the local stack's throughput, fairness between cases and latency per input path.

python -m tools.bench.stack NAME DIRECTORY, where DIRECTORY contains calls/ and speakers/.
"""

import argparse
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import psycopg
from tests.builders import write_audio
from tests.case_helpers import build_recording_event, create_case, enroll_speakers
from tests.integration.stack.harness import StackHarness
from tools.bench.distinct_audio import read_distinct_copy
from tools.stack.processes import wait_until
from tools.stack.stack import LocalStack

import voxskim
from voxskim import v1
from voxskim.audio.decode import decode_audio
from voxskim.client import read_clip
from voxskim.infra.process_pool import count_usable_cores
from voxskim.sample import SAMPLE
from voxskim.speech.voice import SAMPLE_RATE


class StackBenchmark(StackHarness):
    def __init__(self, stack, dataset_directory, engine):
        super().__init__(stack)
        self.call_paths, self.engine = sorted((dataset_directory / "calls").iterdir()), engine
        self.speaker_directories = sorted((dataset_directory / "speakers").iterdir())

    def create_case(self, name, speaker_count=None):
        case = create_case(self.client, name, self.engine)
        enroll_speakers(self.client, case, *self.speaker_directories[:speaker_count])
        return case

    def publish_recordings(self, case, paths):
        for index, path in enumerate(paths):
            content = read_distinct_copy(path)
            if len(content) < 1_000_000:
                self.publish_events(build_recording_event(case, str(index), path, content=content))
            else:
                self.store.put(key := f"{case.inbox_prefix}{index}", content)
                self.publish_events(build_recording_event(case, str(index), path, inbox_key=key))

    def count_labelled(self, case):
        query = v1.Query(states=[v1.Recording.STATE_LABELLED])
        request = v1.SearchRecordingsRequest(parent=case.name, query=query, page_size=1)
        return self.client.search.SearchRecordings(request).total_size

    def wait_until_labelled(self, case, count, seconds_per_recording=0.1):
        """The poll interval grows with the remaining work, because polling competes for CPU."""
        while (remaining_count := count - self.count_labelled(case)) > 0:
            time.sleep(seconds_per_recording * remaining_count)

    def measure_usage(self):
        """Return each process's CPU seconds and megabytes, with its children's."""
        seconds, megabytes = Counter(), Counter()
        for name in self.stack.processes.list_names():
            process = self.stack.processes.find_process(name)
            for member in process, *process.children(recursive=True):
                try:
                    seconds[name] += sum(member.cpu_times()[:4])
                    megabytes[name] += member.memory_full_info().pss / 1e6
                except psutil.NoSuchProcess:
                    continue
        return seconds, megabytes

    def measure_stored_bytes(self, case):
        sizes = Counter()
        for key in self.store.list_keys(f"cases/{case.uid}/"):
            sizes[key.rpartition("/")[2]] += self.store.get_size(key)
        with psycopg.connect(self.stack.settings.get_required("database_url")) as database:
            (database_bytes,) = database.execute(
                "SELECT pg_database_size(current_database())"
            ).fetchone()
        kinds = {"originals": "file", "decoded": "audio", "peaks": "peaks", "voices": "voices"}
        return Counter({name: sizes[key] for name, key in kinds.items()}, database=database_bytes)


def measure_skim(dataset_directory, engine):
    """Return the wall and CPU seconds that `skim` spends on the calls, excluding enrollment."""
    samples_by_stage = {}

    def record_progress(progress):
        cpu = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
        samples_by_stage.setdefault(progress.stage, []).append((time.perf_counter(), cpu))

    voxskim.skim(
        dataset_directory / "calls",
        dataset_directory / "speakers",
        engine=engine,
        progress=record_progress,
    )
    _, times = samples_by_stage.popitem()
    return [end - start for start, end in zip(times[0], times[-1], strict=True)]


def measure_throughput(benchmark, baseline):
    case = benchmark.create_case("throughput")
    benchmark.client.wait(case.name)
    warm_up_case = benchmark.create_case("warm", 1)
    benchmark.publish_recordings(warm_up_case, benchmark.call_paths[:2])
    benchmark.wait_until_labelled(warm_up_case, 2)
    audio_seconds = sum(
        decode_audio(path, path.name).duration_seconds for path in benchmark.call_paths
    )
    bytes_before = benchmark.measure_stored_bytes(case)
    (cpu_before, _) = benchmark.measure_usage()
    start_time = time.perf_counter()
    benchmark.publish_recordings(case, benchmark.call_paths)
    benchmark.wait_until_labelled(case, len(benchmark.call_paths))
    wall_seconds, (skim_wall, skim_cpu) = time.perf_counter() - start_time, baseline
    cpu_after, megabytes = benchmark.measure_usage()
    print(
        f"{len(benchmark.call_paths)} calls, {audio_seconds / 60:.0f} min,"
        f" {count_usable_cores()} cores"
    )
    print(
        f"skim {audio_seconds / skim_wall:.0f}x real time,"
        f" stack {audio_seconds / wall_seconds:.0f}x"
    )
    cpu = (cpu_after - cpu_before).total()
    print(f"the stack's share: {skim_wall / wall_seconds:.0%}; by CPU time {skim_cpu / cpu:.0%}")
    for name in cpu_after:
        seconds = (cpu_after[name] - cpu_before[name]) / audio_seconds * 3600
        print(f"{name:11} {seconds:6.2f} CPU s an audio hour {megabytes[name]:6.0f} MB")
    for name, size in (benchmark.measure_stored_bytes(case) - bytes_before).items():
        print(f"{name:11} {size / audio_seconds * 3600 / 1e6:6.2f} MB an audio hour")


def measure_many_cases(benchmark, one_minute_path):
    start_time = time.perf_counter()
    all_cases = [
        create_case(benchmark.client, f"case-{index}", benchmark.engine) for index in range(100)
    ]
    for case in all_cases:
        enroll_speakers(benchmark.client, case, benchmark.speaker_directories[0])
        benchmark.publish_recordings(case, [one_minute_path])
    for case in all_cases:
        benchmark.wait_until_labelled(case, 1, seconds_per_recording=1)
        assert benchmark.client.wait(case.name) == v1.Progress(idle=True)
    print(f"100 cases, each with a speaker and a call: {time.perf_counter() - start_time:.0f} s")


def measure_fairness(benchmark, one_minute_path):
    large_case, small_case = benchmark.create_case("large", 1), benchmark.create_case("small")
    for case in large_case, small_case:
        benchmark.client.wait(case.name)
    # Suspend the workers, so that the backlog builds up.
    names = [
        name
        for name in benchmark.stack.processes.list_names()
        if name.startswith(("ingest", "features"))
    ]
    workers = [benchmark.stack.processes.find_process(name) for name in names]
    children = [child for worker in workers for child in worker.children()]
    for child in children:
        child.suspend()
    with ThreadPoolExecutor(4) as pool:
        for index in range(1100):
            path = benchmark.call_paths[index % len(benchmark.call_paths)]
            metadata, content = v1.RecordingMetadata(file=path.name), read_distinct_copy(path)
            pool.submit(
                benchmark.client.upload_recording, large_case.name, content, metadata, str(index)
            )
    for child in children:
        child.resume()
    latencies = []
    for count in range(1, 6):
        start_time = time.perf_counter()
        benchmark.publish_events(
            build_recording_event(
                small_case, str(count), one_minute_path, content=read_distinct_copy(one_minute_path)
            )
        )
        benchmark.wait_until_labelled(small_case, count)
        latencies.append(time.perf_counter() - start_time)
    pending_count = benchmark.client.wait(large_case.name, lambda _: True).pending_count
    print(
        f"with {pending_count} or more queued, searchable after",
        *(f"{latency:.1f}" for latency in latencies),
        "s",
    )


def measure_paths(benchmark, one_minute_path):
    """Time each input path at a typical size and at ten times that size."""
    client, samples = benchmark.client, decode_audio(one_minute_path, one_minute_path.name).samples
    enrollment_path = min(benchmark.speaker_directories[0].iterdir())
    speech = decode_audio(enrollment_path, enrollment_path.name).samples[:1, : 6 * SAMPLE_RATE]
    case = benchmark.create_case("paths")
    benchmark.publish_recordings(case, [one_minute_path])
    benchmark.wait_for_recordings(case, 1)

    @contextmanager
    def measure_duration(title):
        (cpu_before, _), start_time = benchmark.measure_usage(), time.perf_counter()
        yield
        wall_seconds = time.perf_counter() - start_time
        cpu = benchmark.measure_usage()[0] - cpu_before
        busiest = ", ".join(f"{name} {seconds:.1f}" for name, seconds in cpu.most_common(4))
        print(f"{title:42} {wall_seconds:6.2f} s; CPU {cpu.total():5.1f} s: {busiest}", flush=True)

    for size in 1, 10:
        long_path = write_audio(
            one_minute_path.with_name("long.wav"), np.tile(samples, 5 * size), subtype="ULAW"
        )
        labelled_count = benchmark.count_labelled(case)
        with measure_duration(f"a call of {5 * size} min, through the inbox"):
            benchmark.store.put(key := f"{case.inbox_prefix}long", read_distinct_copy(long_path))
            benchmark.publish_events(
                build_recording_event(case, f"inbox-{size}", long_path, inbox_key=key)
            )
            benchmark.wait_until_labelled(case, labelled_count + 1)
        with measure_duration(f"a call of {5 * size} min, uploaded"):
            client.upload_recording(case.name, long_path, external_id=f"upload-{size}")
            benchmark.wait_until_labelled(case, labelled_count + 2)

        # The authority covers none of these events, so no job follows them.
        held_case = create_case(client, f"held-{size}", lines=["+12025550122"])
        with measure_duration(f"{100 * size} events, until stored"):
            metadata = {"caller": "+12025550101", "callee": "+12025550102"}
            benchmark.publish_events(
                *(
                    build_recording_event(
                        held_case,
                        str(n),
                        metadata=metadata,
                        content=read_distinct_copy(SAMPLE / "calls/call3.gsm"),
                    )
                    for n in range(100 * size)
                )
            )
            client.wait(held_case.name, lambda progress, n=100 * size: progress.held_count == n)
        with measure_duration("erasing them"):
            client.cases.EraseCase(v1.EraseCaseRequest(name=held_case.name))
            wait_until(
                lambda uid=held_case.uid: not any(benchmark.store.list_keys(f"cases/{uid}/")),
                "the sweep",
            )

        enrollment_case = create_case(client, f"many-{size}", benchmark.engine)
        with measure_duration(f"enrolling {4 * size} speakers from a minute each"):
            for number in range(4 * size):
                speaker = {"display_name": str(number)}
                request = v1.CreateSpeakerRequest(parent=enrollment_case.name, speaker=speaker)
                client.upload_sample(client.speakers.CreateSpeaker(request).name, one_minute_path)
            client.wait(enrollment_case.name, sleep=lambda _: time.sleep(0.2))

        clip = read_clip(write_audio(one_minute_path.with_name("clip.wav"), np.tile(speech, size)))
        request = v1.SearchRecordingsRequest(parent=case.name, query=v1.Query(clip=clip))
        with measure_duration(f"ten searches by a clip of {6 * size} s"):
            for _ in range(10):
                client.search.SearchRecordings(request)


BENCHMARKS = {
    "throughput": measure_throughput,
    "cases": measure_many_cases,
    "overtake": measure_fairness,
    "paths": measure_paths,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("dataset_directory", metavar="DIRECTORY", type=Path)
    parser.add_argument("--engine", default="neural")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `finally` runs
    dataset_directory, engine = arguments.dataset_directory, arguments.engine
    baseline = arguments.benchmark == "throughput" and measure_skim(dataset_directory, engine)
    stack = LocalStack.create(base_port=7600)
    try:
        stack.environment["VOXSKIM_ENGINES"] = engine
        del stack.environment["VOXSKIM_KAFKA_SESSION_SECONDS"]  # the default, as in production
        stack.start_all()
        for number in range(1, count_usable_cores()):
            stack.start_replica("features", number)
        benchmark = StackBenchmark(stack, dataset_directory, engine)
        if baseline:
            return measure_throughput(benchmark, baseline)
        audios = (decode_audio(path, path.name) for path in benchmark.call_paths)
        audio = next(audio for audio in audios if audio.duration_seconds >= 60)
        samples = audio.samples[:1, : 60 * SAMPLE_RATE]
        with tempfile.TemporaryDirectory() as temporary_directory:
            one_minute_path = write_audio(
                Path(temporary_directory, "minute.wav"), samples, subtype="ULAW"
            )
            return BENCHMARKS[arguments.benchmark](benchmark, one_minute_path)
    finally:
        stack.tear_down()


if __name__ == "__main__":
    main()
