"""Analysts' decisions on labels, speakers and unknowns."""

from tests.commands import (
    CREATE_CASE_OPTIONS,
    get_voices_by_label,
    run_cli,
    search_speaker_names,
    start_cli_process,
)

from voxskim import v1
from voxskim.client import connect


def run_printed_undo(result):
    """Run the undo command that `result` printed."""
    run_cli(*result.out.partition("back: voxskim ")[2].splitlines()[0].split())


def get_unknown_call_counts(case, *options):
    return {
        row["unknown"]: row["recordings"]
        for row in run_cli("unknowns", case, *options, "--json").json
    }


def test_label_is_confirmed_corrected_rejected_and_cleared(case):
    before, voice = search_speaker_names(case), get_voices_by_label(case, 1)["core-en"]["voice"]
    run_cli("review", "confirm", case, "core-en", voice)
    assert list(search_speaker_names(case, "--review", "confirmed")) == ["call1.wav"]
    corrected = run_cli("review", "confirm", case, "core-it", voice)
    assert search_speaker_names(case)["call1.wav"] == ["core-fr", "core-it"]
    run_printed_undo(corrected)
    explained = run_cli("review", "explain", case, voice, "--json").json
    assert (explained["who"], explained["label"]) == ("core-en", "confirmed")
    assert explained["admission"] == f"order {explained['authority']}"
    assert explained["candidates"][0]["candidate"] == "core-en"
    run_cli("review", "reject", case, "core-en", voice)
    assert "core-en" not in search_speaker_names(case)["call1.wav"]
    run_cli("review", "clear", case, voice)
    assert search_speaker_names(case) == before
    history = run_cli("review", "history", case, "--json").json
    assert [change["undone"] for change in history] == [False, False, True, False]


def test_bulk_review_selects_proposals_by_llr(case):
    lowest_llr, middle_llr, _ = (
        item["llr"] for item in run_cli("review", "list", case, "core-en", "--json").json
    )
    threshold = (lowest_llr + middle_llr) / 2
    assert "2 voices" in run_cli("review", "confirm", case, "core-en", "--min-llr", threshold).out
    assert "1 voice" in run_cli("review", "reject", case, "core-en", "--max-llr", threshold).out
    assert run_cli("review", "list", case, "core-en", "--json").json == []
    run_cli("review", "confirm", case, "core-en", expected_status=2)


def test_changing_another_users_review_requires_overrule(case, switch_user):
    voice = get_voices_by_label(case, 1)["core-en"]["voice"]
    run_cli("review", "confirm", case, "core-en", voice)
    switch_user("ann")
    assert (
        "sam has reviewed"
        in run_cli("review", "reject", case, "core-en", voice, expected_status=1).err
    )
    assert "core-en" in get_voices_by_label(case, 1)
    run_cli("review", "reject", case, "core-en", voice, "--overrule")
    assert "core-en" not in get_voices_by_label(case, 1)


def test_unknown_promotion_can_be_undone(case):
    before = get_unknown_call_counts(case)
    recurring_unknown = next(iter(before))
    assert before[recurring_unknown] == 2
    promoted = run_cli("unknown", "promote", case, recurring_unknown, "Vera", "--role", "suspect")
    assert set(search_speaker_names(case, "--with", "Vera")) == {"call2.mp3", "call3.gsm"}
    assert recurring_unknown not in get_unknown_call_counts(case)
    run_printed_undo(promoted)
    assert get_unknown_call_counts(case) == before


def test_unknowns_are_split_merged_and_ignored(case):
    before = get_unknown_call_counts(case)
    recurring_unknown = next(iter(before))
    voice = run_cli("unknown", "show", case, recurring_unknown, "--json").json["excerpts"][0][
        "voice"
    ]
    run_cli("unknown", "split", case, recurring_unknown, voice)
    [split_unknown] = set(get_unknown_call_counts(case)) - set(before)
    assert (
        run_cli("unknown", "suggest", case, recurring_unknown, "--json").json[0]["other"]
        == split_unknown
    )
    split_counts = get_unknown_call_counts(case)
    run_printed_undo(run_cli("unknown", "ignore", case, "--max-calls", 1))
    assert get_unknown_call_counts(case) == split_counts
    run_cli("unknown", "ignore", case, "--max-calls", 1)
    assert get_unknown_call_counts(case) == {}
    run_cli("unknown", "restore", case, *get_unknown_call_counts(case, "--ignored"))
    run_cli("unknown", "merge", case, recurring_unknown, split_unknown)
    assert get_unknown_call_counts(case) == before


