import socket

import pytest

from voxskim.infra.rpc.addresses import create_listening_socket


@pytest.mark.parametrize("has_ipv6", {False, socket.has_dualstack_ipv6()})
def test_ipv6_wildcard_listener_also_serves_ipv4(monkeypatch, has_ipv6):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    with create_listening_socket("[::]:0") as listener:
        assert listener.family == (socket.AF_INET6 if has_ipv6 else socket.AF_INET)
        with socket.create_connection(("127.0.0.1", listener.getsockname()[1])):
            connection, peer = listener.accept()
            connection.close()
    assert peer[0] == ("::ffff:127.0.0.1" if has_ipv6 else "127.0.0.1")
