"""What admits a recording, and corrections of its metadata."""

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    expect_rpc_error,
    make_authority,
    make_march_datetime,
    read_sample_call,
)

from voxskim import v1
from voxskim.catalog.db.tables import cases, recordings
from voxskim.formats.admissions import format_admission
from voxskim.formats.timestamps import load_time_zone

LINE = "020 7946 0100"
COVERED = {"start_time": make_march_datetime(3), "callee": LINE}
COVERAGE = {
    "period": {"start_time": make_march_datetime(2), "end_time": make_march_datetime(5)},
    "lines": [LINE],
}


@pytest.fixture
def restricted(empty):
    empty.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-2", **COVERAGE))
    return empty


def correct_metadata(client, name=RECORDING_1, **metadata):
    paths = [f"metadata.{field}" for field in metadata]
    return client.UpdateRecording(
        recording={"name": name, "metadata": metadata}, update_mask={"paths": paths}
    )


def describe_admission(harness, name):
    admission = harness.supervisor.GetRecording(name=name).admission
    return format_admission(admission, load_time_zone("UTC"))


@pytest.mark.parametrize(
    "first_metadata",
    [{}, COVERED | {"start_time": make_march_datetime(9)}, COVERED | {"callee": "1001"}],
)
@pytest.mark.parametrize("method", ["upload", "update", "copy"])
def test_other_metadata_does_not_release_a_held_recording(restricted, first_metadata, method):
    restricted.upload_recording("call1.wav", **first_metadata)
    if method == "update":
        correct_metadata(restricted.analyst, **COVERED)
    else:
        file = "call1.wav" if method == "upload" else "copy.wav"
        response = restricted.upload_recording(
            file, content=read_sample_call("call1.wav"), **COVERED
        )
        assert response.hold_reason
        with expect_rpc_error("FAILED_PRECONDITION HELD"):
            restricted.analyst.DownloadOriginal(name=response.recording)
    restricted.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-3", **COVERAGE))
    assert restricted.viewer.GetRecording(name=RECORDING_1).state == v1.Recording.STATE_HELD
    assert restricted.run_pending_jobs() == []


def test_recording_keeps_the_order_or_release_that_admitted_it(restricted):
    restricted.upload_recording("call1.wav", **COVERED)
    restricted.upload_recording("call2.mp3")
    later_name = restricted.upload_recording("call3.gsm").recording
    assert not restricted.viewer.GetRecording(name=RECORDING_2).HasField("admission")
    restricted.supervisor.ReleaseRecording(name=RECORDING_2, justification="A wrong clock.")
    restricted.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-3"))
    restricted.upload_recording("call1.wav", caller="1001", tags=["new"])
    assert describe_admission(restricted, RECORDING_1) == "order W-2"
    assert describe_admission(restricted, later_name) == "order W-3"
    release = restricted.viewer.GetRecording(name=RECORDING_2).admission
    assert (release.released_by, release.authority_reference) == ("supervisor", "W-2")
    assert f"{release.time.ToDatetime():%Y-%m-%d}" in describe_admission(restricted, RECORDING_2)


def test_recording_of_an_older_version_cites_no_order(empty):
    for call in ("call1.wav", "call2.mp3"):
        empty.upload_recording(call)
    with empty.catalog.resources.lock_case(cases.c.name == "harbor") as repository:
        repository.update_rows(
            recordings, admitted_under="", admitted_at=0, released=recordings.c.id == 2
        )
    assert describe_admission(empty, RECORDING_1) == "not recorded"
    assert describe_admission(empty, RECORDING_2).startswith("released by a supervisor")


def test_correction_is_searchable_and_survives_another_upload(empty):
    sent = {"start_time": make_march_datetime(1), "caller": "1001", "tags": ["sent"]}
    empty.upload_recording("call1.wav", **sent)
    correct_metadata(empty.analyst, start_time=make_march_datetime(2), caller="", tags=["mine"])
    assert empty.upload_recording("call1.wav", **sent).outcome == v1.OUTCOME_UNCHANGED
    empty.upload_recording("call1.wav", callee="1002", **sent)
    recording = empty.viewer.GetRecording(name=RECORDING_1)
    assert recording.metadata == v1.RecordingMetadata(
        file="call1.wav", start_time=make_march_datetime(2), callee="1002", tags=["mine"]
    )
    assert recording.corrected_fields == ["caller", "start_time", "tags"]
    assert empty.search_recording_ids(phone_number="1001") == []
    assert empty.viewer.GetOverview(name=CASE_NAME).days[0].date == "2026-03-02"


def test_correction_outside_the_authority_holds_the_recording(restricted):
    restricted.upload_recording("call1.wav", **COVERED)
    corrected = correct_metadata(restricted.analyst, start_time=make_march_datetime(9))
    assert corrected.state == v1.Recording.STATE_HELD
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        correct_metadata(restricted.viewer, caller="1001")
    with expect_rpc_error("INVALID_ARGUMENT"):
        correct_metadata(restricted.analyst, file="other.wav")


def test_correction_can_add_but_not_lift_a_privilege(empty):
    empty.upload_recording("call1.wav")
    empty.mark_privileged(phone_number="1001")
    response = correct_metadata(empty.analyst, caller="1001")
    assert response == v1.Recording(name=RECORDING_1, privileged=True)
    assert correct_metadata(empty.supervisor, caller="1002").privileged
