"""Validation of the chart's values, and the configuration that each pod receives."""

import json
from itertools import product

import pytest
from tests.integration.helm.chart import (
    CHART_DIRECTORY,
    CI_VALUES_NAMES,
    HelmError,
    build_values_arguments,
    filter_by_kind,
    get_main_container,
    get_pods_by_component,
    matches_selector,
    render_chart,
    run_helm,
)

from voxskim.console.settings import ConsoleSettings
from voxskim.infra.settings import Settings, get_env_var_name
from voxskim.telephony.settings import TelephonySettings
from voxskim.workers.registry import WORKER_SERVICES

KNOWN_VARIABLES = {
    get_env_var_name(name) for name in ConsoleSettings.model_fields | TelephonySettings.model_fields
}
KNOWN_VARIABLES |= {"VOXSKIM_MODELS", "VOXSKIM_PRECISION", "VOXSKIM_SECRETS_DIR"}
TRANSCRIPTION_OVERRIDE = "transcription.enabled=true"


def list_variable_names(pod):
    """Return the variable names that a pod's environment and its secret files set."""
    projected = [volume["projected"] for volume in pod["spec"]["volumes"] if "projected" in volume]
    sources = [source for volume in projected for source in volume["sources"]]
    items = [
        source.get("serviceAccountToken") or source["secret"]["items"][0] for source in sources
    ]
    names = {variable["name"] for variable in get_main_container(pod)["env"]}
    return names | {item["path"].rpartition("/")[2] for item in items}


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("kafka.broker=x", "'broker' not allowed"),
        ("s3.secretKey=plain", "want object"),
        ("settings.LOG_LEVL=INFO", "must be one of .*'LOG_LEVEL'"),
        ("settings.S3_SECRET_KEY=plain", "must be one of"),
        ("ray.mode=remote", "must be one of .*'external'"),
        ("image.repository=example.org/voxskim:1", "Move that to image.tag"),
        ("kafka.brokers={kafka}", "as HOST:PORT"),
        ("kafka.username=", "Set both, or neither"),
        ("kafka.upstreamSenders={a.b}", "letters, digits and hyphens"),
        ("s3.endpoint=https://s3.example.org/voxskim", "without the bucket"),
        ("database.url.name=", 'Secret that has the key "uri"'),
        ("auth.issuer=", "Set auth.issuer to your OIDC provider"),
        ("s3.endpoint=http://s3.example.org", "s3.endpoint has no TLS"),
        ("s3.encryption=aws:kms", "s3.kmsKeyId goes with"),
        ("s3.webIdentity.roleArn=role", "remove s3.accessKey"),
        ("models.source=hub,models.volume=null", "networkPolicy.to.hub is empty"),
        ("tls.secret=both", "Set either tls.issuer.name"),
        ("models.source=bucket", "goes with models.source=volume"),
        ("ray.mode=external", "Set ray.external.address"),
        ("ray.external.address=ray://ray:10001", "Set ray.mode=external"),
        ("console.url=https://example.org/voxskim", "without a path"),
        ("telephony.allow={10.0.4.7}", "as a CIDR"),
        ("telephony.advertise=agi:4574,telephony.replicas=2", "set telephony.replicas=1"),
        ("features.autoscaling.maxReplicas=5", "raise kafka.partitions"),
        ("transcription.model=huge", "does not match pattern"),
        (f"{TRANSCRIPTION_OVERRIDE},transcription.replicas=5", "raise kafka.partitions"),
        (f"{TRANSCRIPTION_OVERRIDE},models.source=none", "Transcription needs a model"),
        (
            "models.source=none,telephony.settings.TELEPHONY_FREE_SPEECH=false",
            "digit challenge needs a model",
        ),
        ("scoring.replicas=0", "between 1 and"),
        ("monitoring.prometheusUrl=", "Set monitoring.prometheusUrl"),
        ("networkPolicy.to.issuer=null", "networkPolicy.to.issuer is empty"),
        ("networkPolicy.from.console=null", "ingress controller in networkPolicy.from.console"),
    ],
)
def test_invalid_value_is_rejected_with_actionable_message(override, expected_message):
    with pytest.raises(HelmError, match=expected_message):
        render_chart("full", override)


