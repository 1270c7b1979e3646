"""Chunked uploads and downloads."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from voxskim import v1
from voxskim.audio.limits import MAX_FILE_BYTES
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.errors import InvalidArgumentError, UnavailableError
from voxskim.infra.storage.object_store import CHUNK_BYTES

_MAX_IN_MEMORY_BYTES = 8 << 20


@dataclass(frozen=True)
class SpooledUpload:
    file: BinaryIO
    sha256: str
    size_bytes: int


def validate_upload_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise InvalidArgumentError(
            f"The file is over the limit of {MAX_FILE_BYTES >> 30} GiB. Split it."
        )


@contextmanager
def receive_upload(
    call: RpcContext,
    first_message: Any,
    expected_size_bytes: int = 0,
    enforce_size_limit: bool = True,
) -> Iterator[SpooledUpload]:
    """Receive a request stream that carries one file."""
    with receive_uploads(call, first_message, [expected_size_bytes], enforce_size_limit) as uploads:
        yield uploads[0]


@contextmanager
def receive_uploads(
    call: RpcContext,
    first_message: Any,
    expected_sizes: Sequence[int],
    enforce_size_limit: bool = True,
) -> Iterator[list[SpooledUpload]]:
    """Receive consecutive files into anonymous temporary files, which no crash leaves behind.

    `expected_sizes` has the size of each file in bytes. The last may be 0 if it is not known.
    """
    validate_upload_size(max(expected_sizes))
    with ExitStack() as stack:
        files = [
            stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES))
            for _ in expected_sizes
        ]
        digests = [hashlib.sha256() for _ in files]
        for message in itertools.chain([first_message], call.remaining_requests):
            content = message.content
            for file, digest, expected_size in zip(files, digests, expected_sizes, strict=True):
                part = content if file is files[-1] else content[: expected_size - file.tell()]
                digest.update(part)
                file.write(part)
                content = content[len(part) :]
            if enforce_size_limit:
                validate_upload_size(files[-1].tell())
        if not _is_stream_complete(call):
            raise UnavailableError("The upload was cut off, so nothing was stored.")
        uploads = []
        for file, digest, expected_size in zip(files, digests, expected_sizes, strict=True):
            if expected_size not in (0, size_bytes := file.tell()):
                raise InvalidArgumentError(
                    f"{size_bytes:,} bytes came, not {expected_size:,}, so nothing was stored."
                )
            if not size_bytes:
                raise InvalidArgumentError("The file is empty.")
            file.seek(0)
            uploads.append(SpooledUpload(cast(BinaryIO, file), digest.hexdigest(), size_bytes))
        yield uploads


def _is_stream_complete(call: RpcContext) -> bool:
    """gRPC may report a client's disconnect as the stream's end first, and as an error later.

    Sending the response headers takes one pass of its event loop, by when the error is known.
    """
    call.grpc_context.send_initial_metadata(())
    next(call.remaining_requests, None)
    return call.grpc_context.is_active()


def iter_chunk_messages(buffers: Iterable[bytes]) -> Iterator[v1.Chunk]:
    for buffer in buffers:
        for start in range(0, len(buffer), CHUNK_BYTES):
            yield v1.Chunk(content=buffer[start : start + CHUNK_BYTES])
