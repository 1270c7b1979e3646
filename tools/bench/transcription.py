"""Word error and speed of voxskim and faster-whisper on one core. `make bench` runs it.

Speed is seconds of audio per second of CPU time, with the models loaded and diarization excluded.
Both use the same converted weights, and detect the language unless --language is given.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from tools.bench.peers import pin_to_one_core, run_peer

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.decode import decode_audio
from voxskim.audio.degradation import simulate_telephone_line
from voxskim.engines.registry import load_engine
from voxskim.engines.whisper import DEFAULT_MODEL
from voxskim.engines.whisper.models import prepare_model
from voxskim.engines.whisper.recognizer import load_recognizer
from voxskim.evaluation.dataset import Dataset
from voxskim.evaluation.word_metrics import (
    Utterance,
    WordErrorReport,
    combine_reports,
    read_reference_words,
    score_words,
)
from voxskim.formats.exports import Cell, format_table
from voxskim.infra.process_pool import SINGLE_THREAD_ENVIRONMENT
from voxskim.speech.recognition.windows import VoiceTurns
from voxskim.speech.stages.analyze import analyze_recording
from voxskim.speech.stages.transcribe import transcribe_recording
from voxskim.speech.transcript import Transcript
from voxskim.speech.voice import Pcm, Turn

CALL_SETS = ["real-calls", "transcribed"]
LINE_SNR_DB = 20
HEADER = ["Speech", "System", "Words", "cpWER %", "x real time", "Outside turns %", "p99 s"]


def transcribe_samples(
    samples: Pcm, options: argparse.Namespace
) -> tuple[Transcript, Sequence[VoiceTurns], float]:
    """Return the transcript, its voices and the CPU seconds of recognition."""
    voices = analyze_recording(samples, options.engine)
    recognizer = load_recognizer(options.model, "cpu", 1)
    start_time = time.process_time()
    transcript = transcribe_recording(samples, voices, recognizer, options.language)
    return transcript, voices, time.process_time() - start_time


def list_utterances(transcript: Transcript) -> list[Utterance]:
    return [Utterance(Turn(w.start, w.end), str(w.voice_index), w.text) for w in transcript.words]


def assign_to_nearest_voice(
    words: Sequence[tuple[float, float, str]], voices: Sequence[VoiceTurns]
) -> list[Utterance]:
    turns = [(turn, str(index)) for index, voice in enumerate(voices) for turn in voice.turns]
    utterances = []
    for start, end, text in words:
        overlaps = [(min(end, turn.end) - max(start, turn.start), name) for turn, name in turns]
        _, speaker = max(overlaps, default=(0, ""))
        utterances.append(Utterance(Turn(start, end), speaker, text.strip()))
    return utterances


def run_whisper_peer(
    recordings: Sequence[Pcm], options: argparse.Namespace, directory: Path
) -> tuple[list[list[tuple[float, float, str]]], float]:
    """Return each recording's words, and the CPU seconds."""
    paths = [str(directory / f"{index}.npy") for index in range(len(recordings))]
    for path, samples in zip(paths, recordings, strict=True):
        mono = samples.mean(axis=0, dtype=np.float32) / 32768
        np.save(path, soxr.resample(mono, SAMPLE_RATE, 16_000))
    request = {"model": str(options.model.directory), "language": options.language, "calls": paths}
    request_path, response_path = directory / "request.json", directory / "response.json"
    request_path.write_text(json.dumps(request))
    script = Path(__file__).with_name("run_whisper_peer.py")
    subprocess.run(
        [options.python, script, request_path, response_path],
        check=True,
        env=os.environ | SINGLE_THREAD_ENVIRONMENT,
    )
    response = json.loads(response_path.read_text())
    return response["words"], response["cpu_seconds"]


def summarize_reports(reports: Sequence[WordErrorReport], speed: float) -> list[Cell]:
    report = combine_reports(reports)
    outside_seconds = np.array(report.outside_seconds or [0])
    outside_percent = float(100 * np.mean(outside_seconds > 0))
    p99_seconds = f"{np.quantile(outside_seconds, 0.99):.2f}"
    return [report.word_count, report.cpwer, f"{speed:.2f}", outside_percent, p99_seconds]


def measure_calls(name: str, options: argparse.Namespace) -> Iterator[list[Cell]]:
    paths = sorted((options.directory / name / "calls").iterdir())[: options.count]
    references = read_reference_words(options.directory / name / "transcripts.tsv")
    recordings = [decode_audio(path, path.name).samples for path in paths]
    audio_seconds = sum(samples.shape[1] for samples in recordings) / SAMPLE_RATE
    transcripts, voices, cpu_seconds = zip(
        *(transcribe_samples(samples, options) for samples in recordings), strict=True
    )
    reports = [
        score_words(references[path.stem], list_utterances(transcript))
        for path, transcript in zip(paths, transcripts, strict=True)
    ]
    yield [name, "voxskim", *summarize_reports(reports, audio_seconds / sum(cpu_seconds))]
    if options.peer_turns == "none":
        return
    with tempfile.TemporaryDirectory() as directory:
        words, peer_seconds = run_whisper_peer(recordings, options, Path(directory))
        if options.peer_turns == "senko":
            dataset = Dataset(None, {path: {} for path in paths})
            voices = tuple(run_peer("senko", "", options.python, dataset, Path(directory)).voices)
    reports = [
        score_words(references[path.stem], assign_to_nearest_voice(call_words, call_voices))
        for path, call_words, call_voices in zip(paths, words, voices, strict=True)
    ]
    system = f"faster-whisper on {options.peer_turns}'s turns"
    yield [name, system, *summarize_reports(reports, audio_seconds / peer_seconds)]


def measure_languages(options: argparse.Namespace) -> Iterator[list[Cell]]:
    """Score sentences named `SOURCE-LANGUAGE-NUMBER.ogg`, through a simulated telephone line."""
    paths_by_language = defaultdict(list)
    for path in sorted((options.directory / "languages").glob("*.ogg")):
        paths_by_language[path.stem.split("-")[1]].append(path)
    for language, paths in paths_by_language.items():
        rng, reports, detected_count = np.random.default_rng(0), [], 0
        for path in paths[: options.count]:
            clean = decode_audio(path, path.name).samples[0] / np.float32(32768)
            degraded = simulate_telephone_line(clean, rng, [], LINE_SNR_DB)
            transcript, _, _ = transcribe_samples((degraded[None] * 32767).astype("i2"), options)
            reference = Utterance(Turn(0, 0), "", path.with_suffix(".txt").read_text())
            reports.append(score_words([reference], list_utterances(transcript), language))
            detected_count += transcript.language == language
        report = combine_reports(reports)
        system = f"voxskim, language right in {detected_count} of {len(reports)}"
        yield [f"languages/{language}", system, report.word_count, report.cpwer, None, None, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parts = [*CALL_SETS, "languages"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--count", type=int, help="use only the first N files of each set")
    parser.add_argument("--model", type=prepare_model, default=DEFAULT_MODEL)
    parser.add_argument("--engine", type=load_engine, default="neural")
    parser.add_argument("--language")
    parser.add_argument("--python", type=Path, default=Path(".cache/peers/bin/python"))
    parser.add_argument("--peer-turns", choices=["senko", "voxskim", "none"], default="senko")
    options, rows = parser.parse_args(), []
    with pin_to_one_core():
        for name in options.only:
            rows += (
                measure_calls(name, options) if name in CALL_SETS else measure_languages(options)
            )
    print(format_table(HEADER, rows), end="")


if __name__ == "__main__":
    main()
