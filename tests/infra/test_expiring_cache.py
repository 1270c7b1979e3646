import threading
import weakref

from voxskim.infra import expiring_cache
from voxskim.infra.expiring_cache import ExpiringCache


class Model:
    pass


def test_idle_value_is_dropped_without_any_further_call(monkeypatch):
    monkeypatch.setattr(expiring_cache, "IDLE_TIMEOUT_SECONDS", 0.05)
    cache, is_dropped = ExpiringCache(lambda key: Model(), max_size=2), threading.Event()
    weakref.finalize(cache("erased"), is_dropped.set)
    assert is_dropped.wait(30)


def test_least_recently_used_value_is_evicted():
    cache = ExpiringCache(lambda key: Model(), max_size=2)
    first, second = cache("first"), cache("second")
    assert cache("first") is first
    cache("third")
    assert cache("first") is first
    assert cache("second") is not second
