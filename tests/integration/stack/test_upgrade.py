"""The session's stack starts from the database, bucket and topics of a 0.1.0 cluster.

tools/stack/freeze_cluster.py saved them with one labelled call, a waiting score job, an
unapplied analysis of an enrollment sample, an undecoded upload, and two unread events.
"""

import json

import pytest
from tests.case_helpers import list_proposed_names
from tests.integration.stack.harness import RELEASED_CLUSTER_DIRECTORY
from tests.released.test_released_formats import contains_expected
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.infra.kafka.topic_configs import check_timestamp_type


@pytest.fixture(scope="module")
def case(harness):
    return harness.client.cases.GetCase(v1.GetCaseRequest(name="cases/released"))


@pytest.fixture(scope="module")
def recordings(harness, case):
    return harness.wait_for_recordings(case, 5)


def test_pending_work_of_every_stage_is_finished(harness, case, recordings):
    assert {recording.state for recording in recordings.values()} == {v1.Recording.STATE_LABELLED}
    assert {
        recording.metadata.file: list_proposed_names(recording) for recording in recordings.values()
    } == {
        "call3.gsm": [],  # core-en is confirmed
        "core-en.wav": ["core-en"],
        "core-fr.wav": ["core-fr"],
        "inline.mp3": ["core-en"],
        "inbox.mp3": ["core-fr"],
    }
    wait_until(lambda: harness.get_deletable_ids(case) == {"inline.mp3", "inbox.mp3"}, "statuses")
    wait_until(lambda: not list(harness.store.list_keys(case.inbox_prefix)), "an empty inbox")


def test_stored_results_and_audit_trail_are_unchanged(harness, stack, case, recordings):
    (expected,) = json.loads((RELEASED_CLUSTER_DIRECTORY / "search.json").read_text())
    results = json.loads(stack.run_cli("search", "released", "--json"))
    (actual,) = (result for result in results if result["id"] == expected["id"])
    assert contains_expected(actual, expected), actual
    request = v1.VerifyAuditTrailRequest(parent=case.name)
    assert harness.client.oversight.VerifyAuditTrail(request).intact


def test_existing_topics_use_broker_time(harness):
    check_timestamp_type(harness.bus, [harness.upstream_topic, harness.bus.topics.results])
