"""Write the configuration of each third-party server, and build its command line."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools.stack.install import CONDA_PREFIX, KAFKA_JARS_DIRECTORY
from tools.stack.layout import BROKERS, SERVER_USERNAME, StackLayout
from tools.stack.processes import Command

from voxskim.workers.training.fanout import (
    RAY_SESSION_DIRECTORY_NAME,
    build_remote_ray_environment,
    prepare_local_ray_environment,
)


def prepare_kafka_command(layout: StackLayout, name: str) -> Command:
    directory, address = layout.directory, layout.get_address(name)
    protocol = "SASL_SSL" if layout.secure else "PLAINTEXT"
    controllers = [layout.get_address(f"{broker}-controller") for broker in layout.brokers]
    index = layout.brokers.index(name)
    properties = {
        "process.roles": "broker,controller",
        "node.id": index + 1,
        "controller.quorum.voters": ",".join(
            f"{node_id}@{controller}" for node_id, controller in enumerate(controllers, 1)
        ),
        "controller.listener.names": "CONTROLLER",
        "listeners": f"CLIENT://{address},CONTROLLER://{controllers[index]}",
        "advertised.listeners": f"CLIENT://{address}",
        "listener.security.protocol.map": f"CLIENT:{protocol},CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "CLIENT",
        "log.dirs": directory / name,
        "default.replication.factor": len(controllers),
        "min.insync.replicas": len(controllers) // 2 + 1,
        "offsets.topic.replication.factor": len(controllers),
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 4 << 20,
        # A killed broker keeps its partitions, and cannot register again, until its session ends.
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
    }
    if layout.secure:
        key_and_certificate = (directory / "tls.key").read_text() + (
            directory / "tls.crt"
        ).read_text()
        properties |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": layout.write_private_file(f"{name}.pem", key_and_certificate),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": directory / "ca.crt",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
            "listener.name.client.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required"
                f' username="{SERVER_USERNAME}" password="{layout.password}";'
            ),
        }
    properties_path = layout.write_private_file(
        f"{name}.properties", "".join(f"{key}={value}\n" for key, value in properties.items())
    )
    # With only the C1 compiler and no verifier, the JVM starts sooner and uses less CPU.
    java = [
        "java",
        "-Xmx512m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",
        "-cp",
        f"{KAFKA_JARS_DIRECTORY}/*",
    ]
    if not (directory / name).exists():
        scram = f"SCRAM-SHA-512=[name={SERVER_USERNAME},password={layout.password}]"
        options = ["-t", "dm94c2tpbS1sb2NhbC0wMQ", "-c", str(properties_path), "--add-scram", scram]
        _run_setup_command(Command([*java, "kafka.tools.StorageTool", "format", *options]))
    return Command([*java, "kafka.Kafka", properties_path])


def prepare_minio_command(layout: StackLayout) -> Command:
    data_directory = layout.directory / "minio"
    certificate_directory = layout.directory / "minio-certificates"
    data_directory.mkdir(mode=0o700, exist_ok=True)
    if layout.secure:
        for name, source in ("public.crt", "tls.crt"), ("private.key", "tls.key"):
            layout.write_private_file(
                f"{certificate_directory.name}/{name}", (layout.directory / source).read_text()
            )
    options = [
        "--address",
        layout.get_address("minio"),
        "--certs-dir",
        str(certificate_directory),
        "--quiet",
    ]
    environment = {
        "HOME": str(layout.directory),
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": SERVER_USERNAME,
        "MINIO_ROOT_PASSWORD": layout.password,
    }
    return Command(
        [CONDA_PREFIX / "bin" / "minio", "server", data_directory, *options], environment
    )


def prepare_postgres_command(layout: StackLayout) -> Command:
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    bin_directory = CONDA_PREFIX / "bin"
    home_directory = layout.directory / "postgres"
    options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"]
    if layout.secure:
        options += [
            "ssl=on",
            f"ssl_cert_file={home_directory}/tls.crt",
            f"ssl_key_file={home_directory}/tls.key",
        ]
    if not home_directory.exists():
        password_path = layout.write_private_file("postgres/password", layout.password)
        for name in "tls.crt", "tls.key":
            layout.write_private_file(f"postgres/{name}", (layout.directory / name).read_text())
        if user:
            for path in home_directory, *home_directory.iterdir():
                shutil.chown(path, user)
        account = ["-U", SERVER_USERNAME, "-A", "scram-sha-256", f"--pwfile={password_path}"]
        locale = ["-E", "UTF8", "--locale=C", "--no-sync"]
        _run_setup_command(
            Command(
                [bin_directory / "initdb", "-D", home_directory / "data", *account, *locale],
                user=user,
            )
        )
    # A killed server leaves this file, and its PID may have been reused.
    (home_directory / "data" / "postmaster.pid").unlink(missing_ok=True)
    arguments = ["-D", str(home_directory / "data"), "-p", str(layout.get_port("postgres"))]
    return Command(
        [bin_directory / "postgres", *arguments, *(f"--{option}" for option in options)], user=user
    )


def prepare_ray_command(layout: StackLayout) -> Command:
    home_directory = layout.directory / "ray"
    options = {
        "node-ip-address": "127.0.0.1",
        "port": layout.get_port("ray-gcs"),
        "ray-client-server-port": layout.get_port("ray"),
        "min-worker-port": 0,
        "max-worker-port": 0,
        "dashboard-agent-listen-port": 0,
        "include-dashboard": "false",
        "include-log-monitor": "false",
        "num-gpus": 0,
        "resources": '{"TPU": 0}',
        "object-store-memory": 256 << 20,
        "temp-dir": home_directory / RAY_SESSION_DIRECTORY_NAME,
    }
    environment = prepare_local_ray_environment(home_directory) | build_remote_ray_environment(
        layout.build_settings()
    )
    # Ray forks a server for each client, which gRPC's fork handlers can make fail.
    environment["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    start = ["start", "--head", "--block", "--disable-usage-stats", "--no-monitor"]
    return Command(
        [
            Path(sys.executable).with_name("ray"),
            *start,
            *(f"--{name}={value}" for name, value in options.items()),
        ],
        environment,
    )


SERVER_COMMAND_BUILDERS: dict[str, Callable[[StackLayout], Command]] = {
    **{name: partial(prepare_kafka_command, name=name) for name in BROKERS},
    "minio": prepare_minio_command,
    "postgres": prepare_postgres_command,
    "ray": prepare_ray_command,
}


def _run_setup_command(command: Command) -> None:
    result = subprocess.run(command.arguments, user=command.user, cwd="/", capture_output=True)
    if result.returncode:
        output = (result.stdout + result.stderr).decode()
        raise RuntimeError(f"{command.arguments[0]} exited with {result.returncode}: {output}")
