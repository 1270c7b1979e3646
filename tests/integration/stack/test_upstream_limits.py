"""Compressed and back-dated upstream events, on real brokers."""

import re
import time
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaProducer
from tests.case_helpers import build_recording_event, create_case, get_recordings_by_external_id
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.infra.kafka.bus import build_client_options
from voxskim.sample import SAMPLE

Status = v1.RecordingStatus
DAY_MS = 86_400_000
# Each compresses to under 1 MiB. Decompressed whole, an event takes four times its size in memory.
CONTENT_BYTES_BY_CODEC = {"gzip": 50 << 20, "snappy": 18 << 20, "lz4": 100 << 20, "zstd": 100 << 20}


def read_peak_memory_bytes(process):
    status_text = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status_text)[1]) << 10


def create_producer(stack, codec):
    options = {"compression_type": codec, "max_request_size": 1 << 30}
    return closing(KafkaProducer(**build_client_options(stack.settings), **options))


def test_event_that_decompresses_past_limit_is_invalid_and_blocks_nothing(harness, stack):
    case, ingest_process = (
        create_case(harness.client, "zeros"),
        stack.processes.find_process("ingest"),
    )
    initial_peak_bytes = read_peak_memory_bytes(ingest_process)
    for codec, content_bytes in CONTENT_BYTES_BY_CODEC.items():
        with create_producer(stack, codec) as producer:
            for external_id, size in (f"{codec}/large", content_bytes), (f"{codec}/small", 5000):
                event = build_recording_event(
                    case, external_id, content=codec.encode() + bytes(size)
                )
                producer.send(harness.upstream_topic, event.SerializeToString(), b"zeros").get(120)
    wait_until(lambda: len(harness.read_statuses(case)) >= 8, "the statuses")
    statuses = {status.external_id: status for status in harness.read_statuses(case)}
    for codec in CONTENT_BYTES_BY_CODEC:
        rejection = statuses[f"{codec}/large"]
        assert rejection.code == Status.CODE_INVALID
        assert "the limit is 1,048,576" in rejection.message
        assert not rejection.retry and not rejection.may_delete
        assert statuses[f"{codec}/small"].may_delete
    assert read_peak_memory_bytes(ingest_process) - initial_peak_bytes < 100 << 20


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_back_dated_event_is_retained_by_broker_time_and_versioned_by_its_own(
    harness, stack, codec
):
    case, now_ms = create_case(harness.client, f"backfill-{codec}".lower()), int(time.time() * 1000)
    with create_producer(stack, codec) as producer:
        for tag, age_days in ("newer", 3), ("older", 4):
            metadata = {"file": "core-en.wav", "tags": [tag]}
            event = build_recording_event(
                case, "a", SAMPLE / "probes/core-en.wav", metadata=metadata
            )
            sent = producer.send(
                harness.upstream_topic,
                event.SerializeToString(),
                b"backfill",
                timestamp_ms=now_ms - age_days * DAY_MS,
            )
            assert sent.get(60).timestamp >= now_ms  # retention starts at this time
    wait_until(lambda: len(harness.read_statuses(case)) >= 2, "the statuses")
    assert get_recordings_by_external_id(harness.client, case)["a"].metadata.tags == ["newer"]
