"""gRPC servers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback, parse_host_port
from voxskim.infra.rpc.channels import MESSAGE_SIZE_OPTIONS

UNAUTHENTICATED_METHOD_PREFIXES = ("/grpc.health.", "/grpc.reflection.")
"""Prefixes of the methods that need no token. These carry no case data."""

_SERVER_OPTIONS = [
    *MESSAGE_SIZE_OPTIONS,
    # A token that lists many groups exceeds 8 kB, above which gRPC rejects calls at random.
    ("grpc.max_metadata_size", 64 << 10),
    ("grpc.absolute_max_metadata_size", 64 << 10),
    ("grpc.so_reuseport", 0),  # otherwise a second server would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # Clients reconnect at this interval, and so discover new replicas.
    ("grpc.max_connection_age_ms", 300_000),
]


@dataclass(frozen=True)
class RpcServer:
    address: str  # with the port that was bound
    _server: grpc.Server
    _health: health.HealthServicer
    _handler_threads: ThreadPoolExecutor

    def set_ready(self, ready: bool) -> None:
        status = health_pb2.HealthCheckResponse
        self._health.set("", status.SERVING if ready else status.NOT_SERVING)

    def stop(self, grace_seconds: float = 1, wait_for_handlers: bool = True) -> None:
        """Reject new calls, and give calls in progress `grace_seconds` to finish.

        With no grace period, gRPC aborts even idle connections, and their clients print an error.
        An aborted call's handler keeps running. Wait for it before closing what it uses.
        """
        self._health.enter_graceful_shutdown()
        self._server.stop(grace_seconds).wait()
        self._handler_threads.shutdown(wait_for_handlers, cancel_futures=True)


def start_server(
    address: str,
    register: Callable[[grpc.Server], Sequence[str]],
    interceptors: list[Any],
    cert: Path | None = None,
    key: Path | None = None,
    thread_count: int = 64,
) -> RpcServer:
    """Start a server with health and reflection.

    `register` adds the servicers and returns their full names. `interceptors` authenticate.
    """
    validate_listener_config(address, cert, key, bool(interceptors))
    handler_threads = ThreadPoolExecutor(thread_count)
    server = grpc.server(handler_threads, interceptors=interceptors, options=_SERVER_OPTIONS)
    health_servicer = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    service_names = [*register(server), health.SERVICE_NAME, reflection.SERVICE_NAME]
    for name in service_names:
        health_servicer.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(service_names, server)
    try:
        if cert and key:
            port = server.add_secure_port(address, _create_reloading_credentials(cert, key))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise UsageError(
            f"Cannot listen on {address}: it is in use, or the TLS key is not the certificate's."
        ) from None
    server.start()
    bound_address = (
        address if address.startswith("unix:") else f"{address.rpartition(':')[0]}:{port}"
    )
    return RpcServer(bound_address, server, health_servicer, handler_threads)


def validate_listener_config(
    address: str, cert: Path | None, key: Path | None, authenticated: bool = True
) -> None:
    if not address.startswith("unix:"):
        parse_host_port(address)
    if bool(cert) != bool(key):
        raise UsageError("Set both VOXSKIM_TLS_CERT and VOXSKIM_TLS_KEY, or neither.")
    if not is_loopback(address) and not (cert and authenticated):
        raise UsageError(
            f"{address} is beyond loopback, so it needs TLS and authentication."
            " Set VOXSKIM_TLS_CERT and VOXSKIM_TLS_KEY, or listen on 127.0.0.1."
        )


def _create_reloading_credentials(cert: Path, key: Path) -> grpc.ServerCredentials:
    """Return credentials that reload `cert` and `key` for each new connection."""
    key_pair: tuple[bytes, bytes] | None = None

    def load_if_changed() -> Any:
        nonlocal key_pair
        previous_key_pair, key_pair = key_pair, (key.read_bytes(), cert.read_bytes())
        return (
            None
            if key_pair == previous_key_pair
            else grpc.ssl_server_certificate_configuration([key_pair])
        )

    return grpc.dynamic_ssl_server_credentials(load_if_changed(), load_if_changed)
