"""The lifecycle of a service process: start-up, supervision, and draining on SIGTERM."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import grpc

from voxskim.infra.observability.logs import configure_json_logging
from voxskim.infra.observability.probes import HealthChecks, ProbeServer
from voxskim.infra.retry import ServiceStoppedError, retry_with_backoff
from voxskim.infra.rpc.addresses import parse_host_port
from voxskim.infra.rpc.server import start_server, validate_listener_config
from voxskim.infra.settings import Settings

_PROBES_PORT_OFFSET = 10  # from the service's port, unless VOXSKIM_PROBES is set
_RPC_GRACE_SECONDS = 5  # for calls in progress; an alert stream never ends by itself
_RPC_THREAD_COUNT = 256
# Only jobs need these. Readiness routes calls, such as searches and verifications, which do not.
_JOB_DEPENDENCIES = ("kafka", "ray")
_log = logging.getLogger(__name__)


class ServiceProcess:
    def __init__(self, service: str, settings: Settings) -> None:
        self.settings = settings
        self.stop_event = threading.Event()
        self._address = settings.get_listen_address(service)
        validate_listener_config(self._address, settings.tls_cert, settings.tls_key)
        settings.get_required("service_keys")
        configure_json_logging(service, settings.log_level)
        for signal_number in signal.SIGTERM, signal.SIGINT:
            # The handler may interrupt this thread while it holds the event's lock.
            signal.signal(
                signal_number, lambda *_: threading.Thread(target=self.stop_event.set).start()
            )

    def run(
        self,
        checks: HealthChecks,
        register: Callable[[grpc.Server], Sequence[str]],
        interceptor: Any,
        loops: Sequence[Callable[[], None]],
        initialize: Callable[[], None] = lambda: None,
    ) -> NoReturn:
        """Serve once `initialize` succeeds. Each loop must return soon after `stop_event`."""
        settings = self.settings
        service_port = parse_host_port(self._address)[1]
        probes = ProbeServer(
            settings.probes or f"127.0.0.1:{service_port + _PROBES_PORT_OFFSET}",
            checks,
            _JOB_DEPENDENCIES,
        )
        try:
            retry_with_backoff(initialize, self.stop_event)
        except ServiceStoppedError:
            os._exit(0)
        server = start_server(
            self._address,
            register,
            [interceptor],
            settings.tls_cert,
            settings.tls_key,
            _RPC_THREAD_COUNT,
        )
        probes.mark_started(server.set_ready)
        threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
        for thread in threads:
            thread.start()
        _log.info("listening on %s", server.address)

        # If a loop terminates, the process exits, so that its supervisor restarts it.
        while not self.stop_event.wait(1) and all(thread.is_alive() for thread in threads):
            pass
        was_stop_requested = self.stop_event.is_set()
        self.stop_event.set()
        _log.info("draining")
        probes.start_draining()
        deadline = time.monotonic() + settings.drain_seconds
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        server.stop(_RPC_GRACE_SECONDS, wait_for_handlers=False)  # they end with the process
        _log.info("stopped")
        # A job that is still running is abandoned, and its lease expires.
        os._exit(0 if was_stop_requested else 1)
