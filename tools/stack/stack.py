"""Start and stop the servers and services of a local stack."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self
from urllib.request import ProxyHandler, build_opener

from psycopg.pq import PGconn, Ping
from tools.stack.certificates import create_certificates
from tools.stack.install import install_servers
from tools.stack.layout import SERVICES, StackLayout
from tools.stack.processes import Command, ProcessManager, wait_until
from tools.stack.servers import SERVER_COMMAND_BUILDERS

from voxskim.infra.rpc.addresses import get_socket_base_directory
from voxskim.infra.rpc.auth import create_user_token

VOXSKIM_EXECUTABLE = Path(sys.executable).with_name("voxskim")
_HTTP_OPENER = build_opener(ProxyHandler({}))  # building one loads the system's CA certificates


class LocalStack:
    def __init__(self, layout: StackLayout) -> None:
        self.layout = layout
        self.settings = layout.build_settings()
        self.processes = ProcessManager(layout.directory)
        # A change applies to the services and commands that are started afterwards.
        self.environment = layout.build_environment()
        # Prepended to the command lines of the services and Ray, for example to run a tracer.
        self.wrapper_command: Sequence[str | Path] = ()

    @classmethod
    def create(cls, base_port: int = 7400, secure: bool = False, broker_count: int = 1) -> Self:
        """Create a stack in a new temporary directory, without starting any process."""
        install_servers()
        directory = Path(tempfile.mkdtemp(prefix="voxskim-", dir=get_socket_base_directory()))
        if os.geteuid() == 0:
            directory.chmod(0o711)  # PostgreSQL runs as another user
        create_certificates(directory)
        layout = StackLayout(directory, base_port, secure, broker_count)
        layout.save_json()
        return cls(layout)

    def start_all(self) -> None:
        self.start_components(*self.layout.servers)
        self.run_cli("cluster", "init")
        self.start_components(*SERVICES)

    def tear_down(self) -> None:
        """Stop every process and delete the stack's directory."""
        for name in reversed(self.processes.list_names()):
            # PostgreSQL would leak its shared memory on SIGKILL.
            self.processes.stop(name, signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
        shutil.rmtree(self.layout.directory)

    def start_components(self, *names: str, wait: bool = True) -> None:
        """Start the servers or services in `names`, and by default wait until they are ready."""
        with ThreadPoolExecutor() as executor:  # a server's first start formats its storage
            list(executor.map(self._start_component, names))
        if wait:
            self.wait_until_ready(*names)

    def start_replica(self, service: str, index: int, wait: bool = True, **environment: str) -> str:
        """Start another process of `service`, and return its name. `index` must be below 30."""
        name = f"{service}-{index}"
        port = self.get_replica_port(index)
        self._start_service(name, service, port, port + 1, environment)
        if wait:
            self.wait_until_ready(name)
        return name

    def get_replica_port(self, index: int) -> int:
        return self.layout.base_port + 40 + 2 * index

    def wait_until_ready(self, *names: str) -> None:
        """Wait until each server listens, and each service passes all its dependency checks."""

        def is_ready(name: str) -> bool:
            if not self.processes.find_process(name):
                log_text = self.processes.get_log_path(name).read_text()
                raise RuntimeError(f"{name} exited:\n{log_text[-3000:]}")
            if name == "postgres":  # It listens, but refuses connections, while it starts.
                url = f"postgresql://{self.layout.get_address(name)}"
                return PGconn.ping(url.encode()) == Ping.OK
            if name in self.layout.servers:
                return _is_listening(self.layout.get_port(name))
            response = self.fetch_probe(name, "/readyz")
            return response is not None and all(json.loads(response).values())

        for name in names:
            log_path = self.processes.get_log_path(name)
            wait_until(partial(is_ready, name), f"{name} to become ready; see {log_path}")

    def fetch_probe(self, name: str, path: str) -> str | None:
        """Apply `fetch_probe_response` to the service or replica `name`."""
        _, _, replica_index = name.partition("-")
        if replica_index:
            return fetch_probe_response(self.get_replica_port(int(replica_index)) + 1, path)
        return fetch_probe_response(self.layout.get_port(f"{name}-probes"), path)

    def issue_token(self, subject: str, lifetime_hours: float = 24) -> str:
        """Sign a user token. The subject `admin` is an administrator."""
        return create_user_token(self.settings, subject, lifetime_hours * 3600)

    def run_cli(self, *arguments: str | Path, user: str = "admin") -> str:
        """Run `voxskim` against the stack, and return its stdout."""
        environment = {**os.environ, **self.environment, "VOXSKIM_TOKEN": self.issue_token(user)}
        result = subprocess.run(
            [VOXSKIM_EXECUTABLE, *arguments], env=environment, capture_output=True, text=True
        )
        if result.returncode:
            raise RuntimeError(f"exit status {result.returncode}: {result.stdout}{result.stderr}")
        return result.stdout

    def _start_component(self, name: str) -> None:
        if _is_listening(port := self.layout.get_port(name)):
            raise RuntimeError(f"Cannot start {name}: port {port} is in use")
        if name in self.layout.servers:
            self._start_process(name, SERVER_COMMAND_BUILDERS[name](self.layout))
        else:
            self._start_service(name, name, port, self.layout.get_port(f"{name}-probes"), {})

    def _start_service(
        self, name: str, service: str, port: int, probe_port: int, overrides: Mapping[str, str]
    ) -> None:
        environment = {
            **self.environment,
            "VOXSKIM_LISTEN": f"127.0.0.1:{port}",
            "VOXSKIM_PROBES": f"127.0.0.1:{probe_port}",
            **overrides,
        }
        self._start_process(name, Command([VOXSKIM_EXECUTABLE, "serve", service], environment))

    def _start_process(self, name: str, command: Command) -> None:
        wrapper = self.wrapper_command if name not in self.layout.servers or name == "ray" else ()
        self.processes.start(name, replace(command, arguments=[*wrapper, *command.arguments]))


def fetch_probe_response(port: int, path: str) -> str | None:
    """Return the body of `GET path` on a service's probe port, or None if the request fails."""
    try:
        with _HTTP_OPENER.open(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return str(response.read().decode())
    except OSError:
        return None


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
