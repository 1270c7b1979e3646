"""The ASGI application."""

from collections.abc import Sequence

import grpc
from grpc import StatusCode
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from voxskim.client.errors import ApiError
from voxskim.console.authentication import Authenticator
from voxskim.console.middleware import SecurityMiddleware
from voxskim.console.pages import ROUTES
from voxskim.console.render import STATIC_DIRECTORY, STATIC_URL, render_error
from voxskim.console.session import SessionCookies
from voxskim.errors import VoxskimError

_HTTP_STATUS_BY_GRPC_CODE = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.ABORTED: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.RESOURCE_EXHAUSTED: 507,
}


def create_app(
    channel: grpc.Channel,
    authenticator: Authenticator,
    session_keys: Sequence[str],
    base_path: str = "",
    purpose: str = "",
) -> ASGIApp:
    """`channel` must have no token, because each RPC is sent with the requesting user's token.

    Pages are served under `base_path`, to which the session cookie is confined.
    """
    app = Starlette(
        routes=[
            Mount(STATIC_URL, StaticFiles(directory=STATIC_DIRECTORY)),
            *authenticator.build_routes(),
            *ROUTES,
        ],
        exception_handlers=dict.fromkeys(
            [VoxskimError, HTTPException, Exception], _handle_exception
        ),
    )
    app.router.redirect_slashes = False  # behind a proxy, the redirect's scheme could be wrong
    app.state.channel = channel
    app.state.authenticator = authenticator
    app.state.default_purpose = purpose
    is_secure = authenticator.url.startswith("https:")
    cookies = SessionCookies("voxskim", session_keys, is_secure, f"{base_path}/")
    return SecurityMiddleware(app, authenticator, cookies, base_path)


def _handle_exception(request: Request, error: Exception) -> Response:
    match error:
        case ApiError(reason="PURPOSE_REQUIRED"):
            message = "State why you are working on this case. It goes into the audit trail."
            return render_error(request, 403, message, "A purpose is required", "purpose")
        case ApiError(code=StatusCode.UNAUTHENTICATED):
            message = f"The catalog does not accept your sign-in. {error}"
            return render_error(request, 401, message, recovery_action="sign-in")
        case ApiError(code=StatusCode.PERMISSION_DENIED):
            return render_error(request, 403, f"{error} An administrator grants roles.")
        case ApiError():
            status_code = _HTTP_STATUS_BY_GRPC_CODE.get(error.code, 502)
            return render_error(request, status_code, str(error), reason=error.reason)
        case VoxskimError():
            return render_error(request, 400, str(error))
        case HTTPException(status_code=404):
            return render_error(request, 404, "There is no page at this address.")
        case HTTPException():
            return render_error(request, error.status_code, error.detail)
    return render_error(request, 500, "The console failed. Its log has the details.")
