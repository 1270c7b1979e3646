"""Digit challenges on `spoken-digits/`, through simulated lines: error rates, and verdict time.

Run it as `python -m tools.bench.challenges PART...`, and under `taskset -c 0` for one core.
Enrollment and claims use different takes of each digit, and each call has its own line.
"""

import argparse
import itertools
import os
import string
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import psutil
from numpy.random import Generator
from tools.bench.telephony import print_latencies, run_cli, start_service, use_temporary_home
from tools.scripted_asterisk import ScriptedCall, read_pcm

from voxskim import v1
from voxskim.audio import SAMPLE_RATE
from voxskim.audio.degradation import simulate_telephone_line
from voxskim.client import Client
from voxskim.engines.registry import load_engine
from voxskim.engines.whisper.digits import is_probable_sequence, load_ctc_checker
from voxskim.fitting.digits.corpus import DigitCorpus, Split, Takes, join_with_pauses
from voxskim.fitting.simulation.corpus import read_clean_recording
from voxskim.local.embedded import embedded
from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.recognition.digits import extract_digit_audio
from voxskim.speech.scoring.statistics import compute_case_statistics
from voxskim.speech.scoring.verification import compute_threshold_for_far
from voxskim.speech.stages.analyze import analyze_clip_voices
from voxskim.speech.stages.enroll import build_speaker_model
from voxskim.speech.stages.score import score_against_speakers
from voxskim.speech.voice import Pcm, SpeakerModel, Voice

DIGIT_COUNT, ENROLLMENT_UTTERANCE_COUNT, ENROLLMENT_TAKE_COUNT = 6, 3, 2
FALSE_ACCEPTANCE_RATE = 0.01
MIN_ENROLLMENT_SECONDS = 5


@dataclass(frozen=True)
class Simulation:
    speech_directory: Path
    speakers: Sequence[Takes]
    noises: Sequence[Floats]
    claim_count: int  # per speaker
    rng: Generator

    def draw_digits(self, count: int = DIGIT_COUNT) -> str:
        return "".join(map(str, self.rng.permutation(10)[:count]))

    def simulate_call(self, utterances: Sequence[Floats]) -> list[Pcm]:
        """Send `utterances` over one line."""
        degraded = simulate_telephone_line(np.concatenate(utterances), self.rng, self.noises)
        offsets = np.cumsum(list(map(len, utterances)))[:-1]
        return np.hsplit((degraded[None] * 32767).astype(np.int16), offsets)

    def simulate_enrollment(self, takes: Takes) -> list[Pcm]:
        words = [
            takes[int(digit)][take]
            for take in range(ENROLLMENT_TAKE_COUNT)
            for digit in self.draw_digits(10)
        ]
        groups = [
            words[index * DIGIT_COUNT :][:DIGIT_COUNT]
            for index in range(ENROLLMENT_UTTERANCE_COUNT)
        ]
        return self.simulate_call([join_with_pauses(group, self.rng) for group in groups])

    def simulate_answer(self, takes: Takes, digits: str, take: int | None = None) -> Pcm:
        """If `take` is None, each digit has a random one."""
        words = [
            takes[int(digit)][take or self.rng.integers(ENROLLMENT_TAKE_COUNT, 10)]
            for digit in digits
        ]
        return self.simulate_call([join_with_pauses(words, self.rng)])[0]


def find_matching_challenges(samples: Pcm, challenges: Sequence[str]) -> list[bool]:
    log_posteriors = load_ctc_checker().compute_log_posteriors(samples[0] / np.float32(32768))
    return [is_probable_sequence(log_posteriors, digits) for digits in challenges]


def iter_neighbors(digits: str) -> Iterator[str]:
    """Yield every challenge that differs from `digits` in one digit."""
    for index in range(len(digits)):
        for digit in sorted(set(string.digits) - set(digits)):
            yield digits[:index] + digit + digits[index + 1 :]


def print_rate(title: str, outcomes: Sequence[bool]) -> None:
    print(f"{title:58} {100 * np.mean(outcomes):7.3f}%  ({sum(outcomes)} of {len(outcomes)})")


def enroll_speaker(simulation: Simulation, takes: Takes, engine: Engine) -> SpeakerModel:
    """Call again while the service would find too little speech."""
    while True:
        utterances = simulation.simulate_enrollment(takes)
        voices = [
            voice for samples in utterances for voice in analyze_clip_voices(samples, engine)[:1]
        ]
        if sum(voice.voiceprint.speech_seconds for voice in voices) >= MIN_ENROLLMENT_SECONDS:
            return build_speaker_model(voices, engine)
        print("an enrollment had too little speech, and is repeated")


def measure_voice_errors(simulation: Simulation) -> None:
    """Score each answer against every speaker. Replay detection is left out, as takes recur."""
    engine, checker = load_engine(), load_ctc_checker()
    models = [enroll_speaker(simulation, takes, engine) for takes in simulation.speakers]
    voices: list[Voice | None] = []
    for takes in simulation.speakers:
        for _ in range(simulation.claim_count):
            digits = simulation.draw_digits()
            samples = extract_digit_audio(
                simulation.simulate_answer(takes, digits), digits, checker
            )
            detected = [] if samples is None else analyze_clip_voices(samples, engine)
            scorable = [voice for voice in detected if voice.voiceprint.is_scorable]
            voices.append(scorable[0] if len(scorable) == 1 else None)
    is_target = np.eye(len(models), dtype=bool).repeat(simulation.claim_count, axis=0)
    statistics = compute_case_statistics([model.voiceprint for model in models], [], engine.backend)
    for title, case_engine in ("alone", engine), ("in one case", engine.adapt_to_case(statistics)):
        is_accepted = decide_claims(voices, models, case_engine)
        print_rate(f"the speaker, right digits, {title}", is_accepted[is_target].tolist())
        print_rate(f"somebody else, right digits, {title}", is_accepted[~is_target].tolist())


