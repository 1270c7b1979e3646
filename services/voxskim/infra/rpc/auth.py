"""Verifying and signing the bearer JWTs of users and services."""

import time
from collections.abc import Sequence
from typing import Any

import jwt
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from voxskim.errors import UsageError
from voxskim.infra.rpc.claims import build_user_identity
from voxskim.infra.rpc.identity import (
    CallMetadata,
    Identity,
    UnauthenticatedError,
    parse_bearer_token,
)
from voxskim.infra.rpc.issuer import OidcIssuer
from voxskim.infra.settings import Settings

_SERVICE_TOKEN_ID = "voxskim-services"  # the key id and the audience of a service's token
_SHARED_SECRET_ALGORITHMS = ["HS256"]
_PUBLIC_KEY_ALGORITHMS = [
    f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)
]
_PUBLIC_KEY_ALGORITHMS.append("EdDSA")
_CLOCK_SKEW_SECONDS = 30


class TokenAuthenticator:
    def __init__(self, settings: Settings, require_user_auth: bool = False) -> None:
        """With `require_user_auth`, `settings` must have a key or an issuer for users' tokens."""
        self._settings = settings
        if require_user_auth and not (settings.jwt_key or settings.oidc_issuer):
            raise UsageError("Set VOXSKIM_OIDC_ISSUER or VOXSKIM_JWT_KEY, or nobody can sign in.")
        self._key = settings.jwt_key.get_secret_value() if settings.jwt_key else None
        if self._key and len(self._key) < 32:
            raise UsageError("VOXSKIM_JWT_KEY is a PEM public key, or 32 or more characters.")
        self._issuer = OidcIssuer(settings) if settings.oidc_issuer else None

    def __call__(self, metadata: CallMetadata) -> Identity:
        token = parse_bearer_token(metadata)
        try:
            if jwt.get_unverified_header(token).get("kid") == _SERVICE_TOKEN_ID:
                return self._authenticate_service(token)
            return self._authenticate_user(token)
        except jwt.PyJWKClientConnectionError as error:
            raise ConnectionError("The OIDC issuer's keys cannot be fetched.") from error
        except (jwt.PyJWTError, TypeError) as error:  # TypeError: a key of another algorithm
            raise UnauthenticatedError(f"The token is not valid: {error}") from None

    def check_signing_keys(self) -> None:
        """Raise if the settings would reject the tokens that the issuer gives to users."""
        if not self._issuer:
            return
        try:
            self._issuer.check_name()
            issuer_keys = self._issuer.key_client.get_signing_keys()
        except ConnectionError:
            if self._key:
                return  # with a fixed key, the issuer need not be reachable
            raise
        if self._key and not any(_is_same_key(self._key, jwk) for jwk in issuer_keys):
            raise UsageError(
                "VOXSKIM_JWT_KEY replaces the keys of VOXSKIM_OIDC_ISSUER and is not one of them,"
                " so the issuer's tokens are rejected. Unset VOXSKIM_JWT_KEY."
            )

    def _authenticate_service(self, token: str) -> Identity:
        for key in self._settings.service_keys:
            try:
                claims = _decode_claims(
                    token, key.get_secret_value(), _SHARED_SECRET_ALGORITHMS, _SERVICE_TOKEN_ID
                )
            except jwt.InvalidSignatureError:
                continue
            return Identity(claims["sub"], is_service=True)
        raise jwt.InvalidSignatureError("no key in VOXSKIM_SERVICE_KEYS signed it")

    def _authenticate_user(self, token: str) -> Identity:
        settings = self._settings
        key: Any
        if self._key:
            key, algorithms = (
                self._key,
                _PUBLIC_KEY_ALGORITHMS if _is_pem(self._key) else _SHARED_SECRET_ALGORITHMS,
            )
        elif self._issuer:
            key, algorithms = (
                self._issuer.key_client.get_signing_key_from_jwt(token).key,
                _PUBLIC_KEY_ALGORITHMS,
            )
        else:
            raise UnauthenticatedError("This service takes calls from other services only.")
        issuer_names = self._issuer.accepted_names if self._issuer else None
        claims = _decode_claims(token, key, algorithms, settings.jwt_audience, issuer_names)
        return build_user_identity(claims, settings)


def create_service_token(settings: Settings, service: str) -> str:
    """The first key signs and all of them verify, so keys can be rotated without an outage."""
    key = settings.get_required("service_keys")
    claims = {"sub": service, "aud": _SERVICE_TOKEN_ID, "exp": int(time.time()) + 300}
    return jwt.encode(claims, jwt.Key.from_secret(key), headers={"kid": _SERVICE_TOKEN_ID})


def create_user_token(
    settings: Settings, subject: str, ttl_seconds: float, groups: Sequence[str] = ()
) -> str:
    """Sign a user's token, in a deployment that has a shared secret and no issuer."""
    key = settings.get_required("jwt_key")
    if _is_pem(key):
        raise UsageError("VOXSKIM_JWT_KEY is a public key, so tokens come from its owner.")
    claims = {
        settings.jwt_subject_claim: subject,
        settings.jwt_groups_claim: list(groups),
        "aud": settings.jwt_audience,
        "exp": int(time.time() + ttl_seconds),
    }
    issuer = {"iss": settings.oidc_issuer} if settings.oidc_issuer else {}
    return jwt.encode(claims | issuer, jwt.Key.from_secret(key))


def _decode_claims(
    token: str,
    key: Any,
    algorithms: list[str],
    audience: str,
    issuer_names: list[str] | None = None,
) -> dict[str, Any]:
    algorithm = jwt.get_unverified_header(token).get("alg")
    if algorithm not in algorithms:
        raise jwt.InvalidAlgorithmError(f"its algorithm is not {' or '.join(algorithms)}")
    return jwt.decode(
        token,
        jwt.Key.load(key, algorithm),
        options={"require": ["exp"]},
        audience=audience,
        issuer=issuer_names,
        leeway=_CLOCK_SKEW_SECONDS,
    )


def _is_same_key(key: str, jwk: jwt.PyJWK) -> bool:
    return _is_pem(key) and load_pem_public_key(key.encode()) == jwk.key


def _is_pem(key: str) -> bool:
    return key.lstrip().startswith("-----BEGIN")
