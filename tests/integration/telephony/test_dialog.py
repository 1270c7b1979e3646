import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode
from tests.builders import make_tone
from tests.integration.telephony.calls import UTTERANCE_PCM, list_played_prompts, run_call
from tools.scripted_asterisk import ScriptedCall

TOO_LITTLE_SPEECH = {"result": "RESULT_TOO_LITTLE_SPEECH"}
PROMPT, RETRY_PROMPT = "vm-rec-name", "please-try-again"


def test_result_is_error_first_and_accept_last(start_with_recorder, catalog):
    call = run_call(start_with_recorder(), identity="Zoë 4711")
    assert call.commands[0] == ["SET", "VARIABLE", "VOXSKIM_RESULT", "error"]
    assert call.commands[-1] == ["SET", "VARIABLE", "VOXSKIM_RESULT", "accept"]
    assert (call.outcome, call.variables["VOXSKIM_LLR"]) == ("accept", "7.25")
    [request] = catalog.requests
    assert (request.parent, request.identity) == ("cases/lobby", "Zoë 4711")
    assert (request.clip.content, request.clip.extension) == (UTTERANCE_PCM, ".sln")
    assert request.WhichOneof("threshold") is None


@pytest.mark.parametrize(
    ("verdict", "expected_outcome", "expected_llr"),
    [
        ({"reason": "REASON_MISMATCH", "llr": -12.5}, "reject mismatch", "-12.50"),
        ({"reason": "REASON_REPLAY", "llr": 0}, "reject replay", "0.00"),
        ({"reason": "REASON_WRONG_DIGITS", "llr": 8}, "reject wrong-digits", "8.00"),
        ({"reason": "REASON_INVALID_CHALLENGE"}, "reject too-late", ""),
        ({"reason": "REASON_LOCKED"}, "reject locked", ""),
        ({"reason": "REASON_NOT_ENROLLED"}, "reject not-enrolled", ""),
        ({"result": "RESULT_UNSPECIFIED"}, "error", ""),
        ({"result": 99}, "error", ""),
    ],
)
def test_non_accept_verdict_is_final_and_overwrites_stale_variables(
    start_service, catalog, verdict, expected_outcome, expected_llr
):
    catalog.responses = [{"result": "RESULT_REJECT"} | verdict]
    call = run_call(start_service(challenge_prompt=PROMPT))
    assert (call.outcome, call.variables["VOXSKIM_LLR"], list_played_prompts(call)) == (
        expected_outcome,
        expected_llr,
        [PROMPT],
    )


def test_too_little_speech_is_retried_up_to_three_attempts(start_with_recorder, catalog):
    address = start_with_recorder(challenge_prompt=PROMPT)
    catalog.responses = [TOO_LITTLE_SPEECH]
    call = run_call(address, utterances=[b"", UTTERANCE_PCM, UTTERANCE_PCM])
    assert (call.outcome, list_played_prompts(call)) == (
        "accept",
        [PROMPT, RETRY_PROMPT, PROMPT, RETRY_PROMPT, PROMPT],
    )
    assert [request.challenge_id for request in catalog.requests] == ["challenge-2", "challenge-3"]
    catalog.responses = [TOO_LITTLE_SPEECH] * 3
    assert run_call(address).outcome == "too-little-speech"


def test_challenge_is_read_out_before_recording(start_with_recorder, catalog):
    call = run_call(start_with_recorder(challenge_digits=8), utterances=[str.encode])
    assert (call.outcome, list_played_prompts(call)) == ("accept", [])
    assert catalog.requests[0].clip.content == b"098765"
    assert catalog.requests[0].challenge_id == "challenge-1"
    [request] = catalog.challenge_requests
    assert (request.parent, request.identity, request.digit_count) == ("cases/lobby", "4711", 8)


def test_challenge_has_the_channel_language_unless_one_is_set(start_service, catalog):
    for address in start_service(), start_service(language="fr"):
        call = ScriptedCall(address, "verify", "4711", [UTTERANCE_PCM])
        call.request = call.request.replace("language: en", "language: es_MX")
        call.run()
    assert [request.language for request in catalog.challenge_requests] == ["es_MX", "fr"]


