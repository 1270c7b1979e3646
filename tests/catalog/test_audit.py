"""The audit trail, purposes and grants."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_2,
    capture_rpc_error,
    expect_rpc_error,
    make_authority,
)

from voxskim import v1
from voxskim.catalog.db.tables import audit_entries

IS_THIRD_ENTRY = audit_entries.c.sequence == 3


def compute_digest(*fields):
    return hashlib.sha256("\0".join(map(str, fields)).encode()).hexdigest()


def test_entry_records_principal_action_and_purpose(full):
    full.search_recording_ids(full.create_client("viewer", purpose="Für die Akte"), text="call2")
    entry = full.list_audit_entries()[-1]
    assert (entry.principal, entry.action, entry.status) == ("viewer", "SearchRecordings", "OK")
    assert entry.purpose == "Für die Akte"
    assert json.loads(entry.detail) == {
        "parent": CASE_NAME,
        "query": {"text": "call2"},
        "returned": ["recordings/2"],
    }
    full.viewer.StreamAudio(name=RECORDING_2, end_seconds=1)
    capture_rpc_error(full.stranger.GetRecording, name=RECORDING_2)

    def list_actions(**filters):
        entries = full.auditor.ListAuditEntries(parent=CASE_NAME, **filters).entries
        return [entry.action for entry in entries]

    assert list_actions(resource="recordings/2") == [
        "UploadRecording",
        "SearchRecordings",
        "StreamAudio",
        "GetRecording",
    ]
    assert list_actions(refused=True) == list_actions(principal="stranger") == ["GetRecording"]


def test_hash_chain_matches_documented_formula_under_concurrency(empty):
    def write_or_read(index):
        if index % 2:
            empty.upload_recording(str(index), content=b"x")
        else:
            empty.search_recording_ids()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_or_read, range(12)))
    entries, previous_hash = empty.list_audit_entries(), ""
    assert [entry.sequence for entry in entries] == list(range(1, 14))
    for entry in entries:
        assert entry.text_digest == compute_digest(entry.salt, entry.purpose, entry.detail)
        fields = (
            entry.sequence,
            entry.time.ToMicroseconds(),
            entry.principal,
            entry.action,
            entry.resource,
            entry.status,
        )
        related = [" ".join(entry.related_resources)] if entry.related_resources else []
        previous_hash = compute_digest(previous_hash, *fields, entry.text_digest, *related)
        assert entry.hash == previous_hash
    assert empty.auditor.VerifyAuditTrail(parent=CASE_NAME, known_hash=previous_hash).intact
    assert not empty.auditor.VerifyAuditTrail(parent=CASE_NAME, known_hash="0" * 64).intact


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        (
            audit_entries.update().where(IS_THIRD_ENTRY).values(principal="nobody"),
            "Entry 3 was altered",
        ),
        (audit_entries.update().where(IS_THIRD_ENTRY).values(detail="{}"), "text of entry 3"),
        (audit_entries.delete().where(IS_THIRD_ENTRY), "Entry 3 is missing"),
        (audit_entries.delete().where(audit_entries.c.sequence >= 3), "ends at entry 2"),
    ],
)
def test_verification_detects_tampering(full, tampering, problem):
    with full.database.begin_write() as connection:
        connection.execute(tampering)
    verification = full.auditor.VerifyAuditTrail(parent=CASE_NAME)
    assert not verification.intact
    assert problem in verification.problem


def test_speaker_erasure_redacts_only_related_entries(empty):
    empty.search_recording_ids(text="kept")
    name = empty.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": "parent"}).name
    empty.supervisor.EraseSpeaker(name=name)
    has_detail_by_action = {
        entry.action: bool(entry.detail) for entry in empty.list_audit_entries()[1:]
    }
    assert has_detail_by_action == {
        "SearchRecordings": True,
        "CreateSpeaker": False,
        "EraseSpeaker": True,
    }


def test_rpcs_on_missing_case_are_audited_without_detail(empty):
    capture_rpc_error(empty.search_recording_ids, case="cases/nosuch", text="private")
    [entry] = empty.list_audit_entries("cases/-", empty.admin)
    assert (entry.principal, entry.status, entry.detail) == ("viewer", "NOT_FOUND", "")
    with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
        empty.list_audit_entries(case="cases/-")


def test_unauthenticated_rpcs_are_audited_up_to_a_limit_then_counted(empty, advance_clock):
    for _ in range(25):
        with expect_rpc_error("UNAUTHENTICATED"):
            empty.search_recording_ids(client=empty.create_client(None))
    advance_clock(61)
    empty.catalog.run_maintenance()
    *individual_entries, summary_entry = empty.list_audit_entries("cases/-", empty.admin)
    assert [(entry.action, entry.status) for entry in individual_entries] == [
        ("SearchRecordings", "UNAUTHENTICATED")
    ] * 10
    assert "127.0.0.1" in individual_entries[0].principal
    assert summary_entry.resource == "calls/15"


def test_pages_of_large_entries_and_notes_fit_default_message_limit(empty):
    recording, text = empty.upload_recording("a.wav", content=b"x").recording, "\N{FISH}" * 10_000
    for _ in range(110):
        empty.analyst.CreateNote(parent=recording, note={"text": text})
    for rpc, parent, field in [
        (empty.supervisor.ListAuditEntries, CASE_NAME, "entries"),
        (empty.supervisor.ListNotes, recording, "notes"),
    ]:
        first_page = rpc(parent=parent, page_size=1000)
        last_page = rpc(parent=parent, page_size=1000, page_token=first_page.next_page_token)
        assert first_page.ByteSize() < 4 << 20
        assert not last_page.next_page_token
        items = [*getattr(first_page, field), *getattr(last_page, field)]
        assert sum(text.encode() in item.SerializeToString() for item in items) == 110


def test_purpose_can_be_required(harness_factory, templates):
    harness = harness_factory.create_harness(templates.empty, require_purpose=True)
    with expect_rpc_error("INVALID_ARGUMENT PURPOSE_REQUIRED"):
        harness.search_recording_ids()
    assert harness.search_recording_ids(harness.create_client("viewer", purpose="Review")) == []
    harness.viewer.metadata.append(("voxskim-purpose", "In plain ASCII"))
    assert harness.search_recording_ids() == []


def test_roles_are_granted_to_groups_and_revoked(empty):
    empty.admin.SetGrant(
        parent=CASE_NAME, grant={"principal": "group:unit", "roles": ["ROLE_VIEWER"]}
    )
    assert empty.create_client("ann unit").GetCase(name=CASE_NAME).caller_roles == [v1.ROLE_VIEWER]
    with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
        empty.create_client("group:unit").GetCase(name=CASE_NAME)
    assert len(empty.supervisor.ListGrants(parent=CASE_NAME).grants) == 7
    empty.admin.SetGrant(parent=CASE_NAME, grant={"principal": "group:unit"})
    assert not empty.create_client("ann unit").ListCases().cases


def test_administrator_cannot_see_authority_lines(empty):
    empty.supervisor.ExtendCase(
        name=CASE_NAME, authority=make_authority("W-2", lines=["020 7946 0100"])
    )
    assert empty.viewer.GetCase(name=CASE_NAME).authority.lines == ["+442079460100"]
    assert not empty.admin.ListCases().cases[0].authority.lines
