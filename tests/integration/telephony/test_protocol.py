import socket
import time

import pytest
from tests.integration.telephony.calls import (
    SECRET,
    UTTERANCE_PCM,
    build_reply_script,
    build_step_script,
    run_call,
)
from tools.scripted_asterisk import DEAD_CHANNEL_REPLY, ScriptedCall

USAGE_BLOCK = "520-Invalid command syntax.  Proper usage follows:\n Usage: ANSWER\n200 result=0\n"


@pytest.mark.parametrize(
    ("verb", "reply", "expected_outcome"),
    [
        ("ANSWER", "200 result=0\r\n", "accept"),
        ("ANSWER", "200 result=-1\n", "error hangup"),
        ("ANSWER", "510 Invalid or unknown command\n", "error protocol"),
        ("ANSWER", f"{DEAD_CHANNEL_REPLY}\n", "error hangup"),
        ("ANSWER", "520 Invalid command syntax.  Proper usage not available.\n", "error protocol"),
        ("ANSWER", f"{USAGE_BLOCK}520 End of proper usage.\n", "error protocol"),
        (
            "ANSWER",
            f"{USAGE_BLOCK}no line break before it.520 End of proper usage.\n",
            "error protocol",
        ),
        ("ANSWER", "HANGUP\nHANGUP\n200 result=0\n", "error hangup"),
        ("ANSWER", "200 result=\n", "error protocol"),
        ("ANSWER", "\n", "error protocol"),
        ("ANSWER", "\udcff\x00\n", "error protocol"),
        ("STREAM", "200 result=0\n", "accept"),
        ("STREAM", "200 result=0 endpos=0\n", "error prompt-failed"),
        ("STREAM", "200 result=-1 endpos=0\n", "error prompt-failed"),
        ("STREAM", "200 result=-1 endpos=4000\n", "error hangup"),
        ("SAY", "200 result=-1\n", "error prompt-failed"),
        ("SAY", "200 result=-1\nHANGUP\n", "error hangup"),
        ("RECORD", "200 result=0 (timeout) endpos=800\n", "accept"),
        ("RECORD", "200 result=35 (dtmf) endpos=800\n", "accept"),
        ("RECORD", "200 result=-1 (hangup) endpos=800\n", "error hangup"),
        ("RECORD", "200 result=0 (hangup) endpos=800\n", "error hangup"),
        ("RECORD", "200 result=-1 (writefile)\n", "error recording-failed"),
        ("RECORD", "200 result=-1 (waitfor) endpos=800\n", "error recording-failed"),
        ("RECORD", "200 result=-1 (randomerror) endpos=800\n", "error recording-failed"),
        ("RECORD", "200 result=-1\n", "error recording-failed"),
    ],
)
def test_agi_reply_maps_to_outcome(
    start_service, spool_directory, catalog, verb, reply, expected_outcome
):
    address = start_service(spool=spool_directory, challenge_prompt="say-these-digits")
    call = run_call(address, script=build_reply_script(verb, reply))
    assert call.outcome == expected_outcome
    assert len(catalog.requests) == (expected_outcome == "accept")


def test_call_stops_if_initial_error_cannot_be_set(start_service):
    call = run_call(start_service(), script=build_reply_script("SET", "200 result=0\n"))
    assert {tuple(words) for words in call.commands} == {
        ("SET", "VARIABLE", "VOXSKIM_RESULT", "error")
    }


def count_commands(address, action):
    """Return the number of commands in a complete call, and the number before the verdict."""
    verbs = [words[0] for words in run_call(address, action).commands]
    return len(verbs), len(verbs) - verbs[::-1].index("NOOP")


@pytest.mark.parametrize("action", ["verify", "enroll"])
def test_hangup_before_verdict_returns_error(start_with_recorder, catalog, action):
    address = start_with_recorder(secret=SECRET)
    command_count, count_before_verdict = count_commands(address, action)
    for step in range(command_count):
        catalog.requests.clear()
        call = run_call(address, action, script=build_step_script(step, ScriptedCall.hang_up))
        requests_with_audio = [
            request for request in catalog.requests if UTTERANCE_PCM in request.SerializeToString()
        ]
        expected = ("error hangup", 0) if step < count_before_verdict else ("accept", 1)
        assert (call.outcome, len(requests_with_audio)) == expected, step


