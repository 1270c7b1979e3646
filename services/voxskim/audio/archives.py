"""Reading the members of a ZIP archive in place."""

import contextlib
import functools
import io
import os
import zipfile
import zlib
from collections.abc import Buffer
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from voxskim.errors import UnreadableAudioError

MAX_MEMBER_COUNT = 500_000
MAX_UNPACKED_BYTES = 1 << 40
MAX_COMPRESSION_RATIO = 100
_RATIO_EXEMPT_BYTES = 256 << 20  # a few silent files have a ratio of 1,000
# For bzip2 and LZMA, `zipfile` does not bound the output of one read.
_SUPPORTED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)

type Archive = Path | zipfile.ZipFile
"""A path, which can be sent to another process, or an open archive."""


@dataclass(frozen=True)
class ArchiveMember:
    archive: Archive
    name: str  # as `zipfile` reports it
    size_bytes: int

    def open(self) -> BinaryIO:
        return io.BufferedReader(_MemberFile(self), 1 << 16)


def open_archive(source: Path | BinaryIO) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(source)
    except _ZIP_ERRORS:
        raise UnreadableAudioError("it is not a ZIP archive, or it is incomplete") from None


def list_members(archive: Archive, size_bytes: int) -> dict[PurePosixPath, ArchiveMember]:
    """Return the files of `archive` by relative path, or raise `UnreadableAudioError`."""
    infos = [info for info in _get_zip_file(archive).infolist() if not info.is_dir()]
    _check_limits(infos, size_bytes)
    members: dict[PurePosixPath, ArchiveMember] = {}
    for info in infos:
        if (path := _get_member_path(info)) in members:
            raise UnreadableAudioError(f"it has two members named {str(path)!r}; unpack it")
        members[path] = ArchiveMember(archive, info.filename, info.file_size)
    return dict(sorted(members.items()))


def _check_limits(infos: list[zipfile.ZipInfo], size_bytes: int) -> None:
    unpacked_bytes = sum(info.file_size for info in infos)
    if any(info.flag_bits & _ENCRYPTED_FLAG for info in infos):
        raise UnreadableAudioError(
            "the archive is encrypted; unpack it with its password, and give the directory"
        )
    if methods := {info.compress_type for info in infos}.difference(_SUPPORTED_METHODS):
        method = zipfile.compressor_names.get(min(methods), min(methods))  # type: ignore[attr-defined]
        raise UnreadableAudioError(f"its compression method is {method}, not deflate; unpack it")
    if len(infos) > MAX_MEMBER_COUNT:
        raise UnreadableAudioError(
            f"it has {len(infos):,} members, and the limit is {MAX_MEMBER_COUNT:,}; split it"
        )
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise UnreadableAudioError(
            f"it unpacks to {unpacked_bytes:,} bytes,"
            f" and the limit is {MAX_UNPACKED_BYTES >> 30:,} GiB; split it"
        )
    if unpacked_bytes > max(_RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * size_bytes):
        raise UnreadableAudioError(
            f"it unpacks to {unpacked_bytes // size_bytes:,} times its size,"
            f" and the limit is {MAX_COMPRESSION_RATIO}; unpack it if you trust it"
        )


def _get_member_path(info: zipfile.ZipInfo) -> PurePosixPath:
    """Return a path that stays inside the archive."""
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:  # macOS writes UTF-8 without setting the flag
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return PurePosixPath(*parts or ["unnamed"])


def _get_zip_file(archive: Archive) -> zipfile.ZipFile:
    if not isinstance(archive, Path):
        return archive
    status = archive.stat()
    return _open_cached(archive, (os.getpid(), status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=4)
def _open_cached(path: Path, version: object) -> zipfile.ZipFile:
    """Parsing the central directory for each member would take quadratic time."""
    return open_archive(path)


class _MemberFile(io.RawIOBase):
    """Defers each seek until a read, because seeking decompresses everything before the target."""

    def __init__(self, member: ArchiveMember) -> None:
        self._member, self._position = member, 0
        self._file: io.BufferedIOBase | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._member.size_bytes)[whence]
        if position < 0:
            raise ValueError(f"negative position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Buffer) -> int:
        try:
            if self._file is None:
                self._file = _get_zip_file(self._member.archive).open(self._member.name)  # type: ignore[assignment]
            assert self._file is not None
            if self._file.tell() != self._position:
                self._file.seek(self._position)
            byte_count = self._file.readinto(buffer)
        except (*_ZIP_ERRORS, KeyError):
            raise OSError(0, "its data in the archive is corrupt") from None
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()
