"""Queries on a case, and their output."""

import csv
import io

import pytest
import soundfile
from tests.builders import load_sample_audio
from tests.commands import get_voices_by_label, run_cli, search_speaker_names


def search_call_numbers(case, *conditions):
    return "".join(file[4] for file in search_speaker_names(case, *conditions))


def test_search_applies_each_condition(case, sample):
    run_cli("recording", "mark", case, 1, "call4.mp3", "--listened")
    run_cli("recording", "mark", case, 4, "--relevant")
    run_cli("recording", "note", case, 3, "Mentions the Harbour")
    [unknown_key] = set(get_voices_by_label(case, 3)) - {"core-en"}
    for conditions, expected in [
        ("--with core-en --with CORE-FR", "15"),
        ("--any core-it --any core-fr --without core-en", "24"),
        (f"--with {unknown_key}", "23"),
        ("--has-unknown --to 2026-03-06", "23"),
        ("--order newest --limit 2", "54"),
        ("--phone (202)555-0104", "23"),
        ("--with core-en --min-llr 1000", ""),
        ("--min-turn 60", ""),
        ("--time-of-day 18:00-21:00", "13"),
        ("--added-since 2140-01-01", ""),
        ("--min-length 1 --max-length 600", "12345"),
        ("--direction inbound", ""),
        ("--review confirmed", ""),
        ("--listened --not-relevant", "1"),
        ("--text harbour", "3"),
        # Call 2 is on 3 March in UTC, and on the 4th in the case's zone, Tokyo.
        ("--to 2026-03-03", "1"),
        ("--from 2026-03-04 --to 2026-03-05", "23"),
    ]:
        assert search_call_numbers(case, *conditions.split()) == expected, conditions
    assert set(search_call_numbers(case, "--clip", sample / "probes/core-fr.wav")[:3]) == set("145")


def test_search_rejects_misspelt_name(shared_case):
    assert (
        "Did you mean 'core-en'?"
        in run_cli("search", shared_case, "--with", "core-enn", expected_status=2).err
    )
    run_cli("search", shared_case, "--with", "unknown-99", expected_status=2)
    assert "There is no case" in run_cli("search", "nowhere", expected_status=2).err


def test_search_table_shows_label_state_and_reports_truncation(shared_case):
    result = run_cli("search", shared_case, "--with", "core-en", "--limit", 1)
    assert "call1.wav  2026-03-02 18:15:00" in result.out
    assert (
        result.out.splitlines()[2].split()[1:3] == ["core-fr", "proposed"]
        and "call3" not in result.out
    )
    assert "The first 1 of 3 recordings" in result.err


def test_output_escapes_control_characters_and_formulas(case, tmp_path):
    name = "=cmd()\x1b[2J\x9b[b]{0}"
    run_cli("speaker", "update", case, "core-en", "--name", name)
    run_cli("recording", "note", case, 1, name)
    for command in (["search"], ["speakers"]):
        for format_options in ([], ["--json"], ["--csv", "-"]):
            output = run_cli(*command, case, *format_options, terminal_input="").out
            assert "[b]{0}" in output and "\x1b" not in output and "\x9b" not in output
        run_cli(*command, case, "--csv", tmp_path / "out.csv")
        cells = {cell for row in csv.reader((tmp_path / "out.csv").open()) for cell in row}
        assert f"'{name}" in cells and name not in cells
    assert "\x1b" not in run_cli("recording", "show", case, 1).out
    assert name in search_speaker_names(case)["call1.wav"]


def test_rttm_export_has_every_turn(shared_case, tmp_path):
    run_cli("search", shared_case, "--text", "call1", "--rttm", tmp_path / "out.rttm")
    lines = [line.split() for line in (tmp_path / "out.rttm").read_text().splitlines()]
    turns = [
        (turn["start"], label)
        for label, voice in get_voices_by_label(shared_case, 1).items()
        for turn in voice["turns"]
    ]
    assert {line[1] for line in lines} == {"call1"}
    assert [(float(line[3]), line[7]) for line in lines] == sorted(turns)


def test_contacts_and_numbers_count_shared_calls(shared_case):
    top_contact = run_cli("contacts", shared_case, "core-en", "--json").json[0]
    assert top_contact == {"who": "core-en", "talks_with": "core-fr", "recordings": 2}
    assert run_cli("contacts", shared_case, "--from", "2027-01-01", "--json").json == []
    top_number = run_cli("numbers", shared_case, "core-en", "--json").json[0]
    assert (top_number["number"], top_number["recordings"], top_number["other_numbers"]) == (
        "+12025550101",
        3,
        3,
    )


def test_audio_and_original_downloads_are_exact(shared_case, sample, tmp_path):
    wav = run_cli("recording", "audio", shared_case, "call1", "-", "--range", "0:05-6.5").data
    samples, _ = soundfile.read(io.BytesIO(wav), dtype="int16")
    assert (samples == load_sample_audio("calls/call1.wav")[0, 40_000:52_000]).all()
    run_cli("recording", "original", shared_case, 2, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (sample / "calls/call2.mp3").read_bytes()
    run_cli("recording", "original", shared_case, 2, "-", terminal_input="", expected_status=2)
    run_cli("recording", "original", shared_case, 2, tmp_path / "none/copy", expected_status=2)


def test_listen_saves_speech_of_selected_person(shared_case, tmp_path):
    voice = get_voices_by_label(shared_case, 1)["core-fr"]
    run_cli("listen", shared_case, f"voice-{voice['voice']}", tmp_path / "voice.wav")
    gaps = 0.5 * (len(voice["turns"]) - 1)
    expected = pytest.approx(voice["speech_seconds"] + gaps, abs=0.01)
    assert soundfile.info(tmp_path / "voice.wav").duration == expected
    run_cli("listen", shared_case, "core-fr", tmp_path / "speaker.wav")
    run_cli(
        "listen",
        shared_case,
        (set(get_voices_by_label(shared_case, 3)) - {"core-en"}).pop(),
        tmp_path / "other.wav",
    )
    voice, speaker, other = (
        run_cli("verify", shared_case, "core-fr", tmp_path / f"{clip}.wav", "--json").json
        for clip in ("voice", "speaker", "other")
    )
    assert voice["result"] == speaker["result"] == "match"
    assert other["llr"] < min(voice["llr"], speaker["llr"]) - 3
