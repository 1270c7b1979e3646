"""A job consumer with mock Kafka and catalog, and a thread in place of its child process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from voxskim import v1
from voxskim.cluster import child_process, job_consumer
from voxskim.errors import ModelsUnavailableError
from voxskim.infra.kafka.records import KafkaMessage
from voxskim.infra.kafka.topics import TopicNames
from voxskim.infra.settings import Settings

JOB = v1.Job(id=1, case_uid="u", engine={"name": "neural"}, analyze={"audio_key": "audio"})
SUCCESS = v1.JobResult(job=JOB)
MISSING_MODELS = ModelsUnavailableError("no models")


@pytest.fixture
def bus():
    return Mock(topics=TopicNames("voxskim"), settings=Settings())


@pytest.fixture
def run_job(monkeypatch):
    mock = Mock(return_value=SUCCESS)
    monkeypatch.setattr(child_process, "run_job", mock)
    monkeypatch.setattr(child_process, "_initialize_process", lambda service: (None, None))
    monkeypatch.setattr(job_consumer, "WorkerPool", lambda count, nice: ThreadPoolExecutor(count))
    return mock


def create_consumer(bus, long_running=False, busy_topics=None):
    catalog = Mock()
    catalog.ClaimJob.return_value = v1.ClaimJobResponse(granted=True, lease_seconds=60)
    return job_consumer.JobConsumer(
        "features", long_running, bus, catalog, threading.Event(), busy_topics or set()
    )


def deliver_job(consumer, bus):
    """Return the result that `consumer` publishes."""
    bus.publish.reset_mock()
    consumer._handle_message(KafkaMessage("jobs", 0, 0, JOB.SerializeToString(), 0))
    bus.publish.assert_called_once()
    return v1.JobResult.FromString(bus.publish.call_args.args[1])


def test_missing_models_are_retried_within_one_attempt(bus, run_job):
    run_job.side_effect = [MISSING_MODELS, MISSING_MODELS, SUCCESS]
    assert deliver_job(create_consumer(bus), bus) == SUCCESS


def test_models_timeout_applies_once_until_job_succeeds(bus, run_job, monkeypatch):
    consumer = create_consumer(bus)
    run_job.side_effect = [MISSING_MODELS, MISSING_MODELS, SUCCESS, MISSING_MODELS, SUCCESS]
    expected_failure = v1.Failure(message="no models", retryable=True)
    monkeypatch.setattr(job_consumer, "_MODELS_TIMEOUT_SECONDS", 0)
    assert deliver_job(consumer, bus).failure == expected_failure
    monkeypatch.setattr(job_consumer, "_MODELS_TIMEOUT_SECONDS", 3600)
    assert deliver_job(consumer, bus).failure == expected_failure
    assert deliver_job(consumer, bus) == SUCCESS
    assert deliver_job(consumer, bus) == SUCCESS


@pytest.mark.parametrize(
    ("long_running", "other_topics", "expected_core_count"),
    [(False, set(), 1), (True, set(), 4), (True, {"voxskim.jobs.features"}, 3)],
)
def test_only_long_job_gets_spare_cores(
    bus, run_job, monkeypatch, long_running, other_topics, expected_core_count
):
    monkeypatch.setattr(job_consumer, "count_usable_cores", lambda: 4)
    consumer = create_consumer(bus, long_running, set(other_topics))
    for _ in range(2):
        deliver_job(consumer, bus)
        assert run_job.call_args.args[-1] == expected_core_count
