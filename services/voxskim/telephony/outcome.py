"""Call results and error reasons, with the values that the dialplan reads."""

from dataclasses import dataclass
from enum import StrEnum


class CallResult(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    TOO_LITTLE_SPEECH = "too-little-speech"
    ERROR = "error"


class ErrorReason(StrEnum):
    INTERRUPTED = "interrupted"  # the initial value, until the outcome overwrites it
    HANGUP = "hangup"
    BUSY = "busy"
    WRONG_SECRET = "wrong-secret"
    BAD_REQUEST = "bad-request"
    PROMPT_FAILED = "prompt-failed"
    RECORDING_FAILED = "recording-failed"
    PROTOCOL = "protocol"
    TIMEOUT = "timeout"
    UNAVAILABLE = "unavailable"
    REFUSED = "refused"


@dataclass(frozen=True)
class CallOutcome:
    result: CallResult
    reason: str = ""
    llr: float | None = None


class CallError(Exception):
    """Ends a call with the result `error`. `detail` is logged: never quote peer input in it."""

    def __init__(self, reason: ErrorReason, detail: str = "") -> None:
        super().__init__(detail)
        self.reason = reason
