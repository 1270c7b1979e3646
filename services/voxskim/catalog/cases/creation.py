"""Creating a case, validating its settings, and granting roles in it."""

import secrets
from collections.abc import Collection, Mapping
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.audit.chain import AuditTrail
from voxskim.catalog.cases.authority import build_authority_columns
from voxskim.catalog.db.tables import CaseRow, cases, grants, trails
from voxskim.catalog.errors import AlreadyExistsError, InvalidArgumentError, validate_text
from voxskim.catalog.names import CASE_ID_PATTERN, CASE_UID_PATTERN, hash_case_name
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.formats.phone_numbers import (
    get_phone_region,
    normalize_phone_number,
    validate_phone_region,
)

MUTABLE_CASE_FIELDS = ("display_name", "retain_time", "legal_hold", "transcribe")


def generate_case_uid() -> str:
    return secrets.token_hex(16)


def validate_new_case_name(connection: sa.Connection, name: str) -> None:
    if not CASE_ID_PATTERN.fullmatch(name) or CASE_UID_PATTERN.fullmatch(name):
        raise InvalidArgumentError(
            f"{name[:100]!r} cannot be the id of a case. Use up to 63 letters, digits, dots,"
            " hyphens and underscores, starting with a letter or digit."
        )
    # Case-insensitive, so that a typing error cannot address another case.
    name_filter = sa.func.lower(cases.c.name) == sa.func.lower(name)
    if existing_name := connection.scalar(sa.select(cases.c.name).where(name_filter)):
        raise _build_case_exists_error(existing_name)


def build_case_columns(case: v1.Case) -> dict[str, object]:
    """Validate the settings of a new case, and return their columns."""
    time_zone = case.time_zone or "UTC"
    try:
        ZoneInfo(time_zone)
    except LookupError, ValueError, OSError:
        raise InvalidArgumentError(
            f"{time_zone!r} is not a time zone, such as Europe/Rome."
        ) from None
    if case.phone_region:
        phone_region = validate_phone_region(case.phone_region)
    else:
        phone_region = _infer_phone_region(case.authority)
    return {
        "state": v1.Case.STATE_OPEN,
        "time_zone": time_zone,
        "phone_region": phone_region,
        "created_at": clock.get_current_time_us(),
        **build_mutable_case_columns(case, MUTABLE_CASE_FIELDS),
        **build_authority_columns(case.authority, phone_region),
    }


def _infer_phone_region(authority: v1.Authority) -> str:
    """Return the region of the authority's lines, or "" unless there is exactly one.

    Without a region, a line with a country code would not match the same line in national format.
    """
    regions = {
        region
        for line in authority.lines
        if (region := get_phone_region(normalize_phone_number(line)))
    }
    return regions.pop() if len(regions) == 1 else ""


def build_mutable_case_columns(case: v1.Case, fields: Collection[str]) -> dict[str, object]:
    """Validate `fields`, a subset of `MUTABLE_CASE_FIELDS`, and return their columns."""
    columns: dict[str, object] = {}
    if "display_name" in fields:
        columns["display_name"] = validate_text(case.display_name, "display_name", required=False)
    if "legal_hold" in fields:
        columns["legal_hold"] = case.legal_hold
    if "transcribe" in fields:
        columns["transcribe"] = case.transcribe
    if "retain_time" in fields:
        columns["retain_until"] = retain_until = case.retain_time.ToMicroseconds()
        # Otherwise a mistyped year would erase the case.
        if retain_until and retain_until <= clock.get_current_time_us():
            raise InvalidArgumentError(
                f"The retention date has passed: it is {case.retain_time.ToJsonString()}."
                " Erase the case, or give a later one."
            )
    return columns


def insert_case(
    resources: CatalogResources,
    connection: sa.Connection,
    name: str,
    uid: str,
    columns: Mapping[str, object],
) -> CaseRepository:
    statement = cases.insert().values(
        uid=uid, name=name, name_digest=hash_case_name(name), **columns
    )
    try:
        case = CaseRow._make(connection.execute(statement.returning(cases)).one())
    except sa.exc.IntegrityError:
        raise _build_case_exists_error(name) from None
    repository = CaseRepository(resources, connection, case)
    repository.insert_rows(trails, [{}])
    AuditTrail.from_repository(repository).sign_head()
    return repository


def replace_principal_roles(repository: CaseRepository, grant: v1.Grant) -> v1.Grant:
    principal, roles = validate_text(grant.principal, "principal"), sorted(set(grant.roles))
    if v1.ROLE_UNSPECIFIED in roles:
        raise InvalidArgumentError("ROLE_UNSPECIFIED is not a role.")
    repository.delete_rows(grants, grants.c.principal == principal)
    repository.insert_rows(grants, [{"principal": principal, "role": role} for role in roles])
    repository.update_safeguards()
    return v1.Grant(principal=principal, roles=roles)


def _build_case_exists_error(name: str) -> AlreadyExistsError:
    return AlreadyExistsError(f"There is already a case {name!r}.")
