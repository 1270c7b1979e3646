"""Recovery from killed processes, duplicate or reordered messages, and unprocessable jobs."""

import io
import itertools
import json
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from minio.sse import SseCustomerKey
from tests.builders import load_sample_audio, make_silence, write_audio
from tests.case_helpers import (
    build_recording_event,
    create_case,
    enroll_speakers,
    get_recordings_by_external_id,
)
from tests.integration.stack.harness import (
    ALL_SERVICES,
    CALL_PATHS,
    SPEAKER_DIRECTORIES,
    build_distinct_event,
    summarize_labels,
)
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.catalog.db.tables import JobState
from voxskim.client import connect, read_clip
from voxskim.client.errors import WrongStateError
from voxskim.infra.kafka.consumer import read_partition
from voxskim.infra.kafka.dead_letters import list_pending_dead_letters
from voxskim.sample import SAMPLE
from voxskim.workers.registry import WORKER_SERVICES

CALLS_PER_ROUND = 2


def is_ready(stack, service):
    return stack.fetch_probe(service, "/readyz") is not None


def replay_topics(harness):
    """Republish every event, job and result, in reverse order."""
    topics = harness.bus.topics
    for topic in (
        harness.upstream_topic,
        topics.results,
        *(topics.get_job_topic(name, False) for name in WORKER_SERVICES),
    ):
        for partition in range(harness.stack.settings.kafka_partitions):
            for message in reversed(list(read_partition(harness.bus, topic, partition))):
                send_options = {"partition": partition, "timestamp_ms": message.timestamp_ms}
                harness.bus.publish(topic, message.value, **send_options)


class Workload:
    """Sends duplicated and reordered events to `case`, and others to a case that gets erased."""

    def __init__(self, harness):
        self.harness, self.client, self.recording_count = harness, harness.client, 0
        self.case, self.erased_case = (
            create_case(self.client, name) for name in ("failures", "erased")
        )
        enroll_speakers(self.client, self.case, *SPEAKER_DIRECTORIES)
        enroll_speakers(self.client, self.erased_case, SPEAKER_DIRECTORIES[0])
        self.client.wait(self.case.name, timeout=300)
        self._call_paths = itertools.cycle(CALL_PATHS)

    def start_round(self, name):
        """Queue work for every stage, and return the first recording once it is admitted."""
        paths = list(itertools.islice(self._call_paths, CALLS_PER_ROUND))
        for path in paths:
            new_event, old_event = (
                build_distinct_event(
                    self.case,
                    f"{name}/{path.name}",
                    path,
                    metadata={"file": path.name, "tags": [tag]},
                    metadata_version=version,
                )
                for version, tag in ((2, "new"), (1, "old"))
            )
            self.harness.publish_events(new_event, old_event, new_event)
        self.recording_count += len(paths)
        self.harness.publish_events(build_distinct_event(self.erased_case, name))
        self.client.cases.RetrainCase(v1.RetrainCaseRequest(name=self.case.name))
        first_id = f"{name}/{paths[0].name}"
        return wait_until(lambda: self.get_recordings().get(first_id), f"{first_id}'s admission")

    def get_recordings(self):
        return get_recordings_by_external_id(self.client, self.case)

    def wait_for_recovery(self):
        self.harness.stack.wait_until_ready(*ALL_SERVICES)
        self.client.wait(self.case.name, lambda _: True)  # until this client has reconnected too


def kill_transcription_during_job(workload):
    """Return the recording whose job was claimed."""
    harness, processes = workload.harness, workload.harness.stack.processes
    recording = workload.start_round("transcription")
    for child in processes.find_process("transcription").children():
        child.suspend()
    harness.request_transcript(recording)
    claimed_jobs_query = "SELECT 1 FROM jobs WHERE kind = 'transcribe' AND worker != ''"
    wait_until(lambda: harness.execute_sql(claimed_jobs_query), "the claim")
    processes.stop("transcription", signal.SIGKILL)
    harness.stack.start_components("transcription", wait=False)
    return recording


def kill_each_service_and_server(workload):
    client, stack, erased_case = workload.client, workload.harness.stack, workload.erased_case
    for component in ("features", "training", "scoring", "ingest", "catalog", "minio", "postgres"):
        workload.start_round(component)
        if component == "features":
            client.upload_recording(erased_case.name, CALL_PATHS[1])
            client.cases.EraseCase(v1.EraseCaseRequest(name=erased_case.name))
        stack.processes.stop(component, signal.SIGKILL)
        if component not in ALL_SERVICES:
            wait_until(lambda: not is_ready(stack, "catalog"), "readiness to show the outage")
        # The next round needs only the other components to begin.
        stack.start_components(component, wait=False)
        if component not in ("features", "training"):
            stack.wait_until_ready(component)
            workload.wait_for_recovery()


