"""Workarounds for kafka-python 3.0. Pass `create_network_client` as a client's `kafka_client`."""

from typing import Any

from kafka.errors import KafkaConnectionError, KafkaError, KafkaTimeoutError
from kafka.net import KafkaConnectionManager, KafkaNetClient, NetworkSelector

_DISCONNECT_HINT = ", as happens with a wrong protocol, user name or password"


def create_network_client(**options: Any) -> Any:
    net = NetworkSelector(**options)
    return KafkaNetClient(net, _ConnectionManager(net, **options))


def resume_interrupted_rebalances(consumer: Any) -> None:
    """Make `consumer` finish a rebalance during which a poll timed out.

    If new metadata caused the rebalance, the client forgets it, and never gets partitions again.
    """
    coordinator = consumer._coordinator
    need_rejoin = coordinator.need_rejoin
    coordinator.need_rejoin = lambda: coordinator.rejoining or need_rejoin()


class _ConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, net: Any, **options: Any) -> None:
        super().__init__(net, **options)
        # The clients do not pass this option down. An auto-created topic would have the broker's
        # default partition count, and keep audio for the default retention of a week.
        self.cluster.config["allow_auto_create_topics"] = False
        self._connection_error: Exception | None = None

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(*arguments, **options)
        if not self.bootstrapped:
            connection.init_future.add_errback(self._record_connection_error)
        return connection

    def _record_connection_error(self, error: Exception) -> None:
        """The bootstrap deadline can interrupt the last attempt, which must not hide the cause."""
        if self._connection_error is None or "timed out" not in str(error).lower():
            self._connection_error = error

    def bootstrap(self, *arguments: Any) -> None:
        """On failure, release the thread and sockets and report the cause, as the base does not."""
        try:
            super().bootstrap(*arguments)
        except Exception as error:
            brokers = ", ".join(self.config["bootstrap_servers"])
            cause = self._connection_error or error
            self.close()
            self._net.close()
            hint = _DISCONNECT_HINT if "socket disconnected" in str(cause) else ""
            raise KafkaError(f"no connection to {brokers}: {cause}{hint}") from None

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        """Add a timeout to the TLS handshake, and raise only kafka-python's error types.

        Any other error, such as a connection reset just before the handshake, terminates the
        client's metadata loop, and the client then blocks indefinitely.
        """
        transport_future = self.call_soon(super()._build_transport, node, timeout_at)
        try:
            return await self.wait_for(transport_future, self.config["request_timeout_ms"])
        except (OSError, KafkaTimeoutError) as error:
            raise KafkaConnectionError(error) from error
