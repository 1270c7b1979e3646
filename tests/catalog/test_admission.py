"""Admission of recordings, and the authority that governs it."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    capture_rpc_error,
    expect_rpc_error,
    make_authority,
    make_march_datetime,
)
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.catalog import streams

AUDIO_CONTENT = b"some audio"
AUDIO_SHA256 = hashlib.sha256(AUDIO_CONTENT).hexdigest()


def read_originals(harness):
    return [content for key, content in harness.read_all_objects().items() if "/originals/" in key]


def test_repeated_upload_is_idempotent_and_updates_changed_metadata(empty):
    first = empty.upload_recording("call1.wav", caller="020 7946 0001", tags=["a"])
    assert first.outcome == v1.OUTCOME_ADDED
    repeated = empty.upload_recording("call1.wav", caller="+44 20 7946 0001")
    assert repeated.outcome == v1.OUTCOME_UNCHANGED
    changed = empty.upload_recording("call1.wav", start_time=make_march_datetime(1))
    assert changed.outcome == v1.OUTCOME_UPDATED
    [recording] = empty.viewer.SearchRecordings(parent=CASE_NAME).recordings
    assert (recording.metadata.caller, recording.metadata.tags) == ("+442079460001", ["a"])
    assert len(read_originals(empty)) == 1
    assert empty.job_queue.count_unfinished_jobs_by_service()["ingest"] == 1


def test_refresh_updates_several_known_recordings_in_one_rpc(empty):
    for file in "abc":
        empty.upload_recording(file, content=AUDIO_CONTENT)
    metadata = [
        {"file": "a"},
        {"file": "b", "caller": "12"},
        {"file": "c", "caller": "1" * 300},
        {"file": "d"},
    ]
    submissions = [{"metadata": fields, "sha256": AUDIO_SHA256} for fields in metadata]
    results = empty.ingest.RefreshRecordings(parent=CASE_NAME, recordings=submissions).results
    outcomes = [result.outcome for result in results]
    assert outcomes == [v1.OUTCOME_UNCHANGED, v1.OUTCOME_UPDATED, 0, 0]
    assert empty.search_recording_ids(phone_number="12") == [2]
    entries = [entry for entry in empty.list_audit_entries() if entry.action == "RefreshRecordings"]
    assert [(entry.resource, '"12"' in entry.detail) for entry in entries] == [
        ("recordings/2", True),
        ("", False),
    ]


def test_external_id_is_scoped_to_its_sender_and_bound_to_one_digest(empty):
    empty.upload_recording("a.wav", external_id="7", content=AUDIO_CONTENT)
    with expect_rpc_error("ALREADY_EXISTS CONFLICT"):
        empty.upload_recording(call="a.wav", external_id="7", content=b"x")
    other_sender_upload = empty.analyst.UploadRecording(
        parent=CASE_NAME, external_id="7", content=b"x"
    )
    assert other_sender_upload.recording == RECORDING_2


def test_concurrent_uploads_add_one_recording(empty):
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(
            pool.map(
                lambda _: empty.upload_recording("a.wav", content=AUDIO_CONTENT).outcome, range(6)
            )
        )
    assert outcomes.count(v1.OUTCOME_ADDED) == 1
    assert empty.search_recording_ids() == [1]
    assert read_originals(empty) == [AUDIO_CONTENT]


def test_original_is_stored_unmodified(full, sample):
    original = (sample / "calls/call1.wav").read_bytes()
    assert full.viewer.DownloadOriginal(name=RECORDING_1) == original
    assert full.viewer.GetRecording(name=RECORDING_1).sha256 == hashlib.sha256(original).hexdigest()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"content": b""}, "INVALID_ARGUMENT"),
        ({"sha256": "0" * 64}, "INVALID_ARGUMENT DIGEST_MISMATCH"),
        ({"size_bytes": len(AUDIO_CONTENT) + 1}, "INVALID_ARGUMENT"),
        ({"size_bytes": 1 << 40}, "INVALID_ARGUMENT"),
        ({"sha256": "xyz"}, "INVALID_ARGUMENT"),
        ({"metadata": {"file": "a\0b"}}, "INVALID_ARGUMENT"),
        ({"metadata": {"tags": [str(number) for number in range(65)]}}, "INVALID_ARGUMENT"),
        ({"metadata": {"start_time": {"seconds": 1 << 50}}}, "INVALID_ARGUMENT"),
        ({"metadata": {"direction": 99}}, "INVALID_ARGUMENT"),
        ({"parent": "harbor"}, "INVALID_ARGUMENT"),
    ],
)
def test_invalid_upload_stores_nothing(empty, fields, expected):
    with expect_rpc_error(expected):
        empty.ingest.UploadRecording(**{"parent": CASE_NAME, "content": AUDIO_CONTENT} | fields)
    assert empty.search_recording_ids() == []
    assert read_originals(empty) == []


def test_cancelled_upload_stores_nothing(empty, monkeypatch):
    received, cancelled = threading.Event(), threading.Event()
    monkeypatch.setattr(streams, "validate_upload_size", lambda size: size and received.set())

    def generate_requests():
        yield v1.UploadRecordingRequest(parent=CASE_NAME, content=AUDIO_CONTENT * 100_000)
        cancelled.wait()

    method = "/voxskim.v1.RecordingService/UploadRecording"
    rpc = empty.channel.stream_unary(method, v1.UploadRecordingRequest.SerializeToString)
    future = rpc.future(generate_requests(), metadata=empty.ingest.metadata)
    received.wait()
    future.cancel()
    cancelled.set()
    wait_until(lambda: "UploadRecording" in empty.list_audit_actions(), "the audit entry", 60, 0.05)
    assert empty.search_recording_ids() == []


class TestUpstream:
    def submit(self, harness, rpc_name="AdmitRecording", original_key=None, **submission):
        fields = {"original_key": original_key} if original_key else {}
        submission = {"sender": "ingest", "external_id": "7", "sha256": AUDIO_SHA256} | submission
        return getattr(harness.service, rpc_name)(parent=CASE_NAME, submission=submission, **fields)

    def stage_original(self, harness, **submission):
        key = self.submit(harness, **submission).original_key
        harness.store.put(key, AUDIO_CONTENT)
        return key

    def test_commit_is_idempotent(self, empty):
        key = self.stage_original(empty)
        outcomes = [self.submit(empty, "CommitRecording", key).outcome for _ in range(2)]
        assert outcomes == [v1.OUTCOME_ADDED, v1.OUTCOME_UNCHANGED]
        assert read_originals(empty) == [AUDIO_CONTENT]

    def test_older_metadata_version_does_not_overwrite_newer(self, empty):
        self.submit(
            empty,
            "CommitRecording",
            self.stage_original(empty),
            metadata={"caller": "2"},
            metadata_version=2,
        )
        self.submit(empty, metadata={"caller": "1"}, metadata_version=1)
        assert empty.viewer.GetRecording(name=RECORDING_1).metadata.caller == "2"

    @pytest.mark.parametrize("key", ["inbox/other/a", "{inbox}../other/a", "cases/x", "{inbox}"])
    def test_key_outside_the_inbox_is_rejected(self, empty, key):
        inbox = empty.ingest.GetCase(name=CASE_NAME).inbox_prefix
        assert self.submit(empty, inbox_key=f"{inbox}a").original_key
        outside_key = key.format(inbox=inbox)
        with expect_rpc_error("INVALID_ARGUMENT OUTSIDE_INBOX"):
            self.submit(empty, inbox_key=outside_key)

    def test_sender_requires_the_ingest_role(self, empty):
        with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
            self.submit(empty, sender="viewer")
        with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
            self.submit(empty, sender="admin")

    def test_commit_after_case_closure_deletes_the_audio(self, empty):
        key = self.stage_original(empty)
        empty.supervisor.CloseCase(name=CASE_NAME)
        error = capture_rpc_error(self.submit, empty, rpc_name="CommitRecording", original_key=key)
        assert (error, read_originals(empty)) == ("FAILED_PRECONDITION CASE_CLOSED", [])

    def test_uncommitted_audio_is_deleted_after_timeout(self, empty, advance_clock):
        key = self.stage_original(empty)
        advance_clock(3601)
        with expect_rpc_error("UNAVAILABLE"):
            self.submit(empty, rpc_name="CommitRecording", original_key=key)
        assert read_originals(empty) == []


class TestAuthority:
    @pytest.fixture
    def restricted(self, empty):
        """A case whose authority covers only recordings 2 to 4 of its 7."""
        coverage = {
            "period": {"start_time": make_march_datetime(2), "end_time": make_march_datetime(5)},
            "lines": ["020 7946 0100"],
        }
        empty.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-2", **coverage))
        empty.upload_sample_calls()
        empty.upload_recording("call2.mp3", external_id="no time", callee="020 7946 0100")
        empty.upload_recording(
            "call2.mp3", external_id="other line", start_time=make_march_datetime(3), callee="1"
        )
        return empty

    def test_uncovered_recordings_are_held_and_not_analyzed(self, restricted):
        assert {job.recording_id for job in restricted.run_pending_jobs()} == {2, 3, 4}
        assert sorted(restricted.search_recording_ids(states=["STATE_HELD"])) == [1, 5, 6, 7]
        assert "outside the period" in restricted.viewer.GetRecording(name=RECORDING_1).reason
        with expect_rpc_error("FAILED_PRECONDITION HELD"):
            restricted.analyst.DownloadOriginal(name=RECORDING_1)
        assert restricted.supervisor.DownloadOriginal(name=RECORDING_1)

    def test_held_recordings_are_released_by_supervisor_or_new_authority(self, restricted):
        with expect_rpc_error("INVALID_ARGUMENT"):
            restricted.supervisor.ReleaseRecording(name=RECORDING_1)
        restricted.supervisor.ReleaseRecording(
            name=RECORDING_1, justification="The clock was wrong."
        )
        with expect_rpc_error("INVALID_ARGUMENT"):
            restricted.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-2"))
        restricted.supervisor.ExtendCase(
            name=CASE_NAME, authority=make_authority("W-3", lines=["020 7946 0100"])
        )
        restricted.run_pending_jobs()
        assert restricted.search_recording_ids(states=["STATE_LABELLED"]) == [6, 1, 2, 3, 4, 5]

    def test_metadata_update_outside_authority_hides_results(self, restricted):
        restricted.run_pending_jobs()
        assert restricted.upload_recording(
            "call2.mp3", start_time=make_march_datetime(9)
        ).hold_reason
        assert not restricted.viewer.GetRecording(name=RECORDING_2).voices
        assert 2 not in restricted.search_recording_ids(has_unknown=True)
        corrected = restricted.upload_recording("call2.mp3", start_time=make_march_datetime(2))
        assert "supervisor" in corrected.hold_reason
        restricted.supervisor.ReleaseRecording(name=RECORDING_2, justification="A wrong clock.")
        restricted.run_pending_jobs()
        assert 2 in restricted.search_recording_ids(has_unknown=True, states=["STATE_LABELLED"])

    def test_expiry_suspends_running_jobs_until_case_is_extended(self, empty, advance_clock):
        empty.upload_recording("call1.wav")
        [job] = empty.job_queue.lease_jobs("ingest", 1)
        advance_clock(31 * 86_400)
        with expect_rpc_error("FAILED_PRECONDITION CASE_EXPIRED"):
            empty.upload_recording(call="call2.mp3")
        with expect_rpc_error("FAILED_PRECONDITION CASE_EXPIRED"):
            empty.search_recording_ids()
        empty.job_queue.complete_job(empty.execute_job(job))
        assert empty.run_pending_jobs() == []
        assert empty.search_recording_ids(empty.supervisor, states=["STATE_HELD"]) == [1]
        assert "ExpireCase" in empty.list_audit_actions()

        extended_authority = make_authority("W-2") | {
            "expire_time": make_march_datetime(1).replace(year=2200)
        }
        case = empty.supervisor.ExtendCase(name=CASE_NAME, authority=extended_authority)
        assert case.state == v1.Case.STATE_OPEN
        empty.run_pending_jobs()
        assert empty.search_recording_ids(states=["STATE_LABELLED"]) == [1]


@pytest.mark.parametrize(
    "case",
    [
        {"case_id": "a/b"},
        {"case_id": ""},
        {"time_zone": "Mars/Olympus"},
        {"time_zone": "../etc"},
        {"phone_region": "XX"},
        {"retain_time": make_march_datetime(1).replace(year=2001)},
        {"authority": make_authority(" ")},
        {"authority": {"reference": "W-1"}},
        {"setup": {"engine": "steam"}},
    ],
)
def test_invalid_case_is_not_created(empty, case):
    with expect_rpc_error("INVALID_ARGUMENT"):
        empty.create_case(**{"case_id": "new"} | case)
    assert len(empty.admin.ListCases().cases) == 1


def test_duplicate_case_id_is_rejected(empty):
    with expect_rpc_error("ALREADY_EXISTS"):
        empty.create_case()
