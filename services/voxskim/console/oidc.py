"""Sign-in through an OpenID Connect provider: the authorization code flow, with PKCE."""

import asyncio
import contextlib
import json
import logging
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import httpx2
import jwt
from authlib.common.errors import AuthlibBaseError
from authlib.common.urls import add_params_to_uri
from authlib.integrations.starlette_client import OAuth
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from voxskim.console.authentication import Authenticator
from voxskim.console.render import expects_json, get_relative_url, render_error
from voxskim.console.session import Session
from voxskim.console.settings import ConsoleSettings
from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback
from voxskim.infra.tls import create_client_ssl_context

_REFRESH_MARGIN_SECONDS = 30  # refresh a token this long before it expires
_RETRY_DELAY_SECONDS = 1  # for another replica's response to reach the browser
_RETRY_COOKIE_NAME = "voxskim-retry"
_PROVIDER_ERRORS = (httpx2.HTTPError, ValueError)  # ValueError: a response that is not JSON
_logger = logging.getLogger(__name__)


class OidcAuthenticator(Authenticator):
    def __init__(self, settings: ConsoleSettings) -> None:
        super().__init__(settings.session_hours)
        self.url = _get_secure_url(settings, "console_url").lower().removesuffix(":443")
        issuer = _get_secure_url(settings, "oidc_issuer")
        self._token_key = f"{settings.oidc_token}_token"
        self._ssl_context = create_client_ssl_context(settings.oidc_ca)
        self._pending_refreshes: dict[str, asyncio.Future[Any]] = {}
        self._provider: Any = OAuth().register(
            "oidc",
            client_id=settings.get_required("oidc_client_id"),
            client_secret=settings.oidc_client_secret
            and settings.get_required("oidc_client_secret").strip(),
            server_metadata_url=f"{issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes])),
                "code_challenge_method": "S256",
                "verify": self._ssl_context,
                "timeout": 10,
            },
        )

    def build_routes(self) -> list[Route]:
        return [*super().build_routes(), Route("/sign-in/callback", self._handle_callback)]

    def build_challenge(self, request: Request) -> Response:
        if expects_json(request):
            return render_error(request, 401, "Your sign-in has ended. Reload the page.")
        return RedirectResponse(f"/sign-in?{urlencode({'next': get_relative_url(request)})}", 303)

    def get_token(self, session: Session) -> str | None:
        return str(session["token"])

    async def start_sign_in(self, request: Request) -> Response:
        next_url = request.query_params.get("next", "")
        request.session["next"] = (
            next_url if re.fullmatch(r"/cases/[!-~]{1,1000}", next_url) else "/"
        )
        try:
            callback_url = f"{self.url}/sign-in/callback"
            response: Response = await self._provider.authorize_redirect(request, callback_url)
        except _PROVIDER_ERRORS as error:
            return _render_provider_error(request, error)
        return response

    async def _handle_callback(self, request: Request) -> Response:
        try:
            tokens = await self._provider.authorize_access_token(request)
            claims, next_url = tokens["userinfo"], request.session.get("next", "/")
        except (AuthlibBaseError, KeyError) as error:
            return _render_sign_in_error(request, getattr(error, "error", "no ID token"))
        except (httpx2.HTTPError, json.JSONDecodeError) as error:
            return _render_provider_error(request, error)
        except ValueError, TypeError, AttributeError:  # Authlib's, for an ID token that is no JWT
            return _render_sign_in_error(request, "malformed ID token")
        if not tokens.get(self._token_key):
            return _render_sign_in_error(request, f"no {self._token_key}")
        name = claims.get("preferred_username") or claims.get("email") or claims["sub"]
        self._start_session(request.session, str(name))
        self._store_tokens(request.session, tokens)
        return RedirectResponse(next_url, 303)

    async def renew_session(self, request: Request) -> Response | None:
        session = request.session
        has_expired = session["expires"] < time.time()
        if not session["refresh"]:
            if has_expired:
                session.clear()
            return None
        if session["expires"] - _REFRESH_MARGIN_SECONDS > time.time():
            return None
        try:
            tokens = await asyncio.shield(self._get_refresh_future(session["refresh"]))
            self._store_tokens(session, tokens)
        except (AuthlibBaseError, KeyError) as error:
            _logger.info("token refresh failed: %s", type(error).__name__)
            return await self._retry_with_newer_cookie(request) if has_expired else None
        except _PROVIDER_ERRORS as error:
            return _render_provider_error(request, error) if has_expired else None
        # A redirect delivers the new cookie at once, for the requests that other replicas delay.
        is_renewed = has_expired and session["expires"] > time.time()
        return _redirect_to_same_url(request) if is_renewed and request.method == "GET" else None

    async def _retry_with_newer_cookie(self, request: Request) -> Response:
        """Have the browser repeat `request` once: another replica may have used the refresh token.

        The session stays unchanged, because writing its cookie would overwrite that replica's.
        """
        if _RETRY_COOKIE_NAME in request.cookies:
            return self.build_challenge(request)
        await asyncio.sleep(_RETRY_DELAY_SECONDS)
        response = _redirect_to_same_url(request)
        response.set_cookie(
            _RETRY_COOKIE_NAME,
            "1",
            max_age=_REFRESH_MARGIN_SECONDS,
            secure=self.url.startswith("https:"),
            httponly=True,
        )
        return response

    def _get_refresh_future(self, refresh_token: str) -> asyncio.Future[Any]:
        """Share one refresh among concurrent requests, since `refresh_token` may be single-use."""
        if refresh_token not in self._pending_refreshes:
            fetch_token = self._provider.fetch_access_token
            self._pending_refreshes[refresh_token] = asyncio.ensure_future(
                fetch_token(grant_type="refresh_token", refresh_token=refresh_token)
            )
            asyncio.get_running_loop().call_later(
                _REFRESH_MARGIN_SECONDS / 2, self._pending_refreshes.pop, refresh_token
            )
        return self._pending_refreshes[refresh_token]

    def _store_tokens(self, session: Session, tokens: Mapping[str, Any]) -> None:
        session["token"] = token = tokens[self._token_key]
        session["refresh"] = tokens.get("refresh_token") or session.get("refresh")
        session["id_token"] = tokens.get("id_token") or session.get("id_token")
        try:  # only the expiry is needed here; the catalog verifies the signature
            session["expires"] = jwt.decode(token, options={"verify_signature": False})["exp"]
        except jwt.PyJWTError, KeyError:
            session["expires"] = session["ends"]

    async def end_session(self, session: Session) -> str:
        provider, endpoints = self._provider, {}
        with contextlib.suppress(*_PROVIDER_ERRORS):  # the session is cleared regardless
            endpoints = await provider.load_server_metadata()
            if session["refresh"] and (revocation_url := endpoints.get("revocation_endpoint")):
                async with provider.client_cls(
                    provider.client_id, provider.client_secret, verify=self._ssl_context
                ) as client:
                    await client.revoke_token(revocation_url, session["refresh"], "refresh_token")
        signed_out_url = self.url + await super().end_session(session)
        if not (end_session_url := endpoints.get("end_session_endpoint")):
            return signed_out_url
        parameters = {"client_id": provider.client_id, "post_logout_redirect_uri": signed_out_url}
        if id_token := session.get("id_token"):
            parameters["id_token_hint"] = id_token
        return str(add_params_to_uri(end_session_url, parameters))


def _get_secure_url(settings: ConsoleSettings, setting_name: str) -> str:
    url = settings.get_required(setting_name).rstrip("/")
    if not (url.startswith("https://") or is_loopback(url.partition("//")[2])):
        raise UsageError(f"{url} is beyond loopback, so it has to start with https://.")
    return url


def _redirect_to_same_url(request: Request) -> Response:
    # With two leading slashes, the path would name another host.
    return RedirectResponse("/" + get_relative_url(request).lstrip("/\\"), 307)


def _render_sign_in_error(request: Request, cause: str) -> Response:
    message = f"The identity provider did not sign you in ({cause})."
    return render_error(request, 401, message, recovery_action="sign-in")


def _render_provider_error(request: Request, error: Exception) -> Response:
    _logger.warning("request to the OIDC issuer failed: %s", error)
    return render_error(
        request, 503, "The identity provider cannot be reached.", recovery_action="sign-in"
    )
