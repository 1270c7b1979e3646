"""Correcting turns and enrolling from selections, with the real workers and the neural engine."""

import pytest
from tests.builders import make_silence, read_reference_turns, write_audio
from tests.commands import run_cli

from voxskim.client import connect
from voxskim.client.case import CaseClient
from voxskim.errors import TooLittleSpeechError
from voxskim.speech.turn_ranges import compute_overlap_seconds, sum_durations
from voxskim.speech.voice import Turn


def list_turns(case):
    return run_cli("turns", "list", case, "call1", "--json").json


def test_turn_commands_repair_a_call_and_are_undone(case):
    original = list_turns(case)
    first_id, second_id = dict.fromkeys(row["voice"] for row in original)
    assert "review undo" in run_cli("turns", "merge", case, first_id, second_id).out
    assert {row["voice"] for row in list_turns(case)} == {first_id}
    run_cli("review", "undo", case, 1)
    assert list_turns(case) == original

    run_cli("turns", "reanalyze", case, "call1", "--people", 1)
    [voice_id] = {row["voice"] for row in list_turns(case)}
    assert "warning" not in run_cli("turns", "split", case, voice_id).err
    rows = list_turns(case)
    for speaker, reference in read_reference_turns("call1").items():
        turns = [Turn(row["start"], row["end"]) for row in rows if row["who"] == speaker]
        assert compute_overlap_seconds(turns, reference) > 0.8 * sum_durations(reference), speaker

    first_row = max(rows, key=lambda row: row["end"] - row["start"])
    run_cli("turns", "assign", case, "call1", first_row["range"], expected_status=2)
    assigned = run_cli(
        "turns", "assign", case, "call1", first_row["range"], "--new-voice", "--no-wait"
    )
    assert "Assigned to voice" in assigned.out
    run_cli("turns", "no-speech", case, "call1", first_row["range"])
    assert list_turns(case) == [row for row in rows if row != first_row]
    history = run_cli("review", "history", case, "--json").json
    assert [row["kind"] for row in history] == [
        "remove-turns",
        "assign-turns",
        "split-voice",
        "reanalyze",
        "merge-voices",
    ]
    assert all("call1.wav" in row["details"] for row in history)


def test_selection_with_two_people_warns_and_its_score_is_no_evidence(case):
    result = run_cli("enroll", case, "core-fr", "--recording", "call1", "--range", "0-31")
    assert "call1 has a second voice, which was left out" in result.err

    rows = run_cli("review", "list", case, "core-fr", "--json").json
    assert [(row["file"], row["llr"]) for row in rows if row["in_model"]] == [("call1.wav", None)]
    confirmed = run_cli("review", "confirm", case, "core-fr", "--min-llr", 0)
    assert f"{len(rows) - 1} voices" in confirmed.out


def test_enrolling_from_silence_leaves_no_speaker(server, create_case, sample, tmp_path):
    write_audio(silence := tmp_path / "silence.wav", make_silence(4))
    with connect(server.address, "sam") as client:
        case = CaseClient(client, create_case("--engine", "classic"))
        with pytest.raises(TooLittleSpeechError, match=r"0\.0 s of speech"):
            case.enroll_speaker("Nobody", [silence])
        speaker = case.enroll_speaker("Anna", [sample / "probes/core-en.wav"])
        assert speaker.speech_seconds > 3
        assert [speaker.display_name for speaker in case.list_speakers()] == ["Anna"]
