"""Addresses, written `host:port` or `unix:path`."""

import ipaddress
import re
import socket
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from voxskim.errors import UsageError


def parse_host_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(f"{address!r} is not an address. Write it as HOST:PORT.")


def is_loopback(address: str) -> bool:
    """Return whether `address` is loopback or a Unix socket. Host names are not resolved."""
    try:
        host = urlsplit(f"//{address}").hostname or ""
        return host in ("localhost", "unix") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def create_listening_socket(address: str, backlog: int = 2048) -> socket.socket:
    """Listen on `address`. As in gRPC, `[::]` means IPv4 and IPv6, or IPv4 if there is no IPv6.

    On such a socket, an IPv4 address has the form `::ffff:192.0.2.1`.
    """
    host, port = parse_host_port(address)
    is_dual_stack = host == "::" and socket.has_dualstack_ipv6()
    if host == "::" and not is_dual_stack:
        host = ""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server(
        (host, port), family=family, backlog=backlog, dualstack_ipv6=is_dual_stack
    )


def get_socket_base_directory() -> Path:
    """Return a temporary directory that is short enough for a socket path (about 100 bytes)."""
    default_directory = tempfile.gettempdir()
    return Path(
        default_directory if re.fullmatch(r"[A-Za-z0-9/._-]{1,20}", default_directory) else "/tmp"
    )
