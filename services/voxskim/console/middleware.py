"""Middleware for Host validation, sessions, CSRF protection and security headers."""

import copy
import secrets
import time
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voxskim.console.authentication import Authenticator
from voxskim.console.base_path import strip_base_path
from voxskim.console.render import STATIC_URL, render_error
from voxskim.console.session import SessionCookies
from voxskim.infra.rpc.addresses import is_loopback

# The nonce allows the style sheet that wavesurfer.js inserts in its shadow DOM.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{}'; img-src 'self';"
    " media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PUBLIC_PATHS = ("/sign-in", "/signed-out")


@dataclass(frozen=True)
class SecurityMiddleware:
    app: ASGIApp
    authenticator: Authenticator
    cookies: SessionCookies
    base_path: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        has_base_path = strip_base_path(scope, self.base_path)
        request = Request(scope)
        request.state.base_path = self.base_path if has_base_path else ""
        request.state.nonce = secrets.token_urlsafe()
        is_static = scope["path"].startswith(STATIC_URL)
        uses_session = has_base_path and not is_static
        stored_session = self.cookies.decode_session(request.cookies) if uses_session else {}
        scope["session"] = copy.deepcopy(stored_session)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY.format(
                    request.state.nonce
                )
                is_cacheable = is_static and message["status"] == 200
                headers["Cache-Control"] = (
                    "max-age=31536000, immutable" if is_cacheable else "no-store"
                )
                if "user" in request.session and headers.get("location", "").startswith("/"):
                    headers["Location"] = self.base_path + headers["location"]
                if request.session != stored_session:
                    for cookie in self.cookies.encode_session(request.session):
                        headers.append("Set-Cookie", cookie)
            await send(message)

        app: ASGIApp = self.app
        if not self._has_allowed_host(request):
            app = PlainTextResponse("This is not the console's address.", 400)
        elif not (is_static or scope["path"].startswith(_PUBLIC_PATHS)):
            app = await self._authenticate_request(request) or self.app
        return await app(scope, receive, send_with_headers)

    def _has_allowed_host(self, request: Request) -> bool:
        """Validate the Host header, which prevents DNS rebinding."""
        host = request.headers.get("host", "").lower()
        if url := self.authenticator.url:
            return host == url.partition("//")[2]
        return is_loopback(host)  # on any port, since a tunnel may change it

    async def _authenticate_request(self, request: Request) -> Response | None:
        """Return the response that rejects `request`, or None if it may proceed."""
        session = request.session
        if "user" in session and session["ends"] < time.time():
            session.clear()
        if "user" in session and (response := await self.authenticator.renew_session(request)):
            return response
        if "user" not in session:
            return self.authenticator.build_challenge(request)
        if request.method not in ("GET", "HEAD") and not _passes_csrf_check(request):
            return render_error(request, 403, "This page is from an earlier sign-in. Reload it.")
        return None


def _passes_csrf_check(request: Request) -> bool:
    token = request.headers.get("x-csrf-token", "").encode()
    site = request.headers.get("sec-fetch-site", "same-origin")
    return site == "same-origin" and secrets.compare_digest(token, request.session["csrf"].encode())
