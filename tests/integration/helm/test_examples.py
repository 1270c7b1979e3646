"""The examples' object store and Compose's certificate, with the scripts that their images run."""

import io
import os
import re
import secrets
import signal
import ssl
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pytest
import urllib3
import yaml
from minio.credentials import AssumeRoleProvider
from tests.integration.helm.chart import (
    EXAMPLES_DIRECTORY,
    REPOSITORY_ROOT,
    filter_by_kind,
    parse_manifests,
)
from tests.private_ca import create_plain_certificates
from tools.stack.install import CONDA_PREFIX, install_servers
from tools.stack.processes import wait_until

from voxskim.infra.settings import Settings
from voxskim.infra.storage.s3 import S3Store
from voxskim.infra.tls import create_client_ssl_context

RUN_SCRIPT = REPOSITORY_ROOT / "deploy/store/run.sh"
COMPOSE_DIRECTORY = REPOSITORY_ROOT / "deploy/compose"
STORE_ADDRESS = "127.0.0.1:8704"
OBJECT_SIZES = 5_000, 300_000, 17 << 20  # stored in the metadata, in one part, and in two


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The container of store.yaml under strace, with a certificate from a plain private CA."""
    install_servers()
    directory = tmp_path_factory.mktemp("store")
    create_plain_certificates(directory)
    manifests = parse_manifests((EXAMPLES_DIRECTORY / "store.yaml").read_text())
    pod = filter_by_kind(manifests, "StatefulSet")[0]["spec"]["template"]["spec"]
    (container,), (tls_volume,) = pod["containers"], pod["volumes"]
    for name in "tls", "data":
        (directory / name).mkdir()
    for item in tls_volume["secret"]["items"]:
        (directory / item["key"]).copy(directory / "tls" / item["path"])
    secret = {"accessKey": "voxskim", "secretKey": secrets.token_hex(20)}
    environment = {
        **{
            item["name"]: secret[item["valueFrom"]["secretKeyRef"]["key"]]
            for item in container["env"]
        },
        "PATH": f"{CONDA_PREFIX / 'bin'}:{os.defpath}",
        "HOME": directory,
        "MINIO_KMS_SECRET_KEY": f"key:{'A' * 43}=",
    }
    arguments = [
        argument.replace("/", f"{directory}/").replace(":8333", STORE_ADDRESS)
        for argument in container["args"]
    ]
    tracer = ["strace", "-f", "--seccomp-bpf", "-o", directory / "trace", "-e", "signal=none"]
    tracer += ["-e", "trace=sync,renameat,renameat2"]
    settings = Settings(
        s3_endpoint=f"https://{STORE_ADDRESS}",
        s3_access_key=secret["accessKey"],
        s3_secret_key=secret["secretKey"],
        s3_ca=directory / "ca.crt",
    )

    def try_create_bucket():
        assert process.poll() is None, "the store exited"
        with suppress(ConnectionError):
            S3Store(settings).create_bucket()
            return True

    command = [*tracer, "sh", RUN_SCRIPT, *arguments]
    with subprocess.Popen(command, env=environment, process_group=0) as process:
        try:
            wait_until(try_create_bucket, "the store")
            yield SimpleNamespace(directory=directory, settings=settings)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_on_disk(server, pattern):
    """Search the volume's files and their names. A file can vanish during the search."""
    for directory, _, names in (server.directory / "data").walk():
        for path in (directory / name for name in names):
            with suppress(FileNotFoundError):
                if pattern in bytes(path) + path.read_bytes():
                    return True
    return False


@pytest.mark.parametrize("size", OBJECT_SIZES)
def test_object_is_synced_before_it_is_acknowledged(server, size):
    store = S3Store(server.settings)
    store.put(f"cases/synced/{size}", io.BytesIO(bytes(size)))
    trace = (server.directory / "trace").read_text()
    _, rename, later_calls = trace.rpartition(f"/voxskim/cases/synced/{size}/xl.meta")
    assert rename
    assert re.search(r"\bsync(\(\)| resumed>\)) += 0", later_calls)
    store.delete_prefix("cases/synced/")


