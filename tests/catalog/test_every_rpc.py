"""Iterates over the RPC descriptors, so no RPC can skip authentication, isolation or auditing."""

import grpc
import pytest
import sqlalchemy as sa
from tests.catalog.harness import ROLE_NAMES, RPC_METHODS, make_authority

from voxskim import v1
from voxskim.catalog.auth.requests import get_request_target
from voxskim.catalog.db import tables
from voxskim.catalog.interceptor import get_required_access
from voxskim.workers.registry import WORKER_SERVICES

WORKER_SERVICE_NAMES = {f"{name.capitalize()}Service" for name in WORKER_SERVICES}
SUBJECTS_BY_ACCESS = {
    v1.ACCESS_AUTHENTICATED: {*ROLE_NAMES, "admin", "service", "stranger"},
    v1.ACCESS_ADMINISTRATOR: {"admin"},
    v1.ACCESS_MEMBER: {*ROLE_NAMES, "admin"},
    v1.ACCESS_MANAGE: {"supervisor", "admin"},
    v1.ACCESS_READ: {"viewer", "analyst", "supervisor"},
    v1.ACCESS_WORK: {"analyst", "supervisor"},
    v1.ACCESS_REDACT: {"analyst", "supervisor"},
    v1.ACCESS_ADD: {"ingest", "analyst", "supervisor"},
    v1.ACCESS_VERIFY: {"verifier", "analyst", "supervisor"},
    v1.ACCESS_SUPERVISE: {"supervisor"},
    v1.ACCESS_AUDIT: {"auditor", "supervisor"},
    v1.ACCESS_SERVICE: {"service"},
    v1.ACCESS_COMPARE: {"admin", "analyst", "supervisor"},
}
CLIP = {"content": b"RIFF", "extension": ".wav"}


