"""Long-running reads that survive outages: a case's progress and its alert stream."""

import time
from collections.abc import Callable, Iterator
from itertools import chain

from tenacity import RetryError, Retrying, retry_if_not_result, retry_if_result

from voxskim import v1
from voxskim.client import Client
from voxskim.client.errors import UnauthenticatedError, UnavailableError
from voxskim.client.retry import BACKOFF, retry_while_unavailable


def poll_progress(
    stub: v1.SearchServiceStub,
    case_name: str,
    is_done: Callable[[v1.Progress], bool],
    timeout_seconds: float,
    retry_timeout_seconds: float,
    sleep: Callable[[float], object],
) -> v1.Progress:
    """Poll until `is_done` accepts the progress. `retry_timeout_seconds` limits each outage."""
    request = v1.GetProgressRequest(name=case_name)
    deadline = time.monotonic() + timeout_seconds

    def get_progress() -> v1.Progress:
        return retry_while_unavailable(lambda: stub.GetProgress(request), retry_timeout_seconds)

    def sleep_before_deadline(seconds: float) -> None:
        sleep(max(min(seconds, deadline - time.monotonic()), 0))

    polling = Retrying(
        retry=retry_if_not_result(is_done),
        wait=BACKOFF,
        stop=lambda state: time.monotonic() >= deadline,
        sleep=sleep_before_deadline,
    )
    try:
        return polling(get_progress)
    except RetryError:
        raise TimeoutError(
            f"{case_name} still has work to do after {timeout_seconds:g} s."
        ) from None


def follow_alerts(client: Client, case_name: str, after_sequence: int) -> Iterator[v1.Alert]:
    """Yield alerts indefinitely. The backoff restarts whenever a stream has delivered one."""

    def open_stream() -> Iterator[v1.Alert] | None:
        alerts = _stream_alerts(client, case_name, after_sequence)
        first_alert = next(alerts, None)
        return None if first_alert is None else chain([first_alert], alerts)

    reconnect = Retrying(retry=retry_if_result(lambda stream: stream is None), wait=BACKOFF)
    while True:
        for alert in reconnect(open_stream) or ():
            after_sequence = alert.sequence
            yield alert


def _stream_alerts(client: Client, case_name: str, after_sequence: int) -> Iterator[v1.Alert]:
    """Yield the alerts of one call, and return if it ends with a recoverable error."""
    request = v1.WatchAlertsRequest(parent=case_name, after_sequence=after_sequence)
    stream = client.unknowns.WatchAlerts(request)
    try:
        yield from stream
    except UnauthenticatedError:
        client.get_caller()  # raises unless the token has been renewed
    except UnavailableError:
        pass
    finally:
        stream.cancel()
