"""The jobs and the dead letters that the catalog publishes."""

import io
import threading
from unittest.mock import Mock

import pytest
from tests.case_helpers import create_case

from voxskim import v1
from voxskim.catalog.db.tables import jobs
from voxskim.catalog.relay import KafkaRelay
from voxskim.client import Client
from voxskim.infra.kafka.records import KafkaMessage
from voxskim.infra.kafka.topics import TopicNames
from voxskim.local.embedded import embedded


@pytest.mark.parametrize(("seconds", "expected_partitions"), [(60, [0, 2, 0, 2]), (500, [0, 2])])
def test_consumer_gets_second_job_only_if_first_is_brief(tmp_path, seconds, expected_partitions):
    bus = Mock(topics=TopicNames("voxskim"))
    bus.get_partition_assignments.return_value = {"voxskim.jobs.ingest": [[0, 1], [2], []]}
    with embedded(tmp_path, work=False) as server:
        client = Client(server.channel)
        case = create_case(client, "backlog")
        for index in range(6):
            client.upload_recording(case.name, io.BytesIO(b"audio"), external_id=str(index))
        with server.catalog.resources.database.begin_write() as connection:
            connection.execute(jobs.update().values(seconds=seconds))
        relay = KafkaRelay(server.catalog, bus, threading.Event(), threading.Event())
        relay._refresh_assignments()
        relay._dispatch_jobs()
        relay._dispatch_jobs()
    assert [call.kwargs["partition"] for call in bus.publish.call_args_list] == expected_partitions


@pytest.mark.parametrize(
    ("task", "retryable", "expected_letter_count"),
    [("decode", False, 0), ("decode", True, 1), ("analyze", False, 1)],
)
def test_failed_job_is_dead_lettered_unless_its_file_is_undecodable(
    task, retryable, expected_letter_count
):
    bus, catalog = Mock(topics=TopicNames("voxskim")), Mock()
    catalog.job_queue.services = []
    result = v1.JobResult(job={task: {}}, failure={"retryable": retryable})
    relay = KafkaRelay(catalog, bus, threading.Event(), threading.Event())
    relay._handle_result_message(KafkaMessage("results", 0, 0, result.SerializeToString(), 0))
    assert bus.publish.call_count == expected_letter_count