def build_requests(case, referenced_case):
    """Return a request to `case` for each RPC. Other resource names are in `referenced_case`."""
    recording, speaker = f"{case}/recordings/1", f"{case}/speakers/1"
    unknown, voice = f"{case}/unknowns/1", f"{case}/voices/1"
    by_name, by_parent = {"name": case}, {"parent": case}
    submission = {"sender": "ingest", "external_id": "x", "sha256": "a" * 64}
    review = {"voice": f"{referenced_case}/voices/1", "etag": "1", "verdict": "VERDICT_CLEAR"}
    query = {"all_of": [f"{referenced_case}/speakers/1"]}
    fields_by_rpc_names = {
        "GetCaller ListCases ListFailedJobs RetryFailedJobs": {},
        "CompareVoices": {"known": [CLIP], "questioned": [CLIP], "engine": "classic"},
        "ClaimJob": {"id": 1, "lease": "x", "worker": "w"},
        "CreateCase": {
            "case_id": "new",
            "case": {"authority": make_authority(), "setup": {"engine": "classic"}},
        },
        "ImportCase": {"case_id": "new", "content": b"PK"},
        "GetCase CloseCase EraseCase RetrainCase ExportCase GetProgress GetOverview": by_name,
        "UpdateCase": {"case": by_name, "update_mask": {"paths": ["display_name"]}},
        "ExtendCase": by_name | {"authority": make_authority("W-2")},
        "MoveCase": by_name | {"engine": "classic"},
        "SetGrant": by_parent | {"grant": {"principal": "x", "roles": ["ROLE_VIEWER"]}},
        "ListGrants ListSpeakers ListUnknowns ListAlerts WatchAlerts ListChanges": by_parent,
        "ListPrivilegeMarks ListAuditEntries VerifyAuditTrail RefreshRecordings": by_parent,
        "UploadRecording": by_parent | {"metadata": {"file": "x.gsm"}, "content": b"audio"},
        "AdmitRecording": by_parent | {"submission": submission},
        "CommitRecording": by_parent | {"submission": submission, "original_key": "a/b"},
        "GetRecording RetryRecording EraseRecording StreamAudio": {"name": recording},
        "DownloadOriginal GetWaveform": {"name": recording},
        "BatchEraseRecordings": by_parent | {"names": [f"{referenced_case}/recordings/1"]},
        "ReleaseRecording": {"name": recording, "justification": "why"},
        "UpdateRecording": {
            "recording": {"name": recording},
            "update_mask": {"paths": ["relevant"]},
        },
        "CreateNote": {"parent": recording, "note": {"text": "hello"}},
        "ListNotes ListCandidates": {"parent": recording},
        "DeleteNote": {"name": f"{recording}/notes/1"},
        "TranscribeRecordings": by_parent | {"names": [f"{referenced_case}/recordings/1"]},
        "GetTranscriptionProgress": by_parent,
        "GetTranscript": {"name": recording},
        "CorrectWords": {"name": recording, "voice": f"{referenced_case}/voices/1", "etag": "1"},
        "ExportBundle": by_parent | {"query": query},
        "ExportAnnotations": by_parent | {"query": query, "format": "FORMAT_EAF"},
        "ExportContacts": by_name | {"party": f"{referenced_case}/speakers/1"},
        "CreateRedaction": {"name": recording, "turn": {"end_seconds": 1}, "reason": "why"},
        "ListRedactions": by_parent | {"recording": f"{referenced_case}/recordings/1"},
        "DeleteRedaction": {"name": f"{recording}/redactions/1"},
        "TranscribeResults": by_parent | {"query": query},
        "SearchRecordings": by_parent | {"query": query},
        "ExportResults": by_parent | {"query": query, "format": "FORMAT_CSV"},
        "GetContactGraph": by_name | {"party": f"{referenced_case}/speakers/1"},
        "ListPhoneNumbers ListSamples": {"parent": speaker},
        "CreateSpeaker": by_parent | {"speaker": {"display_name": "New"}},
        "GetSpeaker DeleteSpeaker EraseSpeaker": {"name": speaker},
        "UpdateSpeaker": {"speaker": {"name": speaker}, "update_mask": {"paths": ["role"]}},
        "MergeSpeakers": {"name": speaker, "other": f"{referenced_case}/speakers/2"},
        "UploadSample": {"parent": speaker, "file": "x.gsm", "content": b"audio"},
        "CreateSample": {"parent": speaker, "voice": f"{referenced_case}/voices/1"},
        "DeleteSample": {"name": f"{speaker}/samples/1"},
        "CompareClip": {"name": speaker, "clip": CLIP},
        "GetUnknown": {"name": unknown},
        "IgnoreUnknowns": by_parent | {"names": [f"{referenced_case}/unknowns/1"]},
        "SuggestMerges": by_parent | {"unknown": f"{referenced_case}/unknowns/1"},
        "PromoteUnknown": {
            "name": unknown,
            "speaker": {"display_name": "New"},
            "voices": [f"{referenced_case}/voices/1"],
        },
        "MergeUnknowns": {"name": unknown, "other": f"{referenced_case}/unknowns/2"},
        "SplitUnknown": {"name": unknown, "voices": [f"{referenced_case}/voices/1"]},
        "GetVoice GetProvenance": {"name": voice},
        "ListReviewQueue": by_parent | {"speaker": f"{referenced_case}/speakers/1"},
        "ReviewLabels": by_parent | {"reviews": [review]},
        "CorrectTurns": {
            "name": recording,
            "assign": {
                "ranges": [{"start_seconds": 1, "end_seconds": 2}],
                "voice": f"{referenced_case}/voices/1",
            },
        },
        "UndoChange": {"name": f"{case}/changes/1"},
        "MarkPrivileged UnmarkPrivileged": by_parent
        | {"mark": {"recording": f"{referenced_case}/recordings/1"}},
        "EnrollCaller": by_parent | {"identity": "1001", "clips": [CLIP]},
        "VerifyCaller": by_parent | {"identity": "core-en", "clip": CLIP, "free_speech": True},
        "UnlockCaller CreateChallenge": by_parent | {"identity": "core-en"},
    }
    return {
        name: getattr(v1, f"{name}Request")(**fields)
        for names, fields in fields_by_rpc_names.items()
        for name in names.split()
    }


VALID_REQUESTS = build_requests("cases/harbor", "cases/harbor")


def call_rpc(client, name, request):
    """Return the RPC's status and message."""
    try:
        response = client.start_rpc(name, request)
        if name == "WatchAlerts":  # this stream never ends
            next(response)
            response.cancel()
        elif RPC_METHODS[name].server_streaming:
            list(response)  # a cancelled handler would go on writing during the teardown
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", ""


def read_audit_statuses(harness, name):
    entries = tables.audit_entries
    statement = sa.select(entries.c.principal, entries.c.status).where(entries.c.action == name)
    with harness.database.begin_read() as connection:
        return [tuple(row) for row in connection.execute(statement)]


def take_snapshot(harness):
    with harness.database.begin_read() as connection:
        snapshot_tables = [tables.cases, tables.grants, tables.jobs, *tables.CASE_CONTENT_TABLES]
        rows = [
            connection.execute(sa.select(table).order_by(*table.primary_key)).all()
            for table in snapshot_tables
        ]
    return rows, harness.read_all_objects()


