"""A real kube-apiserver on etcd. No controller or kubelet runs, so no pod starts."""

import json
import secrets
import ssl
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import httpx2
from tests.integration.helm.chart import BIN_DIRECTORY, run_helm
from tools.stack.certificates import create_certificates
from tools.stack.processes import Command, ProcessManager, wait_until

_ETCD_CLIENT_URL, _ETCD_PEER_URL, _API_PORT = "http://127.0.0.1:7790", "http://127.0.0.1:7791", 7792
_POD_SECURITY_LABELS = {
    f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
}


class ApiServer:
    def __init__(self, directory):
        create_certificates(directory)
        self._directory = directory
        self._processes = ProcessManager(directory)
        token = secrets.token_hex()
        (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        url, ca_path = f"https://127.0.0.1:{_API_PORT}", str(directory / "ca.crt")
        config = {
            "clusters": [
                {"name": "test", "cluster": {"server": url, "certificate-authority": ca_path}}
            ],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (directory / "kubeconfig").touch(0o600)
        (directory / "kubeconfig").write_text(json.dumps(config))
        self.http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=ca_path),
            timeout=120,
            trust_env=False,
        )

    def start(self):
        key_path = self._directory / "tls.key"
        self._start_process(
            "etcd",
            data_dir=self._directory / "etcd",
            listen_client_urls=_ETCD_CLIENT_URL,
            advertise_client_urls=_ETCD_CLIENT_URL,
            listen_peer_urls=_ETCD_PEER_URL,
            initial_advertise_peer_urls=_ETCD_PEER_URL,
            initial_cluster=f"default={_ETCD_PEER_URL}",
        )
        self._start_process(
            "kube-apiserver",
            etcd_servers=_ETCD_CLIENT_URL,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=_API_PORT,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.96.0.0/24",
            tls_cert_file=self._directory / "tls.crt",
            tls_private_key_file=key_path,
            token_auth_file=self._directory / "tokens.csv",
            service_account_issuer="https://127.0.0.1",
            service_account_key_file=self._directory / "tls.crt",
            service_account_signing_key_file=key_path,
        )
        wait_until(self._is_ready, "kube-apiserver")

    def stop(self):
        self.http.close()
        for name in reversed(self._processes.list_names()):
            self._processes.stop(name)

    def create_resource(self, resource, namespace=None, **options):
        """Create `resource` and return the stored object. A warning counts as a failure."""
        version, plural = resource["apiVersion"], _pluralize_kind(resource["kind"])
        root = f"/{'apis' if '/' in version else 'api'}/{version}"
        path = f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"
        response = self.http.post(
            path, json=resource, params={"fieldValidation": "Strict", **options}
        )
        assert response.is_success, response.text
        assert "warning" not in response.headers, response.headers["warning"]
        return response.json()

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def patch(self, path, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.http.patch(path, json=changes, headers=headers).raise_for_status()

    def add_namespace(self, name):
        self.create_resource(
            build_core_resource(
                "Namespace", metadata={"name": name, "labels": _POD_SECURITY_LABELS}
            )
        )
        self.create_resource(
            build_core_resource("ServiceAccount", metadata={"name": "default"}), name
        )

    def add_custom_resource_definition(self, version, kind):
        """Register a schemaless substitute for an operator's CustomResourceDefinition."""
        group, version = version.split("/")
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served_version = {"name": version, "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": _pluralize_kind(kind)},
            "versions": [served_version | {"schema": {"openAPIV3Schema": schema}}],
        }
        header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        self.create_resource(
            header | {"metadata": {"name": f"{_pluralize_kind(kind)}.{group}"}, "spec": spec}
        )
        # Helm uses aggregated discovery, which is updated asynchronously.
        discovery_headers = {
            "Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        }
        wait_until(
            lambda: (
                f'"{_pluralize_kind(kind)}"'
                in self.http.get("/apis", headers=discovery_headers).text
            ),
            kind,
        )

    def run_helm(self, namespace, *arguments):
        """Run Helm, marking each hook Job as succeeded, and return those Jobs."""
        jobs, path = {}, f"/apis/batch/v1/namespaces/{namespace}/jobs"
        options = ["--namespace", namespace, "--qps=1000", "--burst-limit=1000"]
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(run_helm, *arguments, *options, home_directory=self._directory)
            while wait([future], 0.2).not_done:
                for job in self.get(path)["items"]:
                    if jobs.setdefault(job["metadata"]["uid"], job) is job:
                        self.patch(
                            f"{path}/{job['metadata']['name']}/status", _build_succeeded_status(job)
                        )
        assert future.result().stderr == "", "unexpected warning, for example from Pod Security"
        return list(jobs.values())

    def _start_process(self, program, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        self._processes.start(program, Command([BIN_DIRECTORY / program, *flags]))

    def _is_ready(self):
        log_path = self._processes.get_log_path("kube-apiserver")
        assert self._processes.find_process("kube-apiserver"), f"exited; see {log_path}"
        with suppress(httpx2.TransportError):
            return self.http.get("/readyz").is_success


def build_core_resource(kind, **fields):
    return {"apiVersion": "v1", "kind": kind, **fields}


def _pluralize_kind(kind):
    return "networkpolicies" if kind == "NetworkPolicy" else f"{kind.lower()}s"


def _build_succeeded_status(job):
    timestamp = job["metadata"]["creationTimestamp"]
    conditions = [
        {"type": condition_type, "status": "True"}
        for condition_type in ("SuccessCriteriaMet", "Complete")
    ]
    times = {"startTime": timestamp, "completionTime": timestamp}
    return {"status": {"succeeded": 1, "conditions": conditions, **times}}
