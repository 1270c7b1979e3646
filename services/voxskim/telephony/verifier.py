"""An async wrapper of the catalog's VerificationService, for one case."""

import asyncio
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from google.protobuf.message import Message
from grpc import StatusCode

from voxskim import v1
from voxskim.client import Client
from voxskim.client.errors import ApiError, ExistsError
from voxskim.telephony.agi import MAX_DIGIT_PROMPT_SECONDS
from voxskim.telephony.outcome import CallError, CallOutcome, CallResult, ErrorReason
from voxskim.telephony.settings import TelephonySettings

_MAX_CHALLENGE_SECONDS = 120
_VerifyResponse = v1.VerifyCallerResponse
_RESULTS = {
    _VerifyResponse.RESULT_ACCEPT: CallResult.ACCEPT,
    _VerifyResponse.RESULT_REJECT: CallResult.REJECT,
    _VerifyResponse.RESULT_TOO_LITTLE_SPEECH: CallResult.TOO_LITTLE_SPEECH,
}
_REASONS = {
    _VerifyResponse.REASON_MISMATCH: "mismatch",
    _VerifyResponse.REASON_NOT_ENROLLED: "not-enrolled",
    _VerifyResponse.REASON_LOCKED: "locked",
    _VerifyResponse.REASON_REPLAY: "replay",
    _VerifyResponse.REASON_MULTIPLE_VOICES: "multiple-voices",
    _VerifyResponse.REASON_WRONG_DIGITS: "wrong-digits",
    _VerifyResponse.REASON_INVALID_CHALLENGE: "too-late",
}
_ERROR_REASONS = {
    StatusCode.INVALID_ARGUMENT: ErrorReason.BAD_REQUEST,
    StatusCode.UNAUTHENTICATED: ErrorReason.REFUSED,
    StatusCode.PERMISSION_DENIED: ErrorReason.REFUSED,
    StatusCode.NOT_FOUND: ErrorReason.REFUSED,
    StatusCode.FAILED_PRECONDITION: ErrorReason.REFUSED,
}


class CallerVerifier:
    """Enrolls and verifies callers. Utterances are 16-bit PCM at 8 kHz."""

    def __init__(self, client: Client, settings: TelephonySettings) -> None:
        self._stub, self._settings = client.verification, settings
        self._case_name = settings.case_name
        self._executor = ThreadPoolExecutor(settings.telephony_max_calls)

    async def create_challenge(self, identity: str, language: str) -> v1.Challenge:
        """The challenge lasts as long as reading it out and recording the answer can."""
        settings = self._settings
        prompt_seconds = MAX_DIGIT_PROMPT_SECONDS * settings.telephony_challenge_digits
        lifetime_seconds = math.ceil(prompt_seconds + settings.max_recording_seconds)
        request = v1.CreateChallengeRequest(
            parent=self._case_name,
            identity=identity,
            language=language,
            digit_count=settings.telephony_challenge_digits,
            lifetime_seconds=min(lifetime_seconds, _MAX_CHALLENGE_SECONDS),
        )
        return await self._call_rpc(self._stub.CreateChallenge, request)

    async def verify_caller(
        self, identity: str, utterance: bytes, challenge_id: str
    ) -> CallOutcome:
        """`challenge_id` is empty for free speech."""
        if not (clips := _build_clips([utterance])):
            return CallOutcome(CallResult.TOO_LITTLE_SPEECH)
        settings = self._settings
        request = v1.VerifyCallerRequest(
            parent=self._case_name,
            identity=identity,
            clip=clips[0],
            lockout_rejections=settings.telephony_lockout_rejections or 0,
            lockout_seconds=settings.telephony_lockout_seconds or 0,
        )
        if settings.telephony_free_speech:
            request.free_speech = True
        else:
            request.challenge_id = challenge_id
        if settings.telephony_per_speaker:
            request.per_speaker = True
        elif rate := settings.telephony_false_acceptance_rate:
            request.false_acceptance_rate = rate
        response = await self._call_rpc(self._stub.VerifyCaller, request)
        return CallOutcome(
            _RESULTS.get(response.result, CallResult.ERROR),
            _REASONS.get(response.reason, ""),
            response.llr if response.HasField("llr") else None,
        )

    async def enroll_caller(self, identity: str, utterances: Sequence[bytes]) -> CallOutcome:
        """With no `utterances`, return TOO_LITTLE_SPEECH for a new `identity`, else REJECT."""
        clips = _build_clips(utterances)
        request = v1.EnrollCallerRequest(parent=self._case_name, identity=identity, clips=clips)
        try:
            response = await self._call_rpc(self._stub.EnrollCaller, request)
        except ExistsError:
            return CallOutcome(CallResult.REJECT, "already-enrolled")
        if response.multiple_voices:
            return CallOutcome(CallResult.REJECT, _REASONS[_VerifyResponse.REASON_MULTIPLE_VOICES])
        return CallOutcome(CallResult.ACCEPT if response.enrolled else CallResult.TOO_LITTLE_SPEECH)

    async def _call_rpc[T](self, method: Callable[..., T], request: Message) -> T:
        """Raise `CallError` for a failed RPC, except `ExistsError`, which is an outcome."""
        call = partial(method, request, timeout=self._settings.telephony_catalog_seconds)
        try:
            return await asyncio.wrap_future(self._executor.submit(call))
        except ExistsError:
            raise
        except ApiError as error:  # its message may contain the identity, so it is not logged
            reason = _ERROR_REASONS.get(error.code, ErrorReason.UNAVAILABLE)
            raise CallError(reason, f"the catalog returned {error.reason}") from None


def _build_clips(utterances: Sequence[bytes]) -> list[v1.Clip]:
    return [v1.Clip(content=audio, extension=".sln") for audio in utterances if any(audio)]
