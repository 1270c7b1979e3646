"""Listeners, probes, logs and retries."""

import json
import logging
import threading
import time
from contextlib import closing

import grpc
import pytest
from tools.stack.certificates import create_certificates
from tools.stack.processes import wait_until
from tools.stack.stack import fetch_probe_response

from voxskim.errors import UsageError
from voxskim.infra.observability.logs import JsonLogFormatter, bind_log_context
from voxskim.infra.observability.probes import ProbeServer
from voxskim.infra.retry import ServiceStoppedError, is_dependency_unavailable, retry_with_backoff
from voxskim.infra.rpc.addresses import is_loopback
from voxskim.infra.rpc.channels import check_peer, create_channel
from voxskim.infra.rpc.server import start_server


def test_is_loopback_accepts_only_local_addresses():
    assert all(map(is_loopback, ["127.0.0.1:1", "localhost:1", "[::1]:1", "unix:/run/x"]))
    assert not any(map(is_loopback, ["0.0.0.0:1", "[::]:1", "localhost.invalid:1", ":1", "["]))


def test_public_listener_requires_authentication_besides_tls(tmp_path):
    create_certificates(tmp_path)
    with pytest.raises(UsageError, match="TLS and authentication"):
        start_server("0.0.0.0:0", lambda server: [], [], tmp_path / "tls.crt", tmp_path / "tls.key")


def test_renewed_certificate_is_served_without_restart(tmp_path):
    create_certificates(tmp_path)
    server = start_server(
        "127.0.0.1:0", lambda server: [], [], tmp_path / "tls.crt", tmp_path / "tls.key"
    )
    try:
        with pytest.raises(ConnectionError), create_channel(server.address) as unencrypted:
            check_peer(unencrypted)
        with pytest.raises(UsageError, match="in use"):
            start_server(server.address, lambda server: [], [])
        for _ in range(2):
            with create_channel(server.address, ca=tmp_path / "ca.crt") as channel:
                grpc.channel_ready_future(channel).result(60)
            create_certificates(tmp_path)
    finally:
        server.stop()


def test_non_pem_ca_error_names_file(tmp_path):
    (tmp_path / "ca.der").write_bytes(b"0\x82")
    with pytest.raises(UsageError, match=r"ca\.der holds no certificate"):
        create_channel("127.0.0.1:1", ca=tmp_path / "ca.der")


def test_server_stop_prints_no_client_error(capfd):
    for _ in range(10):
        server = start_server("127.0.0.1:0", lambda server: [], [])
        with create_channel(server.address) as channel:
            check_peer(channel)
            server.stop()
    assert "GOAWAY" not in capfd.readouterr().err


def test_server_stop_waits_for_handler_of_aborted_call():
    started_event, events = threading.Event(), []

    def handle_call(request, context):
        aborted_event = threading.Event()
        context.add_callback(aborted_event.set)
        started_event.set()
        aborted_event.wait()
        time.sleep(0.05)
        events.append("returned")

    def register(server):
        handlers = {"Call": grpc.unary_unary_rpc_method_handler(handle_call)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", handlers)])
        return []

    server = start_server("127.0.0.1:0", register, [])
    with create_channel(server.address) as channel:
        call = channel.unary_unary("/Test/Call").future(b"")
        assert started_event.wait(60)
        server.stop(0)
        assert events == ["returned"]
        assert call.code() != grpc.StatusCode.OK


def test_readiness_follows_dependencies_and_liveness_does_not():
    store_results = []
    with closing(ProbeServer("127.0.0.1:0", {"store": lambda: store_results[0]})) as probes:
        probes.mark_started()
        assert fetch_probe_response(probes.port, "/readyz") is None
        store_results.append(True)
        assert json.loads(
            wait_until(lambda: fetch_probe_response(probes.port, "/readyz"), "readiness")
        )["store"]
        assert 'voxskim_dependency_up{dependency="store"} 1' in fetch_probe_response(
            probes.port, "/metrics"
        )
        probes.start_draining()
        assert fetch_probe_response(probes.port, "/readyz") is None
        assert fetch_probe_response(probes.port, "/livez") == ""


def test_optional_dependency_is_reported_and_does_not_affect_readiness():
    def check_kafka():
        raise ConnectionError

    with closing(ProbeServer("127.0.0.1:0", {"kafka": check_kafka}, ["kafka"])) as probes:
        probes.mark_started()
        assert json.loads(fetch_probe_response(probes.port, "/readyz")) == {"kafka": False}


def test_log_line_has_context_but_no_exception_message():
    error = KeyError("+12025550122")
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (KeyError, error, None)})
    with bind_log_context(recording=7):
        line = JsonLogFormatter("features").format(record)
    assert json.loads(line).items() >= {"recording": 7, "error": "KeyError"}.items()
    assert "555" not in line.partition("level")[2]


def test_retry_continues_only_on_outage_until_stopped():
    stop_event, errors = threading.Event(), [ValueError(), ConnectionError()]

    def raise_next_error():
        raise errors.pop()

    with pytest.raises(ValueError):
        retry_with_backoff(raise_next_error, stop_event, is_dependency_unavailable)
    stop_event.set()
    errors.append(ConnectionError())
    with pytest.raises(ServiceStoppedError):
        retry_with_backoff(raise_next_error, stop_event, is_dependency_unavailable)
