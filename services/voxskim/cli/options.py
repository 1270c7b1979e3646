"""Options and arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim.engines.defaults import DEFAULT_ENGINE, OFFLINE_ENGINE

SPEAKERS_OPTION = typer.Option(
    "--speakers", metavar="DIR", description="Directory with one subdirectory of audio per speaker."
)

CallsArgument = Annotated[
    list[Path], typer.Argument(metavar="CALLS", description="Files or directories.")
]
EngineOption = Annotated[
    str,
    typer.Option(
        "--engine",
        metavar="E",
        description=f"{DEFAULT_ENGINE}, or {OFFLINE_ENGINE}, which needs no models.",
    ),
]
MethodOption = Annotated[
    str | None,
    typer.Option(
        "--method", metavar="M", description="Speaker modelling method. See 'voxskim methods'."
    ),
]
FittedOption = Annotated[
    Path | None,
    typer.Option(
        "--fitted", metavar="FILE", description="Parameters from 'voxskim fit' or 'voxskim adapt'."
    ),
]
FittedOutputOption = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="FILE", description="Output file for the parameters."),
]
JobsOption = Annotated[
    int | None,
    typer.Option("--jobs", metavar="N", ge=1, description="Number of cores. Default: all."),
]
DateOrderOption = Annotated[
    str | None,
    typer.Option(
        "--date-order",
        metavar="ORDER",
        description="dmy or mdy: how to read 01/02/2026 in a call log.",
    ),
]
QuietFlag = Annotated[bool, typer.Option("--quiet", "-q", description="Do not show progress.")]
JsonFlag = Annotated[bool, typer.Option("--json", description="Print JSON.")]
JsonFileOption = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", description="Write the full result as JSON."),
]
ReportOption = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE", description="Write a self-contained HTML report."),
]
RttmOption = Annotated[
    Path | None, typer.Option("--rttm", metavar="FILE", description="Write turns as RTTM.")
]
