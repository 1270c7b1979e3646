"""Retrying an operation while a dependency is unavailable."""

import logging
import threading
from collections.abc import Callable

import grpc
import tenacity

_INITIAL_DELAY_SECONDS = 0.2
_MAX_DELAY_SECONDS = 5.0
_HALF_DELAY = {"multiplier": _INITIAL_DELAY_SECONDS / 2, "max": _MAX_DELAY_SECONDS / 2}
# The second half of each delay is random, so that replicas do not retry in step.
_BACKOFF = tenacity.wait_exponential(**_HALF_DELAY) + tenacity.wait_random_exponential(
    **_HALF_DELAY
)
_OUTAGE_STATUS_CODES = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNAUTHENTICATED,  # during the rotation of a service key
)
_log = logging.getLogger(__name__)


class ServiceStoppedError(Exception):
    """The service began to shut down while it was waiting for a dependency."""


def is_dependency_unavailable(error: Exception) -> bool:
    """Return whether `error` is an outage, as opposed to a failure of the operation itself."""
    if isinstance(error, grpc.RpcError):
        return error.code() in _OUTAGE_STATUS_CODES
    return isinstance(error, ConnectionError)


def retry_with_backoff[T](
    operation: Callable[[], T],
    stop_event: threading.Event,
    is_retryable: Callable[[Exception], bool] = lambda error: True,
) -> T:
    """Call `operation` until it returns, or raises an error that `is_retryable` rejects.

    `is_retryable` is called once per error. Raises ServiceStoppedError once `stop_event` is set.
    """

    def should_retry(error: BaseException) -> bool:
        return (
            isinstance(error, Exception)
            and not isinstance(error, ServiceStoppedError)
            and is_retryable(error)
        )

    def sleep_unless_stopped(seconds: float) -> None:
        if stop_event.wait(seconds):
            raise ServiceStoppedError

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(should_retry),
        wait=_BACKOFF,
        sleep=sleep_unless_stopped,
        before_sleep=_log_retry,
    )
    return retrying(operation)


def _log_retry(state: tenacity.RetryCallState) -> None:
    """Log attempts 1, 2, 4, 8 and so on, so that a long outage does not flood the log."""
    if state.outcome and state.attempt_number.bit_count() == 1:
        _log.warning(
            "attempt %d failed; retrying", state.attempt_number, exc_info=state.outcome.exception()
        )
