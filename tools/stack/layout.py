"""The directory, ports and connection settings of a local stack."""

import json
import os
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from voxskim.infra.settings import Settings
from voxskim.workers.registry import WORKER_SERVICES, list_enabled_services

SERVICES = ("catalog", *list_enabled_services(Settings.model_construct()))  # started by default
SERVERS = ("kafka", "minio", "postgres", "ray")
BROKERS = ("kafka", "kafka-2", "kafka-3")
SERVER_USERNAME = "voxskim"  # of Kafka, MinIO and PostgreSQL

_ALL_SERVICES = ("catalog", *WORKER_SERVICES)
_PORT_OFFSETS = {
    **{name: index for index, name in enumerate(_ALL_SERVICES)},
    **{f"{name}-probes": 10 + index for index, name in enumerate(_ALL_SERVICES)},
    **{name: 20 + index for index, name in enumerate([*SERVERS, "kafka-controller", "ray-gcs"])},
    **{name: 26 + index for index, name in enumerate(BROKERS[1:])},
    **{f"{name}-controller": 28 + index for index, name in enumerate(BROKERS[1:])},
}


@dataclass(frozen=True)
class StackLayout:
    directory: Path  # must be a short path, because Ray creates Unix sockets under it
    base_port: int = 7400  # the first of 100 ports; offsets 40 to 99 are free for replicas
    secure: bool = False  # TLS everywhere, and SASL for Kafka; tokens are needed either way
    broker_count: int = 1  # at most 3
    password: str = field(default_factory=lambda: secrets.token_hex(20))

    @property
    def brokers(self) -> tuple[str, ...]:
        return BROKERS[: self.broker_count]

    @property
    def servers(self) -> tuple[str, ...]:
        return (*SERVERS, *self.brokers[1:])

    def get_port(self, name: str) -> int:
        return self.base_port + _PORT_OFFSETS[name]

    def get_address(self, name: str) -> str:
        return f"127.0.0.1:{self.get_port(name)}"

    def build_environment(self) -> dict[str, str]:
        """Return the environment variables for every service and administrative command."""
        ca, cert, key = (str(self.directory / name) for name in ("ca.crt", "tls.crt", "tls.key"))
        credentials = f"{SERVER_USERNAME}:{self.password}"
        database_url = f"postgresql://{credentials}@{self.get_address('postgres')}/postgres"
        values = {
            **{f"{name}_address": self.get_address(name) for name in _ALL_SERVICES},
            "server": self.get_address("catalog"),
            "jwt_key": f"users-{self.password}",
            "service_keys": f"services-{self.password}",
            "audit_keys": f"audit-{self.password}",
            "admins": "admin",
            "database_url": database_url,
            "s3_endpoint": f"{'https' if self.secure else 'http'}://{self.get_address('minio')}",
            "s3_access_key": SERVER_USERNAME,
            "s3_secret_key": self.password,
            "kafka_brokers": ",".join(map(self.get_address, self.brokers)),
            "kafka_partitions": "4",
            "kafka_session_seconds": "6",
            "lease_seconds": "12",
            "engines": "classic",  # preloaded; the neural engine loads on demand
            "upstream_senders": "recorder",
            "ray_address": f"ray://{self.get_address('ray')}",
            "ray_token": self.password,
        }
        if self.secure:
            values |= dict.fromkeys(["tls_ca", "s3_ca", "kafka_ca", "ray_ca"], ca)
            values |= {"tls_cert": cert, "tls_key": key, "ray_cert": cert, "ray_key": key}
            values |= {
                "database_url": f"{database_url}?sslmode=verify-full&sslrootcert={ca}",
                "kafka_username": SERVER_USERNAME,
                "kafka_password": self.password,
            }
        return {f"VOXSKIM_{name.upper()}": value for name, value in values.items()}

    def build_settings(self) -> Settings:
        environment = self.build_environment()
        return Settings.model_validate(
            {name.removeprefix("VOXSKIM_").lower(): value for name, value in environment.items()}
        )

    def write_private_file(self, name: str, text: str) -> Path:
        """Write `text` to the file `name` with mode 0600, and return its path."""
        path = self.directory / name
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text)
        return path

    def save_json(self) -> None:
        self.write_private_file("layout.json", json.dumps(asdict(self), default=str))

    @classmethod
    def load(cls, directory: Path) -> Self:
        fields = json.loads((directory / "layout.json").read_text())
        return cls(**fields | {"directory": Path(fields["directory"])})
