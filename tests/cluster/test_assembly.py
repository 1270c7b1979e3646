"""What `serve`, `doctor` and `cluster init` derive from the registry. No server is contacted."""

import time
from unittest.mock import Mock

import pytest

from voxskim.cluster import doctor, initialization, serve
from voxskim.cluster.health_checks import check_topics
from voxskim.errors import UsageError, VoxskimError
from voxskim.infra.kafka.topics import TopicNames
from voxskim.infra.settings import Settings


@pytest.fixture
def settings():
    return Settings(
        kafka_brokers="127.0.0.1:1",
        s3_endpoint="http://127.0.0.1:1",
        s3_access_key="access",
        s3_secret_key="secret",
        service_keys="k" * 32,
        upstream_senders="recorder",
        ray_address="ray://127.0.0.1:1",
        ray_token="k" * 32,
    )


@pytest.mark.parametrize(
    ("service", "extra_checks", "loop_count"),
    [
        ("ingest", [], 3),
        ("features", [], 2),
        ("training", ["ray"], 2),
        ("scoring", [], 2),
        ("transcription", [], 2),
    ],
)
def test_worker_gets_its_health_checks_and_loops(
    settings, monkeypatch, service, extra_checks, loop_count
):
    process = Mock()
    monkeypatch.setattr(serve, "ServiceProcess", lambda *_: process)
    serve.serve_worker(service, settings)
    checks, _, _, loops = process.run.call_args.args
    assert list(checks) == ["kafka", "store", "catalog", "engine", *extra_checks]
    assert len(loops) == loop_count


@pytest.mark.parametrize(
    ("service", "extra_checks"),
    [
        ("catalog", ["database", "sign-in", "ingest", "features", "training", "scoring"]),
        ("features", ["engines", "catalog"]),
        ("training", ["ray", "catalog"]),
        ("scoring", ["catalog"]),
    ],
)
def test_doctor_checks_dependencies_of_service(settings, service, extra_checks):
    checks = doctor._build_cluster_checks(settings, service)
    assert list(checks) == ["service keys", "kafka", "store", "listener", *extra_checks]


def test_topic_check_covers_only_topics_of_service(settings):
    bus = Mock(topics=TopicNames("v"), settings=settings)
    check_topics(bus, ["ingest"])
    assert set(bus.check_topics_exist.call_args.args[0]) == {
        *("v.results", "v.dead-letters", "v.jobs.ingest", "v.jobs.ingest.long"),
        *("v.upstream.recorder", "v.status.recorder"),
    }
    check_topics(bus, ["catalog"])
    assert len(bus.check_topics_exist.call_args.args[0]) == 10


def test_initialization_retries_outage_until_deadline(monkeypatch):
    monkeypatch.setattr(initialization, "_RETRY_INTERVAL_SECONDS", 0)
    now = time.monotonic()
    operation = Mock(side_effect=[OSError("down"), "done", UsageError("unset"), OSError("down")])
    assert initialization._retry_until(now + 60, "Kafka", operation) == "done"
    with pytest.raises(UsageError, match="unset"):
        initialization._retry_until(now + 60, "Kafka", operation)
    with pytest.raises(VoxskimError, match="Kafka cannot be used: down"):
        initialization._retry_until(now, "Kafka", operation)


def test_transcription_is_checked_only_when_enabled(settings):
    assert "transcription" not in doctor._build_cluster_checks(settings, None)
    settings = settings.model_copy(update={"transcription_enabled": True})
    assert "transcription" in doctor._build_cluster_checks(settings, None)
    bus = Mock(topics=TopicNames("v"), settings=settings)
    check_topics(bus, ["catalog"])
    assert "v.jobs.transcription" in bus.check_topics_exist.call_args.args[0]
