"""Access to a running stack as a user and as an upstream sender."""

import json
import time
from collections import Counter
from pathlib import Path

import psycopg
from tests.case_helpers import (
    build_recording_event,
    get_recordings_by_external_id,
    list_proposed_names,
)
from tests.catalog.harness import read_sample_call
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.client import connect
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import read_partition
from voxskim.infra.storage.s3 import S3Store
from voxskim.sample import SAMPLE
from voxskim.workers.ingest.events import is_json
from voxskim.workers.registry import WORKER_SERVICES

CALL_PATHS = sorted((SAMPLE / "calls").iterdir())
SPEAKER_DIRECTORIES = sorted((SAMPLE / "speakers").iterdir())
ALL_SERVICES = ("catalog", *WORKER_SERVICES)
RELEASED_CLUSTER_DIRECTORY = Path(__file__).parents[2] / "released" / "cluster-1"


class StackHarness:
    def __init__(self, stack, client=None):
        self.stack, settings = stack, stack.settings
        self.bus, self.store = KafkaBus(settings), S3Store(settings)
        self.client = client or connect(
            settings.server, stack.issue_token("admin"), ca=settings.tls_ca
        )
        self.upstream_topic = self.bus.topics.get_upstream_topic("recorder")

    def close(self):
        self.bus.close()

    def publish_events(self, *events):
        for event in events:
            self.bus.publish(self.upstream_topic, event.SerializeToString(), event.case_id)

    def read_statuses(self, case):
        topic = self.bus.topics.get_status_topic("recorder")
        payloads = [record.value for record in read_partition(self.bus, topic, 0)]
        statuses = [
            v1.RecordingStatus.FromString(payload) for payload in payloads if not is_json(payload)
        ]
        return [status for status in statuses if f"cases/{status.case_id}" == case.name]

    def get_deletable_ids(self, case):
        """Return the ids of the recordings whose copies the sender may delete."""
        return {status.external_id for status in self.read_statuses(case) if status.may_delete}

    def wait_for_recordings(self, case, recording_count):
        """Wait until `case` has `recording_count` recordings and is idle, and return them."""
        wait_until(
            lambda: len(get_recordings_by_external_id(self.client, case)) >= recording_count,
            f"{recording_count} recordings",
            poll_interval_seconds=0.5,
        )
        self.client.wait(
            case.name, timeout=600, sleep=lambda seconds: time.sleep(min(seconds, 0.5))
        )
        return get_recordings_by_external_id(self.client, case)

    def request_transcript(self, recording):
        case_name = recording.name.partition("/recordings/")[0]
        request = v1.TranscribeRecordingsRequest(parent=case_name, names=[recording.name])
        self.client.transcripts.TranscribeRecordings(request)

    def wait_for_transcript(self, recording):
        """Return the words of the finished transcript, separated by spaces."""

        def get_finished_transcript():
            request = v1.GetTranscriptRequest(name=recording.name)
            transcript = self.client.transcripts.GetTranscript(request)
            return transcript.state != v1.Transcript.STATE_PENDING and transcript

        transcript = wait_until(
            get_finished_transcript, "the transcript", poll_interval_seconds=0.5
        )
        return " ".join(word.text for segment in transcript.segments for word in segment.words)

    def execute_sql(self, statement, *parameters):
        """Return the number of rows that `statement` selects or changes."""
        with psycopg.connect(self.stack.settings.get_required("database_url")) as connection:
            return connection.execute(statement, parameters).rowcount

    def wait_for_consumers(self, topic, consumer_count):
        wait_until(
            lambda: (
                len(self.bus.get_partition_assignments([topic]).get(topic, ())) == consumer_count
            ),
            f"{consumer_count} consumers of {topic}",
        )

    def read_log(self, process_name):
        """Return a service's JSON log records, skipping the output of gRPC's and Ray's C code."""
        text = self.stack.processes.get_log_path(process_name).read_text()
        lines = text.split("\n")[:-1]  # the last line may be incomplete
        return [json.loads(line) for line in lines if line.startswith("{")]

    def count_completed_jobs(self, process_name, case):
        """Count the jobs of `case` that a process has completed, by recording id."""
        completions = (
            line for line in self.read_log(process_name) if line["message"].startswith("job done")
        )
        return Counter(line.get("recording") for line in completions if line["case"] == case.uid)


def build_distinct_event(case, external_id, path=SAMPLE / "calls/call3.gsm", **fields):
    """Return an event for a sample call, with bytes that differ for each `external_id`."""
    content = read_sample_call(path.name, external_id)
    return build_recording_event(case, external_id, path, content=content, **fields)


def summarize_labels(recordings):
    """Return (proposed names, voice count) by external id. All recordings must be labelled."""
    assert {recording.state for recording in recordings.values()} == {v1.Recording.STATE_LABELLED}
    return {
        external_id: (list_proposed_names(recording), len(recording.voices))
        for external_id, recording in recordings.items()
    }
