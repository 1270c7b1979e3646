"""The file tools and the root command."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tests.builders import ENROLLED_SPEAKERS
from tests.commands import run_cli

VOXSKIM_COMMAND = [sys.executable, "-m", "voxskim"]
CLASSIC_OPTIONS = ["--engine", "classic", "--jobs", "1"]


def run_process(*arguments, **popen_options):
    return subprocess.run(
        [*VOXSKIM_COMMAND, *arguments], capture_output=True, text=True, **popen_options
    )


@pytest.fixture
def environment_without_models(tmp_path):
    return os.environ | {"VOXSKIM_MODELS": str(tmp_path)}


def test_skim_writes_every_output_and_continues_after_bad_file(sample, tmp_path):
    (tmp_path / "calls").mkdir()
    shutil.copy(sample / "calls/call1.wav", tmp_path / "calls/=a b.wav")
    shutil.copy(sample / "calls/call3.gsm", tmp_path / "calls/same.gsm")
    shutil.copy(sample / "probes/core-ru.wav", tmp_path / "calls/same.wav")
    (tmp_path / "calls/broken.mp3").write_text("<html>Not Found</html>")
    (tmp_path / "calls/list.csv").write_text(
        "File;Started at;Caller\n=a b.wav;2026-07-01 12:00;1001\n"
    )
    result = run_process(
        *["skim", "calls", "--speakers", sample / "speakers", "--manifest", "calls/list.csv"],
        *["--timezone", "Europe/Rome", "--rttm", "a.rttm", "--csv", "a.csv", "--json", "a.json"],
        "--jobs=1",
        cwd=tmp_path,
    )
    assert result.returncode == 1
    assert "failed: calls/broken.mp3: it is text, not audio" in result.stderr
    assert "calls/list.csv has no row for" in result.stderr
    assert "skimming 4/4" in result.stderr
    assert result.stdout.splitlines()[1].split()[:7] == [
        *["=a", "b", "2026-07-01", "12:00", "1001", "0:31", "core-en"]
    ]

    rttm = [line.split() for line in (tmp_path / "a.rttm").read_text().splitlines()]
    assert {(fields[1], fields[7]) for fields in rttm} == {
        ("=a_b", "core-en"),
        ("=a_b", "core-fr"),
        ("same.gsm", "unknown-1"),
        ("same.gsm", "core-en"),
        ("same.wav", "unknown-1"),
    }
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(float(row["start"]), row["speaker"]) for row in rows] == [
        (float(fields[3]), fields[7]) for fields in rttm
    ]
    first = json.loads((tmp_path / "a.json").read_text())["recordings"][0]
    assert first["manifest"]["started_at"] == "2026-07-01T12:00:00+02:00"
    assert list(first["voices"][0]["llrs"]) == ENROLLED_SPEAKERS


def test_score_prints_only_csv(sample):
    result = run_process(
        "score", sample / "probes/core-fr.wav", "--speakers", sample / "speakers", *CLASSIC_OPTIONS
    )
    header, *rows = csv.reader(result.stdout.splitlines())
    assert (result.returncode, header) == (0, ["probe", "speaker", "llr"])
    assert [row[:2] for row in rows] == [["core-fr", name] for name in ENROLLED_SPEAKERS]
    assert max(rows, key=lambda row: float(row[2]))[1] == "core-fr"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.wav"], "no file or folder gone.wav"),
        (["a.wav", "--rttm", "gone/a.rttm"], "cannot be written"),
        (["a.wav", "--csv", "."], "cannot be written"),
        (["a.wav", "--json", "a.wav"], "an output would replace it"),
        (["a.wav", "--rttm", "x", "--csv", "x"], "Two outputs"),
        (["a.wav", "--rttm", "x", "--manifest", "gone.csv"], "gone.csv cannot be read"),
        (["a.wav", "--json", "-q"], "-q is an option"),
        (["a.wav", "--jobs", "0"], "--jobs"),
    ],
)
def test_wrong_usage_is_rejected_before_processing(arguments, message, tmp_path, monkeypatch):
    (tmp_path / "a.wav").write_text("evidence")
    monkeypatch.chdir(tmp_path)
    result = run_cli("skim", *arguments, expected_status=2)
    assert result.out == ""
    assert message in result.err
    assert "skimming" not in result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["evidence"]


@pytest.mark.parametrize(
    ("option", "sample_file"),
    [("--rttm", "calls/call1.wav"), ("--json", "calls/call3.gsm"), ("--csv", "calls.csv")],
)
def test_output_does_not_replace_recording_or_manifest(sample, tmp_path, option, sample_file):
    copy = Path(shutil.copy(sample / sample_file, tmp_path))
    result = run_cli(
        "skim", option, copy, sample / "calls/call2.mp3", *CLASSIC_OPTIONS, expected_status=2
    )
    assert "name another output" in result.err
    assert copy.read_bytes() == (sample / sample_file).read_bytes()


def test_full_disk_affects_only_its_output_and_results_are_replaceable(sample, tmp_path):
    outputs = tmp_path / "turns", tmp_path / "turns.csv"
    command = [
        *VOXSKIM_COMMAND,
        "skim",
        sample / "probes/core-en.wav",
        *CLASSIC_OPTIONS,
        "--csv",
        outputs[1],
    ]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*command, "--json", outputs[0]], stdout=full, stderr=full)
    assert result.returncode == 1
    assert all("unknown-1" in path.read_text() for path in outputs)
    result = run_process(*command[3:], "--rttm", "/dev/full", "--json", outputs[0])
    assert (result.returncode, "unknown-1" in result.stdout) == (1, True)
    assert result.stderr.endswith("failed: /dev/full cannot be written: No space left on device.\n")


def test_skim_without_models_fails_and_suggests_classic(sample, environment_without_models):
    result = run_process("skim", sample / "calls", "--jobs", "1", env=environment_without_models)
    assert (result.returncode, result.stdout) == (1, "")
    assert "VOXSKIM_MODELS" in result.stderr
    assert "classic" in result.stderr


def test_models_fetch_verifies_existing_files():
    result = run_process("models", "fetch", os.environ["VOXSKIM_MODELS"])
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 6)


def test_sigint_exits_without_traceback_or_orphan_workers(sample, tmp_path):
    for number in range(500):
        (tmp_path / f"{number}.gsm").symlink_to(sample / "calls/call5.gsm")
    with subprocess.Popen(
        [*VOXSKIM_COMMAND, "skim", tmp_path, "--speakers", sample / "speakers", *CLASSIC_OPTIONS],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith(b"skimming"))
        os.killpg(process.pid, signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_closed_pipe_is_silent_and_files_are_still_written(sample, tmp_path):
    command = [
        *VOXSKIM_COMMAND,
        "skim",
        sample / "probes/core-en.wav",
        "-q",
        "--rttm",
        tmp_path / "a",
    ]
    with subprocess.Popen(
        [*command, *CLASSIC_OPTIONS], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert "unknown-1" in (tmp_path / "a").read_text()


def test_help_imports_no_heavy_module():
    result = run_process("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "av", "grpc", "sqlalchemy", "pydantic", "rich.console"}


def test_version_option_prints_version():
    assert run_process("--version").stdout.startswith("voxskim 0.")
