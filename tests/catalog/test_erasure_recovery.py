"""Erasure with a failing store, abandoned objects, and archives of what was erased."""

import errno
from datetime import UTC, datetime, timedelta

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    POSTGRESQL_URL,
    RECORDING_1,
    SPEAKER_EN,
    expect_rpc_error,
)
from tests.catalog.remnants import find_remnants

from voxskim import v1
from voxskim.catalog.db.database import Database
from voxskim.infra.storage.object_store import FileSystemStore

DAY_SECONDS = 86_400


def import_with_override(harness, archive, case_id):
    grants = harness.make_default_grants()
    request = v1.ImportCaseRequest(
        case_id=case_id, grants=grants, content=archive, erasure_override="Court order 9"
    )
    return harness.admin.start_rpc("ImportCase", request)


def test_undeletable_inbox_blocks_only_its_own_case(empty, monkeypatch, advance_clock):
    stuck, other = (
        empty.create_case("stuck", display_name="Operation Stuck"),
        empty.create_case("other"),
    )
    empty.store.put(f"{stuck.inbox_prefix}a.wav", b"audio")
    empty.update_case(retain_time=datetime.now(UTC) + timedelta(days=1))
    busy = empty.create_case("busy")
    empty.upload_recording("a.wav", busy.name, content=b"x")
    assert empty.job_queue.lease_jobs("ingest", 1)
    delete_prefix = FileSystemStore.delete_prefix

    def refuse_stuck_inbox(store, prefix):
        if prefix == stuck.inbox_prefix:
            raise PermissionError(errno.EACCES, "Permission denied")
        delete_prefix(store, prefix)

    with monkeypatch.context() as patch:
        patch.setattr(FileSystemStore, "delete_prefix", refuse_stuck_inbox)
        with expect_rpc_error("UNAVAILABLE"):
            empty.supervisor.EraseCase(name=stuck.name)
        empty.supervisor.EraseCase(name=other.name)
        advance_clock(2 * DAY_SECONDS)
        empty.catalog.run_maintenance()
        assert not empty.job_queue.count_leased_jobs_by_owner()
        remaining_keys = [key for key in empty.read_all_objects() if busy.uid not in key]
        assert find_remnants(empty, "Operation Stuck") == []
        assert remaining_keys == [f"{stuck.inbox_prefix}a.wav"]
    empty.catalog.run_maintenance()
    assert all(busy.uid in key for key in empty.read_all_objects())


def test_retried_purge_does_not_restart_jobs_that_began_after_erasure(full, monkeypatch):
    monkeypatch.setattr(Database, "compact_files", lambda *_: False)
    with expect_rpc_error("UNAVAILABLE"):
        full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    full.upload_recording("call3.gsm", external_id="later")
    full.run_pending_jobs(["ingest", "features"])
    jobs = full.job_queue.lease_jobs("scoring", 8)
    full.catalog.run_maintenance()
    assert sum(full.job_queue.count_leased_jobs_by_owner().values()) == len(jobs) > 0
    assert not any(full.execute_job(job).HasField("failure") for job in jobs)


@pytest.mark.parametrize(("age_days", "is_deleted"), [(6, False), (8, True)])
def test_old_inbox_objects_are_swept_except_under_legal_hold(
    harness_factory, templates, advance_clock, age_days, is_deleted
):
    harness = harness_factory.create_harness(templates.empty, inbox_retention_days=7)
    unclaimed_key = f"{harness.admin.GetCase(name=CASE_NAME).inbox_prefix}a.wav"
    held_key = f"{harness.create_case('held', legal_hold=True).inbox_prefix}a.wav"
    for key in (unclaimed_key, held_key):
        harness.store.put(key, b"audio")
    advance_clock(age_days * DAY_SECONDS)
    harness.catalog.run_maintenance()
    assert harness.store.get_size(held_key)
    assert (harness.store.get_size(unclaimed_key) is None) == is_deleted
    assert ("SweepInbox" in harness.list_audit_actions()) == is_deleted


def test_archive_of_erased_copy_takes_audited_override(empty):
    archive = empty.supervisor.ExportCase(name=CASE_NAME)
    erased = empty.supervisor.EraseCase(name=empty.import_archive(archive, "copy").name)
    objects_before = empty.read_all_objects()
    with expect_rpc_error("FAILED_PRECONDITION ERASED_HERE"):
        empty.import_archive(archive, "again")
    assert empty.read_all_objects() == objects_before
    imported = import_with_override(empty, archive, "again")
    override = empty.list_audit_entries(imported.name)[-2]
    assert (override.action, override.principal) == ("OverrideErasure", "admin")
    assert "Court order 9" in override.detail
    assert empty.list_audit_entries(erased.name)[-1].action == "OverrideErasure"


@pytest.mark.parametrize(
    ("rpc_name", "name"), [("EraseRecording", RECORDING_1), ("EraseSpeaker", SPEAKER_EN)]
)
def test_archive_with_erased_recording_or_speaker_is_refused(full, rpc_name, name):
    older_archive = full.supervisor.ExportCase(name=CASE_NAME)
    getattr(full.supervisor, rpc_name)(name=name)
    with expect_rpc_error("FAILED_PRECONDITION ERASED_HERE"):
        full.import_archive(older_archive, "copy")
    full.run_pending_jobs()
    assert full.import_archive(full.supervisor.ExportCase(name=CASE_NAME), "copy").uid


@pytest.mark.skipif(not POSTGRESQL_URL, reason="needs VOXSKIM_TEST_DATABASE_URL")
def test_postgresql_files_hold_no_erased_row(empty):
    def find_relations_with_name():
        with empty.database.begin_write() as connection:
            connection.exec_driver_sql("CHECKPOINT")
            return connection.exec_driver_sql(
                "SELECT relname FROM pg_class WHERE position('Quillfeather'::bytea IN"
                " pg_read_binary_file(pg_relation_filepath(oid))) > 0"
            ).all()

    for suffix in "abc":
        empty.analyst.CreateSpeaker(
            parent=CASE_NAME, speaker={"display_name": f"Quillfeather {suffix}"}
        )
    with empty.database.begin_write() as connection:
        connection.exec_driver_sql("ANALYZE speakers")
    assert {("speakers",), ("pg_statistic",)} <= set(find_relations_with_name())
    empty.supervisor.EraseCase(name=CASE_NAME)
    assert find_relations_with_name() == []
