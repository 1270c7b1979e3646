"""Checks on the metrics, logs and traces of the whole session. This file sorts last."""

import ipaddress
import os
import re
import sys

import pytest
from tests.case_helpers import build_recording_event, create_case, enroll_speakers
from tests.integration.stack.harness import ALL_SERVICES
from tools.stack.processes import wait_until

from voxskim.sample import SAMPLE


@pytest.fixture(scope="module", autouse=True)
def case(harness):
    case = create_case(harness.client, "harbor")
    enroll_speakers(harness.client, case, SAMPLE / "speakers/core-en")
    harness.publish_events(
        build_recording_event(
            case, "tap-17", metadata={"file": "lovelace.gsm", "caller": "+12025550122"}
        )
    )
    harness.wait_for_recordings(case, 1)
    return case


def test_doctor_passes_and_detects_wrong_credentials(stack, monkeypatch):
    passed_checks = re.findall(r"ok +(.+)", stack.run_cli("doctor"))
    assert {"ray", "engines", "transcription model", "upstream topics"} <= set(passed_checks)
    for name in "KAFKA_PASSWORD", "S3_SECRET_KEY":
        monkeypatch.setitem(stack.environment, f"VOXSKIM_{name}", "not the password")
    with pytest.raises(RuntimeError) as failure:
        stack.run_cli("doctor", "scoring")
    assert re.findall(r"FAIL +(\w+)", str(failure.value)) == ["kafka", "store"]
    assert "name or password" in str(failure.value) or "Authentication" in str(failure.value)


def test_readiness_and_doctor_detect_broken_runtime(stack, monkeypatch, tmp_path):
    (tmp_path / "openvino.py").write_text("raise OSError('libtbb.so.12 is missing')")
    monkeypatch.setitem(stack.environment, "VOXSKIM_ENGINES", "neural")
    monkeypatch.setitem(
        stack.environment, "PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path])
    )
    replica = stack.start_replica("features", 4, wait=False)
    try:
        with pytest.raises(RuntimeError, match=r"FAIL +engines: libtbb"):
            stack.run_cli("doctor", "features")
        log_path = stack.processes.get_log_path(replica)
        wait_until(lambda: "engine cannot be used: libtbb" in log_path.read_text(), "the warning")
        assert stack.fetch_probe(replica, "/readyz") is None
        assert stack.fetch_probe(replica, "/livez") == ""
    finally:
        stack.processes.stop(replica)


def test_metrics_count_processed_work(stack):
    def read_metric(service, series):
        text = stack.fetch_probe(service, "/metrics")
        return float(re.search(rf"^voxskim_{re.escape(series)} (.*)", text, re.MULTILINE)[1])

    assert read_metric("features", 'audio_seconds_total{stage="features"}') > 30
    assert read_metric("training", 'stage_seconds_count{stage="training"}') > 0
    assert read_metric("scoring", 'failures_total{outcome="final",stage="scoring"}') == 0
    lag_series = 'consumer_lag{topic="voxskim.upstream.recorder"}'
    assert wait_until(lambda: read_metric("ingest", lag_series) == 0, "zero consumer lag")
    assert read_metric("ingest", 'upstream_events_total{reason="ADDED"}') > 0
    assert read_metric("catalog", 'backlog_jobs{service="training"}') >= 0


def test_logs_identify_recordings_by_id_only(harness, stack, case):
    assert harness.count_completed_jobs("features", case)[1] == 1
    for service in ALL_SERVICES:
        text = stack.processes.get_log_path(service).read_text()
        assert not re.search(
            f"harbor|started_at|core-en|lovelace|tap-17|2025550|{stack.layout.password}", text
        )


def test_no_process_connected_beyond_loopback(stack):
    trace = stack.processes.get_log_path("trace").read_text()
    hosts = re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', trace)
    assert f"htons({stack.layout.get_port('ray')})" in trace
    assert {host for host in hosts if not ipaddress.ip_address(host).is_loopback} == set()
