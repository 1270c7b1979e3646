"""Shortening the start of a command or a worker process."""

import gc
import threading

_STARTUP_SECONDS = 3


def defer_garbage_collection() -> None:
    """Suspend cyclic garbage collection for `_STARTUP_SECONDS`.

    Imports create many objects and no garbage, and each collection would scan them.
    """
    if gc.isenabled():
        gc.disable()
        timer = threading.Timer(_STARTUP_SECONDS, gc.enable)
        timer.daemon = True
        timer.start()
