"""The Kafka clients against real brokers."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource
from prometheus_client import REGISTRY
from tools.stack.processes import wait_until

from voxskim.errors import UsageError
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import consume_topics
from voxskim.infra.kafka.topic_configs import check_timestamp_type, reconcile_topics


def test_consumer_recovers_from_connection_reset_before_tls_handshake(harness, monkeypatch):
    def raise_reset_once(*_, **__):
        monkeypatch.undo()
        raise ConnectionResetError

    partition = TopicPartition(harness.upstream_topic, 0)
    original_wrap_socket = ssl.SSLContext.wrap_socket
    with closing(harness.bus.create_consumer(None)) as consumer:
        monkeypatch.setattr(ssl.SSLContext, "wrap_socket", raise_reset_once)
        consumer.assign([partition])
        wait_until(
            lambda: ssl.SSLContext.wrap_socket is original_wrap_socket,
            "a connection",
            poll_interval_seconds=0.01,
        )
        assert consumer.beginning_offsets([partition], 60_000) == {partition: 0}


def test_missing_topic_is_not_auto_created(harness):
    with closing(harness.bus.create_consumer(None)) as consumer:
        consumer.assign([TopicPartition("missing", 0)])
        consumer.poll(1000)
    with pytest.raises(LookupError, match="cluster init"):
        harness.bus.check_topics_exist(["missing"])


def test_group_without_members_has_no_assignments(harness):
    assert harness.bus.get_partition_assignments(["nobody"]) == {"nobody": []}


def test_rebalance_that_outlasts_a_poll_is_finished(harness):
    bus, topic = harness.bus, "growing"

    def poll_until(timeout_ms, condition, description):
        wait_until(lambda: consumer.poll(timeout_ms) or condition(), description, 60)

    with bus.admin.use() as admin:
        admin.create_topics([topic], wait_for_metadata=True)
        with closing(bus.create_consumer(topic, metadata_max_age_ms=200)) as consumer:
            consumer.subscribe([topic])
            poll_until(1000, consumer.assignment, "the first assignment")
            admin.create_partitions({topic: 2})
            poll_until(0, lambda: consumer._coordinator.rejoining, "the rebalance to start")
            wait_until(lambda: consumer._coordinator._join_task.is_done, "the rebalance to end")
            poll_until(1000, lambda: len(consumer.assignment()) == 2, "the second assignment")


def create_spare_bus(stack, prefix, **overrides):
    overrides = {"kafka_prefix": prefix, "kafka_partitions": 1, **overrides}
    return closing(KafkaBus(stack.settings.model_copy(update=overrides)))


def test_changed_settings_apply_to_existing_topics(stack):
    def describe_upstream_topic(bus):
        topic = bus.topics.get_upstream_topic("recorder")
        with bus.admin.use() as admin:
            partitions = admin.describe_topics([topic])[0]["partitions"]
            configs = admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
        return len(partitions), configs.get("retention.ms", {}).get("value")

    with create_spare_bus(stack, "spare") as bus:
        assert "spare.dead-letters" in reconcile_topics(bus, []).changed_topics
        wait_until(lambda: describe_upstream_topic(bus) == (1, "86400000"), "the topic")
    with create_spare_bus(stack, "spare", kafka_partitions=2, upstream_retention_hours=1) as bus:
        changes = reconcile_topics(bus, [])
        assert changes.changed_topics >= {"spare.results", "spare.upstream.recorder"}
        assert changes.errors_by_topic == {}
        wait_until(lambda: describe_upstream_topic(bus) == (2, "3600000"), "the changes")


def test_topic_with_sender_timestamps_fails_the_check(harness):
    with harness.bus.admin.use() as admin:
        admin.create_topics(["manual"], wait_for_metadata=True)
    with pytest.raises(UsageError, match=r"of manual is .* and must be LogAppendTime"):
        check_timestamp_type(harness.bus, ["manual"])


def test_offsets_deleted_unread_are_counted_once(harness):
    bus, topic, handled_values = harness.bus, "expiring", []
    with bus.admin.use() as admin:
        admin.create_topics([topic], wait_for_metadata=True)

    def handle_message(message):
        handled_values.append(message.value)

    def get_skipped_count():
        return REGISTRY.get_sample_value("voxskim_skipped_offsets_total", {"topic": topic})

    def publish_and_delete(values, first_kept_offset):
        for value in values:
            bus.publish(topic, value, partition=0)
        with bus.admin.use() as admin:
            admin.delete_records({TopicPartition(topic, 0): first_kept_offset})

    def consume_until(condition):
        stop_event = threading.Event()
        with ThreadPoolExecutor(1) as executor:
            executor.submit(consume_topics, bus, topic, [topic], handle_message, stop_event)
            try:
                wait_until(condition, "the consumer")
            finally:
                stop_event.set()

    publish_and_delete([b"0", b"1", b"2"], first_kept_offset=2)
    consume_until(lambda: handled_values)
    assert get_skipped_count() == 2
    publish_and_delete([b"3", b"4", b"5"], first_kept_offset=6)
    consume_until(lambda: get_skipped_count() > 2)  # with no later message
    publish_and_delete([b"6"], first_kept_offset=6)
    consume_until(lambda: len(handled_values) > 1)
    assert (handled_values, get_skipped_count()) == ([b"2", b"6"], 5)
