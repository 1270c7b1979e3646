"""What a change says about itself, and the warning for a merge of two people."""

from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    SPEAKER_EN,
    SPEAKER_FR,
    UNKNOWN_1,
    UNKNOWN_2,
    expect_rpc_error,
)

from voxskim import v1
from voxskim.cli.cases.change_text import describe_change


def describe_changes(client):
    return list(map(describe_change, client.ListChanges(parent=CASE_NAME).changes))


def test_changes_name_the_call_the_speaker_and_the_verdict(full):
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_FR)
    full.review_label(full.analyst.GetVoice(name=f"{CASE_NAME}/voices/1"), "CLEAR")
    full.review_label(full.find_voice(1, "core-fr"), "REJECT", SPEAKER_FR)
    full.analyst.IgnoreUnknowns(parent=CASE_NAME, names=[UNKNOWN_2])
    full.analyst.MergeUnknowns(name=UNKNOWN_1, other=UNKNOWN_2)
    full.analyst.MergeSpeakers(name=SPEAKER_EN, other=f"{CASE_NAME}/speakers/3")

    assert describe_changes(full.analyst) == [
        "core-it into core-en",
        "unknown-2 into unknown-1",
        "unknown-2",
        "call1.wav voice 2 rejected as core-fr",
        "call1.wav voice 1 cleared",
        "call1.wav voice 1 confirmed as core-fr",
    ]
    changes = full.analyst.ListChanges(parent=CASE_NAME).changes
    assert (changes[1].result_party.name, changes[1].source_party.name) == (UNKNOWN_1, "")
    [entry] = changes[-1].entries
    assert (entry.recording, entry.party.name) == (RECORDING_1, SPEAKER_FR)
    assert entry.verdict == v1.Change.VERDICT_CONFIRM


def test_changes_do_not_name_withheld_calls_or_privileged_speakers(full):
    full.review_label(full.find_voice(2, "core-it"), "REJECT", SPEAKER_FR)
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN)
    full.mark_privileged(speaker=SPEAKER_FR)

    assert describe_changes(full.analyst) == ["", "call2.mp3 voice 3 rejected as"]
    assert describe_changes(full.supervisor) == [
        "call1.wav voice 1 confirmed as core-en",
        "call2.mp3 voice 3 rejected as core-fr",
    ]


def test_merging_two_people_of_one_call_warns(empty):
    empty.upload_recording("call1.wav")
    empty.run_pending_jobs()
    with expect_rpc_error("FAILED_PRECONDITION SHARED_CALL"):
        empty.analyst.MergeUnknowns(name=UNKNOWN_1, other=UNKNOWN_2, require_separate_calls=True)
    assert empty.get_labels_by_file() == {"call1.wav": ["unknown-1", "unknown-2"]}

    [warning] = empty.analyst.MergeUnknowns(name=UNKNOWN_1, other=UNKNOWN_2).warnings
    assert "unknown-1 and unknown-2 talk to each other in recording 1 (call1.wav)" in warning


def test_merge_warning_does_not_reveal_a_withheld_call(full):
    change = full.analyst.MergeSpeakers(name=SPEAKER_EN, other=SPEAKER_FR)
    assert "recording 1 (call1.wav) and in 1 more" in change.warnings[0]
    full.analyst.UndoChange(name=change.name)
    full.run_pending_jobs()

    full.mark_privileged(recording=RECORDING_1)
    [warning] = full.analyst.MergeSpeakers(name=SPEAKER_EN, other=SPEAKER_FR).warnings
    assert "in recording 5 (call5.gsm), so" in warning
