"""`voxskim compare`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim.audio.discovery import find_recordings
from voxskim.cli import options
from voxskim.cli.file_tools import open_progress_hook, prepare_run, write_outputs
from voxskim.cli.output import STDOUT_PATH
from voxskim.engines.defaults import DEFAULT_ENGINE


def compare_recordings(
    known_path: Annotated[
        Path, typer.Argument(metavar="KNOWN", description="A file or directory of one person.")
    ],
    questioned_path: Annotated[
        Path, typer.Argument(metavar="QUESTIONED", description="A file or directory.")
    ],
    report_path: options.ReportOption = None,
    as_json: options.JsonFlag = False,
    known_voice: Annotated[
        int | None,
        typer.Option(
            "--known-voice",
            metavar="N",
            ge=1,
            description="The known person's voice, if KNOWN has several.",
        ),
    ] = None,
    engine: options.EngineOption = DEFAULT_ENGINE,
    fitted_path: options.FittedOption = None,
    core_count: options.JobsOption = None,
    quiet: options.QuietFlag = False,
) -> None:
    """Compare a known voice with questioned recordings.

    The result is a natural-log likelihood ratio (LLR): above 0 favours the same person. Nothing is
    stored. The exit status is 1 if there is no LLR, or if a file cannot be decoded.
    """
    known_paths, questioned_paths = find_recordings(known_path), find_recordings(questioned_path)
    output_paths = [report_path, STDOUT_PATH if as_json else None]
    prepare_run(known_paths + questioned_paths, None, output_paths, [fitted_path])

    from voxskim.comparison.report import format_comparison_json, format_comparison_text
    from voxskim.local.comparison import compare

    with open_progress_hook(quiet) as progress:
        result = compare(
            known_paths,
            questioned_paths,
            known_voice=known_voice,
            engine=engine,
            fitted=fitted_path,
            jobs=core_count,
            progress=progress,
        )
    format_result = format_comparison_json if as_json else format_comparison_text
    errors = [f"{file.name}: {file.error}" for file in result.files if file.error]
    if result.outcome == "ambiguous-known-voice":
        errors.append("KNOWN has several voices. Select one with --known-voice N.")
    elif result.llr is None and not errors:
        errors.append(f"there is no LLR ({result.outcome})")
    outputs = {STDOUT_PATH: lambda: format_result(result), report_path: result.to_html}
    write_outputs(outputs, result.warnings, errors)
