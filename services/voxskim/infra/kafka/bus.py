"""Kafka clients: publishing, creating consumers, and describing groups."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from voxskim.infra.kafka.connections import create_network_client, resume_interrupted_rebalances
from voxskim.infra.kafka.records import defer_batch_decoding
from voxskim.infra.kafka.topics import MAX_MESSAGE_BYTES, TopicNames
from voxskim.infra.rpc.addresses import is_loopback
from voxskim.infra.settings import Settings

_REQUEST_TIMEOUT_MS = 10_000


def build_client_options(settings: Settings) -> dict[str, Any]:
    use_tls = settings.kafka_ca or not all(map(is_loopback, settings.kafka_brokers))
    protocol = settings.kafka_protocol or (
        ("SASL_" if settings.kafka_username else "") + ("SSL" if use_tls else "PLAINTEXT")
    )
    options = {
        "bootstrap_servers": settings.kafka_brokers or settings.get_required("kafka_brokers"),
        "client_id": "voxskim",
        "security_protocol": protocol,
        "ssl_cafile": settings.kafka_ca,
        "ssl_certfile": settings.kafka_cert,
        "ssl_keyfile": settings.kafka_key,
        "bootstrap_timeout_ms": _REQUEST_TIMEOUT_MS,
        "request_timeout_ms": _REQUEST_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 2000,
    }
    if protocol.startswith("SASL"):
        options |= {
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.get_required("kafka_username"),
            "sasl_plain_password": settings.get_required("kafka_password"),
        }
    return options


class _SharedClient:
    """A client shared by threads. It is created on first use, and again after a failure.

    An idempotent producer may be unusable after a failure, and an admin client never looks up a
    group's coordinator or the controller a second time.
    """

    def __init__(self, create_client: Callable[[], Any]) -> None:
        self._create_client, self._lock = create_client, threading.Lock()
        self._client: Any = None

    @contextmanager
    def use(self) -> Iterator[Any]:
        with self._lock:
            client = self._client = self._client or self._create_client()
        try:
            yield client
        except Exception:
            if client is self._client:
                self.close()
            raise

    def close(self) -> None:
        client, self._client = self._client, None
        with suppress(KafkaError):  # a producer with unsent messages closes when it is collected
            if isinstance(client, KafkaProducer):
                client.close(timeout=0)
            elif client:
                client.close()


class KafkaBus:
    """Connects at first use, so that a service can start before the brokers do."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topics = TopicNames(settings.kafka_prefix)
        self._options = build_client_options(settings) | {"kafka_client": create_network_client}
        self.admin = _SharedClient(partial(KafkaAdminClient, **self._options))
        self._producer = _SharedClient(
            partial(
                KafkaProducer,
                **self._options,
                metrics_enabled=False,
                max_request_size=MAX_MESSAGE_BYTES,
                max_block_ms=_REQUEST_TIMEOUT_MS,
                delivery_timeout_ms=15_000,
            )
        )

    def publish(self, topic: str, value: bytes, key: str = "", **send_options: int) -> None:
        """Block until the brokers acknowledge. `send_options`: `partition` and `timestamp_ms`."""
        with self._producer.use() as producer:
            producer.send(topic, value, key.encode() or None, **send_options).get(20)

    def create_consumer(self, group: str | None, **options: Any) -> Any:
        """Return a consumer that polls whole batches, for `decode_batch`."""
        session_timeout_ms = int(self.settings.kafka_session_seconds * 1000)
        consumer = KafkaConsumer(
            **self._options,
            group_id=group,
            metrics_enabled=False,
            enable_auto_commit=False,
            isolation_level="read_committed",  # excludes the events of aborted transactions
            auto_offset_reset="earliest",
            session_timeout_ms=session_timeout_ms,
            heartbeat_interval_ms=min(session_timeout_ms // 6, 3000),
            max_poll_interval_ms=int(self.settings.kafka_poll_seconds * 1000),
            # A poll returns a whole fetch: the position is exact only at its end, and the client
            # omits a partition from the next fetch while it buffers its records.
            max_poll_records=1 << 20,
            **options,
        )
        defer_batch_decoding(consumer)
        resume_interrupted_rebalances(consumer)
        return consumer

    def get_partition_assignments(self, topics: Sequence[str]) -> dict[str, list[list[int]]]:
        """Return, for each topic, the partitions of each consumer. Omit rebalancing groups."""
        with self.admin.use() as admin:
            groups = admin.describe_groups(list(topics))
            for topic, group in groups.items():
                if group["error"] and "GroupIdNotFound" not in group["error"]:
                    raise KafkaError(f"the group {topic} cannot be described: {group['error']}")
        return {
            topic: [
                assignment["partitions"]
                for member in group["members"]
                for assignment in member["member_assignment"]["assigned_partitions"]
            ]
            for topic, group in groups.items()
            if group["group_state"] in ("Stable", "Empty", "Dead")
        }

    def check_topics_exist(self, topics: Sequence[str]) -> None:
        """Raise unless the brokers respond and have all of `topics`."""
        with self.admin.use() as admin:
            missing = set(topics) - set(admin.list_topics())
        if missing:
            raise LookupError(f"there is no topic {min(missing)}: run `voxskim cluster init`")

    def close(self) -> None:
        self._producer.close()
        self.admin.close()
