"""Detecting that an archive would bring back what was erased in this deployment."""

import json
from collections.abc import Iterator

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.audit.chain import AuditRecord, AuditTrail
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.db.rows import CaseReader
from voxskim.catalog.db.tables import (
    CaseRow,
    audit_entries,
    cases,
    recordings,
    speakers,
    tombstones,
)
from voxskim.catalog.errors import FailedPreconditionError
from voxskim.catalog.resources import CaseRepository


def authorize_erased_content(
    context: RpcContext, imported: CaseRepository, justification: str
) -> None:
    """Refuse the import if it undoes an erasure, or else record `justification` in both trails."""
    for case in _list_related_cases(imported):
        if not (description := next(_describe_erased_content(imported, case), "")):
            continue
        if not justification:
            raise FailedPreconditionError(
                f"The archive holds {description}. Importing it undoes that erasure, so it takes a"
                " justification: give --override-erasure REASON.",
                "ERASED_HERE",
            )
        detail = {
            "justification": justification,
            "erased_in": case.uid,
            "imported_as": imported.case.uid,
        }
        entry = AuditRecord(
            context.identity.subject,
            "OverrideErasure",
            purpose=context.purpose,
            detail=json.dumps(detail, ensure_ascii=False),
        )
        for trail_case in (case, imported.case):
            trail = AuditTrail(imported.connection, context.resources.audit_keys, trail_case)
            trail.append_entry(entry)


def _list_related_cases(imported: CaseRepository) -> list[CaseRow]:
    """An import changes the uid, but every copy of a case keeps the first entry of its trail."""
    is_first = audit_entries.c.sequence == 1
    has_same_origin = sa.exists().where(
        audit_entries.c.case_id == cases.c.id,
        is_first,
        audit_entries.c.hash.in_(imported.list_values(audit_entries.c.hash, is_first)),
    )
    statement = sa.select(cases).where(cases.c.id != imported.case.id, has_same_origin)
    return imported.fetch_rows(statement.order_by(cases.c.id), CaseRow)


def _describe_erased_content(imported: CaseRepository, case: CaseRow) -> Iterator[str]:
    if case.state == v1.Case.STATE_ERASED:
        yield f"the case {case.uid}, which was erased here"
    reader = CaseReader(imported.connection, case)
    erased_identities = reader.select(tombstones.c.identity)
    if count := imported.count_rows(recordings, recordings.c.identity.in_(erased_identities)):
        yield f"{count:,} of the recordings that were erased from {case.name}"
    erased_speaker_ids = reader.select(tombstones.c.subject_id).where(
        tombstones.c.kind == speakers.name, tombstones.c.with_voices
    )
    if count := imported.count_rows(speakers, speakers.c.id.in_(erased_speaker_ids)):
        yield f"{count:,} of the speakers that were erased from {case.name}"
