"""Fixtures that run the service on real sockets against a scripted catalog."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

import grpc
import pytest

from voxskim import v1
from voxskim.client import connect
from voxskim.telephony.server import serve_calls
from voxskim.telephony.settings import TelephonySettings


class ScriptedCatalog(v1.VerificationServiceServicer):
    """Returns `responses` in order, then accepts every claim and every non-empty enrollment."""

    def __init__(self):
        self.responses, self.requests, self.challenge_requests = [], [], []
        self.server = grpc.server(ThreadPoolExecutor(32))
        v1.add_VerificationServiceServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"

    def CreateChallenge(self, request, context):
        self.challenge_requests.append(request)
        number = len(self.challenge_requests)
        return v1.Challenge(id=f"challenge-{number}", digits="098765")

    def VerifyCaller(self, request, context):
        default = {"result": "RESULT_ACCEPT", "llr": 7.251}
        return v1.VerifyCallerResponse(**self._get_next_response(request, context, default))

    def EnrollCaller(self, request, context):
        default = {"enrolled": bool(request.clips)}
        return v1.EnrollCallerResponse(**self._get_next_response(request, context, default))

    def _get_next_response(self, request, context, default):
        self.requests.append(request)
        response = self.responses.pop(0) if self.responses else default
        if isinstance(response, grpc.StatusCode):
            context.abort(response, f"no, {request.identity}")
        return (response(context) or default) if callable(response) else response


@pytest.fixture
def catalog():
    scripted_catalog = ScriptedCatalog()
    scripted_catalog.server.start()
    yield scripted_catalog
    scripted_catalog.server.stop(None)


@pytest.fixture
def start_service(catalog):
    """A function that starts the service and returns its address. Omit `telephony_` in settings."""
    loop, services = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)

    def run_on_loop(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    def start_service(**overrides):
        values = {"case": "lobby", "listen": "127.0.0.1:0", "audiosocket_port": 0}
        values |= {"reply_seconds": 60, "start_seconds": 60, "pause_seconds": 60} | overrides
        settings = TelephonySettings(
            **{f"telephony_{name}": value for name, value in values.items()}
        )
        port = run_on_loop(services.enter_async_context(serve_calls(client, settings)))
        return f"{settings.telephony_listen.rpartition(':')[0]}:{port}"

    with ExitStack() as stack:
        client = stack.enter_context(connect(catalog.address))
        thread.start()
        stack.callback(loop.close)
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        stack.callback(lambda: run_on_loop(services.aclose()))
        yield start_service


@pytest.fixture
def spool_directory(tmp_path):
    """A spool directory. Teardown asserts that no recording remains in it."""
    directory = tmp_path / 'a "spool" \\ directory'
    directory.mkdir(0o700)
    yield directory
    assert not list(directory.glob("voxskim-*"))


@pytest.fixture(params=["spool", "audiosocket"])
def start_with_recorder(request, start_service, spool_directory):
    """Like `start_service`, parametrized over both recorders."""
    recorder_settings = {"spool": spool_directory} if request.param == "spool" else {}
    return lambda **overrides: start_service(**recorder_settings, **overrides)
