import os
import signal
import subprocess
import sys
import time

import pytest

from voxskim.errors import UsageError
from voxskim.infra.process_pool import WorkerCrashedError, WorkerPool


def test_crash_or_error_fails_only_its_task():
    with WorkerPool(1) as pool:
        first_pid = pool.submit(os.getpid)
        crash = pool.submit(signal.raise_signal, signal.SIGKILL)
        error = pool.submit(int, "x")
        noisy = pool.submit(print, "noise", flush=True)
        last_pid = pool.submit(os.getpid)
    assert isinstance(crash.exception(), WorkerCrashedError)
    assert "memory" in str(crash.exception())
    assert isinstance(error.exception(), ValueError)
    assert noisy.result() is None
    assert len({os.getpid(), first_pid.result(), last_pid.result()}) == 3


def test_worker_uses_one_blas_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    expression = "__import__('numpy') and __import__('threadpoolctl').threadpool_info()"
    with WorkerPool(1) as pool:
        assert {blas["num_threads"] for blas in pool.submit(eval, expression).result()} == {1}


def test_keyboard_interrupt_kills_workers():
    with pytest.raises(KeyboardInterrupt), WorkerPool(1) as pool:
        worker_pid = pool.submit(os.getpid).result()
        futures = [pool.submit(time.sleep, 1000) for _ in range(2)]
        raise KeyboardInterrupt
    assert all(future.done() for future in futures)
    with pytest.raises(ProcessLookupError):
        os.kill(worker_pid, 0)


def test_unguarded_script_runs_once_and_busy_worker_exits_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time\n"
        "from voxskim.infra.process_pool import WorkerPool\n"
        "pool = WorkerPool(1)\n"
        "print(pool.submit(abs, -7).result(), flush=True)\n"
        "pool.submit(time.sleep, 1000)\n"
        "time.sleep(0.1)\n"
        "os._exit(0)\n"
    )
    # The worker shares the script's standard error, so this returns only when both have exited.
    process = subprocess.run([sys.executable, script], capture_output=True, timeout=120)
    assert (process.stdout, process.stderr) == (b"7\n", b"")


def test_unused_pool_does_not_import_joblib():
    script = (
        "import sys; from voxskim.infra.process_pool import WorkerPool\n"
        "pool = WorkerPool(); pool.kill()\n"
        "assert 'joblib' not in sys.modules\n"
        "assert pool.worker_count >= 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_submit_after_shutdown_raises():
    pool = WorkerPool(1)
    pool.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(os.getpid)


def test_zero_workers_raises_usage_error():
    with pytest.raises(UsageError, match="at least 1"):
        WorkerPool(0)


def test_nice_lowers_worker_priority():
    with WorkerPool(1, nice=5) as pool:
        assert pool.submit(os.nice, 0).result() == min(os.nice(0) + 5, 19)
