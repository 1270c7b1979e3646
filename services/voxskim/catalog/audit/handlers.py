"""The handlers of OversightService for the audit trail."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock, names
from voxskim.catalog.audit.chain import AuditTrail
from voxskim.catalog.audit.filters import build_entry_filters
from voxskim.catalog.audit.withholding import PrivilegedTextFilter
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.tables import AuditEntryRow, audit_entries
from voxskim.formats.audit_trail import ENTRY_FIELDS

handlers = RpcHandlers()


@handlers.register("ListAuditEntries")
def list_audit_entries(
    call: RpcContext, request: v1.ListAuditEntriesRequest
) -> v1.ListAuditEntriesResponse:
    with _open_trail(call) as (trail, scope):
        statement = sa.select(audit_entries).where(
            audit_entries.c.case_id == trail.case_id, *build_entry_filters(scope, request)
        )
        sort_keys = [audit_entries.c.sequence]
        page = fetch_page(
            trail.connection, statement, AuditEntryRow, sort_keys, request, request.newest_first
        )
        visible_rows = page.rows
        if scope and scope.hides_privileged:
            visible_rows = list(map(PrivilegedTextFilter(scope).withhold_text, page.rows))
    entries, next_token = page.truncate_to_byte_limit(
        _build_entry_message(row, row != stored_row)
        for row, stored_row in zip(visible_rows, page.rows, strict=True)
    )
    return v1.ListAuditEntriesResponse(entries=entries, next_page_token=next_token)


@handlers.register("VerifyAuditTrail")
def verify_audit_trail(
    call: RpcContext, request: v1.VerifyAuditTrailRequest
) -> v1.VerifyAuditTrailResponse:
    with _open_trail(call) as (trail, _):
        result = trail.verify_chain(request.known_hash)
        head = v1.AuditTrailHead(**asdict(trail.read_head()))
    return v1.VerifyAuditTrailResponse(intact=not result.problem, head=head, **asdict(result))


def _build_entry_message(row: AuditEntryRow, is_text_withheld: bool) -> v1.AuditEntry:
    values = {field: getattr(row, field) for field in ENTRY_FIELDS}
    values["time"] = clock.to_proto_timestamp(row.time)
    values["related_resources"] = values.pop("related").split()
    return v1.AuditEntry(**values, text_withheld=is_text_withheld)


@contextmanager
def _open_trail(call: RpcContext) -> Iterator[tuple[AuditTrail, AccessScope | None]]:
    """Yield the trail on a snapshot, and the scope, which is None for the global trail."""
    if call.case_name == names.NO_CASE_NAME and call.identity.is_admin:
        with call.resources.database.begin_read() as connection:
            yield AuditTrail(connection, call.resources.audit_keys), None
    else:
        with call.open_read_scope() as scope:
            yield AuditTrail.from_repository(scope.repository), scope
