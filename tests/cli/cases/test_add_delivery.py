"""`add` with archives, legs, `--dry-run` and `--watch`, and the guard on output files."""

import zipfile

import pytest
from tests.builders import make_silence, make_speech, write_audio
from tests.commands import run_cli

from voxskim.cli.cases import add
from voxskim.client import delivery_watcher

CALL_NAME = "2026/03/in-201-101-20260302-091507-1772442907.1"


@pytest.fixture
def classic_case(create_case):
    return create_case("--engine", "classic", "--timezone", "UTC")


@pytest.fixture
def delivery(tmp_path):
    contents = {
        f"{CALL_NAME}-in.wav": make_speech("core-en", 2),
        f"{CALL_NAME}-out.wav": make_speech("core-it", 2),
        "unanswered.wav": make_silence(0),
    }
    with zipfile.ZipFile(tmp_path / "calls.zip", "w") as archive:
        for name, samples in contents.items():
            write_audio(tmp_path / "member.wav", samples)
            archive.write(tmp_path / "member.wav", name)
        archive.writestr("stereo.raw", make_speech("core-fr", 2).repeat(2).tobytes())
        archive.writestr("log.csv", "file,to,Cell\nunanswered,202,7-1")
    return tmp_path / "calls.zip"


def test_dry_run_shows_metadata_and_stores_nothing(classic_case, delivery):
    result = run_cli("add", classic_case, delivery, "--dry-run", "--json", expected_status=1)
    call, raw, unanswered = result.json
    assert (call["started_at"], call["caller"]) == ("2026-03-02T09:15:07+00:00", "101")
    assert call["second_leg"].endswith("-out.wav")
    assert "--raw-format" in raw["reason"]
    assert (unanswered["callee"], unanswered["fields"]) == ("202", ["Cell=7-1"])
    assert run_cli("recordings", classic_case, "--json").json == []


def test_archive_with_legs_raw_audio_and_empty_wav_is_added(classic_case, delivery):
    run_cli("add", classic_case, delivery, expected_status=1)
    arguments = ["add", classic_case, delivery, "--raw-format", "s16le:8000:2"]
    assert "1 updated, 2 there already" in run_cli(*arguments).out
    details = [run_cli("recording", "show", classic_case, n, "--json").json for n in (1, 2, 3)]
    assert [(row["state"], row["channels"]) for row in details] == [
        ("labelled", count) for count in (2, 2, 1)
    ]


def test_skim_reads_the_same_delivery(delivery):
    options = ["--engine", "classic", "--jobs", 1, "--raw-format", "s16le:8000:2", "--json", "-"]
    call, raw, unanswered = run_cli("skim", delivery, *options).json["recordings"]
    assert (call["manifest"]["caller"], call["seconds"], raw["seconds"]) == ("101", 2, 2)
    assert (unanswered["manifest"]["fields"], unanswered["voices"]) == ({"Cell": "7-1"}, [])


def test_watch_adds_each_new_file_once(classic_case, tmp_path, monkeypatch):
    poll, new_speakers = delivery_watcher.DeliveryWatcher.poll, [None, "core-it", "core-en", None]

    def write_file_and_poll(watcher):
        if not new_speakers:
            raise KeyboardInterrupt
        if speaker := new_speakers.pop():
            write_audio(tmp_path / f"{speaker}.wav", make_speech(speaker, 1))
        return poll(watcher)

    monkeypatch.setattr(delivery_watcher.DeliveryWatcher, "poll", write_file_and_poll)
    monkeypatch.setattr(delivery_watcher, "STABLE_SECONDS", 0)
    monkeypatch.setattr(add, "_POLL_INTERVAL_SECONDS", 0)
    result = run_cli("add", classic_case, tmp_path, "--watch", "--no-wait", expected_status=130)
    assert result.out == "1 file: 1 added. Labelling is queued.\n" * 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("call.mp3", b"\xff\xfb" * 99),
        ("calls.zip", b"PK\3\4"),
        ("log.xlsx", b"PK\3\4"),
        ("calls.csv", "Audio;A Number\n1;2".encode("utf-16")),
        ("Master.csv", b'"","101","201","ANSWERED","DOCUMENTATION","1772442907.1"'),
    ],
)
def test_output_does_not_replace_recording_or_manifest(classic_case, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    result = run_cli("recordings", classic_case, "--csv", tmp_path / name, expected_status=2)
    assert "name another output" in result.err
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize("command", ["recordings", "search", "speakers", "unknowns", "alerts"])
def test_output_replaces_earlier_output(classic_case, tmp_path, command):
    for _ in range(2):
        run_cli(command, classic_case, "--csv", tmp_path / "result.csv")
    assert "," in (tmp_path / "result.csv").read_text()
