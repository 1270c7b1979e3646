"""Reapplying to a restored database the erasures and safeguards that the object store records."""

import json
import re
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.audit.chain import append_system_audit_entry
from voxskim.catalog.cases.authority import deactivate_case
from voxskim.catalog.cases.erasure import erase_case_data
from voxskim.catalog.db.tables import (
    ENROLLMENT_COUNTER,
    ENROLLMENT_ID_OFFSET,
    CaseRow,
    cases,
    counters,
    grants,
    recordings,
    speakers,
    tombstones,
)
from voxskim.catalog.db.typed_table import TypedTable
from voxskim.catalog.jobs.model_invalidation import invalidate_speaker_models
from voxskim.catalog.labels.privilege import MARKED_TABLES, add_privilege_mark
from voxskim.catalog.labels.relabelling import (
    find_recordings_crossing_threshold,
    relabel_recordings,
)
from voxskim.catalog.labels.restored_marks import restore_withheld_recordings
from voxskim.catalog.labels.statistics import refresh_case_statistics, replace_missing_statistics
from voxskim.catalog.recordings.erasure import erase_recordings
from voxskim.catalog.recordings.redactions import restore_redactions
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.catalog.retention.erasure import insert_tombstone
from voxskim.catalog.retention.safeguards import SAFEGUARDS_OBJECT_NAME, SafeguardsRecord
from voxskim.catalog.review.turns.storage import rebuild_missing_voices
from voxskim.catalog.speakers.erasure import erase_speaker_data, erase_voices
from voxskim.catalog.speakers.turn_transfers import find_blended_voice_ids

_RECORD_NAME_PATTERN = re.compile(rf"(cases|recordings|speakers)-\d+|{SAFEGUARDS_OBJECT_NAME}")


def reconcile_restored_database(resources: CatalogResources) -> None:
    """Commit what the object store records and the database lacks. `purge` then finishes it."""
    is_not_erased = cases.c.state != v1.Case.STATE_ERASED
    with resources.database.begin_read() as connection:
        case_rows = [
            CaseRow(*row) for row in connection.execute(sa.select(cases).where(is_not_erased))
        ]
        repositories = [CaseRepository(resources, connection, case) for case in case_rows]
        stale_ids = [repository.case.id for repository in repositories if _is_stale(repository)]
    resources.apply_to_matching_cases(
        is_not_erased & cases.c.id.in_(stale_ids), _apply_missing_records
    )


def _is_stale(repository: CaseRepository) -> bool:
    key = repository.statistics_key
    if key and not repository.store.get_size(repository.build_object_key(key)):
        return True
    return any(
        name != SAFEGUARDS_OBJECT_NAME
        or _read_record(repository, name)["safeguards_version"] > repository.case.safeguards_version
        for name in _list_unapplied_names(repository)
    )


def _list_unapplied_names(repository: CaseRepository) -> list[str]:
    prefix = keys.build_tombstones_prefix(repository.case.uid)
    object_names = {key.removeprefix(prefix) for key in repository.store.list_keys(prefix)}
    applied_names = {f"{row.kind}-{row.subject_id}" for row in repository.list_rows(tombstones)}
    # A case sorts first, and an enrollment file before the speaker whose erasure includes it.
    return sorted(filter(_RECORD_NAME_PATTERN.fullmatch, object_names - applied_names))


def _read_record(repository: CaseRepository, name: str) -> Any:
    return json.loads(
        repository.store.get(keys.build_tombstones_prefix(repository.case.uid) + name)
    )


def _apply_missing_records(repository: CaseRepository) -> None:
    names = _list_unapplied_names(repository)
    if f"{cases.name}-0" not in names:  # an erased case has no objects to compute them from
        replace_missing_statistics(repository)
    for name in names:
        record = _read_record(repository, name)
        if name == SAFEGUARDS_OBJECT_NAME:
            restore_safeguards(repository, record)
        else:
            table_name, _, subject_id = name.partition("-")
            _repeat_erasure(repository, table_name, int(subject_id), record["details"])
        if repository.case.state == v1.Case.STATE_ERASED:
            return
    rebuild_missing_voices(repository)
    if repository.is_open:
        _retrain_missing_models(repository)


