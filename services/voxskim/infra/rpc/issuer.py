"""An OIDC issuer's discovery document and signing keys."""

import json
import logging
import math
import ssl
import time
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit
from urllib.request import urlopen

import jwt

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback
from voxskim.infra.settings import Settings
from voxskim.infra.tls import create_client_ssl_context

MAX_STALE_KEY_SECONDS = 86_400

_TIMEOUT_SECONDS = 5
_logger = logging.getLogger(__name__)


class OidcIssuer:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.get_required("oidc_issuer").rstrip("/")
        if not _is_secure_url(self._url):
            raise UsageError(f"VOXSKIM_OIDC_ISSUER has to start with https://, not {self._url!r}.")
        self._ca_path = settings.oidc_ca
        self.accepted_names = [self._url, f"{self._url}/"]  # both have the same discovery URL

    def check_name(self) -> None:
        """Raise UsageError if the issuer puts another `iss` in its tokens."""
        if (name := self._configuration["issuer"]) not in self.accepted_names:
            raise UsageError(
                f"VOXSKIM_OIDC_ISSUER is {self._url}, but the provider's tokens name {name}."
            )

    @cached_property
    def key_client(self) -> jwt.PyJWKClient:
        if not _is_secure_url(url := self._configuration["jwks_uri"]):
            raise ConnectionError(f"The OIDC issuer's jwks_uri is {url}, which has no TLS.")
        return _StaleTolerantKeyClient(url, timeout=_TIMEOUT_SECONDS, ssl_context=self._ssl_context)

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        return create_client_ssl_context(self._ca_path)

    @cached_property
    def _configuration(self) -> dict[str, str]:
        url = f"{self._url}/.well-known/openid-configuration"
        try:
            with urlopen(url, timeout=_TIMEOUT_SECONDS, context=self._ssl_context) as response:
                document = json.load(response)
            return {"issuer": document.get("issuer"), "jwks_uri": document["jwks_uri"]}
        except (OSError, HTTPException, ValueError, KeyError, AttributeError) as error:
            raise ConnectionError(f"{url} cannot be read: {error}") from error


class _StaleTolerantKeyClient(jwt.PyJWKClient):
    """While the issuer is down, serves the last keys for up to `MAX_STALE_KEY_SECONDS`."""

    _last_key_set: Any = None
    _last_fetch_time = -math.inf

    def fetch_data(self) -> Any:
        try:
            self._last_key_set = super().fetch_data()
            self._last_fetch_time = time.monotonic()
        except (jwt.PyJWKClientConnectionError, OSError, json.JSONDecodeError) as error:
            if time.monotonic() - self._last_fetch_time > MAX_STALE_KEY_SECONDS:
                raise jwt.PyJWKClientConnectionError(str(error)) from error
            _logger.warning("the OIDC issuer's keys cannot be fetched; using the last: %s", error)
        return self._last_key_set


def _is_secure_url(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.netloc)
