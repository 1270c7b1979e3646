import base64
import csv
import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tests.builders import ENROLLED_SPEAKERS, load_sample_audio, make_tone, write_audio
from tests.commands import run_cli, start_cli_process

from voxskim.audio.decode import decode_audio
from voxskim.engines.registry import load_engine
from voxskim.errors import UsageError
from voxskim.evaluation.adaptation import adapt_engine
from voxskim.evaluation.dataset import Dataset, load_dataset
from voxskim.evaluation.evaluate import evaluate
from voxskim.evaluation.formatting import format_adaptation_json, format_adaptation_text
from voxskim.evaluation.metrics import MetricEstimate
from voxskim.evaluation.sessions import write_session_files
from voxskim.local.batch import Batch
from voxskim.local.results import Failure
from voxskim.speech.voice import SAMPLE_RATE, Turn

MARKUP = "<b>$x$ & y"


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """Run commands in `tmp_path`, in this process: importing the `evaluate` extra takes seconds."""
    monkeypatch.chdir(tmp_path)
    sigterm_handler = signal.getsignal(signal.SIGTERM)  # `adapt` replaces it
    yield lambda *arguments, expected_status: run_cli(
        *arguments, "--engine=classic", "--jobs=1", "-q", expected_status=expected_status
    )
    signal.signal(signal.SIGTERM, sigterm_handler)


