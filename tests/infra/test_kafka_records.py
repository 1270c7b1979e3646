"""Decoding record batches that expand to far more than their compressed size."""

import tracemalloc
from types import SimpleNamespace

import pytest
from kafka.record import MemoryRecordsBuilder

from voxskim.infra.kafka.records import decode_batch

MAX_MESSAGE_BYTES = 1 << 16
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def build_batch(codec, values, first_unread_offset=0, key=b"key"):
    builder = MemoryRecordsBuilder(2, CODECS[codec], 1 << 30)
    for index, value in enumerate(values):
        builder.append(1000 + index, key, value, [("header", b"value")])
    builder.close()
    content = bytes(builder.buffer())
    return SimpleNamespace(topic="topic", partition=3, offset=first_unread_offset, value=content)


@pytest.mark.parametrize("codec", CODECS)
def test_oversized_message_is_truncated_and_its_neighbors_are_intact(codec):
    batch = build_batch(codec, [b"read", b"before", b"x" * (1 << 20), None, b"after"], 1)
    before, oversized, empty, after = decode_batch(batch, MAX_MESSAGE_BYTES)
    assert [
        (message.offset, message.timestamp_ms, message.value, message.decoding_error)
        for message in (before, empty, after)
    ] == [(1, 1001, b"before", ""), (3, 1003, b"", ""), (4, 1004, b"after", "")]
    assert oversized.decoding_error == "it has 1,048,601 bytes, and the limit is 65,536"
    assert MAX_MESSAGE_BYTES - 20 < oversized.value.count(b"x") < MAX_MESSAGE_BYTES


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])  # snappy has no such ratio
@pytest.mark.parametrize("message_count", [1, 400])
def test_memory_does_not_grow_with_decompressed_size(codec, message_count):
    total_bytes = 20_000_000
    batch = build_batch(codec, [*[bytes(total_bytes // message_count)] * message_count, b"last"])
    tracemalloc.start()
    try:
        sizes = [len(message.value) for message in decode_batch(batch, MAX_MESSAGE_BYTES)]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(sizes), sizes[-1]) == (message_count + 1, len(b"last"))
    assert peak_bytes < total_bytes / 8


def test_oversized_key_makes_message_invalid():
    (message,) = decode_batch(build_batch("zstd", [b"a"], key=bytes(1 << 20)), MAX_MESSAGE_BYTES)
    assert message.value == b""
    assert "the limit is" in message.decoding_error


@pytest.mark.parametrize("codec", CODECS)
def test_corrupt_batch_gives_error_for_each_offset(codec):
    batch = build_batch(codec, [b"a" * 1000] * 3)
    header_size = 61
    batch.value = batch.value[:header_size] + b"\xff" * 40
    assert [
        (message.offset, message.decoding_error)
        for message in decode_batch(batch, MAX_MESSAGE_BYTES)
    ] == [(offset, "its batch cannot be decoded") for offset in range(3)]