@pytest.mark.parametrize("name", CI_VALUES_NAMES)
def test_every_pod_is_confined_and_receives_only_known_settings(name):
    run_helm("lint", "--strict", CHART_DIRECTORY, *build_values_arguments(name))
    for pod in get_pods_by_component(render_chart(name)).values():
        spec = pod["spec"]
        assert spec["automountServiceAccountToken"] is spec["enableServiceLinks"] is False
        for container in [*spec["containers"], *spec.get("initContainers", [])]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"].keys() >= {"cpu", "memory"}
        unknown_variables = {
            name for name in list_variable_names(pod) if not name.startswith("RAY_")
        } - KNOWN_VARIABLES
        assert unknown_variables <= {
            "GRPC_ENABLE_FORK_SUPPORT",
            "HOME",
            "PGSSLMODE",
            "PGSSLROOTCERT",
        }


def test_schema_lists_only_known_settings():
    schema = json.loads((CHART_DIRECTORY / "values.schema.json").read_text())
    assert (
        set(map(get_env_var_name, schema["$defs"]["settings"]["propertyNames"]["enum"]))
        <= KNOWN_VARIABLES
    )


@pytest.mark.parametrize(
    ("secret", "expected_components"),
    [
        ("database_url", ["catalog", "migrate", "test"]),
        ("s3_secret_key", ["catalog", *WORKER_SERVICES, "migrate", "test"]),
        ("service_keys", ["catalog", *WORKER_SERVICES, "test"]),
        ("ray_token", ["training", "test"]),
        ("session_keys", ["console"]),
    ],
)
def test_secret_is_mounted_only_in_pods_that_use_it(secret, expected_components):
    pods = get_pods_by_component(render_chart("full", TRANSCRIPTION_OVERRIDE))
    assert list_components_with(pods, secret) == set(expected_components)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("hub", {"VOXSKIM_MODELS_FROM_BUCKET"}),
        ("image", {"VOXSKIM_MODELS"}),
        ("bucket", {"VOXSKIM_MODELS_FROM_BUCKET"}),
        ("none", {"VOXSKIM_MODELS", "VOXSKIM_ENGINES"}),
    ],
)
def test_only_migration_job_reaches_the_hub(source, expected):
    manifests = render_chart("minimal", f"models.source={source}")
    variable_names = list_variable_names(get_pods_by_component(manifests)["features"])
    assert {name for name in variable_names if "MODELS" in name or "ENGINES" in name} == expected
    unrestricted_policies = [
        policy["metadata"]["name"]
        for policy in filter_by_kind(manifests, "NetworkPolicy")
        if any("to" not in rule for rule in get_policy_rules(policy, "egress"))
    ]
    assert unrestricted_policies == (["voxskim-migrate"] if source == "hub" else [])
    arguments = get_main_container(get_pods_by_component(manifests)["migrate"])["args"]
    assert ("--models" in arguments) == (source == "hub")


def get_environment(pod):
    return {item["name"]: item.get("value") for item in get_main_container(pod)["env"]}


def test_scratch_volumes_are_limited_and_listeners_are_dual_stack():
    listen_addresses = set()
    for pod in get_pods_by_component(render_chart("full")).values():
        assert {"name": "scratch", "emptyDir": {"sizeLimit": "40Gi"}} in pod["spec"]["volumes"]
        listen_addresses |= {
            value
            for name, value in get_environment(pod).items()
            if name.endswith(("_LISTEN", "_PROBES"))
        }
    assert listen_addresses == {"[::]:8443", "[::]:8080", "[::]:4573"}


def test_group_names_reach_catalog_intact():
    environment = get_environment(get_pods_by_component(render_chart("managed"))["catalog"])
    settings = Settings(
        admins=environment["VOXSKIM_ADMINS"], admin_groups=environment["VOXSKIM_ADMIN_GROUPS"]
    )
    assert settings.admins == []
    assert settings.admin_groups == ["Voxskim Admins", "CN=Platform,OU=Groups"]


def test_web_identity_token_is_projected_in_place_of_keys():
    pods = get_pods_by_component(render_chart("managed"))
    assert list_components_with(pods, "s3_access_key") == set()
    assert list_components_with(pods, "s3_kms_key_id") == set(pods)
    for pod in pods.values():
        (volume,) = (item["projected"] for item in pod["spec"]["volumes"] if "projected" in item)
        (token,) = filter(None, (item.get("serviceAccountToken") for item in volume["sources"]))
        assert token["audience"] == "sts.amazonaws.com"
        token_path = get_environment(pod)["VOXSKIM_S3_WEB_IDENTITY_TOKEN_FILE"]
        assert token_path == f"/etc/voxskim/{token['path']}"