def test_evaluate_writes_table_json_and_report_despite_invalid_file(sample, tmp_path, run_command):
    shutil.copytree(sample, tmp_path / "lab")
    (tmp_path / "lab/calls/call5.gsm").write_bytes(b"")
    (tmp_path / "lab/probes").rename(tmp_path / MARKUP)
    reference = (sample / "reference.rttm").read_text()
    (tmp_path / "lab/reference.rttm").write_text(reference.replace("core-ru", "<script>"))
    options = ["--probes", MARKUP, "--key", "lab/probes.csv", "--resamples", "30"]
    options += ["--trials", "trials.csv"]
    command = run_command(
        "evaluate", "lab", *options, "--report=a.html", "--json=a.json", expected_status=1
    )

    assert "failed: lab/calls/call5.gsm" in command.err
    result = json.loads((tmp_path / "a.json").read_text())
    calls, probes = result["calls"]["figures"], result["probes"]["sets"][MARKUP]
    assert len(result["calls"]["recordings"]) == 4
    assert result["strangers"] == ["<script>", "core-ru", "menardi-it"]
    assert calls["der"]["low"] <= calls["der"]["value"] <= calls["der"]["high"]
    assert calls["der"]["value"] < 40
    assert (probes["same_trials"], probes["different_trials"]) == (3, 12)
    assert probes["figures"]["top1"]["value"] == 100
    assert re.search(rf"DER % +{calls['der']['value']:.2f} \(", command.out)

    trials = list(csv.DictReader((tmp_path / "trials.csv").read_text().splitlines()))
    assert len(trials) == 15 and {trial["set"] for trial in trials} == {MARKUP}
    assert [trial["probe"] for trial in trials if trial["same"] == "1"] == ENROLLED_SPEAKERS
    costs = [
        np.mean([np.logaddexp(0, sign * float(t["llr"])) for t in trials if t["same"] == same])
        for same, sign in (("1", -1), ("0", 1))
    ]
    assert np.mean(costs) / np.log(2) == pytest.approx(probes["figures"]["cllr"]["value"])

    html = (tmp_path / "a.html").read_text()
    assert "&lt;script&gt;" in html and "<script" not in html and MARKUP not in html
    assert "call5.gsm" in html
    plots = re.findall(r'(?:src|href)="([^#"][^"]*)"', html)
    assert len(plots) == 2
    for plot in plots:
        svg = base64.b64decode(plot.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert b"&lt;b&gt;$x$ &amp; y" in svg


def test_evaluate_refuses_to_overwrite_reference(sample, tmp_path, run_command):
    shutil.copy(sample / "reference.rttm", tmp_path)
    options = ["--reference", "reference.rttm", "--report", "reference.rttm"]
    command = run_command("evaluate", sample, *options, expected_status=2)
    assert "is an input" in command.err


def test_evaluate_rejects_empty_directory(tmp_path):
    with pytest.raises(UsageError, match="nothing to measure"):
        evaluate(load_dataset(tmp_path))


def test_adapt_rejects_too_few_people_and_writes_nothing(sample, tmp_path, run_command):
    command = run_command("adapt", sample, "--output", "lab.npz", expected_status=2)
    assert "needs 12 people" in command.err and "4 of 5 people" in command.err
    assert not any(tmp_path.iterdir())


def test_session_file_has_loudest_channel_without_overlap(tmp_path):
    call = write_audio(
        tmp_path / "call.wav", np.vstack([make_tone(12, 400), make_tone(12, 900) // 2])
    )
    turns = {"ann": [Turn(0, 7)], "bob": [Turn(5, 8)]}
    with ThreadPoolExecutor(1) as pool:
        batch = Batch(pool, "classic", None, None, None)
        sessions = write_session_files(
            {call: turns, tmp_path / "gone": turns}, tmp_path, pool, batch
        )
    assert list(sessions) == ["ann"]  # bob has only one second without overlap
    assert np.array_equal(decode_audio(sessions["ann"][0], "a.wav").samples, make_tone(5, 400))
    assert [failure.path.name for failure in batch.failures] == ["gone"]


@pytest.fixture(scope="module")
def speakers_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("people")
    for voice in ENROLLED_SPEAKERS:
        for sample_rate in (6400, 7200, 8800, 10000):  # each rate simulates another person
            for name in ("first.mp3", "second.gsm"):
                samples = load_sample_audio(f"speakers/{voice}/{name}")[:, : 10 * SAMPLE_RATE]
                write_audio(directory / f"{voice}-{sample_rate}/{name}.wav", samples, sample_rate)
    return directory


def test_adapt_removes_temporary_audio_on_sigterm(speakers_directory, tmp_path):
    options = (
        "--speakers",
        speakers_directory,
        "--engine=classic",
        "--jobs=1",
        "-o",
        tmp_path / "lab.npz",
    )
    with start_cli_process(
        "adapt", *options, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        next(line for line in process.stderr if line.startswith("enrolling 24/24"))
        process.terminate()
        process.communicate()
    assert not list(tmp_path.glob("tmp*"))


def test_adapt_holds_out_people_and_keeps_engine_digest(speakers_directory, classic):
    result = adapt_engine(Dataset(speakers_directory), engine="classic", jobs=1)

    assert (len(result.fitted_on), len(result.held_out)) == (8, 4)
    assert set(result.trials["after"].probe_speakers) == set(result.held_out) - set(
        result.fitted_on
    )
    assert load_engine("classic", fitted_bytes=result.fitted).digest == classic.digest
    before, after = (result.metrics[phase]["cllr"].value for phase in ("before", "after"))
    assert result.cllr_change.value == pytest.approx(after - before) != 0
    assert json.loads(format_adaptation_json(result))["after"]["cllr"]["value"] == after

    for change, expected_text in [
        (MetricEstimate(0.01, -0.1, 0.1), "are WORSE"),
        (MetricEstimate(-0.01, -0.1, 0.1), "are not clearly better"),
        (MetricEstimate(-0.1, -0.2, -0.05), "are better"),
    ]:
        assert expected_text in format_adaptation_text(
            replace(result, cllr_change=change), Path("lab.npz")
        )


def test_word_error_is_measured_on_calls_without_reference_turns(sample, tmp_path, monkeypatch):
    (tmp_path / "calls").symlink_to(sample / "calls")
    with pytest.raises(UsageError, match="--model small needs"):
        evaluate(Dataset(), model="small")
    (tmp_path / "transcripts.tsv").write_text(
        "call\tspeaker\tstart\tend\ttext\ncall1\tann\t0\t1\thello there\n"
    )
    result = SimpleNamespace(recordings=[], failures=[Failure(tmp_path / "call1.wav", "damaged")])
    monkeypatch.setattr("voxskim.local.transcription.transcribe", lambda *_, **__: result)
    evaluation = evaluate(load_dataset(tmp_path), engine="classic", model="small")
    assert evaluation.call_figures["cpwer"].value == 100
    assert evaluation.failures == tuple(result.failures)
