"""Render the Helm chart and query its manifests."""

import subprocess
from functools import cache
from pathlib import Path

import yaml

REPOSITORY_ROOT = Path(__file__).parents[3]
CHART_DIRECTORY = REPOSITORY_ROOT / "helm" / "voxskim"
EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "deploy" / "kubernetes"
BIN_DIRECTORY = REPOSITORY_ROOT / ".cache" / "kubernetes" / "bin"
CI_VALUES_NAMES = sorted(
    path.name.removesuffix("-values.yaml") for path in (CHART_DIRECTORY / "ci").iterdir()
)
RELEASE_NAME, NAMESPACE = "voxskim", "cases"
COMPONENT_LABEL = "app.kubernetes.io/component"


class HelmError(Exception):
    pass


def run_helm(*arguments, home_directory=BIN_DIRECTORY.parent):
    """Run Helm with `home_directory`/kubeconfig as its only cluster configuration."""
    environment = {"KUBECONFIG": home_directory / "kubeconfig", "HOME": home_directory}
    command = [BIN_DIRECTORY / "helm", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise HelmError(result.stderr)
    return result


def build_values_arguments(values_name, *overrides):
    return [
        "-f",
        CHART_DIRECTORY / "ci" / f"{values_name}-values.yaml",
        *(f"--set={override}" for override in overrides),
    ]


@cache
def render_chart(values_name, *overrides):
    options = ["-n", NAMESPACE, *build_values_arguments(values_name, *overrides)]
    return parse_manifests(run_helm("template", RELEASE_NAME, CHART_DIRECTORY, *options).stdout)


def parse_manifests(text):
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def filter_by_kind(manifests, kind):
    return [manifest for manifest in manifests if manifest["kind"] == kind]


def get_pods_by_component(manifests):
    """Return every pod's metadata and spec, by its component."""
    workload_specs = [
        manifest["spec"] for manifest in manifests if manifest["kind"] in ("Deployment", "Job")
    ]
    for ray in filter_by_kind(manifests, "RayCluster"):
        workload_specs += [ray["spec"]["headGroupSpec"], *ray["spec"]["workerGroupSpecs"]]
    pods = [spec["template"] for spec in workload_specs] + filter_by_kind(manifests, "Pod")
    return {pod["metadata"]["labels"][COMPONENT_LABEL]: pod for pod in pods}


def get_main_container(pod):
    return pod["spec"]["containers"][0]


def matches_selector(selector, target):
    labels = target["metadata"]["labels"]
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "In" for expression in expressions)
    return selector["matchLabels"].items() <= labels.items() and all(
        labels.get(expression["key"]) in expression["values"] for expression in expressions
    )


def resolve_endpoints(manifests):
    """Return the component and the container's port behind each Service's host and port."""
    endpoints = {}
    for service in filter_by_kind(manifests, "Service"):
        host, spec = f"{service['metadata']['name']}.{NAMESPACE}.svc", service["spec"]
        selector = {"matchLabels": spec["selector"]}
        pods = get_pods_by_component(manifests)
        (name,) = (name for name, pod in pods.items() if matches_selector(selector, pod))
        for port in spec["ports"]:
            endpoints[host, port["port"]] = (
                name,
                resolve_container_port(pods[name], port["targetPort"]),
            )
    return endpoints


def resolve_container_port(pod, port):
    ports_by_name = {
        entry["name"]: entry["containerPort"] for entry in get_main_container(pod).get("ports", [])
    }
    return port if isinstance(port, int) else ports_by_name[port]


def read_documentation_page(page):
    return (REPOSITORY_ROOT / "docs" / f"{page}.md").read_text()
