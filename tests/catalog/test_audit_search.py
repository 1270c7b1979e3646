"""Finding audit entries, and the text that auditors must not read."""

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    SPEAKER_EN,
    SPEAKER_FR,
    SPEAKER_IT,
    UNKNOWN_1,
    expect_rpc_error,
)
from tests.catalog.remnants import find_remnants

from voxskim.catalog.audit.mentions import MentionMatcher
from voxskim.catalog.db.tables import audit_entries


def list_actions(harness, resource="", **filters):
    entries = harness.auditor.ListAuditEntries(
        parent=CASE_NAME, resource=resource, page_size=1000, **filters
    ).entries
    return [entry.action for entry in entries]


def rename_speaker(harness, name, display_name):
    harness.analyst.UpdateSpeaker(
        speaker={"name": name, "display_name": display_name},
        update_mask={"paths": ["display_name"]},
    )


def test_review_and_undo_are_found_by_recording_and_both_speakers(full):
    change = full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_IT).change
    full.analyst.UndoChange(name=change.name)
    expected_actions = ["ReviewLabels", "UndoChange"]
    for name in ("recordings/1", RECORDING_1, "1", "CALL1.wav", "call1", "core-en", "Core-It"):
        assert list_actions(full, name, changes_only=True)[-2:] == expected_actions, name
    assert list_actions(full, "recordings/1", changes_only=True)[:-2] == ["UploadRecording"]
    assert list_actions(full, "call2.mp3", actions=["reviewlabels", "UndoChange"]) == []
    assert list_actions(full, actions=["reviewlabels"]) == ["ReviewLabels"]
    with expect_rpc_error("NOT_FOUND"):
        list_actions(full, "nobody")


def test_ignore_promotion_and_merge_are_found_by_every_resource(full):
    recording_ids = full.search_recording_ids(all_of=[UNKNOWN_1])
    change = full.analyst.IgnoreUnknowns(parent=CASE_NAME, names=[UNKNOWN_1])
    full.analyst.UndoChange(name=change.name)
    full.analyst.PromoteUnknown(name=UNKNOWN_1, speaker={"display_name": "Olga"})
    full.analyst.MergeSpeakers(name=SPEAKER_FR, other=f"{CASE_NAME}/speakers/4")
    actions = ["IgnoreUnknowns", "PromoteUnknown", "MergeSpeakers"]
    assert recording_ids
    for recording_id in recording_ids:
        assert list_actions(full, str(recording_id), actions=actions) == actions
    assert list_actions(full, "unknown-1", actions=actions[:2]) == actions[:2]
    assert list_actions(full, "Olga", actions=actions) == actions[1:]


def test_entry_without_related_column_is_found_by_its_request(full):
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN)
    with full.database.begin_write() as connection:
        connection.execute(audit_entries.update().values(related=""))
    for name, expected_count in [("call1.wav", 1), ("core-en", 1), ("call2.mp3", 0)]:
        assert len(list_actions(full, name, actions=["ReviewLabels"])) == expected_count


def test_auditor_reads_no_privileged_name_file_name_or_number(full):
    rename_speaker(full, SPEAKER_IT, "Dana Okafor")

    def look_up_privileged_subjects(client):
        client.ListSpeakers(parent=CASE_NAME, display_name="dana okafor")
        client.ListSpeakers(parent=CASE_NAME, display_name="core-it")
        for text in ("OKAFOR", "call2", "call4.mp3"):
            full.search_recording_ids(client, text=text)
        for number in ("020 7946 0004", "+44 (20) 7946-0002"):
            full.search_recording_ids(client, phone_number=number)

    look_up_privileged_subjects(full.analyst)
    full.mark_privileged(speaker=SPEAKER_IT)
    full.mark_privileged(phone_number="020 7946 0004")
    look_up_privileged_subjects(full.supervisor)
    look_up_privileged_subjects(full.create_client("viewer", purpose="Ring Ms Okafor"))
    full.search_recording_ids(full.create_client("viewer", purpose="Bail"), text="call1")

    privileged_terms = ["okafor", "core-it", "call2", "call4", "7946 0004", "7946-0002"]
    for client, expected_terms in [(full.auditor, []), (full.supervisor, privileged_terms)]:
        entries = full.list_audit_entries(client=client)
        text = " ".join(entry.purpose + entry.detail for entry in entries).lower()
        assert [term for term in privileged_terms if term in text] == expected_terms
        assert any(entry.purpose == "Bail" and "call1" in entry.detail for entry in entries)
        assert any(entry.text_withheld for entry in entries) == (not expected_terms)
        assert not any(entry.salt for entry in entries if entry.text_withheld)
    for name in ("Dana Okafor", "call2.mp3"):
        with expect_rpc_error("NOT_FOUND"):
            list_actions(full, name)
    assert not full.list_audit_entries()[-1].text_withheld  # which would confirm the guess


def test_erasure_covers_purposes_and_spares_namesakes(full):
    rename_speaker(full, SPEAKER_EN, "Ada Quill")
    rename_speaker(full, SPEAKER_FR, "Ada Quill Junior")
    full.search_recording_ids(full.create_client("viewer", purpose="Alibi of ada quill's"))
    full.search_recording_ids(full.create_client("viewer", purpose="Copy of call1.wav"))
    full.search_recording_ids(full.create_client("viewer", purpose="Unrelated"))
    full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    full.supervisor.EraseRecording(name=RECORDING_1)
    assert find_remnants(full, "Alibi", "Copy of", "Unrelated") == ["Unrelated"]
    assert any("Junior" in entry.detail for entry in full.list_audit_entries())


@pytest.mark.parametrize(
    ("text", "is_match"),
    [
        ("ZOË\tMARSH.", True),
        ("Zoë Marshall", False),
        ("田中さんの件", True),
        ("al", True),
        ("et al", False),
        ("dial 9 1 (202) 555-0172", True),
        ("202 555 0173", False),
        ("extension 301", True),
        ("ab301", False),
    ],
)
def test_mention_matcher_matches_whole_words_and_any_number_format(text, is_match):
    matcher = MentionMatcher(["Zoë Marsh", "田中", "Al"], phone_numbers=["+12025550172", "301"])
    assert matcher.matches_text(text) == is_match
