"""Set-up, progress and output that the file tools, `evaluate` and `adapt` share."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from voxskim.cli.output import (
    STDOUT_PATH,
    check_writable,
    open_progress_display,
    print_stderr,
    write_output,
)
from voxskim.errors import VoxskimError

if TYPE_CHECKING:
    from voxskim.local.results import ProgressHook, Report

type Outputs = Mapping[Path | None, Callable[[], str | bytes]]


def limit_native_threads() -> None:
    """Call this before importing NumPy, which starts its thread pools on import."""
    from voxskim.infra.process_pool import SINGLE_THREAD_ENVIRONMENT

    os.environ.update(SINGLE_THREAD_ENVIRONMENT)


def prepare_run(
    recording_paths: list[Path],
    speakers_directory: Path | None,
    output_paths: list[Path | None],
    other_input_paths: list[Path | None],
) -> None:
    """Validate the paths before NumPy loads, and limit its threads."""
    from voxskim.audio.discovery import find_speaker_recordings

    paths_by_speaker = find_speaker_recordings(speakers_directory) if speakers_directory else {}
    sample_paths = [path for paths in paths_by_speaker.values() for path in paths]
    check_writable(output_paths, [*recording_paths, *sample_paths, *other_input_paths])
    limit_native_threads()


@contextlib.contextmanager
def open_progress_hook(quiet: bool) -> Iterator[ProgressHook]:
    with open_progress_display(quiet) as show_progress:
        yield lambda progress: show_progress(progress.stage, progress.done, progress.total)


def write_results(result: Report, outputs: Outputs) -> None:
    errors = [f"{failure.path}: {failure.reason}" for failure in result.failures]
    write_outputs(outputs, result.warnings, errors)


def write_outputs(outputs: Outputs, warnings: Iterable[str], errors: Iterable[str]) -> None:
    """Write each path of `outputs` with the content from its function, and report errors.

    Files come before standard output, which may be a closed pipe.
    """
    error_messages = list(errors)
    try:
        for path in sorted(filter(None, outputs), key=STDOUT_PATH.__eq__):
            try:
                write_output(path, outputs[path]())
            except VoxskimError as error:
                error_messages.append(str(error))
    finally:
        for warning in warnings:
            print_stderr(f"warning: {warning}")
        for message in error_messages:
            print_stderr(f"failed: {message}")
    if error_messages:
        raise typer.Exit(1)
