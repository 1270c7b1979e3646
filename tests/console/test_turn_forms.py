"""The forms that correct turns, and that enroll from a selection."""

from tests.catalog.harness import CASE_NAME
from tests.catalog.turn_helpers import VOICE_1, get_turns_by_label, get_voices


def test_voices_are_merged_split_and_analyzed_again(full, analyst):
    turns_by_label = get_turns_by_label(full)
    stale_page = analyst.get_page("/recordings/1")
    merge = analyst.submit_form(stale_page, "Merge voice 2 into", target=VOICE_1)
    assert "not yet scored" in analyst.get_page("/recordings/1").text
    analyst.submit_form(stale_page, "Split in two: voice 1", 409)

    assert analyst.post(merge["undo_url"], headers=analyst.get_csrf_headers()).is_success

    analyst.submit_form(analyst.get_page("/recordings/1"), "Analyze this recording", people=1)
    full.run_pending_jobs()
    assert len(get_voices(full)) == 1
    analyst.submit_form(analyst.get_page("/recordings/1"), "Split in two")
    full.run_pending_jobs()
    assert get_turns_by_label(full) == turns_by_label


def test_enrolling_from_silence_is_refused(full, analyst):
    page = analyst.get_page("/recordings/1")
    response = analyst.submit_form(page, "Enroll from", 400, name="Boris", start=0, end=1)
    assert "0.0 s of speech" in response["message"]
    assert not full.viewer.ListSpeakers(parent=CASE_NAME, display_name="Boris").speakers
