"""Save a stack's database, bucket and topics to an archive, and restore them to a new stack."""

import base64
import json
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from kafka.admin import ConfigResource
from tools.stack.install import CONDA_PREFIX

from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import read_partition
from voxskim.infra.settings import Settings
from voxskim.infra.storage.object_store import FileSystemStore, ObjectStore
from voxskim.infra.storage.s3 import S3Store


def save_snapshot(settings: Settings, archive_path: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory, closing(KafkaBus(settings)) as bus:
        directory = Path(temporary_directory)
        _run_postgres_tool(settings, "pg_dump", "--no-owner", "-f", directory / "database.sql")
        _copy_objects(S3Store(settings), FileSystemStore(directory / "bucket"))
        (directory / "topics.json").write_text(json.dumps(_describe_topics(bus), indent=1))
        with tarfile.open(archive_path, "w:xz") as archive:
            archive.add(directory, ".")


def restore_snapshot(settings: Settings, archive_path: Path) -> None:
    """Group offsets are not restored, so every message is delivered again."""
    with tempfile.TemporaryDirectory() as temporary_directory, closing(KafkaBus(settings)) as bus:
        directory = Path(temporary_directory)
        with tarfile.open(archive_path) as archive:
            archive.extractall(directory)
        options = "--quiet", "--set=ON_ERROR_STOP=1", "--single-transaction"
        _run_postgres_tool(settings, "psql", *options, "-f", directory / "database.sql")
        (store := S3Store(settings)).create_bucket()
        _copy_objects(FileSystemStore(directory / "bucket"), store)
        topics = json.loads((directory / "topics.json").read_text())
        with bus.admin.use() as admin:
            admin.create_topics(
                {
                    name: {"num_partitions": len(topic["partitions"]), "configs": topic["configs"]}
                    for name, topic in topics.items()
                },
                wait_for_metadata=True,
            )
        for name, topic in topics.items():
            for partition, values in enumerate(topic["partitions"]):
                for value in values:
                    bus.publish(name, base64.b64decode(value), partition=partition)


def _describe_topics(bus: KafkaBus) -> dict[str, object]:
    with bus.admin.use() as admin:
        partition_counts = {
            topic["name"]: len(topic["partitions"])
            for topic in admin.describe_topics()
            if topic["name"].startswith(bus.topics.prefix)
        }
        resources = [ConfigResource("topic", name) for name in partition_counts]
        configs = admin.describe_configs(resources)["topic"]
    return {
        name: {
            "configs": {
                key: config["value"]
                for key, config in configs[name].items()
                if config["config_source"] == "DYNAMIC_TOPIC_CONFIG"
            },
            "partitions": [
                [base64.b64encode(item.value).decode() for item in read_partition(bus, name, index)]
                for index in range(partition_count)
            ],
        }
        for name, partition_count in sorted(partition_counts.items())
    }


def _copy_objects(source: ObjectStore, destination: ObjectStore) -> None:
    for prefix in "cases/", "inbox/", "tombstones/":
        for key in source.list_keys(prefix):
            destination.put(key, source.get(key))


def _run_postgres_tool(settings: Settings, name: str, *arguments: str | Path) -> None:
    command = [CONDA_PREFIX / "bin" / name, *arguments, settings.get_required("database_url")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
