"""`voxskim serve local`, called with plain generated stubs."""

import stat
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from tests.builders import make_speech
from tests.commands import run_cli, start_cli_process

from voxskim.client import connect
from voxskim.local.server import serve_local_api
from voxskim.v1 import cases_pb2, cases_pb2_grpc


def test_command_serves_only_the_token_holder_and_stops_on_sigterm(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path))
    token_path, request = tmp_path / "api.token", cases_pb2.GetCallerRequest()
    with start_cli_process("serve", "local", "--listen", "127.0.0.1:0") as process:
        try:
            with grpc.insecure_channel(process.stdout.readline().strip()) as channel:
                stub, token = (
                    cases_pb2_grpc.CaseServiceStub(channel),
                    token_path.read_text().strip(),
                )
                assert stub.GetCaller(request, metadata=[("authorization", f"Bearer {token}")])
                for metadata in ([], [("authorization", f"Bearer {token[:-1]}")]):
                    with pytest.raises(grpc.RpcError) as raised:
                        stub.GetCaller(request, metadata=metadata)
                    assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
        finally:
            process.terminate()
        assert token not in process.communicate()[1]
    assert process.returncode == 0
    assert stat.S_IMODE(token_path.stat().st_mode) == 0o600


def test_recording_from_an_array_is_labelled_and_visible_to_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path))
    authority = {"reference": "W-1", "expire_time": datetime.now(UTC) + timedelta(days=1)}
    audio = make_speech("core-en") / 32768, 8000
    with (
        serve_local_api(str(tmp_path), address="127.0.0.1:0", jobs=1) as server,
        connect(server.address, server.token) as client,
    ):
        request = cases_pb2.CreateCaseRequest(
            case_id="app",
            case={"authority": authority, "setup": {"engine": "classic"}},
            grants=[{"principal": client.get_caller().principal, "roles": ["ROLE_SUPERVISOR"]}],
        )
        case_name = client.cases.CreateCase(request).name
        first, second = (client.upload_recording(case_name, audio, None, "a") for _ in range(2))
        assert first.recording == second.recording
        assert not client.wait(case_name).failed_count
        assert [row["state"] for row in run_cli("recordings", "app", "--json").json] == ["labelled"]


@pytest.mark.parametrize(
    ("address", "token", "mode", "message"),
    [
        ("0.0.0.0:0", "x" * 32, 0o600, "needs TLS"),
        ("127.0.0.1:0", "short", 0o600, "at least 32"),
        ("127.0.0.1:0", "x" * 32, 0o644, "has mode 644"),
    ],
)
def test_unsafe_configuration_is_refused(tmp_path, address, token, mode, message):
    token_path = tmp_path / "token"
    token_path.write_text(token)
    token_path.chmod(mode)
    arguments = ["--listen", address, "--token-file", token_path]
    assert message in run_cli("serve", "local", *arguments, expected_status=2).err
