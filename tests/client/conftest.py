from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from voxskim import v1


@pytest.fixture
def start_server():
    """Return a function that serves the given functions as RPCs, and returns their address."""
    server = grpc.server(ThreadPoolExecutor(4))

    def start(**rpcs):
        for service in ("Case", "Recording", "Search", "Speaker", "Unknown"):
            base = getattr(v1, f"{service}ServiceServicer")
            servicer = type(
                "Servicer", (base,), {name: staticmethod(handler) for name, handler in rpcs.items()}
            )
            getattr(v1, f"add_{service}ServiceServicer_to_server")(servicer(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return f"127.0.0.1:{port}"

    yield start
    server.stop(None)
