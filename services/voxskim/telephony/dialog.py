"""The dialog of one call, from the FastAGI request to the result variables."""

import asyncio
import hmac
import logging
import re
import secrets
import string
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, suppress
from itertools import batched, chain
from typing import Protocol

from voxskim.infra.observability.metrics import TELEPHONY_CALLS, VERDICT_SECONDS
from voxskim.telephony.agi import AgiChannel
from voxskim.telephony.outcome import CallError, CallOutcome, CallResult, ErrorReason
from voxskim.telephony.settings import TelephonySettings
from voxskim.telephony.verifier import CallerVerifier

_RESULT_VARIABLE = "VOXSKIM_RESULT"
_REASON_VARIABLE = "VOXSKIM_REASON"
_LLR_VARIABLE = "VOXSKIM_LLR"
# A variable, because Asterisk copies arguments to its log and call records.
_SECRET_VARIABLE = "VOXSKIM_SECRET"
# Set by the shipped dialplan, which then also resets the channel's timeout after the call.
_WATCHDOG_VARIABLE = "VOXSKIM_WATCHDOG"
_ACTIONS = ("enroll", "verify")
_MAX_IDENTITY_LENGTH = 128
_logger = logging.getLogger(__name__)


class Recorder(Protocol):
    def open_recorder(self) -> AbstractAsyncContextManager[None]: ...

    async def record_utterance(self, channel: AgiChannel) -> bytes:
        """Play a beep, then record one utterance as 16-bit PCM at 8 kHz."""


class CallDialog:
    def __init__(
        self,
        channel: AgiChannel,
        recorder: Recorder,
        verifier: CallerVerifier,
        settings: TelephonySettings,
    ) -> None:
        self._channel, self._recorder, self._verifier = channel, recorder, verifier
        self._settings = settings
        self._action = "none"
        self._language = ""

    async def run(self, is_at_capacity: bool) -> None:
        try:
            async with asyncio.timeout(self._settings.telephony_call_seconds):
                outcome = await self._handle_request(is_at_capacity)
            await self._report_outcome(outcome)
        except Exception as error:
            outcome = CallOutcome(CallResult.ERROR, _classify_error(error))
            with suppress(CallError, OSError):  # the peer may be disconnected or unresponsive
                await self._channel.set_variable(_RESULT_VARIABLE, outcome.result)
                await self._channel.set_variable(_REASON_VARIABLE, outcome.reason)
        TELEPHONY_CALLS.labels(self._action, outcome.result, outcome.reason).inc()
        _logger.info("%s: %s", self._action, f"{outcome.result} {outcome.reason}".strip())

    async def _handle_request(self, is_at_capacity: bool) -> CallOutcome:
        channel = self._channel
        request = await channel.read_request()
        # Fail closed: an earlier run on this channel may have left the result at "accept".
        await channel.set_variable(_RESULT_VARIABLE, CallResult.ERROR)
        await channel.set_variable(_REASON_VARIABLE, ErrorReason.INTERRUPTED)
        await channel.set_variable(_LLR_VARIABLE, "")
        if is_at_capacity:
            raise CallError(
                ErrorReason.BUSY,
                f"reached VOXSKIM_TELEPHONY_MAX_CALLS={self._settings.telephony_max_calls}",
            )
        await self._check_secret()
        self._action, identity = _parse_request(request)
        self._language = self._settings.telephony_language or request.get("language", "")
        if re.fullmatch(r"[0-9]{1,4}", watchdog := await channel.get_variable(_WATCHDOG_VARIABLE)):
            channel.watchdog_seconds = int(watchdog)
        await channel.answer_call()
        return await (self._enroll_caller if self._action == "enroll" else self._verify_caller)(
            identity
        )

    async def _check_secret(self) -> None:
        if secret := self._settings.telephony_secret:
            received_secret = (await self._channel.get_variable(_SECRET_VARIABLE)).encode(
                errors="surrogateescape"
            )
            if not hmac.compare_digest(received_secret, secret.get_secret_value().encode()):
                raise CallError(
                    ErrorReason.WRONG_SECRET,
                    f"{_SECRET_VARIABLE} does not match VOXSKIM_TELEPHONY_SECRET",
                )

    async def _verify_caller(self, identity: str) -> CallOutcome:
        for attempt in range(self._settings.telephony_attempts):
            await self._play_prompts(is_retry=attempt > 0)
            challenge_id = ""
            if not self._settings.telephony_free_speech:
                await self._extend_watchdog_for_rpc()
                challenge = await self._verifier.create_challenge(identity, self._language)
                await self._channel.say_digits(challenge.digits)
                challenge_id = challenge.id
            utterance = await self._recorder.record_utterance(self._channel)
            with VERDICT_SECONDS.time():
                await self._extend_watchdog_for_rpc()
                outcome = await self._verifier.verify_caller(identity, utterance, challenge_id)
            if outcome.result != CallResult.TOO_LITTLE_SPEECH:
                break
        return outcome

    async def _enroll_caller(self, identity: str) -> CallOutcome:
        """Accumulate utterances across attempts, since more speech improves the voiceprint."""
        settings = self._settings
        # An empty request detects an already enrolled identity before anything is recorded.
        await self._extend_watchdog_for_rpc()
        outcome = await self._verifier.enroll_caller(identity, [])
        digit_groups = _iter_enrollment_digits(settings.telephony_challenge_digits)
        utterances: list[bytes] = []
        for attempt in range(settings.telephony_attempts):
            if outcome.result != CallResult.TOO_LITTLE_SPEECH:
                break
            for _ in range(1 if attempt else settings.telephony_enroll_utterances):
                await self._play_prompts(is_retry=attempt > 0)
                if not settings.telephony_free_speech:
                    await self._channel.say_digits(next(digit_groups))
                utterances.append(await self._recorder.record_utterance(self._channel))
            await self._extend_watchdog_for_rpc()
            outcome = await self._verifier.enroll_caller(identity, utterances)
        return outcome

    async def _play_prompts(self, is_retry: bool) -> None:
        settings = self._settings
        if is_retry:
            await self._channel.play_sound(settings.telephony_retry_prompt)
        if settings.telephony_free_speech:
            await self._channel.play_sound(settings.telephony_prompt)
        elif settings.telephony_challenge_prompt:
            await self._channel.play_sound(settings.telephony_challenge_prompt)

    async def _extend_watchdog_for_rpc(self) -> None:
        await self._channel.extend_watchdog(self._settings.telephony_catalog_seconds)

    async def _report_outcome(self, outcome: CallOutcome) -> None:
        """Set the result last, so that a connection failure midway leaves it at "error"."""
        if outcome.llr is not None:
            await self._channel.set_variable(_LLR_VARIABLE, f"{outcome.llr:.2f}")
        await self._channel.set_variable(_REASON_VARIABLE, outcome.reason)
        await self._channel.set_variable(_RESULT_VARIABLE, outcome.result)


