"""Entry points that run the console for a single user or with OIDC sign-in."""

import contextlib
import gc
import logging
import secrets
import signal
import socket
import ssl
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FrameType

import grpc
import uvicorn
from starlette.types import ASGIApp

from voxskim.client import Client
from voxskim.client.case import CaseClient
from voxskim.client.errors import InvalidError
from voxskim.console.app import create_app
from voxskim.console.authentication import OneTimeLinkAuthenticator
from voxskim.console.base_path import generate_base_path
from voxskim.console.settings import ConsoleSettings
from voxskim.errors import UsageError
from voxskim.infra.observability.logs import configure_json_logging
from voxskim.infra.observability.probes import ProbeServer
from voxskim.infra.rpc.addresses import create_listening_socket, is_loopback, parse_host_port
from voxskim.infra.rpc.channels import check_peer
from voxskim.infra.rpc.server import validate_listener_config

DEFAULT_LISTEN_ADDRESS = "127.0.0.1:7480"

_KEEP_ALIVE_SECONDS = 75  # longer than proxies' idle timeouts, so that they close first
_logger = logging.getLogger(__name__)


def serve_single_user(
    settings: ConsoleSettings,
    channel: grpc.Channel,
    on_sign_in_url: Callable[[str], None],
    case_id: str = "",
    purpose: str = "",
) -> None:
    """Serve on loopback as the current user. `on_sign_in_url` receives the one-time link."""
    parse_host_port(address := settings.listen or DEFAULT_LISTEN_ADDRESS)
    if not is_loopback(address) or settings.console_url:
        raise UsageError(
            "A console beyond loopback needs TLS and OIDC sign-in. Set VOXSKIM_OIDC_CLIENT_ID and"
            " the others in docs/console.md, or listen on 127.0.0.1 without VOXSKIM_CONSOLE_URL."
        )
    token = settings.get_required("token").strip() if settings.server else None
    client = Client(channel, token, purpose=purpose)
    user = client.get_caller().principal
    if case_id:
        # Fail now if the case does not exist. InvalidError means that a purpose is required,
        # which the page prompts for.
        with contextlib.suppress(InvalidError):
            _ = CaseClient(client, case_id).settings
    home_path = f"/cases/{case_id}" if case_id else "/"
    authenticator = OneTimeLinkAuthenticator(settings.session_hours, user, token, home_path)
    with _create_listener(address) as listener:
        host, port = listener.getsockname()[:2]
        app = create_app(
            channel, authenticator, [secrets.token_urlsafe()], generate_base_path(), purpose
        )
        # Without the base path, since other users can read a browser's command line.
        sign_in_url = (
            f"http://{f'[{host}]' if ':' in host else host}:{port}{authenticator.sign_in_path}"
        )
        _run_server(app, listener, drain_seconds=1, on_started=partial(on_sign_in_url, sign_in_url))


def serve_multi_user(settings: ConsoleSettings, channel: grpc.Channel) -> None:
    """Serve users who sign in through the OIDC provider, forwarding each user's token."""
    from voxskim.console.oidc import OidcAuthenticator

    address = settings.listen or DEFAULT_LISTEN_ADDRESS
    cert, key = settings.tls_cert, settings.tls_key
    validate_listener_config(address, cert, key)
    settings.get_required("session_keys")
    session_keys = [secret.get_secret_value() for secret in settings.session_keys]
    app = create_app(channel, OidcAuthenticator(settings), session_keys)
    ssl_context = _create_reloading_ssl_context(cert, key) if cert and key else None
    configure_json_logging("console", settings.log_level)
    with _create_listener(address) as listener:
        probes = None
        if settings.probes:
            probes = ProbeServer(settings.probes, {"catalog": lambda: check_peer(channel)})
        port = listener.getsockname()[1]
        on_started = partial(_logger.info, "listening on port %d", port)
        _run_server(app, listener, settings.drain_seconds, on_started, ssl_context, probes)


def _create_listener(address: str) -> socket.socket:
    try:
        listener = create_listening_socket(address)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {address}: {error.strerror}. Choose another with --listen."
        ) from None
    # With Nagle's algorithm, a response body waits 40 ms for the delayed ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _run_server(
    app: ASGIApp,
    listener: socket.socket,
    drain_seconds: float,
    on_started: Callable[[], object],
    ssl_context: ssl.SSLContext | None = None,
    probes: ProbeServer | None = None,
) -> None:
    class DrainingServer(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            if probes:
                probes.start_draining()
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # URLs contain phone numbers and search terms
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(drain_seconds),
        ssl_context_factory=(lambda *_: ssl_context) if ssl_context else None,
    )
    server = DrainingServer(config)
    # Uvicorn raises the signal again once it has stopped, which must not skip the callers' cleanup.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, server.handle_exit)
    gc.freeze()  # otherwise each full collection traverses every module and delays a page
    if probes:
        probes.mark_started()
    on_started()
    server.run([listener])


def _create_reloading_ssl_context(cert: Path, key: Path) -> ssl.SSLContext:
    """Return a context that serves a renewed certificate from the next connection on."""

    def load_context() -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(cert, key)
        return context

    try:
        initial_context = current_context = load_context()
    except ssl.SSLError:
        raise UsageError(f"{cert} and {key} are not a PEM certificate and its key.") from None
    loaded_pem = cert.read_bytes()

    def select_context(connection: ssl.SSLObject, *_: object) -> None:
        nonlocal current_context, loaded_pem
        with contextlib.suppress(OSError):  # keep the old pair until both files are replaced
            if (pem := cert.read_bytes()) != loaded_pem:
                current_context, loaded_pem = load_context(), pem
        connection.context = current_context

    initial_context.sni_callback = select_context
    return initial_context