def test_every_declared_service_is_served_and_covered():
    declared = {name.removesuffix("Stub") for name in dir(v1) if name.endswith("ServiceStub")}
    served = {method.containing_service.name for method in RPC_METHODS.values()}
    assert declared - WORKER_SERVICE_NAMES == served
    assert RPC_METHODS.keys() <= VALID_REQUESTS.keys()


def test_every_rpc_requires_a_token(full):
    snapshot = take_snapshot(full)
    for name in RPC_METHODS:
        assert (
            call_rpc(full.create_client(None), name, VALID_REQUESTS[name])[0] == "UNAUTHENTICATED"
        ), name
    assert take_snapshot(full) == snapshot


def test_every_rpc_denies_and_audits_unauthorized_roles(full):
    snapshot = take_snapshot(full)
    for name, method in RPC_METHODS.items():
        expected_entries = read_audit_statuses(full, name)
        for subject in (
            SUBJECTS_BY_ACCESS[v1.ACCESS_AUTHENTICATED]
            - SUBJECTS_BY_ACCESS[get_required_access(method)]
        ):
            status, _ = call_rpc(full.create_client(subject), name, VALID_REQUESTS[name])
            assert status in ("PERMISSION_DENIED", "NOT_FOUND"), (name, subject)
            expected_entries.append((subject, status))
        assert sorted(read_audit_statuses(full, name)) == sorted(expected_entries), name
    assert take_snapshot(full) == snapshot


def test_no_rpc_accesses_another_case(full):
    full.create_case("other", [{"principal": "outsider", "roles": v1.Role.values()[1:]}])
    outsider, snapshot = full.create_client("outsider"), take_snapshot(full)
    missing_case_requests = build_requests("cases/nosuch", "cases/nosuch")
    cross_case_requests = build_requests("cases/other", "cases/harbor")
    for name in RPC_METHODS:
        if b"harbor" in VALID_REQUESTS[name].SerializeToString():
            status, message = call_rpc(outsider, name, VALID_REQUESTS[name])
            assert status != "OK", name
            expected = status, message.replace("harbor", "nosuch")
            assert expected == call_rpc(outsider, name, missing_case_requests[name]), name
        if b"harbor" in cross_case_requests[name].SerializeToString():
            status, _ = call_rpc(outsider, name, cross_case_requests[name])
            assert status in ("INVALID_ARGUMENT", "NOT_FOUND"), name
    assert [case.name for case in outsider.ListCases().cases] == ["cases/other"]
    assert full.search_recording_ids(outsider, "cases/other") == []
    assert take_snapshot(full) == snapshot


def test_no_rpc_accepts_child_resource_as_case_name(full):
    """A search with a speaker as `parent` would look filtered, but return the whole case."""
    for name, request in build_requests("cases/harbor/speakers/1", "cases/harbor").items():
        if get_request_target(VALID_REQUESTS[name]) == "cases/harbor":
            subject = min(SUBJECTS_BY_ACCESS[get_required_access(RPC_METHODS[name])])
            status, _ = call_rpc(full.create_client(subject), name, request)
            assert status == "INVALID_ARGUMENT", name


# ClaimJob is a worker's heartbeat and accesses no case data, so only its denial is audited.
@pytest.mark.parametrize("name", sorted(RPC_METHODS.keys() - {"ClaimJob"}))
def test_every_rpc_writes_an_audit_entry(full, name):
    subject = min(SUBJECTS_BY_ACCESS[get_required_access(RPC_METHODS[name])])
    entry_count = len(read_audit_statuses(full, name))
    status, message = call_rpc(full.create_client(subject), name, VALID_REQUESTS[name])
    assert status not in ("PERMISSION_DENIED", "INTERNAL", "UNKNOWN", "UNIMPLEMENTED"), message
    entries = read_audit_statuses(full, name)
    assert len(entries) > entry_count
    assert ("ingest" if subject == "service" else subject, status) in entries


def test_closed_case_allows_only_supervisor_reads(full):
    full.supervisor.CloseCase(name="cases/harbor")
    snapshot = take_snapshot(full)
    for name, method in RPC_METHODS.items():
        access = get_required_access(method)
        if access in (v1.ACCESS_READ, v1.ACCESS_WORK, v1.ACCESS_ADD, v1.ACCESS_VERIFY):
            assert call_rpc(full.analyst, name, VALID_REQUESTS[name])[0] == "FAILED_PRECONDITION", (
                name
            )
            status, _ = call_rpc(full.supervisor, name, VALID_REQUESTS[name])
            assert status == ("OK" if access == v1.ACCESS_READ else "FAILED_PRECONDITION"), name
    assert take_snapshot(full) == snapshot
