"""Auditing calls without a valid token. Anybody can make them, so their entries are limited."""

import threading

from voxskim.catalog import clock
from voxskim.catalog.audit import chain
from voxskim.catalog.resources import CatalogResources

_MAX_ENTRIES_PER_MINUTE = 10
_STATUS = "UNAUTHENTICATED"


class UnauthenticatedCallAuditor:
    """The first calls in a minute get one entry each. One summary entry counts the rest."""

    def __init__(self, resources: CatalogResources) -> None:
        self._resources = resources
        self._lock = threading.Lock()
        self._window_end_us = self._call_count = 0

    def record_call(self, action: str, peer: str) -> None:
        self.flush_summary()
        with self._lock:
            if not self._call_count:
                self._window_end_us = clock.compute_deadline_us(60)
            self._call_count += 1
            if self._call_count > _MAX_ENTRIES_PER_MINUTE:
                return
        self._append_entry(chain.AuditRecord(f"peer:{peer}", action, status=_STATUS))

    def flush_summary(self, force: bool = False) -> None:
        """Close the one-minute window if it has ended, or if `force` is set."""
        with self._lock:
            if not force and clock.get_current_time_us() < self._window_end_us:
                return
            excess_count, self._call_count = self._call_count - _MAX_ENTRIES_PER_MINUTE, 0
        if excess_count > 0:
            self._append_entry(
                chain.AuditRecord(
                    chain.SYSTEM_PRINCIPAL, "RefuseMoreCalls", f"calls/{excess_count}", _STATUS
                )
            )

    def _append_entry(self, entry: chain.AuditRecord) -> None:
        with self._resources.database.begin_write() as connection:
            chain.AuditTrail(connection, self._resources.audit_keys).append_entry(entry)
