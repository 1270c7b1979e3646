"""Streaming uploads: a header message, followed by messages that hold only content."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import BinaryIO, Protocol, cast

from voxskim import v1
from voxskim.audio.discovery import StrPath, normalize_filename
from voxskim.audio.limits import check_file_size
from voxskim.audio.memory import (
    MemoryAudio,
    get_file_object_name,
    is_seekable_file,
    read_memory_audio,
)
from voxskim.audio.sources import InputFile
from voxskim.client.errors import ApiError
from voxskim.client.retry import retry_while_unavailable
from voxskim.errors import UnreadableAudioError

type RereadableSource = StrPath | InputFile | BinaryIO
"""A path, a file of a delivery, or a seekable binary file object."""
type UploadSource = RereadableSource | MemoryAudio

CHUNK_BYTES = 1 << 20
_MAX_CLIP_BYTES = 16 << 20


class UploadMessage(Protocol):
    content: bytes


def make_rereadable(source: UploadSource) -> RereadableSource:
    """An upload reads its source for the digest, for the content, and again for each retry."""
    if isinstance(source, str | os.PathLike | InputFile) or is_seekable_file(source):
        return cast(RereadableSource, source)
    name, content = read_memory_audio(source)
    return InputFile(Path(name), content=content)


def describe(
    case: str,
    source: UploadSource,
    metadata: v1.RecordingMetadata | None,
    external_id: str,
    second_leg: UploadSource | None = None,
) -> v1.UploadRecordingRequest:
    """Return the header message of a recording's upload, with each file's size and digest."""
    header = v1.UploadRecordingRequest(parent=case, external_id=external_id, metadata=metadata)
    header.metadata.file = header.metadata.file or _get_file_name(source)
    header.size_bytes, header.sha256 = _measure_source(source)
    if second_leg is not None:
        header.second_leg.file = _get_file_name(second_leg) or header.metadata.file
        header.second_leg.size_bytes, header.second_leg.sha256 = _measure_source(second_leg)
    return header


def build_sample_header(
    speaker_name: str, source: UploadSource, file_name: str
) -> v1.UploadSampleRequest:
    header = v1.UploadSampleRequest(parent=speaker_name, file=file_name or _get_file_name(source))
    with _open_source(source) as file:
        header.size_bytes = _get_validated_size(file)
    return header


def build_clip(source: UploadSource) -> v1.Clip:
    name = _get_file_name(source)
    with _open_source(source) as file:
        file.seek(0)
        content = file.read(_MAX_CLIP_BYTES + 1)
    if len(content) > _MAX_CLIP_BYTES:
        raise UnreadableAudioError(
            f"{name or 'The clip'} is over {_MAX_CLIP_BYTES >> 20} MiB. Cut a shorter clip."
        )
    return v1.Clip(content=content, extension=Path(name).suffix)


def upload_file[Message: UploadMessage, Response](
    rpc: Callable[[Iterator[Message]], Response],
    header: Message,
    source: UploadSource,
    retry_timeout_seconds: float,
    second_leg: UploadSource | None = None,
) -> Response:
    """Send `header` and all of each file to `rpc`, restarting while the server is unavailable."""

    def send_once() -> Response:
        with ExitStack() as stack:
            sources = [source] if second_leg is None else [source, second_leg]
            files = [stack.enter_context(_open_source(item)) for item in sources]
            return upload_chunks(rpc, header, _iter_chunks(files))

    return retry_while_unavailable(send_once, retry_timeout_seconds)


def upload_chunks[Message: UploadMessage, Response](
    rpc: Callable[[Iterator[Message]], Response], header: Message, chunks: Iterable[bytes]
) -> Response:
    """Send `header` and `chunks`, of any size, to `rpc`. gRPC reads `chunks` in its own thread."""
    read_errors = []

    def generate_messages() -> Iterator[Message]:
        yield header
        try:
            for chunk in chunks:
                for offset in range(0, len(chunk), CHUNK_BYTES):
                    message = type(header)()
                    message.content = chunk[offset : offset + CHUNK_BYTES]
                    yield message
        except OSError as error:
            read_errors.append(error)  # gRPC cancels the call without reporting the cause
            raise

    try:
        return rpc(generate_messages())
    except ApiError:
        if read_errors:
            raise read_errors[0] from None
        raise


def _get_validated_size(file: BinaryIO) -> int:
    size_bytes = file.seek(0, os.SEEK_END)
    check_file_size(size_bytes)
    file.seek(0)
    return size_bytes


def _iter_chunks(files: Iterable[BinaryIO]) -> Iterator[bytes]:
    for file in files:
        file.seek(0)
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _measure_source(source: UploadSource) -> tuple[int, str]:
    """Return the size in bytes and the SHA-256 digest."""
    with _open_source(source) as file:
        return _get_validated_size(file), hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _get_file_name(source: UploadSource) -> str:
    path = source.path if isinstance(source, InputFile) else source
    name = Path(path).name if isinstance(path, str | os.PathLike) else get_file_object_name(path)
    return normalize_filename(name)


def _open_source(source: UploadSource) -> AbstractContextManager[BinaryIO]:
    source = make_rereadable(source)
    if isinstance(source, str | os.PathLike):
        return InputFile(Path(source)).open()
    return source.open() if isinstance(source, InputFile) else nullcontext(source)