def test_erased_objects_leave_the_volume(server):
    store, patterns = S3Store(server.settings), [b"2079460001"]
    for size in OBJECT_SIZES:
        patterns.append(secrets.token_bytes(32))
        store.put(f"inbox/erased/2079460001-{size}.wav", patterns[-1].ljust(size, b"\0"))
    assert all(is_on_disk(server, pattern) for pattern in patterns)
    store.delete_prefix("inbox/erased/")
    wait_until(
        lambda: not any(is_on_disk(server, pattern) for pattern in patterns),
        "the erased bytes to leave the volume",
    )


def test_server_side_encryption_covers_multipart_uploads(server):
    store = S3Store(server.settings.model_copy(update={"s3_encryption": "AES256"}))
    pattern = secrets.token_bytes(32)
    for size in OBJECT_SIZES:
        store.put(f"cases/encrypted/{size}", io.BytesIO(pattern.ljust(size, b"\0")))
        assert store.get(f"cases/encrypted/{size}", 1, 31) == pattern[1:]
        assert store.get_size(f"cases/encrypted/{size}") == size
    assert not is_on_disk(server, pattern)
    store.delete_prefix("cases/encrypted/")


def test_temporary_keys_work_only_with_their_session_token(server):
    settings = server.settings
    credentials = AssumeRoleProvider(
        sts_endpoint=settings.s3_endpoint,
        access_key=settings.get_required("s3_access_key"),
        secret_key=settings.get_required("s3_secret_key"),
        http_client=urllib3.PoolManager(ssl_context=create_client_ssl_context(settings.s3_ca)),
    ).retrieve()
    fields = settings.model_dump() | {
        "s3_access_key": credentials.access_key,
        "s3_secret_key": credentials.secret_key,
    }
    with pytest.raises(ConnectionError):
        S3Store(Settings(**fields)).put("cases/temporary", b"audio")
    store = S3Store(Settings(**fields | {"s3_session_token": credentials.session_token}))
    store.put("cases/temporary", b"audio")
    assert store.get("cases/temporary") == b"audio"


def test_store_refuses_a_seaweedfs_volume(tmp_path):
    (tmp_path / "filerldb2").mkdir()
    result = subprocess.run(["sh", RUN_SCRIPT, tmp_path], capture_output=True, text=True)
    assert (result.returncode, "holds SeaweedFS data" in result.stderr) == (1, True)


def test_compose_runs_the_same_store_and_repeats_its_setup():
    services = yaml.safe_load((COMPOSE_DIRECTORY / "compose.yaml").read_text())["services"]
    assert (COMPOSE_DIRECTORY / services["store"]["build"]).resolve() == RUN_SCRIPT.parent
    assert "entrypoint" not in services["store"]
    assert "sh /setup.sh" in services["renew-certificate"]["entrypoint"][-1]


def test_compose_certificate_is_renewed_under_the_same_authority(tmp_path):
    def run_command(command):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)

    def run_setup():
        subprocess.run(["sh", COMPOSE_DIRECTORY / "setup.sh"], cwd=tmp_path, check=True)
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    initial_files = run_setup()
    assert run_setup() == initial_files
    run_command("openssl req -x509 -new -key tls.key -days 30 -subj /CN=old -out tls.crt")
    renewed_files = run_setup()
    assert {name for name in renewed_files if renewed_files[name] != initial_files[name]} == {
        "tls.crt"
    }
    run_command(f"openssl x509 -in tls.crt -noout -checkend {360 * 86400}")
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
        tmp_path / "tls.crt", tmp_path / "tls.key"
    )
    # A client may trust a copy of the earlier tls.crt, which includes the authority.
    (tmp_path / "trusted.crt").write_bytes(initial_files["tls.crt"])
    run_command("openssl verify -CAfile trusted.crt -verify_hostname catalog tls.crt")
    assert (tmp_path / "ca.key").stat().st_mode & 0o077 == 0