def test_free_speech_mode_has_no_challenge(start_service, catalog):
    call = run_call(start_service(free_speech=True))
    assert (call.outcome, list_played_prompts(call), call.digits) == ("accept", [PROMPT], "")
    assert (catalog.challenge_requests, catalog.requests[0].free_speech) == ([], True)


def test_enrollment_collects_every_digit(start_service, catalog):
    assert run_call(start_service(), "enroll", utterances=[str.encode] * 3).outcome == "accept"
    groups = [clip.content for clip in catalog.requests[-1].clips]
    assert list(map(len, groups)) == [6, 6, 6]
    assert set(b"".join(groups)) == set(b"0123456789")


def test_threshold_and_lockout_settings_reach_catalog(start_service, catalog):
    run_call(start_service(false_acceptance_rate=0.001, lockout_rejections=3, lockout_seconds=60))
    run_call(start_service(per_speaker=True))
    first, second = catalog.requests
    assert first.false_acceptance_rate == 0.001
    assert (first.lockout_rejections, first.lockout_seconds) == (3, 60)
    assert second.per_speaker


def test_enrollment_accumulates_utterances_across_attempts(start_with_recorder, catalog):
    address, utterances = (
        start_with_recorder(free_speech=True),
        [make_tone(0.1, 300 + index).tobytes() for index in range(4)],
    )
    catalog.responses = [{}, {}]
    call = run_call(address, "enroll", utterances=utterances)
    assert (call.outcome, list_played_prompts(call)) == (
        "accept",
        [PROMPT] * 3 + [RETRY_PROMPT, PROMPT],
    )
    sent_clips = [[clip.content for clip in request.clips] for request in catalog.requests]
    assert sent_clips == [[], utterances[:3], utterances]
    catalog.responses = [{}] * 4
    assert run_call(address, "enroll").outcome == "too-little-speech"


def test_enrolled_identity_is_rejected_before_recording(start_service, catalog):
    catalog.responses = [StatusCode.ALREADY_EXISTS]
    call = run_call(start_service(), "enroll")
    assert (call.outcome, list_played_prompts(call)) == ("reject already-enrolled", [])


@pytest.mark.parametrize("action", ["verify", "enroll"])
def test_catalog_outage_returns_unavailable(start_with_recorder, catalog, action):
    address = start_with_recorder()
    assert run_call(address, action).outcome == "accept"
    catalog.server.stop(None).wait()
    assert run_call(address, action).outcome == "error unavailable"


def test_catalog_timeout_returns_unavailable(start_service, catalog):
    def block_until_cancelled(context):
        cancelled = threading.Event()
        if context.add_callback(cancelled.set):
            cancelled.wait()

    catalog.responses = [block_until_cancelled]
    assert run_call(start_service(catalog_seconds=0.2)).outcome == "error unavailable"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (StatusCode.FAILED_PRECONDITION, "refused"),
        (StatusCode.UNAUTHENTICATED, "refused"),
        (StatusCode.INVALID_ARGUMENT, "bad-request"),
        (StatusCode.INTERNAL, "unavailable"),
    ],
)
def test_rpc_error_is_logged_without_identity(start_service, catalog, caplog, code, reason):
    caplog.set_level(logging.DEBUG, "voxskim")
    catalog.responses = [code]
    assert run_call(start_service(), identity="Zoë").outcome == f"error {reason}"
    assert code.name in caplog.text
    assert "Zoë" not in caplog.text


def test_concurrent_calls_keep_their_own_audio(start_with_recorder, catalog):
    address, barrier = start_with_recorder(), threading.Barrier(30)
    catalog.responses = [lambda context: barrier.wait(60) and None] * 30
    utterances = {str(index): make_tone(0.1, 300 + index).tobytes() for index in range(30)}
    with ThreadPoolExecutor(30) as pool:
        calls = list(
            pool.map(
                lambda identity: run_call(
                    address, identity=identity, utterances=[utterances[identity]]
                ),
                utterances,
            )
        )
    assert {call.outcome for call in calls} == {"accept"}
    assert {request.identity: request.clip.content for request in catalog.requests} == utterances
