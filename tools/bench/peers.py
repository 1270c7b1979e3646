"""voxskim, senko and sherpa-onnx on the same calls and the same core. `make bench` runs it.

The directory holds calls/, reference.rttm and speakers/. Speed is seconds of audio per second of
CPU time. The peers are handed 16 kHz mono WAV, and that conversion is not counted.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.decode import decode_audio
from voxskim.evaluation.call_metrics import compute_call_metrics, score_call
from voxskim.evaluation.dataset import Dataset, load_dataset
from voxskim.evaluation.ground_truth import read_rttm
from voxskim.formats.exports import format_table, sanitize_rttm_field
from voxskim.infra.process_pool import SINGLE_THREAD_ENVIRONMENT, WorkerPool
from voxskim.local.adaptation import score_with_adaptation
from voxskim.local.batch import Batch
from voxskim.local.labels import VoiceLabeller
from voxskim.local.results import LabelledVoice
from voxskim.speech.voice import Turn

PARTS = ["senko", "sherpa-onnx", "voxskim", "cores"]
SHERPA_MODELS = {
    "csukuangfj/sherpa-onnx-pyannote-segmentation-3-0": "model.onnx",
    "csukuangfj/speaker-embedding-models": (
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
    ),
}
CORE = min(os.sched_getaffinity(0))


@dataclass(frozen=True)
class BenchmarkRun:
    name: str
    cpu_seconds: float
    voices: list[tuple[LabelledVoice, ...]]  # of each call


@contextlib.contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Pin this thread, and so the threads and processes that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def group_turns_by_label(turns: Iterable[tuple[float, float, str]]) -> tuple[LabelledVoice, ...]:
    by_label = defaultdict(list)
    for start, end, label in turns:
        by_label[label].append(Turn(start, end))
    return tuple(LabelledVoice("unknown", k, tuple(v), 0, {}) for k, v in by_label.items())


def run_peer(
    peer: str, name: str, python: Path, dataset: Dataset, temporary_directory: Path
) -> BenchmarkRun:
    models = SHERPA_MODELS.items() if peer == "sherpa-onnx" else []
    request = {"peer": peer, "models": [hf_hub_download(*model, token=False) for model in models]}
    calls = []
    for index, (path, people) in enumerate(dataset.calls.items()):
        mono = soxr.resample(
            decode_audio(path, path.name).samples.mean(axis=0) / 32768, SAMPLE_RATE, 16000
        )
        soundfile.write(temporary_directory / f"{index}.wav", np.clip(mono, -1, 1), 16000, "PCM_16")
        calls.append((str(temporary_directory / f"{index}.wav"), len(people)))
    request_path, response_path = (
        temporary_directory / "request.json",
        temporary_directory / "answer.json",
    )
    request_path.write_text(json.dumps({**request, "calls": calls}))
    command = [python, Path(__file__).with_name("run_peer.py"), request_path, response_path]
    subprocess.run(
        command, check=True, env=os.environ | SINGLE_THREAD_ENVIRONMENT, stdout=sys.stderr
    )
    response = json.loads(response_path.read_text())
    return BenchmarkRun(
        name, response["cpu"], [group_turns_by_label(turns) for turns in response["turns"]]
    )


def run_command(
    name: str, dataset: Dataset, temporary_directory: Path, *options: str | Path
) -> BenchmarkRun:
    rttm = temporary_directory / "found.rttm"
    command = [sys.executable, "-m", "voxskim", "skim", *dataset.calls, "--jobs=1", "-q", *options]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, "--rttm", rttm], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    turns = defaultdict(list)
    for file, turn, label in read_rttm(rttm):
        turns[file].append((turn.start, turn.end, label))
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return BenchmarkRun(
        name,
        cpu,
        [group_turns_by_label(turns[sanitize_rttm_field(path.stem)]) for path in dataset.calls],
    )


def run_loaded(dataset: Dataset, engine: str, jobs: int) -> tuple[BenchmarkRun, float]:
    """Skim as the command does, once the workers are warm. Return the wall time too.

    With several jobs, the CPU time is not that of all the workers.
    """
    paths = list(dataset.calls)
    with WorkerPool(jobs) as pool:
        batch = Batch(pool, engine, None, None, None)
        if dataset.speakers:
            batch.enroll_speakers(dataset.speakers)
        batch.score_files("skimming", paths[:jobs], single_speaker=False)

        def read_clocks() -> tuple[float, float]:
            return time.process_time() + pool.submit(time.process_time).result(), time.monotonic()

        start = read_clocks()
        run = score_with_adaptation(batch, "skimming", paths, single_speaker=False)
        voices = VoiceLabeller([*batch.models]).label_recordings(run.analyses.values(), run.engine)
        cpu, wall = np.subtract(read_clocks(), start).tolist()
    return BenchmarkRun(f"voxskim {engine}, models loaded", cpu, voices), wall


def run_benchmarks(
    options: argparse.Namespace, dataset: Dataset, temporary_directory: Path
) -> Iterator[BenchmarkRun]:
    peers = {"senko": "senko", "sherpa-onnx": "sherpa-onnx, told the number of people"}
    for peer in (peer for peer in peers if peer in options.only):
        try:
            yield run_peer(peer, peers[peer], options.python, dataset, temporary_directory)
        except (EntryNotFoundError, HfHubHTTPError) as error:
            cause = str(error.__cause__ or error).strip().splitlines()[:2]
            print(f"{peer} is not run, since the hub did not serve its models:", *cause)
    if "voxskim" in options.only:
        yield run_loaded(dataset, "neural", 1)[0]
        yield run_command("voxskim neural, whole command", dataset, temporary_directory)
        if dataset.speakers:
            name = (
                f"voxskim neural, whole command, enrolling {len(dataset.list_files_by_speaker())}"
            )
            yield run_command(name, dataset, temporary_directory, "--speakers", dataset.speakers)
        yield run_loaded(dataset, "classic", 1)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--python", type=Path, default=Path(".cache/peers/bin/python"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--calls", type=int, help="use only the first N calls")
    options = parser.parse_args()
    full_dataset = load_dataset(options.directory, probes=None)
    dataset = Dataset(
        full_dataset.speakers, dict(list(full_dataset.calls.items())[: options.calls])
    )
    lengths = [decode_audio(path, path.name).duration_seconds for path in dataset.calls]
    print(f"{len(lengths)} calls, {sum(lengths) / 60:.0f} minutes", flush=True)

    with tempfile.TemporaryDirectory() as temporary_directory, pin_to_one_core():
        runs = list(run_benchmarks(options, dataset, Path(temporary_directory)))
    senko = next((run.cpu_seconds for run in runs if run.name == "senko"), None)
    rows = []
    for run in runs:
        calls = zip(lengths, dataset.calls.values(), run.voices, strict=True)
        metrics = compute_call_metrics(
            [score_call("", *call, enrolled=()) for call in calls], (), 0
        )
        accuracy = metrics["der"].value, metrics["right_voices"].value
        rows.append(
            [
                run.name,
                *accuracy,
                round(sum(lengths) / run.cpu_seconds),
                senko and senko / run.cpu_seconds,
            ]
        )
    if rows:
        header = ["One core", "DER %", "Right number of voices %", "x real time", "x senko"]
        print(format_table(header, rows), end="", flush=True)
    if "cores" in options.only and len(os.sched_getaffinity(0)) > 1:
        one, two = (run_loaded(Dataset(None, dataset.calls), "neural", jobs)[1] for jobs in (1, 2))
        print(f"Two cores give {one / two:.2f}x one ({one:.1f} s to {two:.1f} s by the clock).")


if __name__ == "__main__":
    main()
