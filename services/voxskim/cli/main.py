"""The `voxskim` command."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from voxskim.cli import (
    cases,
    cluster,
    compare,
    console,
    evaluate,
    fit,
    methods,
    models,
    serve,
    skim,
    transcribe,
)
from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError, VoxskimError
from voxskim.infra.startup import defer_garbage_collection

app = typer.Typer(
    description="Label who speaks when in recorded calls. A label is a lead to check, never proof.",
    cls=cases.LazyGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("skim")(skim.skim_recordings)
app.command("score")(skim.score_probes)
app.command("transcribe")(transcribe.transcribe_recordings)
app.command("compare")(compare.compare_recordings)
app.command("evaluate")(evaluate.evaluate_dataset)
app.command("adapt")(evaluate.adapt_to_dataset)
app.command("fit")(fit.fit_engine_parameters)
cases.register_lazy_commands(app)
app.command("console")(console.run_console)
app.add_typer(methods.app, name="methods")
app.add_typer(models.app, name="models")
app.add_typer(serve.app, name="serve")
app.add_typer(cluster.app, name="cluster")
app.command("doctor")(cluster.run_doctor)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"voxskim {version('voxskim')}")
        raise typer.Exit


@app.callback()
def _declare_root_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, description="Show the version."
        ),
    ] = False,
    server: cases.ServerOption = None,
    purpose: cases.PurposeOption = None,
) -> None:
    pass  # commands read these options from the root context


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # otherwise gRPC logs each closed connection
    defer_garbage_collection()
    atexit.register(gc.freeze)  # otherwise the interpreter scans every object as it exits
    try:
        app(prog_name="voxskim")
    except (VoxskimError, OSError) as error:
        for line in f"voxskim: {_format_error(error)}".split("\n"):
            print_stderr(line)
        raise SystemExit(2 if isinstance(error, UsageError) else 1) from None
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError:  # Python would flush again at exit, and change the status to 120
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return ": ".join(map(str, filter(None, [error.filename, error.strerror]))) + "."
    return str(error)
