"""Alerts for the new calls of a watched speaker."""

import pytest
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, SPEAKER_IT


def set_watched(harness, watched):
    speaker = {"name": SPEAKER_EN, "watched": watched}
    return harness.analyst.UpdateSpeaker(speaker=speaker, update_mask={"paths": ["watched"]})


def list_speaker_alerts(harness, **fields):
    alerts = harness.viewer.ListAlerts(parent=CASE_NAME, **fields).alerts
    return [(alert.speaker.display_name, alert.file) for alert in alerts if alert.speaker.name]


@pytest.fixture
def add_call(full, sample):
    def add_call(speaker="core-en", **metadata):
        content = (sample / f"probes/{speaker}.wav").read_bytes()
        full.upload_recording(f"{speaker}.wav", content=content, **metadata)
        full.run_pending_jobs()

    assert set_watched(full, True).watched
    return add_call


def test_only_new_calls_of_the_watched_speaker_raise_one_alert(full, add_call):
    last_sequence = full.viewer.ListAlerts(parent=CASE_NAME).alerts[-1].sequence
    add_call("core-it")
    add_call()
    full.analyst.RetrainCase(name=CASE_NAME)
    full.run_pending_jobs()
    expected = [("core-en", "core-en.wav")]
    assert list_speaker_alerts(full, after_sequence=last_sequence) == expected
    assert list_speaker_alerts(full, speakers_only=True, newest_first=True) == expected
    change = full.review_label(full.find_voice(7, "core-en"), "REJECT", SPEAKER_EN).change
    assert list_speaker_alerts(full) == []
    full.analyst.UndoChange(name=change.name)
    assert list_speaker_alerts(full) == expected


def test_no_alert_is_raised_after_watching_stops(full, add_call):
    assert not set_watched(full, False).watched
    add_call()
    assert list_speaker_alerts(full) == []


def test_withheld_call_raises_its_alert_when_it_is_released(full, add_call):
    mark = {"phone_number": "020 7946 0999"}
    full.mark_privileged(**mark)
    add_call(caller="020 7946 0999")
    assert list_speaker_alerts(full) == []
    full.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark=mark)
    assert list_speaker_alerts(full) == [("core-en", "core-en.wav")]


def test_alerts_follow_a_merge_and_its_undo(full, add_call):
    add_call()
    full.review_label(full.find_voice(6, "core-en"), "CONFIRM", SPEAKER_EN)
    change = full.analyst.MergeSpeakers(name=SPEAKER_IT, other=SPEAKER_EN)
    full.run_pending_jobs()
    assert full.viewer.GetSpeaker(name=SPEAKER_IT).watched
    assert list_speaker_alerts(full) == [("core-it", "core-en.wav")]
    full.analyst.UndoChange(name=change.name)
    full.run_pending_jobs()
    assert not full.viewer.GetSpeaker(name=SPEAKER_IT).watched
    assert list_speaker_alerts(full) == [("core-en", "core-en.wav")]