def test_transcription_is_absent_until_enabled():
    assert "transcription" not in json.dumps(render_chart("minimal")).lower()


def test_transcription_gets_model_gpu_and_queue_scaling():
    manifests = render_chart(
        "full",
        TRANSCRIPTION_OVERRIDE,
        "transcription.gpu=true,transcription.model=large-v3-turbo",
        "transcription.autoscaling.by=queue,transcription.autoscaling.maxReplicas=4",
    )
    pods = get_pods_by_component(manifests)
    container = get_main_container(pods["transcription"])
    environment = get_environment(pods["transcription"])
    assert container["resources"]["limits"] == {"memory": "8Gi", "nvidia.com/gpu": 1}
    assert environment["VOXSKIM_TRANSCRIPTION_DEVICE"] == "cuda"
    assert environment["VOXSKIM_TRANSCRIPTION_MODEL"] == "large-v3-turbo"
    assert environment["VOXSKIM_MODELS"] in {m["mountPath"] for m in container["volumeMounts"]}
    assert list_components_with(pods, "transcription_device") == {"transcription"}
    assert list_components_with(pods, "transcription_enabled") == {
        "catalog",
        "transcription",
        "migrate",
        "test",
    }
    queries = [
        scaler["spec"]["triggers"][0]["metadata"]["query"]
        for scaler in filter_by_kind(manifests, "ScaledObject")
    ]
    assert sum('service="transcription"' in query for query in queries) == 1


def test_audit_keys_reach_only_catalog():
    pods = get_pods_by_component(render_chart("full", "auth.auditKeys.name=keys"))
    assert list_components_with(pods, "audit_keys") == {"catalog"}


def list_components_with(pods, setting):
    variable = get_env_var_name(setting)
    return {name for name, pod in pods.items() if variable in list_variable_names(pod)}


def test_component_values_override_common_values_for_that_component_only():
    overrides = "ingest.settings.REQUIRE_PURPOSE=false", "ingest.pod.labels.team=other"
    pods = get_pods_by_component(render_chart("managed", *overrides))
    for name, purpose, team in ("ingest", "false", "other"), ("scoring", "true", "platform"):
        environment = get_main_container(pods[name])["env"]
        assert {"name": "VOXSKIM_REQUIRE_PURPOSE", "value": purpose} in environment
        assert pods[name]["metadata"]["labels"]["team"] == team


def get_policy_rules(policy, direction):
    return policy["spec"].get(direction) or []


def test_network_policies_allow_exactly_the_required_connections():
    manifests = render_chart("full", TRANSCRIPTION_OVERRIDE)
    pods, policies = get_pods_by_component(manifests), filter_by_kind(manifests, "NetworkPolicy")

    def is_allowed(pod, direction, peer, port):
        pod_policies = [
            policy for policy in policies if matches_selector(policy["spec"]["podSelector"], pod)
        ]
        assert pod_policies
        assert all(
            policy["spec"]["policyTypes"] == ["Ingress", "Egress"] for policy in pod_policies
        )
        return any(
            "podSelector" in rule_peer and matches_selector(rule_peer["podSelector"], peer)
            for policy in pod_policies
            for rule in get_policy_rules(policy, direction)
            if {"port": port} in rule.get("ports", [{"port": port}])
            for rule_peer in rule["from" if direction == "ingress" else "to"]
        )

    allowed = {
        (caller, callee, port)
        for caller, callee, port in product(pods, pods, [8443, 8080, 10001, 6379, 4573])
        if is_allowed(pods[caller], "egress", pods[callee], port)
        and is_allowed(pods[callee], "ingress", pods[caller], port)
    }
    ray = ["ray", "ray-worker"]
    assert allowed == {
        *product([*WORKER_SERVICES, "console", "telephony", "test"], ["catalog"], [8443]),
        *product(["catalog", "test"], WORKER_SERVICES, [8443]),
        *product(["training", "test"], ["ray"], [10001]),
        *product(ray, ray, [8443, 8080, 10001, 6379, 4573]),
    }
