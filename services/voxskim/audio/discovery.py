"""Finding recordings in files and directories."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from voxskim.errors import UsageError

type StrPath = str | os.PathLike[str]
type StrPaths = StrPath | Iterable[StrPath]

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods"}
_SYSTEM_FILE_PATTERN = re.compile(
    r"(\.|~\$).*|__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|Icon\r",
    re.IGNORECASE,
)
# Audio is detected by content, so every other file is decoded, and reported if that fails.
_NON_AUDIO_PATTERN = re.compile(
    r"README|LICEN[CS]E|.*\.(csv|tsv|txt|md|rst|log|json|jsonl|xml|ya?ml|ini|db|lnk|url|html?|pdf"
    r"|rtf|docx?|xlsx?|od[st]|jpe?g|png|gif|rttm|uem|srt|vtt|lab|textgrid|m3u8?|pls|cue|md5|sha1"
    r"|sha256|npz)",
    re.IGNORECASE,
)


def find_recordings(sources: StrPaths) -> list[Path]:
    """Return the files in `sources` and all audio below its directories, without duplicates."""
    paths = list_existing_paths(sources)
    files_by_normalized_path: dict[Path, Path] = {}
    for path in paths:
        for file in walk_directory(path) if path.is_dir() else [path]:
            files_by_normalized_path.setdefault(normalize_path(file), file)
    if not files_by_normalized_path:
        raise UsageError(f"There are no recordings in {', '.join(map(str, paths)) or 'the list'}.")
    return list(files_by_normalized_path.values())


def list_paths(sources: StrPaths) -> list[Path]:
    """A single `str` is one path, not an iterable of characters."""
    return list(map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources))


def list_existing_paths(sources: StrPaths) -> list[Path]:
    """Return `sources` as paths, or raise `UsageError` for those that do not exist."""
    paths = list_paths(sources)
    if missing := [str(path) for path in paths if not path.exists()]:
        raise UsageError(f"There is no file or folder {', '.join(missing)}.")
    return paths


def find_speaker_recordings(directory: StrPath) -> dict[str, list[Path]]:
    """Return the recordings of each speaker, from one subdirectory per speaker.

    A file directly in `directory` belongs to the speaker named by its stem. As in a case, names
    that differ only in letter case or whitespace are the same speaker. A subdirectory without audio
    gives an empty list.
    """
    directory = Path(directory)
    if not directory.is_dir():
        raise UsageError(
            f"{directory} is not a directory. It must hold one subdirectory of audio per speaker."
        )
    speakers: dict[str, list[Path]] = {}
    spellings: dict[str, str] = {}
    for entry in list_audio_entries(directory):
        name, files = (
            (entry.name, walk_directory(entry)) if entry.is_dir() else (entry.stem, [entry])
        )
        name = normalize_filename(name)
        name = spellings.setdefault(fold_name(name), name)
        speakers.setdefault(name, []).extend(files)
    return speakers


def is_audio_candidate(path: PurePath) -> bool:
    """Return False if the relative `path` is a system file or has a known non-audio name."""
    return not (
        any(map(_SYSTEM_FILE_PATTERN.fullmatch, path.parts))
        or _NON_AUDIO_PATTERN.fullmatch(path.name)
    )


def is_table(path: PurePath, check_directories: bool = False) -> bool:
    """Return whether `path` is named like a table, and not like a system file."""
    return path.suffix.lower() in _TABLE_SUFFIXES and not any(
        map(_SYSTEM_FILE_PATTERN.fullmatch, path.parts if check_directories else [path.name])
    )


def is_text(header: bytes) -> bool:
    """Return whether `header`, the first bytes of a file, is UTF-8 text."""
    # The last character may be partial.
    text = header.decode(errors="replace")[:-1].lstrip("\ufeff")
    if "\ufffd" in text or text.startswith("NIST_1A"):
        return False
    # Quiet G.711 can be all letters, but then it has no spaces or markup.
    return "".join(text.split()).isprintable() and any(delimiter in text for delimiter in ' <"\n')


def normalize_path(path: Path) -> Path:
    """Resolve the parent directory only, so that a symlink to a file is a distinct recording."""
    return path.parent.resolve() / path.name


def fold_name(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case or whitespace."""
    if name.isascii() and name.isprintable() and " " not in name:
        return name.lower()
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def normalize_filename(name: str) -> str:
    """Return `name` as valid Unicode in NFC, because macOS stores file names decomposed."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def list_audio_entries(directory: Path, include_tables: bool = False) -> list[Path]:
    """Return the subdirectories and candidate audio files of `directory`, sorted by name."""
    try:
        paths = [
            path for path in directory.iterdir() if not _SYSTEM_FILE_PATTERN.fullmatch(path.name)
        ]
        return sorted(
            path
            for path in paths
            if not _NON_AUDIO_PATTERN.fullmatch(path.name)
            or (include_tables and is_table(path))
            or path.is_dir()
        )
    except OSError as error:
        raise UsageError(f"The directory {directory} cannot be read: {error.strerror}.") from None


def walk_directory(
    directory: Path, include_tables: bool = False, visited: set[Path] | None = None
) -> Iterator[Path]:
    visited = visited or set()
    if directory.resolve() in visited:  # a symlink cycle
        return
    visited.add(directory.resolve())
    for entry in list_audio_entries(directory, include_tables):
        if entry.is_dir():
            yield from walk_directory(entry, include_tables, visited)
        else:
            yield entry
