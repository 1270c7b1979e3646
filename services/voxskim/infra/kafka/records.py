"""Decoding record batches in bounded memory.

Kafka's size limit applies to a compressed batch, which kafka-python decompresses whole. After
`defer_batch_decoding`, a poll returns each batch undecoded, and `decode_batch` streams it.
"""

import gzip
import io
import logging
import os
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import lz4.frame  # type: ignore[import-untyped]
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import Fetcher
from kafka.errors import UnsupportedForMessageFormatError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

_BATCH_FORMAT_VERSION = 2
_MAX_VARINT_BITS = 70
_STREAM_OPENERS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_NONE: lambda file: file,
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    # The format has no streaming mode, and it expands data at most 22 times.
    DefaultRecordBatch.CODEC_SNAPPY: lambda file: io.BytesIO(snappy_decode(file.read())),
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: zstd.open,
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KafkaMessage:
    topic: str
    partition: int
    offset: int
    value: bytes
    timestamp_ms: int  # the producer's, since the Unix epoch; LogAppendTime does not replace it
    decoding_error: str = ""  # if set, `value` is only a prefix of the message


def defer_batch_decoding(consumer: Any) -> None:
    """Make `consumer` return one record per batch, whose `offset` is the first unread offset."""
    consumer._fetcher.PartitionRecords = _UndecodedPartitionRecords


def decode_batch(record: Any, max_message_bytes: int) -> Iterator[KafkaMessage]:
    """Yield the messages in `record`, holding at most `max_message_bytes` of one at a time."""
    batch = DefaultRecordBatch(record.value)
    build_message = partial(KafkaMessage, record.topic, record.partition)
    next_offset, unread_bytes = record.offset, 0
    try:
        payload = io.BytesIO(record.value[batch.HEADER_STRUCT.size :])
        stream = _STREAM_OPENERS[batch.compression_type](payload)
        for _ in range(batch.records_count):
            stream.seek(unread_bytes, os.SEEK_CUR)
            if (size_bytes := _read_varint(stream)) < 0:
                raise ValueError(f"a record has the size {size_bytes}")
            unread_bytes = max(size_bytes - max_message_bytes, 0)
            timestamp_delta, offset_delta, value = _parse_record(
                stream.read(size_bytes - unread_bytes)
            )
            if (offset := batch.base_offset + offset_delta) >= next_offset:
                next_offset, error = offset + 1, ""
                if unread_bytes:
                    error = f"it has {size_bytes:,} bytes, and the limit is {max_message_bytes:,}"
                yield build_message(offset, value, batch.first_timestamp + timestamp_delta, error)
    except Exception:  # each codec has its own error types, and none may block the partition
        _log.exception("a batch of %s cannot be decoded at offset %d", record.topic, next_offset)
        for offset in range(next_offset, batch.next_offset):
            yield build_message(offset, b"", batch.max_timestamp, "its batch cannot be decoded")


def _parse_record(data: bytes) -> tuple[int, int, bytes]:
    """Return the timestamp delta, offset delta and value. `data` may be a record's prefix."""
    stream = io.BytesIO(data)
    stream.seek(1)  # unused attributes
    timestamp_delta, offset_delta, key_size = (_read_varint(stream) for _ in range(3))
    stream.seek(max(key_size, 0), os.SEEK_CUR)
    try:
        value_size = _read_varint(stream)
    except ValueError:  # the key alone exceeds the limit
        value_size = 0
    return timestamp_delta, offset_delta, stream.read(max(value_size, 0))


def _read_varint(stream: Any) -> int:
    """Read a zigzag-encoded variable-length integer."""
    encoded = 0
    for shift in range(0, _MAX_VARINT_BITS, 7):
        (byte,) = stream.read(1)
        encoded |= (byte & 0x7F) << shift
        if byte < 0x80:
            return int((encoded >> 1) ^ -(encoded & 1))
    raise ValueError(f"a variable-length integer has over {_MAX_VARINT_BITS} bits")


class _UndecodedBatch(DefaultRecordBatch):  # type: ignore[misc]
    def __init__(self, batch: Any, fetch_offset: int) -> None:
        if batch.magic != _BATCH_FORMAT_VERSION:
            raise UnsupportedForMessageFormatError(f"message format {batch.magic} is not supported")
        super().__init__(batch._buffer)
        self._first_unread_offset = max(self.base_offset, fetch_offset)

    def __iter__(self) -> Iterator[Any]:
        yield DefaultRecord(
            self.size_in_bytes,
            self._first_unread_offset,
            self.max_timestamp,
            self.timestamp_type,
            key=None,
            value=bytes(self._buffer),
            headers=[],
        )


class _UndecodedPartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """The base class still verifies checksums, and drops control batches and aborted ones."""

    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Any:
        batches = (_UndecodedBatch(batch, self.fetch_offset) for batch in records)
        source = SimpleNamespace(next_batch=partial(next, batches, None))
        return super()._unpack_records(partition, source, *deserializers)
