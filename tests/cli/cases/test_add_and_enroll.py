"""`add` and `enroll`."""

import os
import shutil
from pathlib import Path

from tests.builders import make_silence, write_audio
from tests.commands import CREATE_CASE_OPTIONS, get_voices_by_label, run_cli, search_speaker_names

import voxskim


def add_and_get_outcomes(*arguments, expected_status=0):
    results = run_cli("add", *arguments, "--json", expected_status=expected_status).json
    return {Path(result["file"]).name: result["outcome"] for result in results}


def test_case_labels_match_skim_regardless_of_enrollment_order(shared_case, create_case, sample):
    skim_result = voxskim.skim(sample / "calls", sample / "speakers", jobs=1)
    expected = {
        recording.path.name: sorted(
            {voice.label for voice in recording.voices if voice.kind == "speaker"}
        )
        for recording in skim_result.recordings
    }
    assert all(expected.values())
    assert search_speaker_names(shared_case) == expected

    late_enrollment_case = create_case()
    run_cli("add", late_enrollment_case, sample / "calls")
    assert not any(search_speaker_names(late_enrollment_case).values())
    enrolled = run_cli(
        "enroll", late_enrollment_case, "--speakers", sample / "speakers", "--json"
    ).json
    assert search_speaker_names(late_enrollment_case) == expected
    assert [speaker["usable_speech_seconds"] for speaker in enrolled] == [
        round(speaker.seconds, 3) for speaker in skim_result.speakers
    ]


def test_add_of_existing_file_updates_only_metadata(create_case, sample, tmp_path):
    case, call = (
        create_case("--timezone", "Europe/Rome", "--region", "GB"),
        sample / "calls/call3.gsm",
    )
    manifest = tmp_path / "calls.csv"
    manifest.write_text(
        "Calls of March\n\nFile;Started At;Caller;Tags\ncall3;25/03/2026 14:30;020 7946 0018;a\n"
    )
    assert add_and_get_outcomes(case, call) == {"call3.gsm": "added"}
    add_arguments = [case, call, "--manifest", manifest, "--tag", "b", "--direction", "inbound"]
    assert add_and_get_outcomes(*add_arguments) == {"call3.gsm": "updated"}
    assert run_cli("add", *add_arguments).out == "1 file: 1 there already.\n"
    [recording] = run_cli("recordings", case, "--json").json
    assert recording["started_at"] == "2026-03-25T14:30:00+01:00"
    assert (recording["caller"], recording["tags"]) == ("+442079460018", ["a", "b"])


def test_add_in_batches_stores_each_file_once(home, tmp_path):
    run_cli("case", "create", "a", *CREATE_CASE_OPTIONS, "--engine", "classic")
    for number in range(260):
        (tmp_path / f"{number}.gsm").write_bytes(b"%d" % number)
    even_files = [tmp_path / f"{number}.gsm" for number in range(0, 260, 2)]
    assert "130 added" in run_cli("add", "a", *even_files, "--no-wait").out
    expected = {f"{number}.gsm": "added" if number % 2 else "unchanged" for number in range(260)}
    assert add_and_get_outcomes("a", *tmp_path.glob("*.gsm"), "--no-wait") == expected
    assert search_speaker_names("a").keys() == expected.keys()


def test_add_with_invalid_manifest_stores_nothing(create_case, sample, tmp_path):
    case = create_case()
    (tmp_path / "calls.csv").write_text("file,started_at\ncall1.wav,01/02/2026 10:00\n")
    result = run_cli(
        "add", case, sample / "calls", "--manifest", tmp_path / "calls.csv", expected_status=2
    )
    assert "row 2" in result.err and "--date-order" in result.err
    assert search_speaker_names(case) == {}


def test_add_reports_bad_files_and_stores_the_rest(create_case, sample, tmp_path):
    case = create_case()
    shutil.copy(sample / "probes/core-en.wav", tmp_path / os.fsdecode(b"caf\xe9.wav"))
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio\n" * 100)
    (tmp_path / "gone.wav").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.wav")
    for summary in ("1 added, 4 failed", "1 there already, 4 failed"):
        result = run_cli("add", case, tmp_path, expected_status=1)
        assert summary in result.out
        assert all(f"{name}.wav: " in result.err for name in ("empty", "text", "gone", "pipe"))
    [failed] = run_cli("recordings", case, "--state", "failed", "--json").json
    assert failed["file"] == "text.wav" and failed["reason"]
    assert "1 failed" in run_cli("search", case).err
    assert "text.wav" in run_cli("recording", "retry", case, expected_status=1).err


