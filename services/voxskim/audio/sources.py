"""The files of a delivery, on disk or in an archive, and the recordings that they form."""

import functools
import io
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, groupby, repeat
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from voxskim.audio.archives import Archive, ArchiveMember, list_members
from voxskim.audio.discovery import (
    StrPath,
    StrPaths,
    find_recordings,
    is_audio_candidate,
    is_table,
    list_existing_paths,
    normalize_path,
    walk_directory,
)
from voxskim.audio.memory import MemoryAudio, is_memory_audio, read_memory_audio
from voxskim.audio.raw_format import RawFormat
from voxskim.errors import UnreadableAudioError, UsageError

_LEG_PATTERN = re.compile(
    r"(?=.*(?:in|out|[rt]x))(.+)([-_.])(in|out|rx|tx)((?:\.[^.]+)?)", re.IGNORECASE
)
_SECOND_LEG_NAMES = {"in": "out", "rx": "tx"}


@dataclass(frozen=True)
class InputFile:
    path: Path  # a member's path continues its archive's: calls.zip/march/1.wav
    relative_path: str = ""  # within its directory or archive; empty for a file given by name
    content: ArchiveMember | bytes | None = None  # None if `path` is on disk
    error: str = ""  # why it cannot be opened
    known_size_bytes: int | None = None  # of a file that is elsewhere, as in a browser

    def open(self) -> BinaryIO:
        """Return a seekable file, or raise `OSError` or `UnreadableAudioError`."""
        if self.error:
            raise UnreadableAudioError(self.error)
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        if self.content:
            return self.content.open()
        if not stat.S_ISREG(self.path.stat().st_mode):  # opening a FIFO would block
            raise UnreadableAudioError("it is not a regular file")
        return self.path.open("rb")

    def get_size_bytes(self) -> int:
        """Return 0 if the file cannot be read."""
        if self.known_size_bytes is not None:
            return self.known_size_bytes
        try:
            with self.open() as file:
                return file.seek(0, os.SEEK_END)
        except OSError, UnreadableAudioError:
            return 0


@dataclass(frozen=True)
class RecordingSource:
    files: tuple[InputFile, ...]  # one file, or the two legs of a call
    raw_format: RawFormat | None = None

    @property
    def path(self) -> Path:
        return self.files[0].path

    def make_absolute(self) -> RecordingSource:
        files = (replace(file, path=file.path.absolute()) for file in self.files)
        return replace(self, files=tuple(files))


type AudioInput = StrPath | MemoryAudio | RecordingSource
type AudioInputs = AudioInput | Iterable[AudioInput] | Mapping[str, MemoryAudio]
"""One input or several. A mapping gives a file name to each one that is in memory."""


def find_sources(calls: AudioInputs) -> list[RecordingSource]:
    """Return the recordings in `calls`. A path is a file, a directory or a ZIP archive."""
    return _resolve_inputs(calls, lambda paths: pair_legs(list_input_files(paths)[0]))


def find_single_files(inputs: AudioInputs, memory_directory: str = "") -> list[RecordingSource]:
    """Like `find_sources`, but open no archive and pair no legs.

    `memory_directory` is the parent in the path of each input that is in memory.
    """
    return _resolve_inputs(
        inputs,
        lambda paths: [(InputFile(path),) for path in find_recordings(paths)],
        memory_directory,
    )