def decide_claims(
    voices: Sequence[Voice | None], models: Sequence[SpeakerModel], engine: Engine
) -> np.ndarray:
    """Return (voices, models). A voice is None if its claim was refused without a score."""
    rows = iter(score_against_speakers([voice for voice in voices if voice], models, engine))
    llrs = np.array([next(rows) if voice else np.full(len(models), -np.inf) for voice in voices])
    return llrs >= compute_threshold_for_far(FALSE_ACCEPTANCE_RATE, engine, is_challenge=True)


def measure_digit_errors(simulation: Simulation) -> None:
    """These rates are of the digit check alone, as if every voice matched."""
    outcomes: dict[str, list[bool]] = defaultdict(list)

    def run_trials(samples: Pcm, challenges_by_title: dict[str, list[str]]) -> None:
        trials = [(title, item) for title, items in challenges_by_title.items() for item in items]
        matches = find_matching_challenges(samples, [digits for _, digits in trials])
        for (title, _), is_match in zip(trials, matches, strict=True):
            outcomes[title].append(is_match)

    def draw_challenges() -> list[str]:
        return [simulation.draw_digits() for _ in range(30)]

    for takes in simulation.speakers:
        for _ in range(simulation.claim_count):
            digits = simulation.draw_digits()
            challenges_by_title = {
                "the right digits": [digits],
                "another challenge": [other for other in draw_challenges() if other != digits],
                "a challenge that differs in one digit": list(iter_neighbors(digits)),
            }
            run_trials(simulation.simulate_answer(takes, digits), challenges_by_title)
        digits = simulation.draw_digits(10)
        parts = list(map("".join, itertools.combinations(digits, DIGIT_COUNT)))
        run_trials(
            simulation.simulate_answer(takes, digits),
            {"all ten digits, for any six in order": parts},
        )
    paths = sorted(simulation.speech_directory.glob("case/probes/phone/*"))[::4]
    for path in paths:
        samples = np.frombuffer(read_pcm(path), "<i2")[None, : 6 * SAMPLE_RATE]
        run_trials(samples, {"other speech": draw_challenges()})
    for title, matches in outcomes.items():
        print_rate(title, matches)


def measure_latency(simulation: Simulation) -> None:
    """Enroll and verify through the service. No take is used twice, so none is a replay."""
    run_cli("case", "create", "latency", "--authority=benchmark", "--expires=2150-01-01")

    def encode_answer(takes: Takes, take: int, digits: str) -> bytes:
        return simulation.simulate_answer(takes, digits, take).tobytes()

    with embedded(jobs=1) as services:
        client = Client(services.channel)
        for index, takes in enumerate(simulation.speakers):
            request = v1.EnrollCallerRequest(parent="cases/latency", identity=str(index))
            while not client.verification.EnrollCaller(request).enrolled:
                del request.clips[:]
                for samples in simulation.simulate_enrollment(takes):
                    request.clips.add(content=samples.tobytes(), extension=".sln")
        # The training jobs would compete for the core.
        while not client.search.GetProgress(v1.GetProgressRequest(name="cases/latency")).idle:
            time.sleep(1)
    with start_service("--jobs=1") as address:
        calls, cpu_totals = [], [read_service_cpu_seconds()]
        for take in range(ENROLLMENT_TAKE_COUNT, 10)[: simulation.claim_count]:
            for index, takes in enumerate(simulation.speakers):
                answer = partial(encode_answer, takes, take)
                calls.append(ScriptedCall(address, "verify", str(index), [answer]).run())
                cpu_totals.append(read_service_cpu_seconds())
    print("ms                    median     p95    most")
    print_latencies("to the verdict", calls)
    print("CPU for a whole call", np.percentile(1000 * np.diff(cpu_totals), [50, 95, 100]).round())


def read_service_cpu_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


BENCHMARKS = {
    "digits": measure_digit_errors,
    "voices": measure_voice_errors,
    "latency": measure_latency,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--speech", type=Path, help="VOXSKIM_SHARED/speech by default")
    parser.add_argument("--splits", nargs="+", default=["test"], choices=get_args(Split.__value__))
    parser.add_argument("--claims", type=int, default=25, help="for each speaker")
    options = parser.parse_args()
    directory = options.speech or Path(os.environ["VOXSKIM_SHARED"], "speech")
    corpus = DigitCorpus(directory / "spoken-digits")
    speakers = [
        corpus.read_takes(name) for split in options.splits for name in corpus.list_speakers(split)
    ]
    noises = [read_clean_recording(path)[0] for path in sorted(directory.glob("noise/*"))]
    with use_temporary_home():
        for part in options.parts:
            BENCHMARKS[part](
                Simulation(directory, speakers, noises, options.claims, np.random.default_rng(0))
            )
