"""Verification by free speech: error rates, replay detection, and the time to a verdict.

Run it as `python -m tools.bench.telephony PART...`. `--speech` contains `case/` and `german/`.
"""

import argparse
import csv
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from tools.scripted_asterisk import ScriptedCall, read_pcm

import voxskim
from voxskim import v1
from voxskim.audio import SAMPLE_RATE
from voxskim.audio.degradation import add_reverberation, apply_wav_codec, simulate_telephone_line
from voxskim.client import Client, read_clip
from voxskim.engines.registry import load_engine
from voxskim.local.embedded import embedded
from voxskim.speech.arrays import Floats
from voxskim.speech.dsp.fingerprint import compute_fingerprint, matches_known_fingerprint
from voxskim.speech.scoring.thresholds import compute_error_rates
from voxskim.speech.scoring.verification import compute_threshold_for_far

COMMAND = [sys.executable, "-m", "voxskim"]


def run_cli(*arguments: object) -> str:
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def create_case(name: str, speech_directory: Path, engine: str) -> None:
    run_cli(
        "case", "create", name, "--authority=benchmark", "--expires=2150-01-01", "--engine", engine
    )
    run_cli("enroll", name, "--speakers", speech_directory / "case/speakers")


def read_probe_speakers(speech_directory: Path, condition: str) -> dict[Path, str]:
    """Return the speaker of each probe file of `condition`."""
    directory = speech_directory / "case/probes" / condition
    with directory.with_suffix(".csv").open() as file:
        speaker_by_probe = {row["probe"]: row["speaker"] for row in csv.DictReader(file)}
    return {path: speaker_by_probe[path.stem] for path in sorted(directory.iterdir())}


def read_genuine_probe_speakers(speech_directory: Path, condition: str) -> dict[Path, str]:
    probe_speakers = read_probe_speakers(speech_directory, condition).items()
    return {
        path: speaker
        for path, speaker in probe_speakers
        if (speech_directory / "case/speakers" / speaker).is_dir()
    }


def measure_accuracy(speech_directory: Path, engine: str) -> None:
    """Score every probe against every speaker. A probe with too little speech is rejected."""
    speaker_by_probe = {
        path.stem: speaker
        for path, speaker in read_probe_speakers(speech_directory, "short").items()
    }
    scores = voxskim.score(
        speech_directory / "case/probes/short", speech_directory / "case/speakers", engine=engine
    )
    names = sorted(path.name for path in (speech_directory / "case/speakers").iterdir())
    llrs = np.array(
        [[(probe.llrs or {}).get(name, -np.inf) for name in names] for probe in scores.probes]
    )
    is_target = np.array(
        [[speaker_by_probe[probe.id] == name for name in names] for probe in scores.probes]
    )

    create_case("accuracy", speech_directory, engine)
    with embedded(work=False) as services:

        def verify_claim(path: Path, identity: str, **options: bool) -> v1.VerifyCallerResponse:
            request = v1.VerifyCallerRequest(
                parent="cases/accuracy", identity=identity, clip=read_clip(path), **options
            )
            request.lockout_rejections, request.free_speech = 100, True
            return Client(services.channel).verification.VerifyCaller(request)

        genuine = read_genuine_probe_speakers(speech_directory, "short")
        verdicts = [verify_claim(path, speaker) for path, speaker in genuine.items()]
        speaker_thresholds = np.array(
            [verify_claim(min(genuine), name, per_speaker=True).threshold for name in names]
        )

    print(f"{is_target.sum()} genuine and {(~is_target).sum()} impostor trials")
    print("threshold               LLR  FAR %  FRR %  TSR %")
    thresholds = {
        f"rate {rate:g}": compute_threshold_for_far(rate, load_engine(engine))
        for rate in (0.05, 0.01, 0.001)
    }
    for rule, threshold in (thresholds | {"per speaker (median)": speaker_thresholds}).items():
        rates = compute_error_rates((llrs - threshold)[is_target], (llrs - threshold)[~is_target])
        errors = f"{rates.false_acceptance:6.2f} {rates.false_rejection:6.1f}"
        print(f"{rule:21} {np.median(threshold):5.2f} {errors} {rates.total_success:6.1f}")
    response_type = v1.VerifyCallerResponse
    outcomes = (
        response_type.Reason.Name(verdict.reason)
        if verdict.reason
        else response_type.Result.Name(verdict.result)
        for verdict in verdicts
    )
    print("genuine claims through the API, at the default:", dict(Counter(outcomes)))


