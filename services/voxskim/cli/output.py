"""Command output: results go to files or standard output, and the rest to standard error."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import typer

from voxskim.errors import UsageError, VoxskimError

STDOUT_PATH = Path("-")
_LOG_INTERVAL_SECONDS = 10
_HEAD_BYTES = 4096
_MANIFEST_PATTERN = re.compile(
    r"file|probe|recording|path|clip|audio|unique.?id|call.?id|answer|\.(wav|mp3|gsm)",
    re.IGNORECASE,
)


def print_stderr(message: str) -> None:
    """Print a diagnostic line, with control characters escaped."""
    from voxskim.formats.exports import escape_control_characters

    with contextlib.suppress(OSError):  # a log on a full disk must not prevent the result
        typer.echo(escape_control_characters(message), err=True)


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raise `UsageError` unless each of `outputs` is writable and safe to replace.

    It is not safe to replace one of `inputs`, a recording, an archive or a manifest. Every command
    that writes a file calls this before its work.
    """
    paths = [path for path in outputs if path]
    resolved_paths = [path.resolve() for path in paths]
    for path in paths:
        if resolved_paths.count(path.resolve()) > 1:
            raise UsageError(f"Two outputs go to {path}. Give each a different path.")
    file_paths = [path for path in paths if path != STDOUT_PATH]
    if existing_paths := [path for path in file_paths if path.is_file()]:
        for source in filter(None, inputs):
            if source.exists() and any(map(source.samefile, existing_paths)):
                raise UsageError(f"{source} is an input, and an output would replace it.")
    for path in file_paths:
        if str(path).startswith("-"):
            raise UsageError(f"An output lacks its file: {path} is an option. Give a name, or -.")
        try:
            if not path.exists():
                path.touch()
                path.resolve().unlink()
            elif path.is_file() or path.is_dir():  # closing a FIFO would send EOF to its reader
                path.open("a").close()
                _check_replaceable(path)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _check_replaceable(path: Path) -> None:
    """Raise `UsageError` if the file `path` looks like evidence, as in `--rttm calls/*.wav`."""
    from voxskim.audio.discovery import is_audio_candidate, is_text
    from voxskim.formats.exports import is_export_header

    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        return
    suffix, remedy = path.suffix.lower(), "Remove it, or name another output."
    if suffix == ".zip" and head.startswith(b"PK"):
        raise UsageError(f"{path} is an archive, which may hold recordings. {remedy}")
    if is_audio_candidate(Path(path.name)) and not is_text(head[:512]):
        raise UsageError(f"{path} may be a recording. {remedy}")
    text = head.replace(b"\0", b"").decode("latin-1")  # the ASCII part of UTF-8 or UTF-16
    if suffix in (".xlsx", ".xls", ".ods") or (
        suffix in (".csv", ".tsv")
        and _MANIFEST_PATTERN.search(text)
        and not is_export_header(text.partition("\n")[0].split(","))
    ):
        raise UsageError(f"{path} is a manifest or a key. {remedy}")


def write_output(path: Path, content: str | bytes) -> None:
    """Write to a file, or to standard output for "-". Text is written as UTF-8."""
    encoded = content.encode() if isinstance(content, str) else content
    if path == STDOUT_PATH:
        typer.echo(encoded, nl=False)
        return
    try:
        path.write_bytes(encoded)
    except BrokenPipeError:
        raise
    except OSError as error:
        with contextlib.suppress(OSError):
            os.truncate(path, 0)  # a partial result could be mistaken for a complete one
        raise VoxskimError(f"{path} cannot be written: {error.strerror}.") from None


@contextlib.contextmanager
def open_progress_display(quiet: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback `(stage, done, total)`: a bar on a terminal, or else periodic log lines."""
    if quiet or not sys.stderr.isatty():
        last_log_time = time.monotonic()

        def log_progress(stage: str, done: int, total: int) -> None:
            nonlocal last_log_time
            is_due = done in (0, total) or time.monotonic() > last_log_time + _LOG_INTERVAL_SECONDS
            if is_due and total and not quiet:
                last_log_time = time.monotonic()
                print_stderr(f"{stage} {done}/{total}")

        yield log_progress
        return

    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    title = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(
        title, *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def update_bar(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield update_bar
