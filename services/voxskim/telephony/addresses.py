"""The addresses of a connection's two ends."""

from ipaddress import IPv4Address, IPv6Address, ip_address


def parse_socket_address(socket_address: tuple[str, int]) -> IPv4Address | IPv6Address:
    """Return the host. A dual-stack socket reports an IPv4 host as `::ffff:192.0.2.1`."""
    address = ip_address(socket_address[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