def measure_replay_detection(speech_directory: Path, engine: str) -> None:
    rng = np.random.default_rng(0)

    def read_samples(path: Path) -> Floats:
        return np.frombuffer(read_pcm(path), "<i2") / 32768

    def apply_opus_codec(samples: Floats) -> Floats:
        file = io.BytesIO()
        soundfile.write(file, samples, SAMPLE_RATE, "OPUS", format="OGG", compression_level=0.99)
        decoded: Floats = soundfile.read(io.BytesIO(file.getvalue()))[0]
        return decoded

    degradations = {
        "GSM": apply_wav_codec,
        "GSM, half of it": lambda samples: apply_wav_codec(samples[-3 * SAMPLE_RATE // 2 :]),
        "Opus at 8.5 kbit/s": apply_opus_codec,
        "another line, 20 dB SNR": lambda samples: simulate_telephone_line(samples, rng, [], 20),
        "a room, then another line": lambda samples: simulate_telephone_line(
            add_reverberation(samples, rng, 0.4, 6), rng, [], 20
        ),
    }
    attempts = [read_samples(path) for path in read_probe_speakers(speech_directory, "short")]
    fingerprints = list(map(compute_fingerprint, attempts))
    for description, degrade in degradations.items():
        shifted_attempts = (
            np.pad(attempt, (rng.integers(SAMPLE_RATE), 0)) * rng.uniform(0.1, 1.5)
            for attempt in attempts
        )
        detected_count = sum(
            matches_known_fingerprint(compute_fingerprint(degrade(samples)), fingerprints)
            for samples in shifted_attempts
        )
        print(f"replayed by {description}: {detected_count} of {len(attempts)} caught")

    # A name is the speaker (2), the sentence (3), the emotion (1) and the take (1).
    takes = {
        path.stem: compute_fingerprint(read_samples(path))
        for path in sorted(speech_directory.glob("german/*/*"))
    }
    for description, prefix_length in ("in any mood", 5), ("in the same mood", 6):
        pairs = [
            (a, b)
            for a, b in itertools.combinations(takes, 2)
            if a[:prefix_length] == b[:prefix_length]
        ]
        false_alarm_count = sum(matches_known_fingerprint(takes[a], [takes[b]]) for a, b in pairs)
        print(
            f"a sentence said again {description}:"
            f" {false_alarm_count} of {len(pairs)} taken for a replay"
        )


@contextmanager
def start_service(*options: object) -> Iterator[str]:
    command = [
        *COMMAND,
        "serve",
        "telephony",
        "latency",
        "--listen=127.0.0.1:0",
        *map(str, options),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            messages = (json.loads(line)["message"] for line in process.stderr or ())
            address = next(
                message for message in messages if message.startswith("listening")
            ).split()[-1]
            ThreadPoolExecutor(1).submit(list, messages)  # drain stderr, or the process would block
            yield address
        finally:
            process.terminate()


def print_latencies(title: str, calls: Sequence[ScriptedCall]) -> None:
    latencies_ms = np.percentile(
        [1000 * (call.ended_at - call.speech_ended_at) for call in calls], [50, 95, 100]
    )
    columns = " ".join(f"{latency_ms:7.0f}" for latency_ms in latencies_ms)
    print(f"{title:20} {columns}  {dict(Counter(call.outcome for call in calls))}", flush=True)


def measure_latency(speech_directory: Path, engine: str) -> None:
    """Measure the time from the last audio frame to the result. No utterance is reused."""
    create_case("latency", speech_directory, engine)
    utterances = [
        (speaker, read_pcm(path))
        for path, speaker in read_genuine_probe_speakers(speech_directory, "phone").items()
    ]
    clip_bytes = 5 * 2 * SAMPLE_RATE
    claims = iter(
        [
            (speaker, part)
            for speaker, pcm in utterances
            for part in (pcm[:clip_bytes], pcm[-clip_bytes:])
        ]
    )

    def run_calls(address: str, call_count: int, concurrency: int) -> list[ScriptedCall]:
        calls = [
            ScriptedCall(address, "verify", speaker, [pcm])
            for speaker, pcm in itertools.islice(claims, call_count)
        ]
        with ThreadPoolExecutor(concurrency) as executor:
            return list(executor.map(ScriptedCall.run, calls))

    print("ms to the verdict     median     p95    most")
    with start_service(
        "--free-speech", "--spool", Path(os.environ["VOXSKIM_HOME"], "spool")
    ) as address:
        print_latencies("spool", run_calls(address, 100, 1))
    with start_service("--free-speech") as address:
        print_latencies("AudioSocket", run_calls(address, 100, 1))
        print_latencies("30 at once", run_calls(address, 30, 30))
    run_cli("add", "latency", speech_directory / "case/calls", "--no-wait")
    with start_service("--free-speech") as address:
        time.sleep(3)  # let the workers reach full load
        print_latencies("during a backlog", run_calls(address, 60, 1))
    with embedded(work=False) as services:
        progress = Client(services.channel).search.GetProgress(
            v1.GetProgressRequest(name="cases/latency")
        )
    print(f"{progress.pending_count} recordings were still waiting")


@contextmanager
def use_temporary_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("VOXSKIM_SERVER", None)
        os.environ |= {"VOXSKIM_HOME": home, "VOXSKIM_TELEPHONY_AUDIOSOCKET_PORT": "0"}
        yield


BENCHMARKS = {
    "accuracy": measure_accuracy,
    "replay": measure_replay_detection,
    "latency": measure_latency,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--speech", type=Path, help="VOXSKIM_SHARED/speech by default")
    parser.add_argument("--engine", default="neural")
    options = parser.parse_args()
    speech_directory = options.speech or Path(os.environ["VOXSKIM_SHARED"], "speech")
    with use_temporary_home():
        for name in options.parts:
            BENCHMARKS[name](speech_directory, options.engine)
