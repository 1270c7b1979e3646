"""Kafka clients against mock brokers. tests/integration/stack has the tests on a real broker."""

import math
import socket
import threading
from concurrent.futures import Future
from unittest.mock import MagicMock, Mock

import pytest
from kafka.errors import KafkaConnectionError, KafkaError, RequestTimedOutError
from tests.infra.test_kafka_records import build_batch

from voxskim.infra.kafka import bus, connections, consumer
from voxskim.infra.kafka.topics import TopicNames
from voxskim.infra.settings import Settings


def test_handshake_timeout_raises_and_leaks_no_thread(monkeypatch):
    monkeypatch.setattr(bus, "_REQUEST_TIMEOUT_MS", 300)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_broker:
        address = f"127.0.0.1:{unresponsive_broker.getsockname()[1]}"
        with pytest.raises(KafkaError, match=r"no connection to .* Timed out"):
            bus.KafkaBus(Settings(kafka_brokers=address, kafka_protocol="SSL")).check_topics_exist(
                []
            )
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("kafka")]


def test_timeout_does_not_replace_earlier_connection_error():
    manager, rejection = Mock(_connection_error=None), KafkaConnectionError("socket disconnected")
    timeout = RequestTimedOutError("Request timed out after 164 ms")
    for error in timeout, rejection, timeout:
        connections._ConnectionManager._record_connection_error(manager, error)
    assert manager._connection_error is rejection


def test_group_with_moved_coordinator_is_not_reported_empty(monkeypatch):
    member = {"member_assignment": {"assigned_partitions": [{"partitions": [0, 1]}]}}
    groups = [
        {"error": "[Error 16] NotCoordinatorError", "group_state": "", "members": []},
        {"error": None, "group_state": "Stable", "members": [member]},
    ]
    admins = [Mock(**{"describe_groups.return_value": {"jobs": group}}) for group in groups]
    monkeypatch.setattr(bus, "KafkaAdminClient", Mock(side_effect=admins))
    kafka_bus = bus.KafkaBus(Settings(kafka_brokers="127.0.0.1:1"))
    with pytest.raises(KafkaError, match="NotCoordinator"):
        kafka_bus.get_partition_assignments(["jobs"])
    assert kafka_bus.get_partition_assignments(["jobs"]) == {"jobs": [[0, 1]]}


def test_consumer_polls_continuously_during_slow_handler(monkeypatch):
    monkeypatch.setattr(consumer, "_POLL_INTERVAL_SECONDS", 3600)
    future, client = Future(), MagicMock()
    client.poll.side_effect = lambda _: (
        (client.poll.call_count == 3 and future.set_result(None)) or {}
    )
    consumer._poll_until_done(client, future, -math.inf)
    assert client.poll.call_count == 3


def test_revoked_partition_is_not_resumed_after_a_gap():
    partition = ("topic", 3)
    client = Mock(**{"assignment.side_effect": [{partition}, set(), {partition}]})
    batches = {partition: [build_batch("none", [b"a", b"b"]), build_batch("none", [b"c"])]}
    messages = consumer._iterate_messages(client, batches, TopicNames("voxskim"))
    assert [message.value for _, message in messages] == [b"a"]