def _retrain_missing_models(repository: CaseRepository) -> None:
    """Retrain the speakers whose model object was replaced after the database's backup."""
    missing_ids = [
        speaker.id
        for speaker in repository.list_rows(speakers, speakers.c.model_key.is_not(None))
        if not repository.store.get_size(repository.build_object_key(speaker.model_key or ""))
    ]
    invalidate_speaker_models(repository, missing_ids)


def _repeat_erasure(
    repository: CaseRepository, table_name: str, subject_id: int, details: Mapping[str, Any]
) -> None:
    resource = "" if table_name == cases.name else f"{table_name}/{subject_id}"
    append_system_audit_entry(repository, "EraseAgain", resource)
    if table_name == cases.name:
        erase_case_data(repository)
    elif table_name == recordings.name:
        if recording := repository.find_row(recordings, recordings.c.id == subject_id):
            erase_recordings(repository, [recording])
        else:
            _reserve_erased_id(repository, recordings, subject_id, details)
    else:
        # In the backup, the speaker's voices may have another label, or be an unknown's.
        voice_ids = find_blended_voice_ids(repository, details.get("turn_transfers", ()))
        voice_ids.update(details.get("voice_ids", ()))
        if speaker := repository.find_row(speakers, speakers.c.id == subject_id):
            erase_speaker_data(repository, speaker, details["with_voices"], voice_ids)
        else:
            erase_voices(repository, voice_ids)
            refresh_case_statistics(repository)
            _reserve_erased_id(repository, speakers, subject_id, details)


def _reserve_erased_id(
    repository: CaseRepository, table: TypedTable[Any], subject_id: int, details: Mapping[str, Any]
) -> None:
    """Handle a subject that was created after the backup, so that its id is never reused."""
    insert_tombstone(repository, table, subject_id, **details)
    counter, used_value = table.name, subject_id
    if subject_id > ENROLLMENT_ID_OFFSET:
        counter, used_value = ENROLLMENT_COUNTER, subject_id - ENROLLMENT_ID_OFFSET
    counter_row = repository.find_row(counters, counters.c.name == counter)
    current_value = counter_row.value if counter_row else 0
    repository.allocate_ids(counter, max(used_value - current_value, 0))


def restore_safeguards(repository: CaseRepository, record: SafeguardsRecord) -> None:
    """Apply `record` if it is newer than the database.

    Only restrictions are applied, so write access to the object store grants no access to a case.
    """
    if record["safeguards_version"] <= repository.case.safeguards_version:
        return
    recorded_grants = [tuple(grant) for grant in record["grants"]]
    is_revoked = sa.tuple_(grants.c.principal, grants.c.role).not_in(recorded_grants)
    repository.delete_rows(grants, is_revoked)
    for column, table in MARKED_TABLES.items():
        for subject in record["marks"][column]:
            if table is None or repository.has_rows(table, table.c.id == subject):
                add_privilege_mark(repository, column, subject)
    restore_withheld_recordings(repository, record.get("withheld", ()))
    restore_redactions(repository, record.get("redactions", ()))
    if record["closed"]:
        deactivate_case(repository, v1.Case.STATE_CLOSED)
    if repository.is_open:
        relabel_recordings(repository, find_recordings_crossing_threshold(repository))
    case = repository.case
    retention_dates = record["retain_until"], case.retain_until  # 0: retained indefinitely
    repository.update_case(
        legal_hold=case.legal_hold or record["legal_hold"],
        retain_until=max(retention_dates) if all(retention_dates) else 0,
        safeguards_version=max(record["safeguards_version"], case.safeguards_version),
        safeguards_copied=False,
    )
    append_system_audit_entry(repository, "RepeatSafeguards")
