"""A cache for data of a case, which must not stay in memory after its erasure.

No process is told of an erasure. Erased objects are never requested again, so they expire.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial

IDLE_TIMEOUT_SECONDS = 60.0


class ExpiringCache[*Args, Value]:
    """Like `lru_cache`, but also drops a value that has not been used for the idle timeout."""

    def __init__(self, load: Callable[[*Args], Value], max_size: int) -> None:
        self._load, self._max_size = load, max_size
        self._entries = OrderedDict[Hashable, tuple[Value, float]]()  # with the time of last use
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def __call__(self, *arguments: *Args) -> Value:
        with self._lock:
            entry = self._entries.get(arguments)
        value = entry[0] if entry else self._load(*arguments)
        with self._lock:
            self._entries[arguments] = value, time.monotonic()
            self._entries.move_to_end(arguments)
            if len(self._entries) > self._max_size:
                self._entries.popitem(last=False)
            if not self._timer:
                self._start_timer(IDLE_TIMEOUT_SECONDS)
        return value

    def cache_clear(self) -> None:
        with self._lock:
            self._entries.clear()
            if self._timer:
                self._timer.cancel()
                self._timer = None

    def _start_timer(self, delay_seconds: float) -> None:
        self._timer = threading.Timer(delay_seconds, self._drop_idle_entries)
        self._timer.daemon = True
        self._timer.start()

    def _drop_idle_entries(self) -> None:
        with self._lock:
            self._timer = None
            for key, (_, last_use_time) in list(self._entries.items()):
                remaining_seconds = last_use_time + IDLE_TIMEOUT_SECONDS - time.monotonic()
                if remaining_seconds > 0:
                    self._start_timer(max(remaining_seconds, IDLE_TIMEOUT_SECONDS / 60))
                    return
                del self._entries[key]


def expiring_cache[*Args, Value](
    max_size: int,
) -> Callable[[Callable[[*Args], Value]], ExpiringCache[*Args, Value]]:
    return partial(ExpiringCache, max_size=max_size)
