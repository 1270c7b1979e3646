"""The identity of a caller."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

type CallMetadata = Iterable[tuple[str, str | bytes]]


@dataclass(frozen=True)
class Identity:
    subject: str
    groups: frozenset[str] = frozenset()
    is_admin: bool = False
    is_service: bool = False  # one of voxskim's own services; no user's token can claim this


class UnauthenticatedError(Exception):
    """A call has no token, or one that is not valid. The message is safe to send back."""


type Authenticator = Callable[[CallMetadata], Identity]
"""Raises UnauthenticatedError, or ConnectionError while the issuer's keys are unavailable."""


def parse_bearer_token(metadata: CallMetadata) -> str:
    scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise UnauthenticatedError("The call has no bearer token. Set VOXSKIM_TOKEN.")
    return token.strip()
