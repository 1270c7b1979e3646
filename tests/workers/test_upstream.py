"""Every status of the upstream contract, against a real catalog."""

import hashlib

import pytest
from google.protobuf import json_format
from tests.case_helpers import (
    SENDER_PRINCIPAL,
    build_recording_event,
    create_case,
    get_recordings_by_external_id,
)

from voxskim import v1
from voxskim.catalog import clock
from voxskim.client import Client
from voxskim.errors import VoxskimError
from voxskim.infra.rpc.channels import create_channel
from voxskim.infra.rpc.identity import Identity, parse_bearer_token
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.local.embedded import embedded
from voxskim.workers.ingest.admission import AdmissionHandler
from voxskim.workers.ingest.events import EventRejectedError, parse_event


def authenticate_caller(metadata):
    subject = parse_bearer_token(metadata)
    return Identity(subject, is_admin=subject == "admin", is_service=subject == "ingest")


class UpstreamHarness:
    def __init__(self, home, address):
        self.store = FileSystemStore(home / "objects")
        self.client = Client(create_channel(address), "admin")
        self._admission_handler = AdmissionHandler(
            v1.AdmissionServiceStub(create_channel(address, "ingest")), self.store
        )

    def send_event(self, event, sender=SENDER_PRINCIPAL):
        """Return the status code and the flags that are set, separated by spaces."""
        result = self._admission_handler.handle_event(sender, event)
        if result.inbox_key_to_delete:
            self._admission_handler.delete_inbox_object(result.inbox_key_to_delete)
        status = result.status
        flags = [flag for flag in ("retry", "may_delete") if getattr(status, flag)]
        return " ".join([v1.RecordingStatus.Code.Name(status.code).removeprefix("CODE_"), *flags])

    def put_inbox_object(self, case, content=b"audio"):
        self.store.put(key := f"{case.inbox_prefix}call", content)
        return key

    def list_stored_audio(self, case):
        prefixes = f"cases/{case.uid}/originals/", case.inbox_prefix
        return [self.store.get(key) for prefix in prefixes for key in self.store.list_keys(prefix)]


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with embedded(home, work=False, authenticator=authenticate_caller) as server:
        yield UpstreamHarness(home, server.address)


@pytest.fixture
def case(upstream, request):
    return create_case(upstream.client, f"c{hashlib.md5(request.node.name.encode()).hexdigest()}")


def test_duplicate_and_reordered_events_keep_newest_metadata(upstream, case):
    def send_version(metadata_version, tag, content=b"audio"):
        metadata = {"tags": [tag]}
        return upstream.send_event(
            build_recording_event(
                case, "a", content=content, metadata=metadata, metadata_version=metadata_version
            )
        )

    assert send_version(1, "first") == "ADDED may_delete"
    assert send_version(3, "last") == "UPDATED may_delete"
    assert send_version(2, "late") == send_version(3, "last") == "UNCHANGED may_delete"
    assert send_version(4, "other", b"other audio") == "CONFLICT"
    assert get_recordings_by_external_id(upstream.client, case)["a"].metadata.tags == ["last"]
    assert upstream.list_stored_audio(case) == [b"audio"]


def test_inbox_object_is_moved_to_originals(upstream, case):
    event = build_recording_event(case, "a", inbox_key=f"{case.inbox_prefix}call")
    assert upstream.send_event(event) == "OBJECT_MISSING retry"
    upstream.put_inbox_object(case)
    assert upstream.send_event(event) == "ADDED may_delete"
    assert upstream.send_event(event) == "UNCHANGED"  # no may_delete: the audio cannot be compared
    event.metadata.tags.append("late")
    assert upstream.send_event(event) == "UPDATED"
    upstream.put_inbox_object(case, b"other audio")
    assert upstream.send_event(event) == "CONFLICT"
    event.sha256 = hashlib.sha256(b"audio").hexdigest().upper()
    assert upstream.send_event(event) == "UNCHANGED may_delete"
    assert upstream.list_stored_audio(case) == [b"audio"]


