"""The client's backoff policy."""

from collections.abc import Callable

from tenacity import Retrying, retry_if_exception_type, wait_exponential

from voxskim.client.errors import UnavailableError

BACKOFF = wait_exponential(multiplier=0.05, exp_base=1.5, max=2.0)  # seconds


def retry_while_unavailable[T](operation: Callable[[], T], timeout_seconds: float) -> T:
    """Retry `operation` on `UnavailableError` until the delays add up to `timeout_seconds`."""
    retrying = Retrying(
        retry=retry_if_exception_type(UnavailableError),
        wait=BACKOFF,
        stop=lambda state: state.idle_for >= timeout_seconds,
        reraise=True,
    )
    return retrying(operation)
