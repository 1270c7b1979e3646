"""A backup of a case's access restrictions, stored beside its tombstones for a database restore.

`archive.restoring` applies only what restricts, so write access to the store grants no access.
"""

import json
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.db.tables import cases, grants, marks, recordings, redactions, restored_marks
from voxskim.catalog.resources import CaseRepository, CatalogResources

SAFEGUARDS_OBJECT_NAME = "safeguards"

_MARK_COLUMNS = (marks.c.recording_id, marks.c.speaker_id, marks.c.phone_number)

type RedactionBackup = tuple[str, float, float, str, str]
"""The recording's identity, the start and end in seconds, the reason and the author."""


class SafeguardsRecord(TypedDict):
    """The backup's JSON. That of an erased case has only `safeguards_version`, which is 0."""

    safeguards_version: int
    closed: bool
    legal_hold: bool
    retain_until: clock.EpochMicroseconds
    grants: list[tuple[str, int]]  # principal, role
    marks: dict[str, list[Any]]  # the subjects, by column of `marks`
    withheld: NotRequired[list[tuple[str, str]]]  # identity and sha256, which outlast a new id
    redactions: NotRequired[list[RedactionBackup]]


def back_up_changed_safeguards(resources: CatalogResources) -> None:
    needs_backup = ~cases.c.safeguards_copied & (cases.c.state != v1.Case.STATE_ERASED)
    resources.apply_to_matching_cases(needs_backup, back_up_safeguards)


def back_up_safeguards(repository: CaseRepository) -> None:
    _write_record(repository, _build_record(repository))
    repository.update_case(safeguards_copied=True)


def clear_safeguards_backup(repository: CaseRepository) -> None:
    """Overwrite an erased case's record. A backup of the store would retain a deleted one."""
    _write_record(repository, {"safeguards_version": 0})


def _write_record(repository: CaseRepository, record: Mapping[str, object]) -> None:
    key = keys.build_tombstones_prefix(repository.case.uid) + SAFEGUARDS_OBJECT_NAME
    repository.store.put(key, json.dumps({"version": 1, **record}).encode())
    repository.store.delete_old_versions(key)


def _build_record(repository: CaseRepository) -> SafeguardsRecord:
    case = repository.case
    withheld = repository.select(recordings.c.identity, recordings.c.sha256).where(
        recordings.c.withheld, ~recordings.c.enrollment
    )
    awaited = repository.select(restored_marks.c.identity, restored_marks.c.sha256)
    redacted = repository.select(
        recordings.c.identity, *redactions.c["start_seconds", "end_seconds", "reason", "author"]
    ).where(recordings.c.id == redactions.c.recording_id, ~redactions.c.removed)
    return SafeguardsRecord(
        safeguards_version=case.safeguards_version,
        closed=case.state == v1.Case.STATE_CLOSED,
        legal_hold=case.legal_hold,
        retain_until=case.retain_until,
        grants=[(grant.principal, grant.role) for grant in repository.list_rows(grants)],
        marks={
            column.name: repository.list_values(column, column.is_not(None))
            for column in _MARK_COLUMNS
        },
        withheld=[
            (row[0], row[1]) for row in repository.connection.execute(withheld.union(awaited))
        ],
        redactions=repository.fetch_rows(redacted, lambda *values: values),
    )
