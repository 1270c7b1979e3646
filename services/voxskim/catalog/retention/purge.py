"""Removing the data behind committed tombstones, right after the commit or after a crash."""

import json
from collections.abc import Sequence

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.audit import chain
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import (
    CASE_CONTENT_TABLES,
    CaseRow,
    JobState,
    TombstoneRow,
    case_statistics,
    cases,
    challenges,
    jobs,
    recordings,
    speakers,
    sweeps,
    tombstones,
    voices,
)
from voxskim.catalog.errors import UnavailableError
from voxskim.catalog.object_deletion import delete_due_objects
from voxskim.catalog.resources import CaseRepository, CatalogResources, schedule_object_deletion
from voxskim.catalog.retention import erasure, safeguards
from voxskim.infra.storage.object_store import DeletionError

_COMPACTION_TIMEOUT_SECONDS = 120
_REDACTION_BATCH_SIZE = 50  # recordings per transaction


def complete_erasure(resources: CatalogResources, case: CaseRow) -> None:
    """Purge the erasure that an RPC has just committed in `case`.

    Raise `UnavailableError` if maintenance has to finish it.
    """
    try:
        if purge_pending_erasures(resources, _COMPACTION_TIMEOUT_SECONDS, case):
            return
        condition = "nothing else reads the database"
    except ConnectionError as error:
        condition = f"the object store is back ({error})"
    except DeletionError as error:
        condition = f"the object store allows it ({error})"
    except OSError, sa.exc.OperationalError:
        condition = "the database is up, and the disk has room for a copy of it"
    raise UnavailableError(f"The erasure is recorded, and will be finished when {condition}.")


def purge_pending_erasures(
    resources: CatalogResources, timeout_seconds: float = 0, case: CaseRow | None = None
) -> bool:
    """Finish the committed erasures of `case`, or of all. This can be interrupted and repeated.

    Return False if a reader kept deleted rows in the database's files for over `timeout_seconds`.
    An error in one case is raised after the other cases are finished.
    """
    statement = sa.select(tombstones).where(tombstones.c.settled == sa.false())
    if case:
        statement = statement.where(tombstones.c.case_id == case.id)
    with resources.database.begin_read() as connection:
        pending = [TombstoneRow(*row) for row in connection.execute(statement)]
    purged: list[TombstoneRow] = []
    errors = []
    for case_id in {tombstone.case_id for tombstone in pending}:
        case_tombstones = [row for row in pending if row.case_id == case_id]
        try:
            _purge_case(resources, case_id, case_tombstones)
            purged += case_tombstones
        except Exception as error:
            errors.append(error)
    is_complete = not purged or _settle_tombstones(resources, purged, timeout_seconds)
    if errors:
        if case:  # the rows go now. Maintenance does not repeat this while the error lasts.
            resources.database.compact_files(timeout_seconds)
        raise errors[0]
    return is_complete


def _settle_tombstones(
    resources: CatalogResources, purged: Sequence[TombstoneRow], timeout_seconds: float
) -> bool:
    resources.clear_caches()
    if not resources.database.compact_files(timeout_seconds):
        return False
    with resources.database.begin_write() as connection:
        for tombstone in purged:
            update = tombstones.update().where(
                tombstones.c.case_id == tombstone.case_id,
                tombstones.c.kind == tombstone.kind,
                tombstones.c.subject_id == tombstone.subject_id,
            )
            connection.execute(update.values(settled=True))
    return True


def _purge_case(resources: CatalogResources, case_id: int, pending: Sequence[TombstoneRow]) -> None:
    with resources.lock_case(cases.c.id == case_id) as repository:
        case = repository.case
        for tombstone in pending:
            _write_tombstone_object(repository, tombstone)
        _delete_derived_objects(repository)
    prefixes = (keys.build_case_prefix(case.uid), keys.build_inbox_prefix(case.uid))
    # Objects go before rows: on a full disk, that frees the space which deleting rows takes.
    failed_keys = [key for key in delete_due_objects(resources) if key.startswith(prefixes)]
    if case.state == v1.Case.STATE_ERASED:
        _purge_erased_case(resources, case, prefixes)
    else:
        _purge_retained_case(resources, case, pending)
    if failed_keys:
        raise DeletionError(f"it did not delete {min(failed_keys)}")


