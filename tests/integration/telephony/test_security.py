import re
import socket
from contextlib import ExitStack

import pytest
from tests.integration.telephony.calls import SECRET, run_call

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import parse_host_port
from voxskim.telephony.settings import TelephonySettings


@pytest.mark.parametrize("listen", ["0.0.0.0:4573", "[::]:4573", "pbx.example:4573"])
def test_non_loopback_listener_requires_allowlist_and_secret(listen):
    allowlist, secret = {"telephony_allow": "10.0.0.0/8, ::1"}, {"telephony_secret": SECRET}
    for overrides in ({}, allowlist, secret):
        with pytest.raises(UsageError, match="beyond loopback"):
            TelephonySettings(
                telephony_case="lobby", telephony_listen=listen, **overrides
            ).validate_consistency()
    TelephonySettings(
        telephony_case="lobby", telephony_listen=listen, **allowlist, **secret
    ).validate_consistency()


def test_short_secret_is_rejected():
    with pytest.raises(UsageError, match="needs at least 16 characters"):
        TelephonySettings(telephony_case="lobby", telephony_secret="x" * 15).validate_consistency()


def test_unlisted_peer_receives_no_commands(start_service):
    assert run_call(start_service(allow="10.0.0.0/8")).commands == []
    assert run_call(start_service(allow="10.0.0.0/8 127.0.0.1")).outcome == "accept"


@pytest.mark.parametrize("sent_secret", [None, "", SECRET[:-1], SECRET + "é"])
def test_wrong_secret_ends_call_before_answer(start_service, catalog, sent_secret):
    call = run_call(start_service(secret=SECRET), variables={"VOXSKIM_SECRET": sent_secret})
    assert (call.outcome, catalog.requests) == ("error wrong-secret", [])
    assert ["ANSWER"] not in call.commands


@pytest.mark.parametrize(
    "identity",
    ['x" \\', "../../etc/passwd", "a;EXEC System(id)", "${SHELL(id)}", "/tmp/x sln # 1", "cases/b"],
)
def test_identity_reaches_catalog_verbatim_and_never_asterisk(
    start_with_recorder, catalog, identity
):
    def format_commands_without_ids(call):
        return re.sub(r"[0-9a-f-]{32,}", "", str(call.commands))

    address = start_with_recorder()
    unusual_call, plain_call = run_call(address, identity=identity), run_call(address)
    assert format_commands_without_ids(unusual_call) == format_commands_without_ids(plain_call)
    assert (catalog.requests[0].parent, catalog.requests[0].identity) == ("cases/lobby", identity)


@pytest.mark.parametrize(
    ("action", "identity", "reason"),
    [
        ("verify", "", "bad-request"),
        ("verify", "x" * 129, "bad-request"),
        ("verify", "a\rANSWER", "bad-request"),
        ("verify", "Zo\udceb", "bad-request"),
        ("verify", "4711\nagi_arg_2: 2", "bad-request"),
        ("verify", "4711\nagi_network_script: enroll", "protocol"),
        ("verify?case=other", "4711", "bad-request"),
        ("../enroll", "4711", "bad-request"),
        ("", "4711", "bad-request"),
    ],
)
def test_invalid_action_or_identity_returns_error(start_service, catalog, action, identity, reason):
    call = run_call(start_service(), action, identity)
    assert call.outcome == f"error {reason}" or (reason, call.outcome) == ("protocol", "error")
    assert not catalog.requests


def test_calls_over_limit_get_busy_then_are_disconnected(start_service):
    address = start_service(max_calls=1)
    with ExitStack() as stack:

        def open_idle_connection():
            connection = stack.enter_context(socket.create_connection(parse_host_port(address)))
            connection.sendall(b"\n")
            return connection.recv(100)

        assert open_idle_connection()
        assert run_call(address).outcome == "error busy"
        assert open_idle_connection()
        assert run_call(address).commands == []


def test_port_in_use_raises_usage_error(start_service):
    with pytest.raises(UsageError, match="in use"):
        start_service(listen=start_service())


def test_dual_stack_listener_treats_ipv4_peer_as_ipv4(start_service):
    port = start_service(listen="[::]:0", allow="127.0.0.1", secret=SECRET).rpartition(":")[2]
    call = run_call(f"127.0.0.1:{port}")
    assert call.outcome == "accept"
    assert [",127.0.0.1:" in words[2] for words in call.commands if words[0] == "EXEC"] == [True]