def _iter_enrollment_digits(group_size: int) -> Iterator[str]:
    """Yield groups of random digits. Each ten consecutive digits are a permutation of 0 to 9."""
    permutations = iter(lambda: secrets.SystemRandom().sample(string.digits, 10), None)
    return map("".join, batched(chain.from_iterable(permutations), group_size, strict=False))


def _parse_request(request: dict[str, str]) -> tuple[str, str]:
    """Return (action, identity). Neither is ever interpolated into a command or a path."""
    action = request.get("network_script", "").strip("/")
    identity = request.get("arg_1", "").strip()
    if action not in _ACTIONS:
        raise CallError(ErrorReason.BAD_REQUEST, "the AGI URL must end in /enroll or /verify")
    # Asterisk splits at an unquoted comma, and the first part could be another caller's identity.
    is_well_formed = "arg_2" not in request and identity.isprintable()
    if not (is_well_formed and 0 < len(identity) <= _MAX_IDENTITY_LENGTH):
        raise CallError(
            ErrorReason.BAD_REQUEST,
            f"expected one argument, an identity of 1 to {_MAX_IDENTITY_LENGTH} characters",
        )
    return action, identity


def _classify_error(error: Exception) -> ErrorReason:
    match error:
        case CallError():
            if detail := str(error):
                _logger.warning("%s", detail)
            return error.reason
        case TimeoutError():
            return ErrorReason.TIMEOUT
        case ConnectionError():
            return ErrorReason.HANGUP
    _logger.error("unexpected error during a call", exc_info=error)
    return ErrorReason.INTERRUPTED
