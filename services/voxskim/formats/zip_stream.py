"""Writing a ZIP archive as a stream of chunks, without seeking and without a temporary file."""

import io
import time
from collections.abc import Iterable, Iterator
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_CHUNK_BYTES = 1 << 20
_MEMBER_MODE = 0o100644  # a regular file


class _OutputBuffer(io.RawIOBase):
    """An unseekable file that buffers a `ZipFile`'s output."""

    def __init__(self) -> None:
        self.content = bytearray()

    def write(self, chunk: Any) -> int:
        self.content += chunk
        return len(chunk)

    def flush(self) -> None:
        """The finalizer of an abandoned `ZipFile` calls this, possibly after this file's own."""

    def pop_bytes(self) -> bytes:
        chunk, self.content = bytes(self.content), bytearray()
        return chunk


class ZipStream:
    """Each method yields the next chunks of the archive, and must be exhausted before the next."""

    def __init__(self) -> None:
        self._output = _OutputBuffer()
        self._archive = ZipFile(self._output, "w")
        self._date_time = time.localtime()[:6]

    def write_member(
        self, name: str, chunks: Iterable[bytes], size_bytes: int | None, level: int | None = 1
    ) -> Iterator[bytes]:
        """Add the member `name`, deflated at `level`, or stored if that is None.

        If `size_bytes` is None or over 2 GiB, the member uses ZIP64.
        """
        member = ZipInfo(name, self._date_time)
        if level is not None:
            member.compress_type, member.compress_level = ZIP_DEFLATED, level
        member.external_attr, member.file_size = _MEMBER_MODE << 16, size_bytes or 0
        with self._archive.open(member, "w", force_zip64=size_bytes is None) as file:
            for chunk in chunks:
                file.write(chunk)
                if len(self._output.content) >= _CHUNK_BYTES:
                    yield self._output.pop_bytes()

    def write_directory(self) -> Iterator[bytes]:
        """End the archive. Until then it has no central directory, so readers reject it."""
        self._archive.close()
        yield self._output.pop_bytes()
