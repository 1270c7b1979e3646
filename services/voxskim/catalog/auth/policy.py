"""The roles and case states that each access level requires."""

from collections.abc import Set

from voxskim import v1
from voxskim.catalog.db.tables import CaseRow
from voxskim.catalog.errors import FailedPreconditionError, NotFoundError, PermissionDeniedError
from voxskim.catalog.resources import get_effective_case_state
from voxskim.infra.rpc.identity import Identity

GROUP_PRINCIPAL_PREFIX = "group:"

_EDITOR_ROLES = {v1.ROLE_ANALYST, v1.ROLE_SUPERVISOR}
READER_ROLES = {v1.ROLE_VIEWER, *_EDITOR_ROLES}
_ROLES_BY_ACCESS = {
    v1.ACCESS_MEMBER: set(v1.Role.values()),
    v1.ACCESS_MANAGE: {v1.ROLE_SUPERVISOR},
    v1.ACCESS_READ: READER_ROLES,
    v1.ACCESS_WORK: _EDITOR_ROLES,
    v1.ACCESS_REDACT: _EDITOR_ROLES,
    v1.ACCESS_ADD: {v1.ROLE_INGEST, *_EDITOR_ROLES},
    v1.ACCESS_VERIFY: {v1.ROLE_VERIFIER, *_EDITOR_ROLES},
    v1.ACCESS_SUPERVISE: {v1.ROLE_SUPERVISOR},
    v1.ACCESS_AUDIT: {v1.ROLE_AUDITOR, v1.ROLE_SUPERVISOR},
}
_ADMINISTRATOR_ACCESS = {v1.ACCESS_ADMINISTRATOR, v1.ACCESS_MEMBER, v1.ACCESS_MANAGE}
_ERASED_CASE_ACCESS = {v1.ACCESS_AUDIT, *_ADMINISTRATOR_ACCESS}
_OPEN_CASE_ONLY_ACCESS = {v1.ACCESS_WORK, v1.ACCESS_ADD, v1.ACCESS_VERIFY}


def list_principals(identity: Identity) -> list[str]:
    """Return the names under which an identity may have been granted roles."""
    if identity.is_service:
        return []
    subjects = [] if identity.subject.startswith(GROUP_PRINCIPAL_PREFIX) else [identity.subject]
    return subjects + [GROUP_PRINCIPAL_PREFIX + group for group in identity.groups]


def authorize_caller(access: int, identity: Identity) -> None:
    """Apply the rules that do not depend on a case."""
    if access == v1.ACCESS_SERVICE and not identity.is_service:
        raise PermissionDeniedError("Only voxskim's own services may do this.")
    if access == v1.ACCESS_ADMINISTRATOR and not identity.is_admin:
        raise PermissionDeniedError("Only an administrator may do this.")


def build_case_not_found_error(name: str) -> NotFoundError:
    return NotFoundError(f"There is no case {name!r}, or you have no role in it.", "CASE_NOT_FOUND")


def authorize_case_access(
    access: v1.Access.ValueType, identity: Identity, roles: Set[int], case: CaseRow, name: str
) -> None:
    state = get_effective_case_state(case)
    if not (roles or identity.is_admin):
        raise build_case_not_found_error(name)
    if state == v1.Case.STATE_ERASED and access not in _ERASED_CASE_ACCESS:
        raise build_case_not_found_error(name)
    if identity.is_admin and access in _ADMINISTRATOR_ACCESS:
        return
    if roles.isdisjoint(allowed_roles := _ROLES_BY_ACCESS.get(access, set())):
        role_names = [
            v1.Role.Name(role).removeprefix("ROLE_").lower() for role in sorted(allowed_roles)
        ]
        raise PermissionDeniedError(
            f"This takes the role of {' or '.join(role_names)}.", "ROLE_MISSING"
        )
    if access in _OPEN_CASE_ONLY_ACCESS or (
        access in (v1.ACCESS_READ, v1.ACCESS_REDACT) and v1.ROLE_SUPERVISOR not in roles
    ):
        require_open_case(case)


def require_open_case(case: CaseRow) -> None:
    remedy = "Only supervisors can read it, and one can extend it under a new authority."
    if get_effective_case_state(case) == v1.Case.STATE_EXPIRED:
        raise FailedPreconditionError(f"The case's authority has expired. {remedy}", "CASE_EXPIRED")
    if get_effective_case_state(case) != v1.Case.STATE_OPEN:
        raise FailedPreconditionError(f"The case is closed. {remedy}", "CASE_CLOSED")