def kill_one_broker_and_then_all(workload):
    harness, stack = workload.harness, workload.harness.stack
    workload.start_round("coordinator")
    with harness.bus.admin.use() as admin:  # this topic's leader coordinates every group
        (partition,) = admin.describe_topics(["__consumer_offsets"])[0]["partitions"]
    stack.processes.stop(stack.layout.brokers[partition["leader_id"] - 1], signal.SIGKILL)
    external_id = workload.start_round("two-brokers").external_id
    wait_until(
        lambda: workload.get_recordings()[external_id].state == v1.Recording.STATE_LABELLED,
        "a label on two brokers",
    )

    workload.start_round("no-broker")
    for name in stack.layout.brokers:
        stack.processes.stop(name, signal.SIGKILL)
    for service in "catalog", "ingest", "features", "scoring":
        wait_until(
            lambda service=service: (
                '"kafka": false' in (stack.fetch_probe(service, "/readyz") or "")
            ),
            f"{service} to be ready without Kafka",
        )
    query = v1.Query(clip=read_clip(SAMPLE / "probes/core-en.wav"))  # it calls three workers
    request = v1.SearchRecordingsRequest(parent=workload.case.name, query=query)
    assert workload.client.search.SearchRecordings(request).recordings
    stack.start_components(*stack.layout.brokers)
    workload.wait_for_recovery()


@pytest.fixture
def catalog_replica(harness, stack):
    """A second catalog that dispatches jobs and applies results. Its transcription is off."""
    name = stack.start_replica("catalog", 0, VOXSKIM_TRANSCRIPTION_ENABLED="false")
    try:
        harness.wait_for_consumers(harness.bus.topics.results, 2)
        address = f"127.0.0.1:{stack.get_replica_port(0)}"
        with connect(address, stack.issue_token("admin"), ca=stack.settings.tls_ca) as client:
            yield SimpleNamespace(name=name, client=client)
    finally:
        stack.processes.stop(name)


def test_process_kills_and_redelivery_lose_nothing_duplicate_nothing_and_undo_no_erasure(
    harness, stack, expected_labels, catalog_replica
):
    client, workload = harness.client, Workload(harness)
    case, erased_case = workload.case, workload.erased_case
    transcribed_recording = kill_transcription_during_job(workload)
    request = v1.TranscribeRecordingsRequest(parent=case.name, names=[transcribed_recording.name])
    with pytest.raises(WrongStateError, match="not enabled"):
        catalog_replica.client.transcripts.TranscribeRecordings(request)
    kill_each_service_and_server(workload)
    workload.start_round("replica")
    stack.processes.stop(catalog_replica.name, signal.SIGKILL)
    kill_one_broker_and_then_all(workload)

    assert harness.wait_for_transcript(transcribed_recording)
    recordings_before = harness.wait_for_recordings(case, workload.recording_count)
    replay_topics(harness)
    # Partitions are ordered, so these events are processed after all the replayed ones.
    for target_case in case, erased_case:
        harness.publish_events(
            build_distinct_event(
                target_case, f"last/{CALL_PATHS[0].name}", CALL_PATHS[0], metadata={"tags": ["new"]}
            )
        )
    recordings = harness.wait_for_recordings(case, len(recordings_before) + 1)
    wait_until(
        lambda: harness.read_statuses(erased_case)[-1].external_id.startswith("last"),
        "the rejection",
    )

    assert summarize_labels(recordings) == {
        external_id: expected_labels[external_id.partition("/")[2]] for external_id in recordings
    }
    assert len(recordings) == len(recordings_before) + 1
    assert all(
        recordings[external_id] == recording for external_id, recording in recordings_before.items()
    )
    assert {tuple(recording.metadata.tags) for recording in recordings.values()} == {("new",)}
    assert wait_until(lambda: harness.get_deletable_ids(case) == set(recordings), "all statuses")
    verification = client.oversight.VerifyAuditTrail(v1.VerifyAuditTrailRequest(parent=case.name))
    assert verification.intact
    assert harness.read_statuses(erased_case)[-1].code == v1.RecordingStatus.CODE_CASE_NOT_FOUND
    wait_until(
        lambda: not list(harness.store.list_keys(f"cases/{erased_case.uid}/")), "the second sweep"
    )


