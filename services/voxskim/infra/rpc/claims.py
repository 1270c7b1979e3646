"""Reading a user's identity from the claims of a verified token."""

from collections.abc import Mapping
from typing import Any

import jwt

from voxskim.infra.rpc.identity import Identity, UnauthenticatedError
from voxskim.infra.settings import Settings

type Claims = Mapping[str, Any]

# By subject claim, the claims that say whether the user has proven to own its value.
_VERIFICATION_CLAIMS = {
    "email": ("email_verified", "xms_edov"),  # the second is Microsoft Entra's
    "phone_number": ("phone_number_verified",),
}


def build_user_identity(claims: Claims, settings: Settings) -> Identity:
    subject = _read_subject(claims, settings.jwt_subject_claim)
    groups = _read_groups(claims, settings.jwt_groups_claim)
    is_admin = subject in settings.admins or not groups.isdisjoint(settings.admin_groups)
    return Identity(subject, groups, is_admin)


def _read_subject(claims: Claims, claim_name: str) -> str:
    subject = _find_claim(claims, claim_name)
    if not subject or not isinstance(subject, str):
        raise jwt.MissingRequiredClaimError(claim_name)
    for flag_name in _VERIFICATION_CLAIMS.get(claim_name, ()):
        if claims.get(flag_name, True) not in (True, "true"):  # Cognito sends a string
            raise UnauthenticatedError(
                f"The token's {claim_name} identifies the user, but {flag_name} is not true."
                " Verify it at the identity provider."
            )
    return subject


def _read_groups(claims: Claims, claim_name: str) -> frozenset[str]:
    value = _find_claim(claims, claim_name)
    has_overage = claim_name in claims.get("_claim_names", ()) or (
        claim_name == "groups" and claims.get("hasgroups")
    )
    if value is None and has_overage:
        raise UnauthenticatedError(
            f"The identity provider left the claim {claim_name} out of the token, because the user"
            " has too many groups. Have it send only the groups that are assigned to this"
            " application, or use application roles with VOXSKIM_JWT_GROUPS_CLAIM=roles."
        )
    if isinstance(value, dict):
        raise UnauthenticatedError(
            f"The token's claim {claim_name} is an object, not a list of groups. Set"
            " VOXSKIM_JWT_GROUPS_CLAIM to the path of a list, such as realm_access.roles."
        )
    return frozenset(map(str, value if isinstance(value, list) else filter(None, [value])))


def _find_claim(claims: Claims, path: str) -> Any:
    """Return the value at a dotted `path`, or None. A claim's own name may contain dots."""
    if path in claims:
        return claims[path]
    for name, value in claims.items():
        if isinstance(value, dict) and path.startswith(f"{name}."):
            nested_value = _find_claim(value, path.removeprefix(f"{name}."))
            if nested_value is not None:
                return nested_value
    return None
