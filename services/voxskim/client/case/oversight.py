"""Privilege marks and the audit trail."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

from voxskim import v1
from voxskim.client.case.base import CaseClientBase
from voxskim.client.paging import Pager


class OversightMethods(CaseClientBase):
    def mark_privileged(self, mark: v1.PrivilegeMark) -> v1.PrivilegeMark:
        request = v1.MarkPrivilegedRequest(parent=self.name, mark=mark)
        return self.client.oversight.MarkPrivileged(request)

    def unmark_privileged(self, mark: v1.PrivilegeMark) -> None:
        request = v1.UnmarkPrivilegedRequest(parent=self.name, mark=mark)
        self.client.oversight.UnmarkPrivileged(request)

    def list_privilege_marks(self) -> Pager[v1.ListPrivilegeMarksResponse, v1.PrivilegeMark]:
        request = v1.ListPrivilegeMarksRequest(parent=self.name)
        return Pager(self.client.oversight.ListPrivilegeMarks, request, lambda page: page.marks)

    def list_audit_entries(
        self,
        *,
        principal: str = "",
        resource: str = "",
        period: v1.Period | None = None,
        actions: Iterable[str] = (),
        changes_only: bool = False,
        refused: bool = False,
        newest_first: bool = False,
    ) -> Pager[v1.ListAuditEntriesResponse, v1.AuditEntry]:
        request = v1.ListAuditEntriesRequest(
            parent=self.name,
            principal=principal,
            resource=resource,
            period=period,
            actions=actions,
            changes_only=changes_only,
            refused=refused,
            newest_first=newest_first,
        )
        return Pager(self.client.oversight.ListAuditEntries, request, lambda page: page.entries)

    def verify_audit_trail(self, known_hash: str = "") -> v1.VerifyAuditTrailResponse:
        request = v1.VerifyAuditTrailRequest(parent=self.name, known_hash=known_hash)
        return self.client.oversight.VerifyAuditTrail(request)

    def export_audit_trail(self, head: v1.AuditTrailHead) -> Iterator[v1.Chunk]:
        """Stream the trail up to `head`, from `verify_audit_trail`, as a verifiable file."""
        from voxskim.formats.audit_trail import TrailHead, iter_export_lines

        entries = takewhile(lambda entry: entry.sequence <= head.length, self.list_audit_entries())
        lines = iter_export_lines(TrailHead(**_get_fields(head)), map(_convert_entry, entries))
        return (v1.Chunk(content=line.encode()) for line in lines)


def _convert_entry(entry: v1.AuditEntry) -> dict[str, Any]:
    related = " ".join(entry.related_resources)
    return _get_fields(entry) | {"time": entry.time.ToMicroseconds(), "related": related}


def _get_fields(message: v1.AuditEntry | v1.AuditTrailHead) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
