"""`voxskim serve`."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from voxskim.cli import options
from voxskim.cli.extras import require_extra
from voxskim.cli.output import print_stderr
from voxskim.cli.telephony import run_telephony
from voxskim.workers.registry import WORKER_SERVICES

app = typer.Typer(
    description="Serve the API on this machine's data, or run one service of a cluster.",
    no_args_is_help=True,
)


@app.command("local")
def run_local_api(
    listen_address: Annotated[
        str | None,
        typer.Option("--listen", metavar="HOST:PORT", description="Default: 127.0.0.1:7400."),
    ] = None,
    token_path: Annotated[
        Path | None,
        typer.Option(
            "--token-file",
            metavar="FILE",
            description="Created if missing. Default: api.token in the data directory.",
        ),
    ] = None,
    core_count: options.JobsOption = None,
) -> None:
    """Serve the gRPC API on the data directory, with no cluster.

    Every call needs the bearer token in the token file, and acts as you. The address is printed
    once the server is ready. Beyond loopback it needs VOXSKIM_TLS_CERT and VOXSKIM_TLS_KEY.
    """
    from voxskim.local.server import serve_local_api

    stop_event = threading.Event()
    with serve_local_api(address=listen_address, token_path=token_path, jobs=core_count) as server:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: stop_event.set())
        print_stderr(f"Serving the API on {server.embedded.home}. Ctrl-C stops it.")
        print_stderr(f"Send 'authorization: Bearer TOKEN', with the token in {server.token_path}")
        print(server.address, flush=True)
        server.embedded.report_stalls(print_stderr, stop_event)


@app.command("catalog")
def run_catalog() -> None:
    """Serve the API, own the database, and dispatch jobs."""
    with require_extra("cluster"):
        from voxskim.cluster.serve import serve_catalog
        from voxskim.infra.settings import load_settings

        serve_catalog(load_settings())


def run_worker(context: typer.Context) -> None:
    """Run the worker service whose name is that of the invoked command."""
    with require_extra("cluster"):
        from voxskim.cluster.serve import serve_worker
        from voxskim.infra.settings import load_settings

        serve_worker(str(context.info_name), load_settings())


for _service in WORKER_SERVICES.values():
    app.command(_service.name, description=_service.summary)(run_worker)
app.command("telephony")(run_telephony)
