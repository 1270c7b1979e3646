"""The rendered containers running as processes: the pipeline, sign-in and monitoring."""

import json
import re
import ssl
import time
from contextlib import suppress
from functools import partial

import httpx2
import pytest
from tests.case_helpers import build_recording_event, create_case, enroll_speakers
from tests.integration.helm.chart import (
    BIN_DIRECTORY,
    COMPONENT_LABEL,
    NAMESPACE,
    filter_by_kind,
    matches_selector,
    read_documentation_page,
    resolve_container_port,
)
from tests.integration.helm.node import HTTP_CLIENT
from tests.integration.stack.harness import CALL_PATHS
from tools.scripted_asterisk import ScriptedCall, read_pcm
from tools.stack.processes import Command, wait_until

from voxskim import v1
from voxskim.client import connect
from voxskim.client.errors import UnauthenticatedError
from voxskim.sample import SAMPLE

PROMETHEUS_ADDRESS = "127.0.0.1:7793"


@pytest.fixture(scope="module")
def case(harness, client):
    """A case whose one recording has come through Kafka."""
    case = create_case(client, "harbor", "neural")
    enroll_speakers(client, case, SAMPLE / "speakers/core-en", SAMPLE / "speakers/core-fr")
    harness.publish_events(build_recording_event(case, "first", CALL_PATHS[0]))
    harness.wait_for_recordings(case, 1)
    return case


@pytest.fixture(scope="module")
def call_outcomes(node, telephony):
    """The outcomes of an enrollment and of a claim, through the telephony pod."""
    variables = {"VOXSKIM_SECRET": node.secrets["keys"]["secret"]}
    audio_by_action = {"enroll": "speakers/core-fr/first.mp3", "verify": "probes/core-fr.wav"}
    return [
        ScriptedCall(telephony, action, "4711", [read_pcm(SAMPLE / file)], variables=variables)
        .run()
        .outcome
        for action, file in audio_by_action.items()
    ]


def test_recording_from_kafka_is_searchable_by_speakers(client, case):
    speakers = client.speakers.ListSpeakers(v1.ListSpeakersRequest(parent=case.name)).speakers
    assert len(speakers) == 2
    query = v1.Query(all_of=[speaker.name for speaker in speakers])
    response = client.search.SearchRecordings(
        v1.SearchRecordingsRequest(parent=case.name, query=query)
    )
    assert [recording.external_id for recording in response.recordings] == ["first"]


def test_api_requires_a_token(stack, node, client):
    address = node.addresses[f"voxskim-api.{NAMESPACE}.svc:443"]
    anonymous_client = connect(address, ca=stack.layout.directory / "release-ca.crt")
    with anonymous_client, pytest.raises(UnauthenticatedError):
        anonymous_client.cases.ListCases(v1.ListCasesRequest())


def test_user_signs_in_to_console_through_ingress(node, case):
    (ingress,) = (
        ingress
        for ingress in filter_by_kind(node.manifests, "Ingress")
        if "web" in ingress["metadata"]["name"]
    )
    (rule,) = ingress["spec"]["rules"]
    service = rule["http"]["paths"][0]["backend"]["service"]["name"]
    backend = httpx2.URL(f"https://{node.addresses[f'{service}.{NAMESPACE}.svc:443']}")
    node.certificate_authority.configure_trust(
        tls_context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )

    class IngressTransport(httpx2.HTTPTransport):
        def handle_request(self, request):
            if request.url.host == rule["host"]:
                url = request.url.copy_with(netloc=backend.netloc)
                extensions = {"sni_hostname": rule["host"]}
                request = httpx2.Request("GET", url, headers=request.headers, extensions=extensions)
            return super().handle_request(request)

    with httpx2.Client(
        transport=IngressTransport(verify=tls_context), trust_env=False, timeout=60
    ) as browser:
        page = browser.get(f"https://{rule['host']}/{case.name}", follow_redirects=True)
    assert page.is_success
    assert "core-fr" in page.text


def test_caller_is_enrolled_and_verified(call_outcomes):
    assert call_outcomes == ["accept", "accept"]


def test_helm_test_passes(node):
    passed = {line.removeprefix("ok").strip() for line in node.run_pod("test").splitlines()}
    assert passed >= {"kafka", "store", "database", "sign-in", "engines", "ray", "scoring"}


@pytest.fixture(scope="module")
def rules(node):
    return filter_by_kind(node.manifests, "PrometheusRule")[0]["spec"]


