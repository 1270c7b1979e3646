"""Voices with some evidence for a speaker, but too little for a label."""

import pytest
from tests.catalog.fitted_overrides import weaken_scores
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, SPEAKER_FR


@pytest.fixture
def weak(full):
    weaken_scores(full)
    return full


def list_possible_matches(harness, **fields):
    return harness.viewer.ListReviewQueue(parent=CASE_NAME, possible=True, **fields)


def test_possible_matches_are_queued_and_counted_but_name_no_voice(weak):
    assert weak.search_recording_ids(all_of=[SPEAKER_EN]) == []
    proposals = weak.viewer.ListReviewQueue(parent=CASE_NAME)
    assert (proposals.total_size, proposals.possible_count) == (0, 8)
    assert weak.viewer.GetSpeaker(name=SPEAKER_EN).possible_count == 3
    first_page = list_possible_matches(weak, speaker=SPEAKER_EN, page_size=2)
    last_page = list_possible_matches(
        weak, speaker=SPEAKER_EN, page_token=first_page.next_page_token
    )
    items = [*first_page.items, *last_page.items]
    assert sorted(item.metadata.file for item in items) == ["call1.wav", "call3.gsm", "call5.gsm"]
    for item in items:
        assert item.voice.party.display_name.startswith("unknown-")
        assert item.candidate.party.name == SPEAKER_EN
        assert list(item.voice.possible_matches) == [item.candidate]


@pytest.mark.parametrize(("verdict", "expected_label_count"), [("CONFIRM", 1), ("REJECT", 0)])
def test_decision_removes_a_possible_match_until_undone(weak, verdict, expected_label_count):
    voice = list_possible_matches(weak, speaker=SPEAKER_EN).items[0].voice
    change = weak.review_label(voice, verdict, SPEAKER_EN).change
    assert list_possible_matches(weak, speaker=SPEAKER_EN).total_size == 2
    assert len(weak.search_recording_ids(all_of=[SPEAKER_EN])) == expected_label_count
    weak.analyst.UndoChange(name=change.name)
    assert list_possible_matches(weak, speaker=SPEAKER_EN).total_size == 3


def test_possible_matches_of_a_privileged_speaker_are_hidden(weak):
    weak.mark_privileged(speaker=SPEAKER_FR)
    assert "core-fr" not in str(list_possible_matches(weak))


def test_speaker_without_a_model_has_no_possible_matches(weak):
    for sample in weak.analyst.ListSamples(parent=SPEAKER_EN).samples:
        weak.analyst.DeleteSample(name=sample.name)
    weak.run_pending_jobs()
    assert list_possible_matches(weak, speaker=SPEAKER_EN).total_size == 0
