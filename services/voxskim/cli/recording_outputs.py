"""Output options that write one file for each recording."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxskim.cli.output import STDOUT_PATH
from voxskim.errors import UsageError

if TYPE_CHECKING:
    from voxskim.local.results import Recording


def create_format_option(flag: str, description: str) -> Any:
    return typer.Option(
        flag,
        metavar="PATH",
        description=f"Write {description}: a directory, or one recording's file.",
    )


TextGridOption = Annotated[Path | None, create_format_option("--textgrid", "Praat TextGrid")]
EafOption = Annotated[Path | None, create_format_option("--eaf", "ELAN EAF")]
WebVttOption = Annotated[Path | None, create_format_option("--vtt", "WebVTT")]


class RecordingOutputs:
    """The paths of the per-recording output options, by file extension."""

    def __init__(self, path_by_extension: Mapping[str, Path | None]) -> None:
        self.path_by_extension = {key: path for key, path in path_by_extension.items() if path}

    def prepare_paths(self, input_paths: Sequence[Path]) -> list[Path]:
        """Create the directories, and return one file of each output for `check_writable`."""
        for extension, path in self.path_by_extension.items():
            prepare_output(path, extension, len(input_paths))
        return [
            get_output_path(path, extension, input_paths[0].stem)
            for extension, path in self.path_by_extension.items()
        ]

    def build_formatters[RecordingT: Recording](
        self, recordings: Iterable[RecordingT], format_recording: Callable[[RecordingT, str], str]
    ) -> dict[Path | None, Callable[[], str]]:
        """Return, by output path, a function that calls `format_recording` for its content."""
        return {
            get_output_path(path, extension, recording.id): partial(
                format_recording, recording, extension
            )
            for recording in recordings
            for extension, path in self.path_by_extension.items()
        }


def get_output_path(path: Path, extension: str, file_id: str) -> Path:
    return path if _is_single_file(path, extension) else path / f"{file_id}.{extension}"


def prepare_output(path: Path, extension: str, recording_count: int) -> None:
    if _is_single_file(path, extension):
        if recording_count > 1:
            raise UsageError(
                f"The output {path} holds one recording, and there are {recording_count}."
                " Give a directory."
            )
    elif not str(path).startswith("-"):  # `check_writable` reports an option that lacks its value
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"The directory {path} cannot be created: {error.strerror}.") from None


def _is_single_file(path: Path, extension: str) -> bool:
    return path == STDOUT_PATH or path.suffix.lower() == f".{extension.lower()}"
