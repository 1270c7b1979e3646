"""The partitions and settings that each topic must have, and applying them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import TopicAlreadyExistsError

from voxskim.errors import UsageError
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.topics import MAX_MESSAGE_BYTES

_HOUR_MS = 3_600_000
# By default retention follows the sender's timestamp, so a back-dated event is deleted unread.
_TIMESTAMP_TYPE_KEY, _TIMESTAMP_TYPE = "message.timestamp.type", "LogAppendTime"


@dataclass(frozen=True)
class TopicChanges:
    changed_topics: set[str]
    errors_by_topic: dict[str, str]  # the existing topics whose settings the brokers did not change


@dataclass(frozen=True)
class _TopicPlan:
    partition_count: int
    configs: Mapping[str, str]


def reconcile_topics(bus: KafkaBus, worker_services: Iterable[str]) -> TopicChanges:
    """Create the missing topics, add missing partitions, and correct settings that differ."""
    plans = _plan_topics(bus, worker_services)
    with bus.admin.use() as admin:
        counts = {topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics()}
        new_topics = {
            name: {
                "num_partitions": plan.partition_count,
                "replication_factor": bus.settings.kafka_replication or -1,
                "configs": plan.configs,
            }
            for name, plan in plans.items()
            if name not in counts
        }
        if new_topics:
            with suppress(TopicAlreadyExistsError):
                admin.create_topics(new_topics)
        existing = {name: plan for name, plan in plans.items() if name in counts}
        increased_counts = {
            name: plan.partition_count
            for name, plan in existing.items()
            if counts[name] < plan.partition_count
        }
        if increased_counts:
            admin.create_partitions(increased_counts)
        outdated = [
            ConfigResource("topic", name, existing[name].configs)
            for name, configs in _describe_configs(admin, existing).items()
            if not existing[name].configs.items() <= configs.items()
        ]
        results = admin.alter_configs(outdated, raise_on_unknown=False).get("topic", {})
    errors = {name: result for name, result in results.items() if result != "OK"}
    return TopicChanges({*new_topics, *increased_counts, *results.keys() - errors}, errors)


def check_timestamp_type(bus: KafkaBus, topics: Iterable[str]) -> None:
    with bus.admin.use() as admin:
        configs_by_topic = _describe_configs(admin, topics)
    for topic, configs in configs_by_topic.items():
        if (actual := configs.get(_TIMESTAMP_TYPE_KEY)) != _TIMESTAMP_TYPE:
            raise UsageError(
                f"{_TIMESTAMP_TYPE_KEY} of {topic} is {actual or 'not readable'} and must be"
                f" {_TIMESTAMP_TYPE}: allow DescribeConfigs and AlterConfigs on the topic, and run"
                " `voxskim cluster init`"
            )


def _describe_configs(admin: Any, topics: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return each topic's settings. They are empty if an ACL denies the request."""
    resources = [ConfigResource("topic", name) for name in topics]
    described = admin.describe_configs(resources, config_filter="all").get("topic", {})
    return {
        name: {key: config["value"] for key, config in configs.items()}
        for name, configs in described.items()
    }


def _plan_topics(bus: KafkaBus, worker_services: Iterable[str]) -> dict[str, _TopicPlan]:
    settings, topics = bus.settings, bus.topics
    partitioned_topics = [topics.results, *topics.list_job_topics(worker_services)]
    plans = dict.fromkeys(partitioned_topics, _plan_topic(settings.kafka_partitions, 24))
    plans[topics.dead_letters] = _plan_topic(1, 30 * 24)
    for sender in settings.upstream_senders:
        plans[topics.get_upstream_topic(sender)] = _plan_topic(
            settings.kafka_partitions, settings.upstream_retention_hours, max_message_bytes=None
        )
        plans[topics.get_status_topic(sender)] = _plan_topic(1, 7 * 24)
    return plans


def _plan_topic(
    partition_count: int, retention_hours: float, max_message_bytes: int | None = MAX_MESSAGE_BYTES
) -> _TopicPlan:
    """If `max_message_bytes` is None, the broker's default applies."""
    retention_ms = int(retention_hours * _HOUR_MS)
    configs = {
        _TIMESTAMP_TYPE_KEY: _TIMESTAMP_TYPE,
        "retention.ms": retention_ms,
        # Kafka deletes whole segments, so segments must roll well within the retention time.
        "segment.ms": retention_ms // 4,
        "max.message.bytes": max_message_bytes,
    }
    return _TopicPlan(partition_count, {key: str(value) for key, value in configs.items() if value})
