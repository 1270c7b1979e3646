"""Runs a rendered release's containers as processes, in place of a kubelet, DNS and cert-manager.

Each pod gets a loopback address and a directory. Its command, environment and files come from the
chart, with Service names replaced by those addresses and mount paths by paths in that directory.
"""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx2
import trustme
from tests.integration.helm.chart import (
    filter_by_kind,
    get_main_container,
    get_pods_by_component,
    resolve_container_port,
    resolve_endpoints,
)
from tools.stack.processes import Command, wait_until

HTTP_CLIENT = httpx2.Client(trust_env=False, timeout=60)

# The image's variables, plus those that keep Ray on loopback and raise its client timeout.
_BASE_ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_CLIENT_SERVER_CHECK_CHANNEL_TIMEOUT_S": "60",
}


class FakeNode:
    def __init__(self, stack, manifests, secrets, claim_directories, server_addresses):
        """`server_addresses` maps the external addresses in the chart's values to local ones."""
        self.manifests = manifests
        self.pods = get_pods_by_component(manifests)
        self.secrets = secrets
        self._stack, self._claim_directories = stack, claim_directories
        self.ips = {name: f"127.7.0.{number}" for number, name in enumerate(self.pods, 1)}
        self.ips["ray"] = "127.0.0.1"
        self.addresses, hosts = dict(server_addresses), {}
        for (host, port), (name, target_port) in resolve_endpoints(manifests).items():
            hosts[host] = self.ips[name]
            self.addresses[f"{host}:{port}"] = f"{self.ips[name]}:{target_port}"

        # A certificate covers a pod's address only if one of its `dnsNames` resolves to it.
        self.certificate_authority = trustme.CA()
        for spec in (manifest["spec"] for manifest in filter_by_kind(manifests, "Certificate")):
            certificate = self.certificate_authority.issue_cert(
                *(hosts.get(host, host) for host in spec["dnsNames"])
            )
            secrets[spec["secretName"]] = {
                "ca.crt": self.certificate_authority.cert_pem.bytes().decode(),
                "tls.crt": certificate.cert_chain_pems[0].bytes().decode(),
                "tls.key": certificate.private_key_pem.bytes().decode(),
            }

    def run_pod(self, name):
        """Run a Job's or a test's pod to completion, and return its stdout."""
        return _run_to_completion(self._prepare_pod(name))

    def start_pods(self, *names):
        """Start pods, and wait until they pass every probe."""
        for name in names:
            self._stack.processes.start(f"pod-{name}", Command(self._prepare_pod(name)))
        for name in names:
            for probe_kind in "startupProbe", "livenessProbe", "readinessProbe":
                wait_until(
                    partial(self._passes_probe, name, probe_kind), f"the {probe_kind} of {name}"
                )

    def stop_pod(self, name):
        self._stack.processes.stop(f"pod-{name}", signal.SIGTERM)

    def read_log(self, name):
        return self._stack.processes.get_log_path(f"pod-{name}").read_text()

    def _passes_probe(self, name, probe_kind):
        assert self._stack.processes.find_process(f"pod-{name}"), self.read_log(name)
        pod, ip = self.pods[name], self.ips[name]
        if http_get := get_main_container(pod)[probe_kind].get("httpGet"):
            url = f"http://{ip}:{resolve_container_port(pod, http_get['port'])}{http_get['path']}"
            with suppress(httpx2.TransportError):
                return HTTP_CLIENT.get(url).is_success
            return False
        with socket.socket() as client:
            return not client.connect_ex(
                (ip, get_main_container(pod)[probe_kind]["tcpSocket"]["port"])
            )

    def _prepare_pod(self, name):
        """Create a pod's volumes, run its init containers, and return its main command."""
        spec = self.pods[name]["spec"]
        # The path must be short enough for Unix sockets.
        directory = self._stack.layout.directory / str(list(self.pods).index(name))
        volumes = {
            volume["name"]: self._create_volume(volume, directory) for volume in spec["volumes"]
        }
        for container in spec.get("initContainers", []):
            _run_to_completion(self._build_command(name, container, volumes))
        (main,) = spec["containers"]
        if name == "ray":
            main = main | {"command": ["sh", "-c", self._build_ray_start_command()]}
        return self._build_command(name, main, volumes)

    def _create_volume(self, volume, directory):
        if claim := volume.get("persistentVolumeClaim"):
            return self._claim_directories[claim["claimName"]]
        files = {}
        if secret := volume.get("secret"):
            files = self.secrets[secret["secretName"]]
        for source in volume.get("projected", {}).get("sources", []):
            entries = self.secrets[source["secret"]["name"]]
            files |= {item["path"]: entries[item["key"]] for item in source["secret"]["items"]}
        (directory := directory / volume["name"]).mkdir(0o700, parents=True, exist_ok=True)
        for path, text in files.items():
            (directory / path).parent.mkdir(exist_ok=True)
            (directory / path).write_text(text)
        return directory

    def _build_command(self, name, container, volumes):
        replacements = {
            mount["mountPath"]: str(volumes[mount["name"]]) for mount in container["volumeMounts"]
        }
        replacements |= self.addresses | {"[::]": self.ips[name]}
        pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
        arguments = [
            f"{variable['name']}={self._resolve_variable(name, variable)}"
            for variable in container["env"]
        ]
        arguments += ["TMPDIR=/tmp", *container["command"], *container.get("args", [])]
        base_variables = [f"{key}={value}" for key, value in _BASE_ENVIRONMENT.items()]
        return [
            "env",
            "-i",
            *base_variables,
            *(
                pattern.sub(lambda match: replacements[match[0]], argument)
                for argument in arguments
            ),
        ]

    def _resolve_variable(self, name, variable):
        match variable:
            case {"valueFrom": {"secretKeyRef": entry}}:
                return self.secrets[entry["name"]][entry["key"]]
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                return self.ips[name]
        return variable["value"]

    def _build_ray_start_command(self):
        """Return KubeRay's command for a head node, adapted to run on loopback."""
        (cluster,) = filter_by_kind(self.manifests, "RayCluster")
        options = cluster["spec"]["headGroupSpec"]["rayStartParams"] | {
            "num-cpus": get_main_container(self.pods["ray"])["resources"]["limits"]["cpu"],
            "node-ip-address": self.ips["ray"],
            "port": self._stack.layout.get_port("ray-gcs"),
            "dashboard-agent-listen-port": 0,
            "temp-dir": "/tmp",
        }
        flags = " ".join(f"--{key}={value}" for key, value in options.items())
        return f"exec ray start --head --block {flags}"


def _run_to_completion(command):
    result = subprocess.run(command, cwd="/", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
