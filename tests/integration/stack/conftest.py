"""All tests share one stack, whose services run under strace.

It has three brokers, reads its models from the bucket, and is an upgrade of
a 0.1.0 cluster. tests/integration/helm covers a new installation.
"""

from contextlib import closing, suppress

import pytest
from kafka.errors import KafkaError
from tests.case_helpers import create_case, enroll_speakers, get_recordings_by_external_id
from tests.integration.stack.harness import (
    ALL_SERVICES,
    RELEASED_CLUSTER_DIRECTORY,
    StackHarness,
    summarize_labels,
)
from tests.integration.stack.secure_stack import create_secure_stack
from tools.stack.install import CONDA_PREFIX
from tools.stack.processes import wait_until
from tools.stack.snapshot import restore_snapshot

from voxskim.client import Client
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.local.embedded import embedded
from voxskim.sample import SAMPLE


@pytest.fixture(scope="session")
def stack(request):
    with create_secure_stack(request.session, 8100, broker_count=3) as stack:
        directory = stack.layout.directory
        stack.environment |= {
            "VOXSKIM_KAFKA_POLL_SECONDS": "8",
            "VOXSKIM_TRANSCRIPTION_ENABLED": "true",
            "VOXSKIM_MODELS_FROM_BUCKET": "true",
        }
        # With -D the traced process keeps its PID, so tests can signal it.
        options = ["-D", "-f", "--seccomp-bpf", "-qq", "--trace=connect", "--signal=none"]
        output = ["-A", "-o", stack.processes.get_log_path("trace")]
        stack.wrapper_command = [CONDA_PREFIX / "bin/strace", *options, *output]
        stack.start_components(*stack.layout.servers)
        wait_until(lambda: count_brokers(stack) == len(stack.layout.brokers), "the brokers")
        restore_snapshot(stack.settings, RELEASED_CLUSTER_DIRECTORY / "snapshot.tar.xz")
        stack.run_cli("cluster", "init", "--models")
        # From here on, only the bucket has the models.
        (empty_directory := directory / "no-models").mkdir()
        stack.environment["VOXSKIM_MODELS"] = str(empty_directory)
        stack.environment["XDG_CACHE_HOME"] = str(directory / "cache")
        stack.start_components(*ALL_SERVICES)
        yield stack


def count_brokers(stack):
    with suppress(KafkaError), closing(KafkaBus(stack.settings)) as bus, bus.admin.use() as admin:
        return len(admin.describe_cluster()["brokers"])


@pytest.fixture(scope="session")
def harness(stack):
    with closing(StackHarness(stack)) as harness:
        yield harness


@pytest.fixture(scope="session")
def run_embedded(tmp_path_factory):
    """A function that processes a dataset's `speakers` and `calls` in embedded mode."""

    def run_embedded(dataset_directory, engine, call_count=None):
        with embedded(tmp_path_factory.mktemp("home")) as server:
            client = Client(server.channel)
            case = create_case(client, "embedded", engine)
            enroll_speakers(client, case, *sorted((dataset_directory / "speakers").iterdir()))
            for path in sorted((dataset_directory / "calls").iterdir())[:call_count]:
                client.upload_recording(case.name, path, external_id=path.name)
            server.wait_until_idle()
            return get_recordings_by_external_id(client, case)

    return run_embedded


@pytest.fixture(scope="session")
def expected_labels(run_embedded):
    """The labels of the sample's calls under the classic engine."""
    return summarize_labels(run_embedded(SAMPLE, "classic"))