@pytest.mark.parametrize("action", ["verify", "enroll"])
def test_disconnect_at_any_step_leaves_error(start_with_recorder, action):
    def disconnect(call):
        call.execute_command(call.commands[-1])
        call.socket.shutdown(socket.SHUT_WR)
        call.socket.recv(1)  # returns once the service has handled the EOF
        raise ConnectionResetError

    address = start_with_recorder(secret=SECRET)
    for step in range(count_commands(address, action)[0] - 1):
        assert run_call(
            address, action, script=build_step_script(step, disconnect)
        ).outcome.startswith("error"), step
    assert run_call(address, action).outcome == "accept"


def test_fragmented_packets_are_reassembled(start_with_recorder, catalog):
    class FragmentingCall(ScriptedCall):
        def write(self, connection, content):
            for offset in range(len(content)):
                connection.sendall(content[offset : offset + 1])
                time.sleep(1e-4 if offset < 8 or offset % 50 == 0 else 0)

    call = run_call(start_with_recorder(secret=SECRET), identity="Zoë", call_class=FragmentingCall)
    assert call.outcome == "accept"
    assert (catalog.requests[0].identity, catalog.requests[0].clip.content) == (
        "Zoë",
        UTTERANCE_PCM,
    )


@pytest.mark.parametrize("request_text", ["", "agi_network: yes\n", "agi_network: yes\n\n"])
def test_silent_peer_gets_error_and_is_disconnected(start_service, request_text):
    call = ScriptedCall(
        start_service(reply_seconds=0.1), "verify", "4711", script=lambda call, words: ""
    )
    call.request = request_text
    assert {tuple(words[2:]) for words in call.run().commands} == {("VOXSKIM_RESULT", "error")}


def test_stalled_recording_times_out(start_with_recorder, catalog):
    def withhold_reply(call, words):
        return "" if words[0] in ("RECORD", "EXEC") else None

    for timeout_seconds in 0.5, 5, 50:  # under load, the timeout can expire before the recording
        call = run_call(start_with_recorder(call_seconds=timeout_seconds), script=withhold_reply)
        if [words[0] for words in call.commands[-3:-2]] in (["RECORD"], ["EXEC"]):
            break
    assert (call.outcome, catalog.requests) == ("error timeout", [])


def test_unterminated_line_times_out(start_service):
    def send_bytes_slowly(call, words):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:  # until the service closes the connection
            call.send_text("2")
            time.sleep(0.01)
        pytest.fail("the service is still listening")

    assert len(run_call(start_service(reply_seconds=0.2), script=send_bytes_slowly).commands) == 1


@pytest.mark.parametrize(
    "request_text",
    [
        "GET / HTTP/1.1\r\n\r\n",
        f"agi_network_script: verify\nagi_arg_1: 1\nagi_dnid: {'1' * 9000}\n\n",
        "agi_network_script: verify\n"
        + "".join(f"agi_x{index}: \n" for index in range(300))
        + "\n",
    ],
    ids=["http", "long line", "many lines"],
)
def test_malformed_or_oversized_request_returns_error(start_service, catalog, request_text):
    call = ScriptedCall(start_service(), "verify", "4711", [UTTERANCE_PCM])
    call.request = request_text
    assert call.run().commands[0] == ["SET", "VARIABLE", "VOXSKIM_RESULT", "error"]
    assert {words[0] for words in call.commands} == {"SET"}
    assert not catalog.requests


def test_caller_name_may_have_any_encoding(start_service):
    call = ScriptedCall(start_service(), "verify", "4711", [UTTERANCE_PCM])
    call.request = call.request.replace("unknown", "Zo\udceb").replace("code: \n", "code:\n")
    assert call.run().outcome == "accept"
