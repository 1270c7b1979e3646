"""gRPC channels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback

MESSAGE_SIZE_OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.max_send_message_length", 64 << 20),
]
_CHANNEL_OPTIONS = [
    *MESSAGE_SIZE_OPTIONS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # By default, the new address of a replaced pod is resolved only after 30 s.
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.lb_policy_name", "round_robin"),
]


def create_channel(
    address: str, token: str | Callable[[], str] | None = None, ca: Path | None = None
) -> grpc.Channel:
    """Return a channel whose calls carry `token`, if given, as a bearer token.

    It uses TLS unless `address` is loopback and `ca` is None.
    """
    if ca or not is_loopback(address):
        if (
            root_certificates := ca.read_bytes() if ca else None
        ) is not None and b"-----BEGIN" not in root_certificates:
            raise UsageError(f"{ca} holds no certificate in PEM form.")
        channel = grpc.secure_channel(
            address, grpc.ssl_channel_credentials(root_certificates), _CHANNEL_OPTIONS
        )
    else:
        channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
    if token is None:
        return channel
    return add_call_metadata(
        channel, lambda: {"authorization": f"Bearer {token() if callable(token) else token}"}
    )


def check_peer(channel: grpc.Channel) -> None:
    """Raise ConnectionError unless the peer responds. The peer's readiness is ignored."""
    stub: Any = health_pb2_grpc.HealthStub(channel)  # Its type stubs lack the methods.
    try:
        stub.Check(health_pb2.HealthCheckRequest(), timeout=5)
    except grpc.RpcError as error:
        raise ConnectionError(error.details()) from None


def add_call_metadata(
    channel: grpc.Channel, get_metadata: Callable[[], dict[str, Any]]
) -> grpc.Channel:
    """Wrap `channel` to add `get_metadata()` to each call. A call's own keys take precedence."""
    return grpc.intercept_channel(channel, _MetadataInterceptor(get_metadata))


class _MetadataInterceptor(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def __init__(self, get_metadata: Callable[[], dict[str, Any]]) -> None:
        self._get_metadata = get_metadata

    def _intercept_call(self, continuation: Any, details: Any, request: Any) -> Any:
        metadata = self._get_metadata() | dict(details.metadata or ())
        return continuation(details._replace(metadata=list(metadata.items())), request)

    intercept_unary_unary = intercept_unary_stream = _intercept_call  # type: ignore[assignment]
    intercept_stream_unary = intercept_stream_stream = _intercept_call  # type: ignore[assignment]
