"""A pool of single-threaded worker processes, in which a crash fails only one task.

No library pool has all the properties that the file tools and the services need:

- `concurrent.futures` and loky fail every pending task when one worker is killed.
- `concurrent.futures` and pebble run the caller's script again in each worker.
- pebble on loky's start method avoids both, but a busy worker outlives a parent that is killed.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, Self

from voxskim.errors import UsageError, VoxskimError
from voxskim.infra.startup import defer_garbage_collection

SINGLE_THREAD_ENVIRONMENT = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
# Ctrl-C reaches the workers too, but only their parent may stop them.
_WORKER_SCRIPT = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN);"
    f"from {__name__} import _run_worker; _run_worker()"
)


class WorkerCrashedError(VoxskimError):
    """A worker process exited during a task."""


def count_usable_cores() -> int:
    """Count the cores that the CPU affinity and the container's quota allow."""
    import joblib  # imports numpy, which most commands do not need

    return int(joblib.cpu_count())


class WorkerPool(Executor):
    """An executor for importable functions. Each worker process has one thread that waits on it.

    Processes start on demand, and exit with their parent.
    """

    def __init__(self, worker_count: int | None = None, nice: int = 0) -> None:
        """`worker_count` defaults to the usable cores. `nice` is added to the workers' niceness."""
        if worker_count is not None and worker_count < 1:
            raise UsageError(f"The number of jobs must be at least 1, not {worker_count}.")
        self._requested_worker_count, self._nice = worker_count, nice
        self._threads: ThreadPoolExecutor | None = None
        self._processes_by_thread: dict[int, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()
        self._is_shut_down = self._is_killed = False

    @cached_property
    def worker_count(self) -> int:
        """Computed on first use, so that a pool that gets no task costs no start-up time."""
        return self._requested_worker_count or count_usable_cores()

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot submit a task after shutdown")
            if self._threads is None:
                self._threads = ThreadPoolExecutor(self.worker_count, "voxskim-worker")
            return self._threads.submit(self._run_in_worker, (fn, args, kwargs))

    def kill(self) -> None:
        """Stop immediately. Running tasks fail, and pending tasks are cancelled."""
        self.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_killed = True
            for process in self._processes_by_thread.values():
                process.kill()
        self.shutdown()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
        if self._threads:
            self._threads.shutdown(wait, cancel_futures=cancel_futures)
        while wait and self._processes_by_thread:
            _reap_process(self._processes_by_thread.popitem()[1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self.kill()
        else:
            self.shutdown()

    def _run_in_worker(self, task: object) -> Any:
        # The outer pickle frames the message, so an invalid payload leaves the pipe usable.
        request = pickle.dumps(pickle.dumps(task))
        process = self._get_or_start_process()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            succeeded, outcome = pickle.loads(pickle.load(process.stdout))
        except EOFError, OSError, pickle.UnpicklingError:
            status = _reap_process(process)
            hint = ", which usually means that memory ran out" if status == -signal.SIGKILL else ""
            raise WorkerCrashedError(
                f"its worker process ended with status {status}{hint}"
            ) from None
        if succeeded:
            return outcome
        raise outcome

    def _get_or_start_process(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_killed:
                raise WorkerCrashedError("the worker pool was killed")
            process = self._processes_by_thread.get(threading.get_ident())
            if process is None or process.poll() is not None:
                script = f"import os; os.nice({self._nice}); {_WORKER_SCRIPT}"
                python_path = {"PYTHONPATH": os.pathsep.join(sys.path)}
                process = self._processes_by_thread[threading.get_ident()] = subprocess.Popen(
                    [sys.executable, "-P", "-c", script],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | SINGLE_THREAD_ENVIRONMENT | python_path,
                )
            return process


def _reap_process(process: subprocess.Popen[bytes]) -> int:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):
            pipe.close()
    return process.wait()


def _run_worker() -> None:
    defer_garbage_collection()
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's output must not corrupt `responses`
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        """Exit, even during a task, when stdin closes: it does however the parent ends."""
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=read_requests, daemon=True).start()
    while True:
        pickle.dump(_execute_request(requests.get()), responses)
        responses.flush()


def _execute_request(request: bytes) -> bytes:
    """Return the pickle of `(True, result)` or `(False, error)`."""
    try:
        function, args, kwargs = pickle.loads(request)
        return pickle.dumps((True, function(*args, **kwargs)))
    except Exception as error:
        if not isinstance(error, VoxskimError):
            error.add_note(f"In the worker:\n{traceback.format_exc()}")
        try:
            response = pickle.dumps((False, error))
            pickle.loads(response)
        except Exception:  # some libraries' exceptions cannot be pickled or unpickled
            return pickle.dumps((False, RuntimeError(traceback.format_exc())))
        return response
