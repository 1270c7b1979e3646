"""Consuming Kafka topics at least once."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from itertools import chain, zip_longest
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, RebalanceInProgressError

from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.records import KafkaMessage, decode_batch
from voxskim.infra.kafka.topics import TopicNames
from voxskim.infra.observability.metrics import CONSUMER_LAG, SKIPPED_OFFSETS
from voxskim.infra.retry import ServiceStoppedError, retry_with_backoff

# Fetches are small, so that one busy partition does not starve the others.
_FETCH_OPTIONS = {"max_partition_fetch_bytes": 16 << 10, "fetch_max_wait_ms": 2000}
_POLL_INTERVAL_SECONDS = 2
_REQUEST_TIMEOUT_MS = 10_000
_log = logging.getLogger(__name__)


def read_partition(
    bus: KafkaBus, topic: str, partition: int, start_offset: int = 0
) -> Iterator[KafkaMessage]:
    """Yield the messages from `start_offset` to the current end, outside any consumer group."""
    topic_partition = TopicPartition(topic, partition)
    with closing(bus.create_consumer(None)) as consumer:
        consumer.assign([topic_partition])
        end_offset = consumer.end_offsets([topic_partition])[topic_partition]
        first_offset = consumer.beginning_offsets([topic_partition])[topic_partition]
        consumer.seek(topic_partition, max(start_offset, first_offset))
        while consumer.position(topic_partition) < end_offset:
            for batch in consumer.poll(1000).get(topic_partition, ()):
                yield from decode_batch(batch, bus.topics.get_max_message_bytes(topic))


def consume_topics(
    bus: KafkaBus,
    group: str,
    topics: Sequence[str],
    handler: Callable[[KafkaMessage], None],
    stop_event: threading.Event,
) -> None:
    """Call `handler` on one message at a time, until `stop_event` is set.

    The offset is committed after `handler` returns. If it raises, the message is redelivered.
    """

    def run_session() -> None:
        consumer = bus.create_consumer(group, **_FETCH_OPTIONS)
        try:
            consumer.subscribe(topics)
            next_offsets: dict[Any, int] = {}
            with ThreadPoolExecutor(1) as executor:
                while not stop_event.is_set():
                    batches = consumer.poll(1000)
                    last_poll_time = time.monotonic()
                    _record_skipped_offsets(consumer, batches, next_offsets)
                    for partition, message in _iterate_messages(consumer, batches, bus.topics):
                        if stop_event.is_set():
                            break
                        future = executor.submit(handler, message)
                        last_poll_time = _poll_until_done(consumer, future, last_poll_time)
                        next_offsets[partition] = message.offset + 1
                        _commit_offset(consumer, partition, message.offset + 1)
                    _record_lag(consumer, topics)
        finally:
            consumer.close(autocommit=False, timeout_ms=5000)

    for topic in topics:
        SKIPPED_OFFSETS.labels(topic)
    with suppress(ServiceStoppedError):
        retry_with_backoff(run_session, stop_event)


def _iterate_messages(
    consumer: Any, batches: Mapping[Any, Sequence[Any]], topics: TopicNames
) -> Iterator[tuple[Any, KafkaMessage]]:
    """Yield the messages of one batch of each partition in turn, with their partition.

    Those of a revoked partition are left to its next consumer, even if that is this one.
    """
    assigned_partitions = set(batches)
    for batch in filter(None, chain.from_iterable(zip_longest(*batches.values()))):
        partition = TopicPartition(batch.topic, batch.partition)
        for message in decode_batch(batch, topics.get_max_message_bytes(batch.topic)):
            assigned_partitions &= consumer.assignment()
            if partition not in assigned_partitions:
                break
            yield partition, message


def _record_skipped_offsets(
    consumer: Any, batches: Mapping[Any, Sequence[Any]], next_offsets: dict[Any, int]
) -> None:
    """Count the offsets that retention deleted unread, which the client skips without an error.

    The brokers are queried only for a partition that is not at its entry in `next_offsets`.
    """
    for partition in filter(consumer.highwater, consumer.assignment()):
        fetched = batches.get(partition)
        offset = fetched[0].offset if fetched else consumer.position(partition, 0)
        if offset is None or offset == next_offsets.get(partition):
            continue
        next_offsets[partition] = offset
        committed_offset = consumer.committed(partition, timeout_ms=_REQUEST_TIMEOUT_MS) or 0
        if offset <= committed_offset:
            continue
        # Transactions leave gaps too, but only retention moves the partition's first offset.
        first_offset = consumer.beginning_offsets([partition], _REQUEST_TIMEOUT_MS)[partition]
        if (skipped_count := min(offset, first_offset) - committed_offset) > 0:
            SKIPPED_OFFSETS.labels(partition.topic).inc(skipped_count)
            message = "Kafka deleted %d unread offsets of %s partition %d, from offset %d"
            _log.error(message, skipped_count, *partition, committed_offset)
        _commit_offset(consumer, partition, offset)


def _poll_until_done(consumer: Any, future: Future[None], last_poll_time: float) -> float:
    """Wait for `future`, polling to keep the group membership. Return the time of the last poll.

    There is no pause between polls: the client discards a rebalance that completes between two
    polls, and starts another.
    """
    wait([future], max(last_poll_time + _POLL_INTERVAL_SECONDS - time.monotonic(), 0))
    while not future.done():
        consumer.pause(*consumer.assignment())
        # A rebalance during this poll can assign partitions that are not paused.
        for partition, records in consumer.poll(200).items():
            consumer.seek(partition, records[0].offset)
        last_poll_time = time.monotonic()
    consumer.resume(*consumer.paused())
    future.result()
    return last_poll_time


def _commit_offset(consumer: Any, partition: Any, offset: int) -> None:
    if partition in consumer.assignment():
        with suppress(CommitFailedError, RebalanceInProgressError):
            consumer.commit(
                {partition: OffsetAndMetadata(offset, "", -1)}, timeout_ms=_REQUEST_TIMEOUT_MS
            )


def _record_lag(consumer: Any, topics: Sequence[str]) -> None:
    lag = dict.fromkeys(topics, 0)
    for partition in consumer.assignment():
        if end_offset := consumer.highwater(partition):
            lag[partition.topic] += max(end_offset - (consumer.position(partition, 0) or 0), 0)
    for topic, message_count in lag.items():
        CONSUMER_LAG.labels(topic).set(message_count)