@pytest.fixture(scope="module")
def query_prometheus(stack, node, rules, case, call_outcomes):
    """A function that runs a PromQL query. Targets and labels mimic the Prometheus operator's."""
    (monitor,) = filter_by_kind(node.manifests, "ServiceMonitor")
    (endpoint,), targets = monitor["spec"]["endpoints"], []
    for service in filter_by_kind(node.manifests, "Service"):
        if not matches_selector(monitor["spec"]["selector"], service):
            continue
        component = service["spec"]["selector"][COMPONENT_LABEL]
        labels = {
            "namespace": NAMESPACE,
            "service": service["metadata"]["name"],
            f"__meta_kubernetes_pod_label_{re.sub(r'[./]', '_', COMPONENT_LABEL)}": component,
        }
        for port in service["spec"]["ports"]:
            if port["name"] == endpoint["port"]:
                target_port = resolve_container_port(node.pods[component], port["targetPort"])
                targets.append(
                    {"targets": [f"{node.ips[component]}:{target_port}"], "labels": labels}
                )
    relabelings = json.dumps(endpoint["relabelings"]).replace("Label", "_label")
    job = {
        "job_name": "release",
        "scrape_interval": "1s",
        "honor_labels": endpoint["honorLabels"],
        "relabel_configs": json.loads(relabelings),
        "static_configs": targets,
    }
    rule_file = str(stack.layout.write_private_file("rules.json", json.dumps(rules)))
    config = json.dumps({"scrape_configs": [job], "rule_files": [rule_file]})
    config_path = stack.layout.write_private_file("prometheus.json", config)
    options = [f"--config.file={config_path}", f"--web.listen-address={PROMETHEUS_ADDRESS}"]
    stack.processes.start("prometheus", Command([BIN_DIRECTORY / "prometheus", *options]))

    def run_query(expression, timestamp):
        url = f"http://{PROMETHEUS_ADDRESS}/api/v1/query"
        fields = {"query": expression, "time": timestamp}
        response = HTTP_CLIENT.get(url, params=fields)
        return response.raise_for_status().json()["data"]["result"]

    def find_healthy_timestamp():
        log_path = stack.processes.get_log_path("prometheus")
        assert stack.processes.find_process("prometheus"), log_path.read_text()
        scraped = "sum_over_time(up[1m]) > 2 and up == 1"
        unready = "on (instance) voxskim_dependency_up == 0"
        timestamp = time.time() - 3  # scrapes that had started by then are complete
        with suppress(httpx2.HTTPError):
            return (
                len(run_query(f"{scraped} unless {unready}", timestamp)) == len(targets) == 7
                and timestamp
            )

    # Queries default to that timestamp, because a loaded machine can miss a later scrape.
    yield partial(
        run_query,
        timestamp=wait_until(
            find_healthy_timestamp, "three scrapes of each pod", poll_interval_seconds=1
        ),
    )
    stack.processes.stop("prometheus")


def test_every_dashboard_panel_and_scaler_has_data(node, query_prometheus):
    (dashboard,) = filter_by_kind(node.manifests, "ConfigMap")[0]["data"].values()
    queries = [panel["targets"][0]["expr"] for panel in json.loads(dashboard)["panels"]]
    assert len(queries) > 10
    assert [query for query in queries if not query_prometheus(query)] == []
    triggers = [
        trigger
        for scaler in filter_by_kind(node.manifests, "ScaledObject")
        for trigger in scaler["spec"]["triggers"]
    ]
    assert [len(query_prometheus(trigger["metadata"]["query"])) for trigger in triggers] == [1] * 4


def test_every_alert_uses_existing_series_is_inactive_and_is_documented(rules, query_prometheus):
    alerts = rules["groups"][0]["rules"]
    assert len(alerts) > 10
    for alert in alerts:
        # No RPC or call has failed, so no series has a failure's `code` or `result` label.
        text = re.sub(r',\s*(code=~|result=)"[^"]+"', "", alert["expr"])
        series = re.findall(r"\w+\{[^}]+\}", text)
        assert series and all(map(query_prometheus, series)), alert["alert"]
        assert not query_prometheus(alert["expr"]), alert["alert"]
        assert f"| `{alert['alert']}` |" in read_documentation_page("operations")


def test_failures_trigger_their_alerts(harness, node, rules, query_prometheus):
    def list_firing_alerts():
        alerts = rules["groups"][0]["rules"]
        return {
            alert["alert"]
            for alert in alerts
            if query_prometheus(alert["expr"], timestamp=time.time())
        }

    harness.bus.publish(harness.upstream_topic, b"{not an event")
    node.stop_pod("console")
    expected = {"VoxskimDeadLetters", "VoxskimUpstreamRefused", "VoxskimServiceDown"}
    assert wait_until(
        lambda: list_firing_alerts() >= expected, "the alerts", poll_interval_seconds=1
    )
