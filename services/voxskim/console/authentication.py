"""The base class of authenticators, and the one-time link for a console on loopback."""

import secrets
import time
from abc import ABC, abstractmethod

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from voxskim.console.render import render_error
from voxskim.console.session import Session


class Authenticator(ABC):
    url = ""  # the only origin to serve; if empty, serve any loopback host

    def __init__(self, session_hours: float) -> None:
        self._session_seconds = session_hours * 3600

    @abstractmethod
    async def start_sign_in(self, request: Request) -> Response: ...

    @abstractmethod
    def build_challenge(self, request: Request) -> Response:
        """Return the response to a request without a session."""

    @abstractmethod
    def get_token(self, session: Session) -> str | None:
        """Return the bearer token that identifies the user to the catalog."""

    @abstractmethod
    async def renew_session(self, request: Request) -> Response | None:
        """Refresh or clear the request's session. Return a response if the request must stop."""

    async def end_session(self, session: Session) -> str:
        """Revoke the external state of `session`, and return the URL to redirect to."""
        return "/signed-out"

    def build_routes(self) -> list[Route]:
        return [
            Route("/sign-in", self.start_sign_in),
            Route("/sign-out", self._handle_sign_out, methods=["POST"]),
            Route("/signed-out", self._show_signed_out),
        ]

    def _start_session(self, session: Session, user: str) -> None:
        session.clear()
        session.update(
            user=user, csrf=secrets.token_urlsafe(), ends=time.time() + self._session_seconds
        )

    async def _handle_sign_out(self, request: Request) -> Response:
        redirect_url = await self.end_session(request.session)
        request.session.clear()
        return JSONResponse({"redirect_url": redirect_url})

    async def _show_signed_out(self, request: Request) -> Response:
        if "user" in request.session:
            return RedirectResponse("/", 303)
        return render_error(request, 200, "You can close this window.", "Signed out", "sign-in")


class OneTimeLinkAuthenticator(Authenticator):
    """Signs in one browser, as the user who started the console."""

    def __init__(
        self, session_hours: float, user: str, token: str | None = None, home_path: str = "/"
    ) -> None:
        super().__init__(session_hours)
        self._user, self._token, self._home_path = user, token, home_path
        self._code, self._is_signed_out = secrets.token_urlsafe(), False
        self.sign_in_path = f"/sign-in?code={self._code}"

    async def start_sign_in(self, request: Request) -> Response:
        received_code = request.query_params.get("code", "").encode()
        if self._code and secrets.compare_digest(received_code, self._code.encode()):
            self._code = ""
            self._start_session(request.session, self._user)
        if "user" not in request.session:
            return self.build_challenge(request)
        return RedirectResponse(self._home_path, 303)

    def build_challenge(self, request: Request) -> Response:
        message = (
            "Open the link that 'voxskim console' printed in your terminal."
            if self._code
            else "The link works only once. Start 'voxskim console' again for a new one."
        )
        return render_error(request, 401, message)

    def get_token(self, session: Session) -> str | None:
        return self._token

    async def end_session(self, session: Session) -> str:
        self._is_signed_out = True
        return await super().end_session(session)

    async def renew_session(self, request: Request) -> Response | None:
        if self._is_signed_out:  # invalidates copies of the cookie
            request.session.clear()
        return None
