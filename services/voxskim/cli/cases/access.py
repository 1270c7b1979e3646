"""`voxskim access`: the roles of principals in a case."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import CsvOption, create_command_group, register_command
from voxskim.cli.cases.listing import Columns, print_list, print_stdout
from voxskim.cli.cases.session import CaseSession, Session
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError
from voxskim.formats.messages import format_enum_field

app = create_command_group()
access_app = create_command_group(app, "access", "Grant and revoke roles, as an administrator.")

_ROLES = {name.removeprefix("ROLE_").lower(): role for name, role in v1.Role.items() if role}
_ROLES_HELP = f"Any of {', '.join(_ROLES)}."

GrantsOption = Annotated[
    list[str] | None,
    typer.Option("--grant", metavar="WHO=ROLE", description=f"{_ROLES_HELP} Repeatable."),
]
_PrincipalArgument = Annotated[
    str, typer.Argument(metavar="WHO", description="A token's subject, a sender, or group:NAME.")
]

_GRANT_COLUMNS: Columns[v1.Grant] = {
    "principal": lambda grant: grant.principal,
    "roles": lambda grant: format_enum_field(grant, "roles"),
}


def build_initial_grants(session: Session, grant_specs: list[str] | None) -> list[v1.Grant]:
    """Parse `grant_specs`, each WHO=ROLE. In embedded mode the caller also becomes a supervisor."""
    roles_by_principal = defaultdict(set)
    if session.embedded:
        roles_by_principal[session.client.get_caller().principal].add(v1.ROLE_SUPERVISOR)
    for spec in grant_specs or ():
        principal, _, role_name = spec.rpartition("=")
        if not principal:
            raise UsageError(f"--grant {spec} is not of the form WHO=ROLE.")
        roles_by_principal[principal].add(_parse_role(role_name))
    return [
        v1.Grant(principal=principal, roles=sorted(roles))
        for principal, roles in roles_by_principal.items()
    ]


def warn_if_no_grants(grants: Sequence[v1.Grant], case_id: str) -> None:
    if not grants:
        print_stderr(
            f"Nobody has a role in it yet. Next: voxskim access grant {case_id} WHO supervisor"
        )


@register_command(access_app, "whoami")
def show_caller(session: Session) -> None:
    """Show the principal that you are authenticated as."""
    caller = session.client.get_caller()
    print_stdout(caller.principal + (" (administrator)" if caller.administrator else ""))


@register_command(access_app, "list")
def list_grants(case: CaseSession, as_json: JsonFlag = False, csv_path: CsvOption = None) -> None:
    """List the principals that have a role in a case."""
    grants = case.list_grants()
    print_list(grants, _GRANT_COLUMNS, case.time_zone, as_json, csv_path, "Nobody has a role.")


@register_command(access_app, "grant")
def grant_roles(
    case: CaseSession,
    principal: _PrincipalArgument,
    role_names: Annotated[list[str], typer.Argument(metavar="ROLES", description=_ROLES_HELP)],
) -> None:
    """Add roles to those that a principal has in a case."""
    _set_roles(case, principal, _get_roles(case, principal) | set(map(_parse_role, role_names)))


@register_command(access_app, "revoke")
def revoke_roles(
    case: CaseSession,
    principal: _PrincipalArgument,
    role_names: Annotated[list[str] | None, typer.Argument(metavar="ROLES")] = None,
) -> None:
    """Revoke a principal's ROLES, by default all of them."""
    roles = _get_roles(case, principal)
    revoked_roles = roles & set(map(_parse_role, role_names)) if role_names else roles
    if not revoked_roles:  # a misspelt principal must not look like a successful revocation
        raise UsageError(
            f"{principal!r} has no such role to revoke. See 'voxskim access list {case.id}'."
        )
    _set_roles(case, principal, roles - revoked_roles)


def _parse_role(name: str) -> v1.Role.ValueType:
    if name.lower() not in _ROLES:
        raise UsageError(f"There is no role {name!r}. The roles are {', '.join(_ROLES)}.")
    return _ROLES[name.lower()]


def _get_roles(case: CaseSession, principal: str) -> set[v1.Role.ValueType]:
    return {
        role
        for grant in case.list_grants()
        if grant.principal == principal.strip()
        for role in grant.roles
    }


def _set_roles(case: CaseSession, principal: str, roles: set[v1.Role.ValueType]) -> None:
    role_names = format_enum_field(case.set_grant(principal, roles), "roles")
    print_stdout(f"Roles of {principal} in {case.id}: {', '.join(role_names) or 'none'}.")
