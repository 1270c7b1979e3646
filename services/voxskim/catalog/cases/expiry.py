"""Periodic maintenance: expiry of authorities, and erasure at the retention date."""

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.audit.chain import append_system_audit_entry
from voxskim.catalog.cases.authority import deactivate_case
from voxskim.catalog.cases.erasure import erase_case_data
from voxskim.catalog.db.tables import cases
from voxskim.catalog.resources import CaseRepository, CatalogResources


def expire_cases(resources: CatalogResources) -> None:
    now_us = clock.get_current_time_us()
    has_expired = (cases.c.state == v1.Case.STATE_OPEN) & (cases.c.expires_at <= now_us)
    resources.apply_to_matching_cases(has_expired, _expire_case)


def apply_retention_policy(resources: CatalogResources) -> None:
    is_due = cases.c.retain_until.between(1, clock.get_current_time_us())  # 0: no retention date
    resources.apply_to_matching_cases(is_due & ~cases.c.legal_hold, _erase_case_by_retention)


def _expire_case(repository: CaseRepository) -> None:
    deactivate_case(repository, v1.Case.STATE_EXPIRED)
    append_system_audit_entry(repository, "ExpireCase")


def _erase_case_by_retention(repository: CaseRepository) -> None:
    erase_case_data(repository)
    append_system_audit_entry(repository, "EraseCaseByRetention")
