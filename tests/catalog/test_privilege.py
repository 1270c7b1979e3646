"""Privileged recordings are withheld from every view."""

import re

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_FR,
    SPEAKER_IT,
    expect_rpc_error,
    read_sample_call,
)


def fetch_all_views(client):
    """Return the text of every list and aggregate response, with numbers rounded.

    A mark recomputes the case's statistics, which changes their version and an LLR's last digits.
    """
    by_name, by_parent = {"name": CASE_NAME}, {"parent": CASE_NAME}
    overview = client.GetOverview(**by_name)
    for field in ("version", "sha256", "create_time"):
        overview.adaptation.ClearField(field)
    responses = [
        client.SearchRecordings(**by_parent),
        client.SearchRecordings(**by_parent, query={"text": "secret"}),
        client.SearchRecordings(**by_parent, query={"none_of": [SPEAKER_EN]}, order="ORDER_RANK"),
        client.ExportResults(**by_parent, format="FORMAT_JSON"),
        overview,
        client.GetContactGraph(**by_name),
        client.ListSpeakers(**by_parent),
        client.ListUnknowns(**by_parent),
        client.ListAlerts(**by_parent),
        client.ListReviewQueue(**by_parent),
        client.ListPhoneNumbers(parent=SPEAKER_IT),
    ]
    return [
        re.sub(r"\d+\.\d{3,}", lambda match: f"{float(match[0]):.2f}", str(response))
        for response in responses
    ]


@pytest.mark.parametrize("mark", [{"recording": RECORDING_2}, {"phone_number": "(020) 7946 0002"}])
def test_withheld_recording_is_indistinguishable_from_erased_one(full, mark):
    voice = full.find_voice(2, "core-it")
    full.analyst.CreateNote(parent=RECORDING_2, note={"text": "secret"})
    unrestricted_views = fetch_all_views(full.analyst)
    full.mark_privileged(**mark)
    full.run_pending_jobs()
    restricted_views = fetch_all_views(full.analyst)
    for rpc_name in ["GetRecording", "StreamAudio", "DownloadOriginal", "GetWaveform"]:
        with expect_rpc_error("NOT_FOUND"):
            getattr(full.analyst, rpc_name)(name=RECORDING_2)
    for rpc_name in ["ListNotes", "ListCandidates"]:
        with expect_rpc_error("NOT_FOUND"):
            getattr(full.analyst, rpc_name)(parent=RECORDING_2)
    with expect_rpc_error("NOT_FOUND"):
        full.analyst.GetProvenance(name=voice.name)
    with expect_rpc_error("NOT_FOUND"):
        full.review_label(voice=voice, verdict="CLEAR")
    assert full.supervisor.GetRecording(name=RECORDING_2).privileged
    for client, is_visible in [(full.auditor, False), (full.supervisor, True)]:
        entries = full.list_audit_entries(client=client)
        [note] = [entry for entry in entries if entry.action == "CreateNote"]
        assert ("secret" in note.detail) == is_visible

    [listed_mark] = full.supervisor.ListPrivilegeMarks(parent=CASE_NAME).marks
    full.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark=listed_mark)
    full.run_pending_jobs()
    assert fetch_all_views(full.analyst) == unrestricted_views
    full.supervisor.EraseRecording(name=RECORDING_2)
    full.run_pending_jobs()
    assert fetch_all_views(full.analyst) == restricted_views != unrestricted_views


def test_proposed_label_withholds_recording_before_playback_is_possible(full, sample):
    enrollment_recording = full.viewer.ListSamples(parent=SPEAKER_IT).samples[0].recording
    full.mark_privileged(speaker=SPEAKER_IT)
    assert full.search_recording_ids() == [1, 3, 4]
    speakers = full.viewer.ListSpeakers(parent=CASE_NAME).speakers
    assert [speaker.name for speaker in speakers] == [SPEAKER_EN, SPEAKER_FR]
    with expect_rpc_error("NOT_FOUND"):
        full.search_recording_ids(all_of=[SPEAKER_IT])
    with expect_rpc_error("NOT_FOUND"):
        full.viewer.StreamAudio(name=enrollment_recording)
    clip = {"content": (sample / "probes/core-it.wav").read_bytes()}
    assert not {2, 5} & set(full.search_recording_ids(clip=clip, min_llr=-1000))
    rankings = full.viewer.ListCandidates(parent=RECORDING_1).rankings
    assert {candidate.party.name for ranking in rankings for candidate in ranking.candidates} == {
        SPEAKER_EN,
        SPEAKER_FR,
    }

    new_recording = full.upload_recording("call2.mp3", external_id="new").recording
    full.run_pending_jobs(["ingest", "features"])
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        full.analyst.StreamAudio(name=new_recording)
    full.run_pending_jobs()
    assert full.search_recording_ids() == [1, 3, 4]


def test_only_supervisor_can_lift_privilege(full):
    confirmed = full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_IT)
    full.mark_privileged(speaker=SPEAKER_IT)
    full.mark_privileged(phone_number="020 7946 0004")
    with expect_rpc_error("NOT_FOUND"):
        full.analyst.UndoChange(name=confirmed.change.name)
    full.upload_recording("call4.mp3", caller="020 7946 0999")
    assert full.search_recording_ids() == [3]
    full.review_label(confirmed.voices[0], "CLEAR", client=full.supervisor)
    assert full.search_recording_ids() == [1, 3]


def test_better_model_of_same_person_does_not_lift_privilege(full, sample, tmp_path):
    full.mark_privileged(speaker=SPEAKER_IT)
    files = [tmp_path / call for call in ("call2.mp3", "call5.gsm")]
    for path in files:  # identical files would be withheld from the model
        path.write_bytes(read_sample_call(path.name, "twin"))
    files += (sample / "probes").glob("core-it.wav")
    full.enroll_speaker("core-it", "Twin", files=files)
    full.upload_recording("call2.mp3", external_id="new")
    full.run_pending_jobs()
    assert "Twin" in full.get_labels_by_file()["call2.mp3"]
    assert full.search_recording_ids() == [1, 3, 4]


@pytest.mark.parametrize("removal", ["erase", "samples", "merge"])
def test_recordings_stay_withheld_after_their_speaker_is_removed(full, removal):
    full.mark_privileged(speaker=SPEAKER_IT)
    if removal == "erase":
        full.supervisor.EraseSpeaker(name=SPEAKER_IT)
    elif removal == "merge":
        full.supervisor.MergeSpeakers(name=SPEAKER_FR, other=SPEAKER_IT)
    else:
        for sample in full.supervisor.ListSamples(parent=SPEAKER_IT).samples:
            full.supervisor.DeleteSample(name=sample.name)
    full.run_pending_jobs()
    assert not {2, 5} & set(full.search_recording_ids())


def test_alert_for_unknown_in_withheld_recording_is_deferred(empty):
    empty.mark_privileged(phone_number="100")
    empty.upload_recording("call3.gsm", caller="100")
    empty.upload_recording("call4.mp3")
    empty.run_pending_jobs()
    last_sequence = empty.viewer.ListAlerts(parent=CASE_NAME).alerts[-1].sequence
    empty.upload_recording("call3.gsm", external_id="open")
    empty.run_pending_jobs()
    alerts = empty.viewer.ListAlerts(parent=CASE_NAME, after_sequence=last_sequence).alerts
    assert [alert.excerpt.recording for alert in alerts] == [f"{CASE_NAME}/recordings/3"] * 2
