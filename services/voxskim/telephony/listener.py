"""A TCP listener with a peer allowlist and a connection limit."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import create_listening_socket
from voxskim.telephony.addresses import parse_socket_address
from voxskim.telephony.agi import MAX_LINE_BYTES
from voxskim.telephony.settings import TelephonySettings

type ConnectionHandler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_logger = logging.getLogger(__name__)


class TcpListener:
    def __init__(self, settings: TelephonySettings, handler: ConnectionHandler) -> None:
        self._settings, self._handler = settings, handler
        self._connection_tasks: set[asyncio.Task[None]] = set()

    async def open(self, port: int) -> None:
        """Listen on the host of `telephony_listen`. If `port` is 0, use an ephemeral port."""
        host = self._settings.telephony_listen.rpartition(":")[0]
        try:
            listening_socket = create_listening_socket(f"{host}:{port}")
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]  # the rest repeats the address
            raise UsageError(f"Cannot listen on {host}, port {port}: {cause}.") from None
        self._server = await asyncio.start_server(
            self._accept_connection, sock=listening_socket, limit=MAX_LINE_BYTES
        )
        self.port: int = self._server.sockets[0].getsockname()[1]

    async def close(self, grace_period_seconds: float = 0) -> None:
        """Stop accepting, and cancel connections still open after `grace_period_seconds`."""
        self._server.close()
        if self._connection_tasks:
            _, unfinished_tasks = await asyncio.wait(
                self._connection_tasks, timeout=grace_period_seconds
            )
            for task in unfinished_tasks:
                task.cancel()
            await asyncio.gather(*unfinished_tasks, return_exceptions=True)

    def _accept_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if reason := self._get_rejection_reason(writer.get_extra_info("peername")):
            _logger.warning("a connection was refused: %s", reason)
            writer.close()
            return
        # asyncio sets this only on the connections of a socket that it has created.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.ensure_future(self._handler(reader, writer))
        self._connection_tasks.add(task)
        task.add_done_callback(self._connection_tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    def _get_rejection_reason(self, peer: tuple[str, int] | None) -> str | None:
        allowed_networks = self._settings.telephony_allow
        if peer is None:
            return "the peer has already disconnected"
        address = parse_socket_address(peer)
        if allowed_networks and not any(address in network for network in allowed_networks):
            return f"{address} is not in VOXSKIM_TELEPHONY_ALLOW"
        # Connections beyond `telephony_max_calls` only receive the "busy" result.
        if len(self._connection_tasks) >= 2 * self._settings.telephony_max_calls:
            return f"{len(self._connection_tasks)} connections are already open"
        return None