def _purge_erased_case(
    resources: CatalogResources, case: CaseRow, prefixes: tuple[str, ...]
) -> None:
    with resources.lock_case(cases.c.id == case.id) as repository:
        for table in (challenges, *reversed(CASE_CONTENT_TABLES)):
            repository.delete_rows(table)
        chain.erase_audit_text(repository)
    with resources.lock_case(cases.c.id == case.id) as repository:
        safeguards.clear_safeguards_backup(repository)
    store, tombstones_prefix = resources.store, keys.build_tombstones_prefix(case.uid)
    for key in list(store.list_keys(tombstones_prefix)):  # the case's tombstone replaces these
        if key.removeprefix(tombstones_prefix).startswith((recordings.name, speakers.name)):
            store.delete(key)
    for prefix in prefixes:
        store.delete_prefix(prefix)
    store.abort_uploads(prefixes)


def _purge_retained_case(
    resources: CatalogResources, case: CaseRow, pending: Sequence[TombstoneRow]
) -> None:
    recording_ids_to_redact = []
    with resources.lock_case(cases.c.id == case.id) as repository:
        if not repository.case.safeguards_copied and repository.case.state != v1.Case.STATE_ERASED:
            safeguards.back_up_safeguards(repository)
        if any(tombstone.with_voices for tombstone in pending):
            is_erased = voices.c.state == v1.Voice.STATE_ERASED
            recording_ids_to_redact = repository.list_values(voices.c.recording_id, is_erased)
        erased_prefixes = tuple(
            repository.build_object_key(keys.build_recording_prefix(tombstone.subject_id))
            for tombstone in pending
            if tombstone.kind == recordings.name
        )
    for batch in batch_ids(recording_ids_to_redact, _REDACTION_BATCH_SIZE):
        with resources.lock_case(cases.c.id == case.id) as repository:
            for recording in repository.list_rows(recordings, recordings.c.id.in_(batch)):
                if recording.voices_key:
                    erasure.redact_erased_voices(repository, recording.id, recording.voices_key)
    if erased_prefixes:
        resources.store.abort_uploads(erased_prefixes)


def _write_tombstone_object(repository: CaseRepository, tombstone: TombstoneRow) -> None:
    prefix = keys.build_tombstones_prefix(repository.case.uid)
    details = {
        "identity": tombstone.identity,
        "with_voices": tombstone.with_voices,
        "voice_ids": tombstone.voice_ids,
        "turn_transfers": tombstone.turn_transfers,
    }
    content = json.dumps({"version": 1, "details": details}).encode()
    key = f"{prefix}{tombstone.kind}-{tombstone.subject_id}"
    if repository.store.get_size(key) is None:  # each retry would add a version
        repository.store.put(key, content)


def _delete_derived_objects(repository: CaseRepository) -> None:
    """Delete the scratch objects, and the replaced models and statistics, of erased speech."""
    _delete_scratch_objects(repository)
    current_keys = repository.list_values(case_statistics.c.key, case_statistics.c.key.is_not(None))
    stored_keys = repository.store.list_keys(repository.build_object_key(keys.STATISTICS_PREFIX))
    for key in set(stored_keys) - set(map(repository.build_object_key, current_keys)):
        schedule_object_deletion(repository.connection, key)
    # A replaced model is normally deleted after a delay. Its key, unlike a prefix, has no final /.
    statement = sweeps.update().where(
        sweeps.c.key.startswith(repository.build_object_key(keys.MODELS_PREFIX)),
        ~sweeps.c.key.endswith("/"),
    )
    repository.connection.execute(statement.values(due_at=0))


def _delete_scratch_objects(repository: CaseRepository) -> None:
    """Delete by listing, because a crash before a lease commits leaves objects without a row.

    The jobs that are still leased keep theirs: the erasure has requeued all that read its data.
    """
    prefix = repository.build_object_key(keys.SCRATCH_PREFIX)
    if not (live_leases := repository.list_values(jobs.c.lease, jobs.c.state == JobState.LEASED)):
        repository.store.delete_prefix(prefix)
        return
    stored_keys = repository.store.list_keys(prefix)
    for lease in {key.removeprefix(prefix).partition("/")[0] for key in stored_keys}:
        if lease not in live_leases:
            repository.store.delete_prefix(f"{prefix}{lease}/")
