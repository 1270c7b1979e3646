"""The signed head of a trail, and verification of an export by a third party."""

import json

import pytest
import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from tests.catalog.archives import replace_in_members
from tests.catalog.harness import CASE_NAME, expect_rpc_error

from voxskim.catalog.db.tables import audit_entries, trails
from voxskim.client import Client
from voxskim.client.case import CaseClient
from voxskim.errors import UsageError
from voxskim.formats.audit_trail import compute_entry_hash, verify_export

OLD_KEY, NEW_KEY = "o" * 32, "n" * 32


def restart_with_keys(harness_factory, harness, *keys):
    replica = harness_factory.open_harness(
        harness.data_directory, harness.database_url, audit_keys=keys
    )
    replica.catalog.reconcile_after_restore()
    return replica


@pytest.fixture
def signed(empty, harness_factory):
    """A case whose first entry predates signing, as in a trail of 0.1.0."""
    harness = restart_with_keys(harness_factory, empty, OLD_KEY)
    harness.search_recording_ids(text="evidence")
    return harness


def verify_trail(harness, known_hash="", case=CASE_NAME):
    return harness.auditor.VerifyAuditTrail(parent=case, known_hash=known_hash)


def rebuild_chain(harness, **trail_columns):
    """Change every principal and recompute the hashes, with write access to the database."""
    with harness.database.begin_write() as connection:
        in_case, head = audit_entries.c.case_id > 0, ""
        statement = sa.select(audit_entries).where(in_case).order_by(audit_entries.c.sequence)
        for row in connection.execute(statement).all():
            head = compute_entry_hash(head, row._asdict() | {"principal": "nobody"})
            update = audit_entries.update().where(in_case, audit_entries.c.sequence == row.sequence)
            connection.execute(update.values(principal="nobody", hash=head))
        update = trails.update().where(trails.c.case_id > 0)
        connection.execute(update.values(head=head, **trail_columns))


def test_unsigned_trail_is_signed_at_first_start_with_documented_message(signed):
    result = verify_trail(signed)
    assert (result.intact, result.signing_start_sequence) == (True, 2)
    head = result.head
    message = f"voxskim-audit-trail\0{head.case_uid}\0{head.length}\0{head.hash}".encode()
    public_key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(head.public_key))
    public_key.verify(bytes.fromhex(head.signature), message)
    new_case = verify_trail(signed, case=signed.create_case("new").name)
    assert (new_case.intact, new_case.signing_start_sequence) == (True, 0)
    assert new_case.head.public_key == head.public_key


@pytest.mark.parametrize(
    ("trail_columns", "problem"), [({}, "rebuilt"), ({"signature": ""}, "not signed")]
)
def test_rebuilt_chain_fails_even_after_new_entries_and_restart(
    signed, harness_factory, trail_columns, problem
):
    rebuild_chain(signed, **trail_columns)
    signed.search_recording_ids()
    result = verify_trail(restart_with_keys(harness_factory, signed, OLD_KEY))
    assert not result.intact
    assert problem in result.problem


def test_key_rotation_keeps_trail_signed_throughout(signed, harness_factory):
    old_public_key = verify_trail(signed).head.public_key
    restart_with_keys(harness_factory, signed, NEW_KEY, OLD_KEY).search_recording_ids()
    result = verify_trail(restart_with_keys(harness_factory, signed, NEW_KEY))
    assert (result.intact, result.signing_start_sequence) == (True, 2)
    assert result.head.public_key != old_public_key


def test_rotation_signs_trail_that_has_no_new_entry(signed, harness_factory):
    restart_with_keys(harness_factory, signed, NEW_KEY, OLD_KEY)
    assert verify_trail(restart_with_keys(harness_factory, signed, NEW_KEY)).intact


def test_replica_without_key_does_not_break_signed_trail(signed, empty):
    with expect_rpc_error("UNAVAILABLE"):
        empty.search_recording_ids()
    assert verify_trail(signed).intact


def test_mistyped_hash_is_invalid_argument(signed):
    head_hash = verify_trail(signed).head_hash
    one_wrong_digit = head_hash[:9] + ("0" if head_hash[9] != "0" else "1") + head_hash[10:]
    for mistyped_hash in (head_hash[:-1], head_hash[:-1] + "g", one_wrong_digit):
        with expect_rpc_error("INVALID_ARGUMENT"):
            verify_trail(signed, mistyped_hash)
    assert verify_trail(signed, f" {head_hash.upper()}\n").intact


def test_export_verifies_only_unmodified_and_with_right_key(signed):
    case = CaseClient(Client(signed.channel, "auditor"), "harbor")
    head = case.verify_audit_trail().head
    lines = [chunk.content for chunk in case.export_audit_trail(head)]

    def get_problem(lines, public_key=head.public_key):
        return verify_export(lines, public_key)[1].problem

    assert get_problem(lines) == ""
    assert "another key" in get_problem(lines, "ab" * 32)
    assert "text of entry 3" in get_problem([line.replace(b"evidence", b"x") for line in lines])
    assert "should end" in get_problem(lines[:-1])
    shortened_head = json.loads(lines[0]) | {"length": 2, "hash": json.loads(lines[2])["hash"]}
    assert "signature" in get_problem([json.dumps(shortened_head).encode(), *lines[1:3]])
    for content in ([], [b"[]"], [b"\xff"], [lines[0], b"{}"]):
        with pytest.raises(UsageError, match="not an exported audit trail"):
            get_problem(content)


def test_import_checks_signature_and_marks_trail_of_another_deployment(signed, harness_factory):
    archive = signed.supervisor.ExportCase(name=CASE_NAME)
    with expect_rpc_error("INVALID_ARGUMENT"):
        signed.import_archive(
            replace_in_members(archive, "case.json", b'"uid": "', b'"uid": "0'), "x"
        )
    copy = verify_trail(signed, case=signed.import_archive(archive, "copy").name)
    assert (copy.intact, copy.signing_start_sequence) == (True, 2)
    destination = harness_factory.create_harness(audit_keys=[NEW_KEY])
    destination.import_archive(archive)
    result = verify_trail(destination)
    assert (result.intact, result.signing_start_sequence) == (True, result.entry_count - 1)
