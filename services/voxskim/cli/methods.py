"""`voxskim methods`: list the methods, and fit their parameters."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim.cli.options import JsonFlag

app = typer.Typer()


@app.callback(invoke_without_command=True)
def list_methods(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the methods that model and score a speaker."""
    if context.invoked_subcommand is None:
        from voxskim.methods.listing import format_methods_json, format_methods_text

        typer.echo(format_methods_json() if as_json else format_methods_text())


@app.command("fit")
def fit_methods(
    speakers: Annotated[
        Path,
        typer.Argument(
            description="Clean speech: one subdirectory per speaker, one file per session."
        ),
    ],
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out", file_okay=False, description="Output directory, for VOXSKIM_METHODS."
        ),
    ],
    noise_path: Annotated[
        Path | None, typer.Option("--noise", description="Noise recordings to mix in.")
    ] = None,
    phrases_directory: Annotated[
        Path | None,
        typer.Option(
            "--phrases",
            exists=True,
            file_okay=False,
            description="PHRASE/PERSON/takes, for dtw and hmm.",
        ),
    ] = None,
    method_names: Annotated[
        list[str] | None, typer.Option("--method", description="Fit only this method. Repeatable.")
    ] = None,
) -> None:
    """Fit the methods' cohorts and calibration on your own background speakers."""
    from threadpoolctl import threadpool_limits

    from voxskim.fitting.methods.rebuild import rebuild_method_parameters

    with threadpool_limits(1):  # the matrices are too small to benefit from threads
        for step in rebuild_method_parameters(
            speakers, noise_path, phrases_directory, output_directory, method_names or []
        ):
            typer.echo(step)