def test_speakers_are_merged_removed_and_erased(case):
    before = search_speaker_names(case)
    merged = run_cli("speaker", "merge", case, "core-en", "core-it")
    assert len(run_cli("speaker", "show", case, "core-en", "--json").json["samples"]) == 4
    run_printed_undo(merged)
    assert search_speaker_names(case) == before
    run_cli("speaker", "remove", case, "core-fr", "--yes")
    run_cli("speaker", "erase", case, "core-en", "--yes")
    assert sorted(voice["label"] for voice in get_voices_by_label(case, 1).values()) == [
        "erased",
        "unknown",
    ]


def test_remove_note_deletes_the_note(case):
    note = run_cli("recording", "note", case, 1, "to go").out.split()[-1].rstrip(".")
    run_cli("recording", "remove-note", case, 1, note, "--yes")
    assert search_speaker_names(case, "--text", "to go") == {}


def test_alerts_are_listed_and_followed(create_case, sample):
    case = create_case()
    run_cli("add", case, sample / "probes/core-en.wav")
    [first] = run_cli("alerts", case, "--json").json
    with start_cli_process("alerts", case, "--follow", "--after", first["alert"]) as follower:
        try:
            run_cli("add", case, sample / "probes/core-it.wav")
            assert len(run_cli("alerts", case, "--json").json) == 2
            assert "is new in core-it.wav" in follower.stdout.readline()
        finally:
            follower.kill()


def test_chosen_speaker_raises_an_alert(case, sample):
    run_cli("speaker", "update", case, "core-en", "--alert")
    run_cli("add", case, sample / "probes/core-en.wav")
    alert = run_cli("alerts", case, "--json").json[-1]
    assert (alert["speaker"], alert["file"]) == ("core-en", "core-en.wav")


def test_verify_scores_each_voice_of_a_clip(shared_case, sample):
    result = run_cli("verify", shared_case, "core-fr", sample / "calls/call1.wav", "--json")
    assert "the clip has 2 voices" in result.err
    assert result.json["result"] == "match"
    assert sorted(voice["result"] for voice in result.json["voices"]) == ["match", "no-match"]


def test_promote_to_existing_name_suggests_enroll_command(case):
    recurring_unknown = next(iter(get_unknown_call_counts(case)))
    hint = run_cli("unknown", "promote", case, recurring_unknown, "Core-IT", expected_status=2).err
    run_cli(*hint.partition("speaker: voxskim ")[2].split())
    assert recurring_unknown not in get_unknown_call_counts(case)


def test_usage_errors_are_explained_and_change_nothing(case, server, sample, monkeypatch):
    probes = sorted((sample / "probes").iterdir())
    assert "NAME comes before" in run_cli("enroll", case, *probes, expected_status=2).err
    assert "id comes first" in run_cli("add", *probes, expected_status=2).err
    assert "voxskim case list" in run_cli("search", "nosuch", expected_status=2).err
    assert "no voice 99" in run_cli("review", "clear", case, 99, expected_status=2).err
    assert (
        "already"
        in run_cli("case", "create", case.upper(), *CREATE_CASE_OPTIONS, expected_status=2).err
    )
    assert "purpose" in run_cli("speakers", case, "--purpose", "x" * 20_000, expected_status=2).err
    assert len(run_cli("speakers", case, "--json").json) == 3
    run_cli("enroll", case, "Mute", sample / "calls.csv", expected_status=1)
    assert "Nobody" in run_cli("search", case, "--with", "Mute", expected_status=2).err
    with connect(server.address, "sam") as client:
        speaker = v1.Speaker(display_name="Mute")
        client.speakers.CreateSpeaker(
            v1.CreateSpeakerRequest(parent=f"cases/{case}", speaker=speaker)
        )
    assert "has no model" in run_cli("search", case, "--with", "Mute").err
    assert (
        "HOST:PORT"
        in run_cli("search", case, "--server", "https://localhost:1", expected_status=2).err
    )
    monkeypatch.setenv("VOXSKIM_TOKEN", "sam\nsam")
    assert "VOXSKIM_TOKEN" in run_cli("search", case, expected_status=2).err
