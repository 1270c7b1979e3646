"""`voxskim serve telephony` as a process, with the real catalog and the classic engine."""

import re
import socket
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from tests import commands
from tests.builders import load_sample_audio, make_silence, make_speech
from tests.commands import CREATE_CASE_OPTIONS, run_cli
from tests.integration.telephony.calls import SECRET, run_call

from voxskim.audio import SAMPLE_RATE


@pytest.fixture(autouse=True)
def configure_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("VOXSKIM_SERVER", raising=False)
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("VOXSKIM_TELEPHONY_AUDIOSOCKET_PORT", "0")
    monkeypatch.setenv("VOXSKIM_TELEPHONY_SECRET", SECRET)
    for timeout_name in "REPLY", "PAUSE", "CATALOG":
        monkeypatch.setenv(f"VOXSKIM_TELEPHONY_{timeout_name}_SECONDS", "60")


@contextmanager
def start_service_process(*options):
    with commands.start_cli_process(
        "serve", "telephony", "lobby", "--listen=127.0.0.1:0", *options
    ) as process:
        try:
            matches = (re.search(r"listening on ([\d.:]+)", line) for line in process.stderr)
            yield process, next(filter(None, matches))[1]
        finally:
            process.terminate()


def test_caller_enrolls_and_verifies_and_active_call_survives_sigterm():
    run_cli("case", "create", "lobby", *CREATE_CASE_OPTIONS, "--engine=classic")
    enrollment = np.array_split(load_sample_audio("speakers/core-en/first.mp3")[0], 3)
    first_probe, second_probe = np.hsplit(make_speech("core-en")[:, : 7 * SAMPLE_RATE], 2)

    with start_service_process("--jobs=1", "--free-speech", "--false-acceptance-rate=0.05") as (
        process,
        address,
    ):

        def get_outcome(action, *utterances, **options):
            return run_call(
                address, action, "Zoltan", [samples.tobytes() for samples in utterances], **options
            ).outcome

        def terminate_on_answer(call, words):
            if words[0] == "ANSWER":
                process.terminate()
                for line in process.stderr:
                    assert "Zoltan" not in line
                    if "draining" in line:
                        break

        assert get_outcome("verify", first_probe) == "reject not-enrolled"
        assert get_outcome("enroll", *enrollment) == "accept"
        assert get_outcome("enroll", make_speech("core-it")) == "reject already-enrolled"
        assert get_outcome("verify", make_silence(1) + 1, first_probe) == "accept"
        assert get_outcome("verify", first_probe // 2) == "reject replay"
        assert get_outcome("verify", make_speech("core-it")) == "reject mismatch"
        assert get_outcome("verify", second_probe, script=terminate_on_answer) == "accept"
        assert process.wait() == 0
    assert "Zoltan" in run_cli("speakers", "lobby").out


def test_recording_of_the_speaker_is_rejected_by_default():
    run_cli("case", "create", "lobby", *CREATE_CASE_OPTIONS, "--engine=classic")
    enrollment = np.array_split(load_sample_audio("speakers/core-en/first.mp3")[0], 3)
    with start_service_process("--jobs=1") as (_, address):
        call = run_call(address, "enroll", "Zoltan", [samples.tobytes() for samples in enrollment])
        assert call.outcome == "accept"
        call = run_call(address, "verify", "Zoltan", [make_speech("core-en").tobytes()])
    assert (call.outcome, len(call.digits)) == ("reject wrong-digits", 6)


def test_startup_rejects_unknown_case_and_unprotected_address():
    process = commands.start_cli_process("serve", "telephony", "nowhere")
    assert "There is no case 'nowhere'" in process.communicate()[1]
    assert process.returncode == 2
    result = run_cli("serve", "telephony", "lobby", "--listen=0.0.0.0:4573", expected_status=2)
    assert "--allow" in result.err


def test_remote_service_reloads_token_and_survives_catalog_outage(catalog, monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probe_address = f"127.0.0.1:{listener.getsockname()[1]}"
    token_path, authorization_headers = tmp_path / "token", []
    token_path.write_text("first\n")
    monkeypatch.setenv("VOXSKIM_TELEPHONY_TOKEN_FILE", str(token_path))
    monkeypatch.setenv("VOXSKIM_PROBES", probe_address)
    catalog.responses = [
        lambda context: authorization_headers.append(
            dict(context.invocation_metadata())["authorization"]
        )
    ] * 2

    with start_service_process("--server", catalog.address) as (_, address):
        token_path.write_text("second\n")
        assert run_call(address).outcome == "accept"
        assert authorization_headers == ["Bearer first", "Bearer second"]
        catalog.server.stop(None).wait()
        assert run_call(address).outcome == "error unavailable"
        metrics = urlopen(f"http://{probe_address}/metrics").read().decode()
        assert 'calls_total{action="verify",reason="unavailable",result="error"} 1' in metrics

    with start_service_process("--server", catalog.address) as (_, address):
        assert run_call(address).outcome == "error unavailable"
        with pytest.raises(HTTPError, match="503"):
            urlopen(f"http://{probe_address}/readyz")
