"""`voxskim models`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim.cli.output import print_stderr
from voxskim.engines.whisper import DEFAULT_MODEL

app = typer.Typer(description="Download model files.", no_args_is_help=True)


@app.command("fetch")
def fetch_models(
    output_directory: Annotated[
        Path | None,
        typer.Argument(
            metavar="DIR", description="Output directory. Default: the one that voxskim reads."
        ),
    ] = None,
    whisper_models: Annotated[
        list[str] | None,
        typer.Option(
            "--whisper",
            metavar="NAME",
            description=f"Also fetch a transcription model, such as {DEFAULT_MODEL}. Repeatable.",
        ),
    ] = None,
) -> None:
    """Download the models and verify their digests.

    For an offline machine, fetch them into DIR, copy it there, and set VOXSKIM_MODELS to the copy.
    """
    from voxskim.engines.model_store import fetch_model_files
    from voxskim.engines.registry import fetch_all_models
    from voxskim.engines.whisper.files import DIGIT_MODEL
    from voxskim.engines.whisper.models import get_model_files

    names = [DIGIT_MODEL, *(whisper_models or ())]
    whisper_files = list(dict.fromkeys(file for name in names for file in get_model_files(name)))
    paths = fetch_all_models(output_directory) + fetch_model_files(whisper_files, output_directory)
    for path in paths:
        typer.echo(path)
    print_stderr(f"Verified {len(paths)} models.")
    if output_directory:
        print_stderr(f"To use them, set VOXSKIM_MODELS={output_directory.resolve()}")
