import pytest
from tests.catalog.harness import CASE_NAME
from tests.console.http_client import CASE_PATH, ConsoleTestClient

from voxskim import v1
from voxskim.formats.messages import parse_resource_id


def find_unknown(harness, recording_id):
    voices = harness.viewer.GetRecording(name=f"{CASE_NAME}/recordings/{recording_id}").voices
    return next(voice.party for voice in voices if voice.state == voice.STATE_UNKNOWN)


def test_label_can_be_confirmed_corrected_and_undone(full, analyst):
    analyst.submit_form(analyst.get_page("/recordings/1"), "Confirm as core-en")
    voice = full.find_voice(1, "core-en")
    assert (voice.state, voice.reviewer) == (voice.STATE_CONFIRMED, "analyst")

    correction = analyst.submit_form(analyst.get_page("/recordings/1"), "It is them: core-it")
    assert "core-it" in full.get_labels_by_file()["call1.wav"]
    assert analyst.post(correction["undo_url"], headers=analyst.get_csrf_headers()).is_success
    assert full.find_voice(1, "core-en").state == voice.STATE_CONFIRMED

    analyst.submit_form(analyst.get_page("/recordings/1"), "Clear decisions")
    assert full.find_voice(1, "core-en").state == voice.STATE_PROPOSED
    analyst.submit_form(analyst.get_page("/recordings/1"), "Reject core-en")
    assert "core-en" not in full.get_labels_by_file()["call1.wav"]
    analyst.submit_form(analyst.get_page("/changes"), "Undo")
    assert "core-en" in full.get_labels_by_file()["call1.wav"]


def test_stale_form_does_not_overwrite_concurrent_review(full, analyst, supervisor):
    page = analyst.get_page("/recordings/1")
    supervisor.submit_form(supervisor.get_page("/recordings/1"), "Reject core-en")
    analyst.submit_form(page, "Confirm as core-en", 409)
    assert "core-en" not in full.get_labels_by_file()["call1.wav"]


def test_viewer_submitting_analyst_form_is_denied(full, analyst):
    viewer = ConsoleTestClient.sign_in_with_link(full.channel, "viewer")
    assert not any("Confirm" in form.text for form in viewer.get_page("/recordings/1").forms)
    response = viewer.submit_form(analyst.get_page("/recordings/1"), "Confirm as core-en", 403)
    assert "role of analyst" in response["message"]
    assert ("viewer", "PERMISSION_DENIED") in [
        (entry.principal, entry.status) for entry in full.list_audit_entries()
    ]


def test_review_queue_advances_through_speaker_labels(full, analyst):
    page, reviewed_voices = analyst.get_page("/review", speaker=1), []
    while voices := page.list_attribute_values("data-voice"):
        reviewed_voices += voices
        analyst.submit_form(page, "Confirm as core-en")
        page = analyst.get_page(
            next(form for form in page.forms if "next_url" in form.fields).fields["next_url"][0]
        )
    assert len(reviewed_voices) == len(set(reviewed_voices)) == 3
    assert full.search_recording_ids(review=v1.Query.REVIEW_CONFIRMED) == [1, 3, 5]


def test_unknown_is_promoted_from_selected_voices(full, analyst):
    unknown = find_unknown(full, 2)
    page, form_text = (
        analyst.get_page(f"/{unknown.name}"),
        f"Make a speaker of {unknown.display_name}",
    )
    assert "Tick" in analyst.submit_form(page, form_text, 400, name="Boris", voice="")["message"]
    voice_name = full.find_voice(2, unknown.display_name).name
    response = analyst.submit_form(page, form_text, name="Boris", role="witness", voice=voice_name)
    full.run_pending_jobs()
    assert "Witness" in analyst.get_page(response["redirect_url"]).text
    states = [full.find_voice(call_number, "Boris").state for call_number in (2, 3)]
    assert states == [v1.Voice.STATE_CONFIRMED, v1.Voice.STATE_PROPOSED]


def test_unknowns_can_be_split_merged_ignored_and_restored(full, analyst):
    target = find_unknown(full, 2)
    voice = full.find_voice(3, target.display_name).name
    analyst.submit_form(analyst.get_page(f"/{target.name}"), "Split off", voice=voice)
    source, inbox = find_unknown(full, 3), analyst.get_page("/unknowns")
    assert source != target
    analyst.submit_form(
        inbox, f"Merge {source.display_name} into another", into=parse_resource_id(target.name)
    )
    assert find_unknown(full, 3) == target

    analyst.submit_form(analyst.get_page("/unknowns"), "Ignore rare voices")
    analyst.submit_form(analyst.get_page("/unknowns"), f"Ignore {target.display_name}")
    assert "The inbox is empty" in analyst.get_page("/unknowns").text
    analyst.submit_form(analyst.get_page("/unknowns", ignored=1), f"Restore {target.display_name}")
    assert "1 in the inbox" in analyst.get_page("/unknowns").text


def test_search_finds_marks_and_notes(analyst):
    analyst.submit_form(analyst.get_page("/recordings/2"), "Mark relevant")
    analyst.submit_form(analyst.get_page("/recordings/2"), "Save note", text="Mentions the ferry")
    assert analyst.get_page("/recordings", relevant="yes", text="ferry").call_numbers == ["2"]
    analyst.submit_form(analyst.get_page("/recordings/2"), "Unmark relevant")
    analyst.submit_form(analyst.get_page("/recordings/2"), "Delete this note")
    assert analyst.get_page("/recordings", relevant="yes").call_numbers == []
    assert analyst.get_page("/recordings", text="ferry").call_numbers == []


def test_privileged_recording_is_hidden_from_analyst(analyst, supervisor):
    analyst.submit_form(analyst.get_page("/recordings/2"), "Withhold")
    for suffix in "", "/audio?start=0&end=1", "/peaks", "/original":
        assert analyst.get(f"{CASE_PATH}/recordings/2{suffix}").status_code == 404
    assert "privileged" in supervisor.get_page("/recordings/2").text


@pytest.mark.parametrize("time_range", [(5, 5), (-1, 3), (500, 600)])
def test_invalid_selection_creates_no_speaker(full, analyst, time_range):
    start, end = time_range
    analyst.submit_form(
        analyst.get_page("/recordings/2"), "Enroll", 400, name="Boris", start=start, end=end
    )
    assert len(full.viewer.ListSpeakers(parent=CASE_NAME).speakers) == 3


def test_speakers_can_be_created_merged_and_deleted(full, analyst):
    page = analyst.get_page(
        analyst.submit_form(analyst.get_page("/speakers"), "Enroll", name="Boris")["redirect_url"]
    )
    assert "no samples yet" in page.text
    analyst.submit_form(analyst.get_page("/speakers"), "Enroll", 409, name="Boris")
    assert (
        analyst.submit_form(page, "Merge", into=f"{CASE_NAME}/speakers/1")["redirect_url"]
        == f"{CASE_PATH}/speakers/1"
    )
    analyst.submit_form(analyst.get_page("/speakers/2"), "Take this sample out")
    assert len(full.viewer.ListSamples(parent=f"{CASE_NAME}/speakers/2").samples) == 1
    analyst.submit_form(analyst.get_page("/speakers/3"), "Remove this speaker")
    names = [
        speaker.display_name for speaker in full.viewer.ListSpeakers(parent=CASE_NAME).speakers
    ]
    assert names == ["core-en", "core-fr"]