def test_slow_job_runs_once_blocks_no_other_job_and_is_drained(harness, stack, tmp_path):
    case = create_case(harness.client, "slow")
    harness.publish_events(build_recording_event(case, "first"))
    harness.wait_for_recordings(case, 1)
    features_process = stack.processes.find_process("features")
    existing_children = set(features_process.children())
    long_path = write_audio(
        tmp_path / "long.flac", np.hstack([load_sample_audio("calls/call1.wav"), make_silence(600)])
    )
    harness.client.upload_recording(case.name, long_path, external_id="long")
    (worker,) = wait_until(
        lambda: set(features_process.children()) - existing_children,
        "the worker process",
        poll_interval_seconds=0.05,
    )
    wait_until(lambda: "-c" in worker.cmdline(), "the worker to exec", poll_interval_seconds=0.01)
    worker.suspend()
    lease_deadline = time.monotonic() + stack.settings.lease_seconds + 3

    harness.publish_events(build_distinct_event(case, "short"))
    wait_until(
        lambda: len(harness.count_completed_jobs("features", case)) > 1, "the short recording"
    )
    time.sleep(max(lease_deadline - time.monotonic(), 0))
    features_process.terminate()
    wait_until(lambda: not is_ready(stack, "features"), "the drain")
    worker.resume()
    wait_until(lambda: not stack.processes.find_process("features"), "the service to exit")
    assert len(summarize_labels(harness.wait_for_recordings(case, 3))) == 3
    assert list(harness.count_completed_jobs("features", case).values()) == [1] * 3
    assert "stopped" in [line["message"] for line in harness.read_log("features")]
    stack.start_components("features")


@contextmanager
def kill_children_continuously(process):
    """Kill every child of `process` as it starts, from a thread that slow RPCs cannot delay."""

    def kill_children():
        for child in process.children():
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def kill_until_stopped():
        while not stop_event.wait(0.02):
            kill_children()

    stop_event = threading.Event()
    kill_children()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(kill_until_stopped)
        try:
            yield
        finally:
            stop_event.set()


def test_unprocessable_messages_are_dead_lettered_and_block_nothing(harness, stack):
    case, initial_count = (
        create_case(harness.client, "letters"),
        len(list_pending_dead_letters(harness.bus)),
    )
    topics, encrypted_key = harness.bus.topics, f"{case.inbox_prefix}locked"
    for topic in harness.upstream_topic, topics.results, topics.get_job_topic("ingest", False):
        harness.bus.publish(topic, b"\xff Ada Lovelace", "letters")
    customer_key = SseCustomerKey(bytes(32))  # the object is unreadable without this key
    harness.store._client.put_object(
        "voxskim", encrypted_key, io.BytesIO(b"audio"), 5, sse=customer_key
    )
    harness.publish_events(build_recording_event(case, "locked", inbox_key=encrypted_key))
    harness.publish_events(
        build_recording_event(case, "text", SAMPLE / "calls.csv"),
        build_recording_event(case, "good"),
    )
    recordings = harness.wait_for_recordings(case, 2)
    assert recordings["good"].state == v1.Recording.STATE_LABELLED
    status = harness.read_statuses(case)[0]
    assert "cannot be read" in status.message
    assert status.retry

    def skip_backoff(_):
        harness.execute_sql("UPDATE jobs SET due_at = 0 WHERE state = %s", int(JobState.WAITING))
        time.sleep(0.2)

    with kill_children_continuously(stack.processes.find_process("ingest")):
        harness.client.upload_recording(case.name, CALL_PATHS[0], external_id="crashing")
        assert harness.client.wait(case.name, timeout=300, sleep=skip_backoff).failed_count == 2
    reason_patterns = ["RecordingEvent", "worker process ended", "not a JobResult", "not a Job$"]
    reason_patterns += ["inbox object cannot be read"]

    def find_dead_letter_numbers(reason_patterns):
        new_letters = list_pending_dead_letters(harness.bus)[initial_count:]
        numbers_by_reason = [
            [
                str(letter.offset)
                for letter in new_letters
                if re.search(pattern, letter.content.reason)
            ]
            for pattern in reason_patterns
        ]
        return all(numbers_by_reason) and numbers_by_reason

    replayed = [
        numbers[0]
        for numbers in wait_until(
            lambda: find_dead_letter_numbers(reason_patterns), "dead letters"
        )[:2]
    ]
    listed = json.loads(stack.run_cli("cluster", "dead-letters", "list", "--json"))
    assert {str(letter["number"]) for letter in listed} >= set(replayed)
    assert recordings["text"].state == v1.Recording.STATE_FAILED
    assert recordings["text"].reason not in [letter["reason"] for letter in listed]
    assert not any(
        b"Ada" in letter.value for letter in read_partition(harness.bus, topics.dead_letters, 0)
    )
    assert stack.run_cli("cluster", "dead-letters", "replay", *replayed).count(": replayed") == 2
    assert harness.wait_for_recordings(case, 3)["crashing"].state == v1.Recording.STATE_LABELLED
    (new_numbers,) = wait_until(
        lambda: find_dead_letter_numbers(reason_patterns[:1]), "the event to be dead-lettered again"
    )
    assert replayed[0] not in new_numbers
