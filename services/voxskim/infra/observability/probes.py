"""Liveness, readiness and metrics over plain HTTP, since Kubernetes' probes cannot use TLS."""

import json
import logging
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tenacity
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from voxskim.errors import UsageError
from voxskim.infra.observability.metrics import DEPENDENCY_UP
from voxskim.infra.rpc.addresses import create_listening_socket

type HealthChecks = Mapping[str, Callable[[], object]]
"""By dependency name, a function that raises while the dependency is unavailable."""

_CHECK_INTERVAL_SECONDS = 5
_RETRY_INCREMENT_SECONDS = 0.25
_log = logging.getLogger(__name__)


class ProbeServer:
    """Serves `/livez`, `/readyz` and `/metrics`. Checks run in threads, so no probe blocks."""

    def __init__(
        self, address: str, checks: HealthChecks, optional_dependencies: Collection[str] = ()
    ) -> None:
        """`optional_dependencies` are checked and reported, but do not affect readiness."""
        self._required_dependencies = checks.keys() - optional_dependencies
        self._status_by_dependency = dict.fromkeys(checks, False)
        self._is_started = False
        self._on_ready: Callable[[bool], None] = lambda ready: None
        self._draining = threading.Event()
        build_response = self._build_response

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, content_type, body = build_response(self.path.partition("?")[0])
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        try:
            listener = create_listening_socket(address)
        except OSError as error:
            raise UsageError(f"Cannot serve probes on {address}: {error.strerror}.") from None
        self._server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = listener
        self.port: int = listener.getsockname()[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        for item in checks.items():
            threading.Thread(target=self._monitor_dependency, args=item, daemon=True).start()

    @property
    def is_ready(self) -> bool:
        return (
            self._is_started
            and all(self._status_by_dependency[name] for name in self._required_dependencies)
            and not self._draining.is_set()
        )

    def mark_started(self, on_ready: Callable[[bool], None] = lambda ready: None) -> None:
        """Record that the service is listening. It is then ready whenever its checks pass."""
        self._is_started, self._on_ready = True, on_ready
        on_ready(self.is_ready)

    def start_draining(self) -> None:
        """Fail readiness from now on. Liveness still passes."""
        self._draining.set()
        self._on_ready(False)

    def close(self) -> None:
        self._draining.set()
        self._server.shutdown()
        self._server.server_close()

    def _monitor_dependency(self, name: str, check: Callable[[], object]) -> None:
        def report_failure(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1 and state.outcome:
                _log.warning("%s cannot be used: %s", name, state.outcome.exception())
            self._set_status(name, False)

        retrying = tenacity.Retrying(
            wait=tenacity.wait_incrementing(
                _RETRY_INCREMENT_SECONDS, _RETRY_INCREMENT_SECONDS, _CHECK_INTERVAL_SECONDS
            ),
            stop=tenacity.stop_when_event_set(self._draining),
            sleep=tenacity.sleep_using_event(self._draining),
            after=report_failure,
        )
        with suppress(tenacity.RetryError):  # draining began during an outage
            while not self._draining.is_set():
                retrying(check)
                self._set_status(name, True)
                self._draining.wait(_CHECK_INTERVAL_SECONDS)

    def _set_status(self, name: str, is_up: bool) -> None:
        self._status_by_dependency[name] = is_up
        DEPENDENCY_UP.labels(name).set(is_up)
        self._on_ready(self.is_ready)

    def _build_response(self, path: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            return 200, CONTENT_TYPE_LATEST, generate_latest()
        if path == "/readyz":
            return (
                200 if self.is_ready else 503,
                "application/json",
                json.dumps(self._status_by_dependency).encode(),
            )
        return 200 if path == "/livez" else 404, "text/plain", b""