def test_add_rejects_different_audio_under_same_id(create_case, sample):
    case = create_case()
    run_cli("add", case, sample / "probes/core-en.wav", "--id", "7", "--no-wait")
    result = run_cli("add", case, sample / "probes/core-fr.wav", "--id", "7", expected_status=1)
    assert "Other audio has the id '7'" in result.err


def test_add_rejects_erased_recording_and_continues(case, sample):
    run_cli("add", case, sample / "probes/core-en.wav")
    run_cli("recording", "erase", case, "core-en", "--yes")
    files = [sample / "probes/core-en.wav", sample / "probes/core-fr.wav"]
    assert add_and_get_outcomes(case, *files, expected_status=1) == {
        "core-en.wav": "refused",
        "core-fr.wav": "added",
    }


def test_ingest_role_adds_without_read_access(create_case, switch_user, sample):
    case = create_case("--grant", "feed=ingest")
    switch_user("feed")
    assert "Labelling is queued" in run_cli("add", case, sample / "probes/core-en.wav").out
    assert "role" in run_cli("search", case, expected_status=1).err


def test_enroll_reports_unusable_files_and_duplicate_voices(case, sample, tmp_path):
    write_audio(tmp_path / "quiet/nothing.wav", make_silence(3))
    (tmp_path / "nobody").mkdir()
    shutil.copytree(sample / "speakers/core-en", tmp_path / "twin")
    result = run_cli("enroll", case, "--speakers", tmp_path, "--json", expected_status=1)
    assert {row["speaker"]: row["state"] for row in result.json} == {
        "quiet": "failed",
        "twin": "ready",
    }
    assert "twin sounds like core-en" in result.err
    assert "nobody: the directory has no audio" in result.err
    assert "quiet cannot be recognized" in result.err
    assert "quiet" not in run_cli("speakers", case).out


def test_enroll_warns_about_second_voice_in_file(create_case, sample):
    call, probe = sample / "calls/call1.wav", sample / "probes/core-en.wav"
    case = create_case()
    result = run_cli("enroll", case, "Ann", probe, call)
    [warning] = [line for line in result.err.splitlines() if line.startswith("warning:")]
    assert warning.startswith(f"warning: {call} has a second voice, which was left out")
    assert "warning:" not in run_cli("enroll", case, "Ann", probe).err


def test_enroll_accepts_voice_and_time_ranges(case):
    [unknown_voice] = [
        voice for label, voice in get_voices_by_label(case, "call3").items() if label != "core-en"
    ]
    ranges = [f"--range={turn['start']}-{turn['end']}" for turn in unknown_voice["turns"]]
    run_cli("enroll", case, "Vera", "--recording", "call3.gsm", *ranges, "--role", "witness")
    assert set(search_speaker_names(case, "--with", "vera")) == {"call2.mp3", "call3.gsm"}

    run_cli("enroll", case, "Vera", "--voice", get_voices_by_label(case, 2)["Vera"]["voice"])
    assert get_voices_by_label(case, 2)["Vera"]["label"] == "confirmed"
    vera = run_cli("speaker", "show", case, "Vera", "--json").json
    assert (vera["role"], [row["recording"] for row in vera["samples"]]) == ("witness", [3, 2])
    run_cli("speaker", "remove-sample", case, "Vera", vera["samples"][0]["sample"], "--yes")
    assert len(run_cli("speaker", "show", case, "Vera", "--json").json["samples"]) == 1


def test_enroll_with_wrong_usage_creates_no_speaker(create_case, sample):
    case = create_case()
    for arguments in (
        ["Ann"],
        ["Ann", "none.wav"],
        ["Ann", "--voice", 9],
        ["Ann", "--range", "1-2"],
    ):
        run_cli("enroll", case, *arguments, expected_status=2)
    run_cli("enroll", case, "Ann", "--speakers", sample / "speakers", expected_status=2)
    assert run_cli("speakers", case, "--json").json == []


def test_quiet_hides_progress_but_not_results_or_failures(create_case, sample, tmp_path):
    case, probe = create_case("--engine", "classic"), sample / "probes/core-en.wav"
    (tmp_path / "empty.wav").touch()
    added = run_cli("add", case, probe, tmp_path / "empty.wav", "--quiet", expected_status=1)
    assert "1 added" in added.out
    assert added.err == f"failed: {tmp_path}/empty.wav: the file is empty\n"
    enrolled = run_cli("enroll", case, "Anna", probe, "-q")
    assert "Anna" in enrolled.out and not enrolled.err
    assert "Sending 1/1" in run_cli("add", case, probe).err
