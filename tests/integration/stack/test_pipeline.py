"""The pipeline from Kafka events to search results."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from tests.case_helpers import (
    build_recording_event,
    create_case,
    enroll_speakers,
    list_proposed_names,
)
from tests.integration.stack.harness import (
    CALL_PATHS,
    SPEAKER_DIRECTORIES,
    build_distinct_event,
    summarize_labels,
)
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.client import read_clip
from voxskim.evaluation.dataset import load_dataset
from voxskim.infra.kafka.bus import build_client_options
from voxskim.sample import SAMPLE


def group_recordings_by_unknown(recordings):
    """Return the external ids of each unknown's recordings."""
    external_ids_by_unknown = {}
    for external_id, recording in recordings.items():
        for voice in recording.voices:
            if voice.state == v1.Voice.STATE_UNKNOWN:
                external_ids_by_unknown.setdefault(voice.party.name, set()).add(external_id)
    return sorted(map(sorted, external_ids_by_unknown.values()))


@pytest.fixture
def dataset_directory(tmp_path):
    """Three speakers of the benchmark case, and four calls that each have one of them or more."""
    if "VOXSKIM_SHARED" not in os.environ:
        pytest.fail("Set VOXSKIM_SHARED to the directory that contains speech/case.", pytrace=False)
    dataset = load_dataset(Path(os.environ["VOXSKIM_SHARED"], "speech", "case"), probes=None)
    speakers = sorted(dataset.speakers.iterdir())[:3]
    names = {path.name for path in speakers}
    calls = [path for path in sorted(dataset.calls) if names.intersection(dataset.calls[path])]
    for path in [*calls[:4], *speakers]:
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        (tmp_path / path.parent.name / path.name).symlink_to(path)
    return tmp_path


def test_kafka_pipeline_gives_same_labels_as_embedded_mode(
    harness, run_embedded, dataset_directory
):
    case = create_case(harness.client, "same", "neural")
    calls = sorted((dataset_directory / "calls").iterdir())
    enroll_speakers(harness.client, case, *sorted((dataset_directory / "speakers").iterdir()))
    for index, path in enumerate(calls):
        if index % 2 and path.stat().st_size < 900_000:
            harness.publish_events(build_recording_event(case, path.name, path))
        else:
            harness.store.put(key := case.inbox_prefix + path.name, path.read_bytes())
            harness.publish_events(build_recording_event(case, path.name, path, inbox_key=key))
    expected = summarize_labels(run_embedded(dataset_directory, "neural"))
    assert summarize_labels(harness.wait_for_recordings(case, len(calls))) == expected
    assert sum(bool(names) for names, _ in expected.values()) > len(calls) / 2
    assert wait_until(lambda: harness.get_deletable_ids(case) == set(expected), "all statuses")
    assert wait_until(
        lambda: not list(harness.store.list_keys(case.inbox_prefix)), "an empty inbox"
    )


def test_documented_producer_and_clip_search_work_with_neural_engine(harness, stack, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "upstream.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(code.splitlines()) <= 20
    (tmp_path / "kafka.json").write_text(
        json.dumps(build_client_options(stack.settings), default=str)
    )
    case = create_case(harness.client, "manual", "neural")
    enroll_speakers(harness.client, case, *SPEAKER_DIRECTORIES[:2])
    command = [sys.executable, "-c", code, "manual", CALL_PATHS[0]]
    result = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, timeout=300)
    assert result.stdout.split() == ["CODE_ADDED", "True"]
    (recording,) = harness.wait_for_recordings(case, 1).values()
    assert list_proposed_names(recording) == ["core-en", "core-fr"]

    query = v1.Query(clip=read_clip(SAMPLE / "probes/core-fr.wav"))
    request = v1.SearchRecordingsRequest(parent=case.name, query=query)
    assert len(harness.client.search.SearchRecordings(request).recordings) == 1


def test_replicas_share_work_while_a_model_is_replaced(harness, stack, run_embedded):
    services = "catalog", "features", "scoring"
    replicas = [
        stack.start_replica(service, index, wait=False, VOXSKIM_ENGINES="neural")
        for index, service in enumerate(services, 1)
    ]
    try:
        case, copies = create_case(harness.client, "race", "neural"), range(3)
        call_paths = CALL_PATHS[:3]
        speaker = harness.client.speakers.CreateSpeaker(
            v1.CreateSpeakerRequest(
                parent=case.name, speaker={"display_name": SPEAKER_DIRECTORIES[0].name}
            )
        )
        first_sample, second_sample = sorted(SPEAKER_DIRECTORIES[0].iterdir())
        harness.client.upload_sample(speaker.name, first_sample)
        enroll_speakers(harness.client, case, *SPEAKER_DIRECTORIES[1:])
        harness.client.wait(case.name, timeout=300)
        stack.wait_until_ready(*replicas)
        harness.wait_for_consumers(harness.bus.topics.get_job_topic("features", False), 2)
        harness.publish_events(
            *(
                build_distinct_event(case, f"{copy_index}/{path.name}", path)
                for path in call_paths
                for copy_index in copies
            )
        )
        scorers = "scoring", replicas[2]  # either may receive nearly all of these short jobs
        harness.client.wait(
            case.name,
            lambda _: sum(len(harness.count_completed_jobs(name, case)) for name in scorers) > 2,
            timeout=300,
        )
        harness.client.upload_sample(speaker.name, second_sample)
        recordings = harness.wait_for_recordings(case, len(call_paths) * len(copies))
    finally:
        with ThreadPoolExecutor() as executor:
            list(executor.map(partial(stack.processes.stop, stop_signal=signal.SIGTERM), replicas))

    embedded_recordings = run_embedded(SAMPLE, "neural", len(call_paths))
    llr_differences = []
    for external_id, recording in recordings.items():
        expected = embedded_recordings[external_id.partition("/")[2]]
        assert list_proposed_names(recording) == list_proposed_names(expected)
        voice_pairs = zip(recording.voices, expected.voices, strict=True)
        llr_differences += [abs(voice.llr - other.llr) for voice, other in voice_pairs]
    # The copies change the case's statistics a little.
    assert max(llr_differences) < 0.15, "stale model"
    for external_ids in group_recordings_by_unknown(recordings):
        assert set(
            Counter(external_id.partition("/")[2] for external_id in external_ids).values()
        ) == {len(copies)}
    job_counts = [harness.count_completed_jobs(name, case) for name in ("features", replicas[1])]
    assert all(job_counts), "one case must use every replica"
    assert set(sum(job_counts, Counter()).values()) == {1}