def test_rejected_events_store_no_audio(upstream, case):
    assert upstream.send_event(build_recording_event(case, "")) == "INVALID"
    assert upstream.send_event(build_recording_event(case, "a", content=b"")) == "INVALID"
    assert (
        upstream.send_event(
            build_recording_event(case, "a", inbox_key=upstream.put_inbox_object(case, b""))
        )
        == "INVALID"
    )
    for audio in {}, {"inbox_key": upstream.put_inbox_object(case)}:
        assert (
            upstream.send_event(build_recording_event(case, "a", sha256="0" * 64, **audio))
            == "DIGEST_MISMATCH"
        )
    assert (
        upstream.send_event(build_recording_event(case, "a"), "upstream:stranger")
        == "CASE_NOT_FOUND retry"
    )
    assert (
        upstream.send_event(build_recording_event(v1.Case(name="none"), "a"))
        == "CASE_NOT_FOUND retry"
    )
    assert upstream.list_stored_audio(case) == []


def test_other_case_inbox_is_not_read_or_deleted(upstream, case):
    other_case = create_case(upstream.client, "other")
    key = upstream.put_inbox_object(other_case)
    for inbox_key in key, f"{case.inbox_prefix}../{other_case.uid}/call", "/etc/passwd":
        assert (
            upstream.send_event(build_recording_event(case, "a", inbox_key=inbox_key))
            == "OUTSIDE_INBOX"
        )
    assert "NOT_FOUND" in upstream.send_event(
        build_recording_event(other_case, "a", inbox_key=key), "upstream:stranger"
    )
    assert (upstream.list_stored_audio(case), upstream.list_stored_audio(other_case)) == (
        [],
        [b"audio"],
    )


def test_closed_or_erased_case_rejects_event_and_stores_no_audio(upstream, case):
    upstream.client.cases.CloseCase(v1.CloseCaseRequest(name=case.name))
    assert (
        upstream.send_event(
            build_recording_event(case, "a", inbox_key=upstream.put_inbox_object(case))
        )
        == "CASE_CLOSED"
    )
    assert upstream.list_stored_audio(case) == []
    upstream.client.cases.EraseCase(v1.EraseCaseRequest(name=case.name))
    assert (
        upstream.send_event(
            build_recording_event(case, "a", inbox_key=upstream.put_inbox_object(case))
        )
        == "CASE_NOT_FOUND"
    )
    assert upstream.list_stored_audio(case) == []


def test_expired_case_deletes_inbox_object_and_disallows_retry(upstream, case, monkeypatch):
    future_time_us = clock.compute_deadline_us(40 * 86400)
    monkeypatch.setattr(clock, "get_current_time_us", lambda: future_time_us)
    assert (
        upstream.send_event(
            build_recording_event(case, "a", inbox_key=upstream.put_inbox_object(case))
        )
        == "CASE_EXPIRED"
    )
    assert upstream.list_stored_audio(case) == []


def test_denied_object_is_distinguished_from_store_outage(upstream, case, monkeypatch):
    def deny_access(*_):
        raise ConnectionError("the object store answers AccessDenied")

    event = build_recording_event(case, "a", inbox_key=upstream.put_inbox_object(case))
    monkeypatch.setattr(FileSystemStore, "delete", deny_access)
    with pytest.raises(VoxskimError, match=r"cannot be deleted, as .* AccessDenied"):
        upstream.send_event(event)
    monkeypatch.setattr(FileSystemStore, "open", deny_access)
    with pytest.raises(VoxskimError, match="cannot be read"):
        upstream.send_event(event)
    monkeypatch.setattr(FileSystemStore, "get_size", deny_access)
    with pytest.raises(ConnectionError):
        upstream.send_event(event)


def test_line_outside_authority_is_held(upstream):
    case = create_case(upstream.client, "lines", lines=["+12025550122"])
    metadata = {"caller": "+12025550101", "callee": "+12025550102"}
    assert (
        upstream.send_event(build_recording_event(case, "a", metadata=metadata))
        == "HELD may_delete"
    )


def test_event_parses_from_protobuf_or_json():
    event = build_recording_event(v1.Case(name="c" * 32), "a", content=b"{")
    text = json_format.MessageToJson(event, preserving_proto_field_name=True)
    for value in event.SerializeToString(), text.encode(), f"\r\n{text}".encode("utf-8-sig"):
        assert parse_event(value) == event
    for value in b"\xff\xff", b"{", b'{"caller_id": "1"}', b'{"content": 5}', b"{\xff}":
        with pytest.raises(EventRejectedError, match="not a RecordingEvent"):
            parse_event(value)
