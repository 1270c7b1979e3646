"""Indirect ways in which withheld or erased data could be disclosed or stored again."""

import hashlib
import json

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_IT,
    UNKNOWN_1,
    UNKNOWN_2,
    expect_rpc_error,
    make_authority,
    make_march_datetime,
)
from tests.catalog.remnants import find_remnants

from voxskim import v1
from voxskim.catalog.db.tables import cases, scores
from voxskim.catalog.labels import relabelling


def test_reupload_of_erased_recording_adds_no_metadata_to_audit_trail(empty):
    upload_fields = {"call": "quill.wav", "content": b"x", "caller": "020 7946 0001"}
    empty.supervisor.EraseRecording(name=empty.upload_recording(**upload_fields).recording)
    with expect_rpc_error("FAILED_PRECONDITION ERASED"):
        empty.upload_recording(**upload_fields)
    assert empty.list_audit_entries()[-1].status == "FAILED_PRECONDITION"
    empty.supervisor.CloseCase(name=CASE_NAME)
    with expect_rpc_error("FAILED_PRECONDITION CASE_CLOSED"):
        empty.upload_recording(**upload_fields)
    assert find_remnants(empty, "quill", "7946 0001") == []


def test_rejected_upload_is_audited_without_metadata(empty):
    empty.upload_recording("first.wav", external_id="quill", content=b"x")
    upload_fields = {"call": "quill.wav", "content": b"y", "caller": "020 7946 0001"}
    with expect_rpc_error("ALREADY_EXISTS CONFLICT"):
        empty.upload_recording(external_id="quill", **upload_fields)
    with expect_rpc_error("INVALID_ARGUMENT"):
        empty.upload_recording(tags=["x" * 300], **upload_fields)
    details = [json.loads(entry.detail) for entry in empty.list_audit_entries()[-2:]]
    assert details == [{"reason": "CONFLICT"}, {"reason": "INVALID"}]


def test_speaker_count_excludes_privileged_speakers(full):
    full.mark_privileged(speaker=SPEAKER_IT)
    for client in (full.analyst, full.supervisor):
        assert client.GetProvenance(name=full.find_voice(1, "core-en").name).speaker_count == 2


@pytest.mark.parametrize("operation", ["create", "rename", "promote"])
def test_privileged_speaker_name_appears_available_to_analysts(full, operation):
    full.mark_privileged(speaker=SPEAKER_IT)
    speaker = {"display_name": "Core-it"}
    with expect_rpc_error("ALREADY_EXISTS"):
        full.supervisor.CreateSpeaker(parent=CASE_NAME, speaker=speaker)
    with expect_rpc_error("ALREADY_EXISTS"):
        full.verifier.EnrollCaller(parent=CASE_NAME, identity="core-it")
    if operation == "create":
        full.analyst.CreateSpeaker(parent=CASE_NAME, speaker=speaker, allow_existing=True)
    elif operation == "rename":
        mask = {"paths": ["display_name"]}
        full.analyst.UpdateSpeaker(speaker=speaker | {"name": SPEAKER_EN}, update_mask=mask)
    else:
        full.analyst.PromoteUnknown(name=UNKNOWN_1, speaker=speaker)
    full.run_pending_jobs()
    [visible_speaker] = full.analyst.ListSpeakers(parent=CASE_NAME, display_name="core-it").speakers
    privileged_speaker = full.supervisor.GetSpeaker(name=SPEAKER_IT)
    assert visible_speaker.name != SPEAKER_IT
    assert privileged_speaker.privileged
    assert privileged_speaker.display_name == "core-it (privileged 1)"
    assert full.search_recording_ids() == [1, 3, 4]


def test_withheld_recording_is_excluded_from_models_until_unmarked(full):
    def get_model_seconds():
        full.run_pending_jobs()
        return full.analyst.GetSpeaker(name=SPEAKER_EN).speech_seconds

    seconds_without_sample, mark = get_model_seconds(), {"phone_number": "020 7946 0001"}
    full.analyst.CreateSample(parent=SPEAKER_EN, voice=full.find_voice(1, "core-en").name)
    seconds_with_sample = get_model_seconds()
    full.analyst.MarkPrivileged(parent=CASE_NAME, mark=mark)
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        full.analyst.CompareClip(name=SPEAKER_EN)
    assert get_model_seconds() == seconds_without_sample < seconds_with_sample
    assert "privileged" in full.supervisor.ListSamples(parent=SPEAKER_EN).samples[-1].reason
    full.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark=mark)
    assert get_model_seconds() == seconds_with_sample


def test_auditor_cannot_see_metadata_of_privileged_upstream_recording(empty):
    empty.mark_privileged(phone_number="100")
    submission = v1.Submission(
        sender="ingest",
        external_id="quill-1",
        metadata={"file": "quill.wav", "caller": "100"},
        sha256=hashlib.sha256(b"x").hexdigest(),
    )
    key = empty.service.AdmitRecording(parent=CASE_NAME, submission=submission).original_key
    empty.store.put(key, b"x")
    empty.service.CommitRecording(parent=CASE_NAME, submission=submission, original_key=key)
    for client, is_visible in [(empty.auditor, False), (empty.supervisor, True)]:
        entries = empty.list_audit_entries(client=client)
        assert any("quill" in entry.detail for entry in entries) == is_visible


def test_change_voice_count_excludes_withheld_voices(full):
    full.mark_privileged(recording=RECORDING_2)
    merge = full.analyst.MergeUnknowns(name=UNKNOWN_2, other=UNKNOWN_1)
    [listed_change] = full.analyst.ListChanges(parent=CASE_NAME).changes
    assert merge.voice_count == 1
    assert listed_change.voice_count == 1  # of two voices, in recordings 2 and 3


def test_higher_threshold_does_not_lift_privilege(full, monkeypatch):
    """The threshold rises with the speaker count, which any analyst can increase."""
    with full.catalog.resources.lock_case(cases.c.name == "harbor") as repository:
        repository.update_rows(scores, scores.c.speaker_id == 3, llr=3)
    full.mark_privileged(speaker=SPEAKER_IT)
    monkeypatch.setattr(type(repository), "speaker_count", 200)
    with full.catalog.resources.lock_case(cases.c.name == "harbor") as repository:
        relabelling.relabel_recordings(repository, range(1, 6))
    assert "core-it" not in full.get_labels_by_file()["call2.mp3"]
    assert full.search_recording_ids() == [1, 3, 4]


def test_playback_is_blocked_until_rescored_against_new_privileged_speaker(empty):
    privileged_recording = empty.upload_recording("call2.mp3").recording
    other_recording = empty.upload_recording("call1.wav").recording
    empty.run_pending_jobs()
    empty.mark_privileged(speaker=empty.enroll_speaker("core-it"))
    for services in (["ingest", "features"], ["training"]):
        empty.run_pending_jobs(services)
        with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
            empty.viewer.StreamAudio(name=privileged_recording)
    empty.run_pending_jobs()
    with expect_rpc_error("NOT_FOUND"):
        empty.viewer.StreamAudio(name=privileged_recording)
    assert empty.viewer.StreamAudio(name=other_recording)


def test_tag_update_does_not_hold_recording_admitted_under_earlier_authority(full):
    full.supervisor.ExtendCase(
        name=CASE_NAME,
        authority=make_authority("W-2", period={"start_time": make_march_datetime(9)}),
    )
    assert not full.upload_recording("call1.wav", tags=["van"]).hold_reason
    assert full.upload_recording("call1.wav", start_time=make_march_datetime(2)).hold_reason