def _resolve_inputs(
    inputs: Any,
    expand_paths: Callable[[list[Any]], Iterable[tuple[InputFile, ...]]],
    memory_directory: str = "",
) -> list[RecordingSource]:
    """Return sources with distinct paths, in the order of `inputs`."""
    if _is_path(inputs) or is_memory_audio(inputs) or not isinstance(inputs, Iterable):
        inputs = [inputs]
    named_items = list(inputs.items() if isinstance(inputs, Mapping) else zip(repeat(""), inputs))
    sources: list[RecordingSource] = []
    memory_indices: list[int] = []
    for is_path, group in groupby(named_items, lambda pair: not pair[0] and _is_path(pair[1])):
        if is_path:
            sources += map(RecordingSource, expand_paths([path for _, path in group]))
            continue
        for name, item in group:
            if not isinstance(item, RecordingSource):
                if _is_path(item):
                    raise UsageError(f"{name!r} maps to the path {item}. Pass paths in a list.")
                memory_indices.append(len(sources))
                file_name, content = read_memory_audio(item)
                path = Path(memory_directory, str(name or file_name or f"audio-{len(sources) + 1}"))
                item = RecordingSource((InputFile(path, content=content),))
            sources.append(item)
    if not sources:
        paths_text = ", ".join(str(path) for _, path in named_items)
        raise UsageError(f"There are no recordings in {paths_text or 'the list'}.")
    _rename_colliding_sources(sources, memory_indices)
    return list({source.path: source for source in sources}.values())


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _rename_colliding_sources(sources: list[RecordingSource], indices: list[int]) -> None:
    """Add a number to the name of each of `sources[indices]` whose path another source has."""
    if not indices:
        return
    other_indices = set(range(len(sources))).difference(indices)
    used_paths = {normalize_path(sources[index].path) for index in other_indices}
    for index in indices:
        (file,) = sources[index].files
        numbered = (file.path.with_stem(f"{file.path.stem}-{number}") for number in count(2))
        path = next(p for p in chain([file.path], numbered) if normalize_path(p) not in used_paths)
        used_paths.add(normalize_path(path))
        sources[index] = RecordingSource((replace(file, path=path),))


def list_input_files(paths: StrPaths) -> tuple[list[InputFile], list[InputFile]]:
    """Return the candidate audio files and the tables in `paths`, without duplicates."""
    files: dict[tuple[str, str], InputFile] = {}
    resolve_directory = functools.cache(os.path.realpath)
    for root in list_existing_paths(paths):
        for file in _list_files(root):
            for member in _expand_archive(file) if is_archive(file.path) else [file]:
                directory, name = os.path.split(member.path)
                files.setdefault((resolve_directory(directory), name), member)
    return split_tables(files.values())


def split_tables(files: Iterable[InputFile]) -> tuple[list[InputFile], list[InputFile]]:
    """Return the files that are not tables, and those that are."""
    groups: tuple[list[InputFile], list[InputFile]] = ([], [])
    for file in files:
        groups[is_table(file.path)].append(file)
    return groups


def is_archive(path: PurePath) -> bool:
    return path.suffix.lower() == ".zip"


def list_archive_files(path: Path, archive: Archive, size_bytes: int) -> list[InputFile]:
    """Return the candidate audio files and the tables of `archive`, under `path`."""
    return [
        InputFile(
            path / name,
            str(name),
            member,
            "it is an archive inside an archive; unpack the outer one" if is_archive(name) else "",
        )
        for name, member in list_members(archive, size_bytes).items()
        if is_audio_candidate(name) or is_table(name, check_directories=True)
    ]


def pair_legs(files: Sequence[InputFile]) -> list[tuple[InputFile, ...]]:
    """Group each `NAME-in` file with the `NAME-out` file beside it, unless one is empty."""
    legs = {}
    for file in files:
        if (match := _LEG_PATTERN.fullmatch(file.path.name)) and file.get_size_bytes():
            legs[file.path.parent, match[1], match[2], match[4].lower(), match[3].lower()] = file
    if not legs:
        return [(file,) for file in files]
    second_legs = {
        file.path: second_leg
        for (*call, side), file in legs.items()
        if (second_leg := legs.get((*call, _SECOND_LEG_NAMES.get(side, ""))))  # type: ignore[arg-type]
    }
    paired_paths = {file.path for file in second_legs.values()}
    return [
        (file, second_legs[file.path]) if file.path in second_legs else (file,)
        for file in files
        if file.path not in paired_paths
    ]


def get_call_path(path: Path) -> Path:
    """Return `path` without the suffix of a leg: call-in.wav gives call.wav."""
    match = _LEG_PATTERN.fullmatch(path.name)
    return path.parent / (match[1] + match[4]) if match else path


def _list_files(root: Path) -> Iterator[InputFile]:
    if not root.is_dir():
        yield InputFile(root)
        return
    for path in walk_directory(root, include_tables=True):
        yield InputFile(path, "/".join(path.parts[len(root.parts) :]))


def _expand_archive(file: InputFile) -> list[InputFile]:
    """An archive that cannot be read becomes one failed input, so that the others go on."""
    try:
        file.open().close()
        return list_archive_files(file.path, file.path.absolute(), file.get_size_bytes())
    except UnreadableAudioError as error:
        return [InputFile(file.path, error=str(error))]
    except OSError as error:
        return [InputFile(file.path, error=f"it cannot be read ({error.strerror})")]
