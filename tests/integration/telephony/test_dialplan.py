"""The shipped dialplan, run by a simulation of Asterisk's applications and functions."""

import itertools
import re
import socket

import pytest
from tests.integration.telephony.calls import SECRET, STALE_VARIABLES, UTTERANCE_PCM, run_call
from tools.scripted_dialplan import DIALPLAN_PATH, TIMEOUT_FUNCTION, DialplanCall

from voxskim.telephony.settings import TelephonySettings


def run_dialplan(address, identity="4711", action="verify", timeout_scale=10, **variables):
    variables = STALE_VARIABLES | {"VOXSKIM_AGI": f"agi://{address}"} | variables
    utterances = itertools.repeat(UTTERANCE_PCM)
    call = DialplanCall(action, identity, utterances, variables, timeout_scale)
    call.run_subroutine()
    return call


@pytest.mark.parametrize("call_timeout", ["0", "600"])
def test_dialplan_returns_verdict_and_restores_call_timeout(start_service, catalog, call_timeout):
    address = start_service(secret=SECRET)
    call = run_dialplan(
        address, "Zoë O'Neil", VOXSKIM_SECRET=SECRET, **{TIMEOUT_FUNCTION: call_timeout}
    )
    assert (call.outcome, catalog.requests[0].identity) == ("accept", "Zoë O'Neil")
    assert call.variables[TIMEOUT_FUNCTION] == call_timeout
    assert call.variables["VOXSKIM_WATCHDOG"] == call.variables["AGIEXITONHANGUP"] == ""


@pytest.mark.parametrize("identity", ['47"11', "47\\11", '"4711"', "4711\\", "4711,2"])
def test_dialplan_refuses_identity_that_asterisk_would_alter(start_service, catalog, identity):
    call = run_dialplan(start_service(), identity)
    assert (call.outcome, call.variables["VOXSKIM_LLR"], call.commands) == (
        "error bad-request",
        "",
        [],
    )


def test_dialplan_fails_closed_if_service_is_frozen_or_down():
    with socket.socket() as frozen_socket:
        frozen_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{frozen_socket.getsockname()[1]}"
        assert run_dialplan(address).outcome == "error unreachable"
        frozen_socket.listen()
        call = run_dialplan(address, timeout_scale=0.01)
    assert (call.outcome, call.variables[TIMEOUT_FUNCTION]) == ("error timeout", "0")


@pytest.mark.parametrize("action", ["verify", "enroll"])
def test_service_postpones_timeout_before_each_long_step(start_with_recorder, action):
    address = start_with_recorder(challenge_prompt="say-these-digits")
    commands = run_dialplan(address, action=action).commands
    timeouts_by_verb = {
        (current[0], float(previous[3]) if TIMEOUT_FUNCTION in previous else 0)
        for previous, current in itertools.pairwise(commands)
        if current[0] in ("STREAM", "SAY", "RECORD", "EXEC")
    }
    assert len(timeouts_by_verb) >= 3
    assert all(seconds > 10 for _, seconds in timeouts_by_verb)
    assert commands[-4 if action == "verify" else -3] == ["SET", "VARIABLE", TIMEOUT_FUNCTION, "40"]


def test_service_leaves_timeout_alone_for_another_dialplan(start_service):
    assert TIMEOUT_FUNCTION not in run_call(start_service()).variables


def test_dialplan_needs_no_section_or_variable_of_the_including_file():
    dialplan = DIALPLAN_PATH.read_text()
    assert re.findall(r"(?m)^\[.*", dialplan) == ["[voxskim]", "[voxskim-example]"]
    assert f"(VOXSKIM_AGI)=agi://{TelephonySettings().telephony_listen})" in dialplan
