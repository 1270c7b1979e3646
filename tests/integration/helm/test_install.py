"""Install, upgrade and rollback against a real API server that enforces the restricted profile."""

import pytest
from tests.integration.helm.apiserver import ApiServer, build_core_resource
from tests.integration.helm.chart import (
    CHART_DIRECTORY,
    CI_VALUES_NAMES,
    EXAMPLES_DIRECTORY,
    RELEASE_NAME,
    build_values_arguments,
    get_pods_by_component,
    parse_manifests,
    render_chart,
)

BUILT_IN_API_VERSIONS = (
    "v1",
    "apps/v1",
    "batch/v1",
    "policy/v1",
    "autoscaling/v2",
    "networking.k8s.io/v1",
)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    api = ApiServer(tmp_path_factory.mktemp("api"))
    try:
        api.start()
        kinds = {(manifest["apiVersion"], manifest["kind"]) for manifest in render_chart("full")}
        for version, kind in kinds:
            if version not in BUILT_IN_API_VERSIONS:
                api.add_custom_resource_definition(version, kind)
        yield api
    finally:
        api.stop()


def get_pod_templates(api, namespace):
    """Return each Deployment's pod template. A change to one is a rollout."""
    deployments = api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
    return get_pods_by_component(
        [deployment | {"kind": "Deployment"} for deployment in deployments]
    )


def list_changed_components(before, after):
    return {name for name in before if before[name] != after[name]}


def dry_run_pod(api, namespace, pod):
    metadata = pod["metadata"] | {"name": "trial", "namespace": namespace}
    api.create_resource(
        build_core_resource("Pod", metadata=metadata, spec=pod["spec"]), namespace, dryRun="All"
    )


@pytest.mark.parametrize("name", CI_VALUES_NAMES)
def test_install_upgrade_and_rollback_succeed(api, name):
    api.add_namespace(name)
    (migration,) = api.run_helm(
        name, "install", RELEASE_NAME, CHART_DIRECTORY, *build_values_arguments(name)
    )
    assert migration["metadata"]["name"] == "voxskim-migrate"
    installed = get_pod_templates(api, name)
    assert {"catalog", "ingest", "features", "training", "scoring"} <= set(installed)
    # Includes the pods that a controller or `helm test` would create.
    for pod in get_pods_by_component(render_chart(name)).values():
        dry_run_pod(api, name, pod)

    migrations = api.run_helm(
        name,
        "upgrade",
        RELEASE_NAME,
        CHART_DIRECTORY,
        *build_values_arguments(name, "settings.LOG_LEVEL=DEBUG"),
    )
    assert len(migrations) == 1
    assert list_changed_components(installed, get_pod_templates(api, name)) == set(installed)

    api.run_helm(name, "rollback", RELEASE_NAME, "1")
    assert get_pod_templates(api, name) == installed


def test_restricted_pod_security_profile_is_enforced(api):
    api.add_namespace("control")
    pods = get_pods_by_component(render_chart("minimal", "pod.securityContext.runAsUser=0"))
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        dry_run_pod(api, "control", pods["ingest"])


def test_upgrade_rolls_only_pods_whose_secrets_changed(api):
    api.add_namespace("rotation")
    for name, key in ("voxskim", "uri"), ("voxskim-tls", "tls.crt"):
        api.create_resource(
            build_core_resource("Secret", metadata={"name": name}, stringData={key: "old"}),
            "rotation",
        )
    upgrade_arguments = (
        "upgrade",
        "--install",
        "--no-hooks",
        RELEASE_NAME,
        CHART_DIRECTORY,
        *build_values_arguments("minimal"),
    )
    api.run_helm("rotation", *upgrade_arguments)
    before = get_pod_templates(api, "rotation")
    # A renewed TLS certificate needs no restart.
    for name, key in ("voxskim", "uri"), ("voxskim-tls", "tls.crt"):
        api.patch(f"/api/v1/namespaces/rotation/secrets/{name}", {"stringData": {key: "new"}})
    api.run_helm("rotation", *upgrade_arguments)
    assert list_changed_components(before, get_pod_templates(api, "rotation")) == {"catalog"}


def test_example_manifests_install(api):
    (kustomization,) = parse_manifests((EXAMPLES_DIRECTORY / "kustomization.yaml").read_text())
    namespace, files = kustomization["namespace"], kustomization["resources"]
    assert {*files, "kustomization.yaml", "values.yaml"} == {
        path.name for path in EXAMPLES_DIRECTORY.iterdir()
    }
    api.add_namespace(namespace)
    for file in files:
        for resource in parse_manifests((EXAMPLES_DIRECTORY / file).read_text()):
            if resource["apiVersion"] in BUILT_IN_API_VERSIONS and resource["kind"] != "Namespace":
                api.create_resource(resource, namespace)
    values_arguments = [
        "-f",
        EXAMPLES_DIRECTORY / "values.yaml",
        "--set=image.repository=registry.example.org/voxskim",
    ]
    api.run_helm(namespace, "install", RELEASE_NAME, CHART_DIRECTORY, *values_arguments)
    assert len(get_pod_templates(api, namespace)) == 5
