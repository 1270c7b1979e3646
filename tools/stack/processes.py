"""Background processes that outlive the command that started them."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None


class ProcessManager:
    """Manages named processes through the files NAME.pid and NAME.log in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_log_path(self, name: str) -> Path:
        return self._directory / f"{name}.log"

    def list_names(self) -> list[str]:
        """Return the names of the processes, in start order."""
        pid_paths = sorted(self._directory.glob("*.pid"), key=lambda path: path.stat().st_mtime_ns)
        return [path.stem for path in pid_paths]

    def start(self, name: str, command: Command) -> None:
        with self.get_log_path(name).open("ab") as log_file:
            process = psutil.Popen(
                [str(argument) for argument in command.arguments],
                env={**os.environ, **command.environment},
                user=command.user,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                process_group=0,
            )
        # The creation time distinguishes this process from a later one that reuses its PID.
        (self._directory / f"{name}.pid").write_text(f"{process.pid} {process.create_time()}")

    def find_process(self, name: str) -> psutil.Process | None:
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, create_time = (self._directory / f"{name}.pid").read_text().split()
            process = psutil.Process(int(pid))
            if abs(process.create_time() - float(create_time)) < 2 and _is_alive(process):
                return process
        return None

    def stop(
        self, name: str, stop_signal: signal.Signals = signal.SIGKILL, timeout_seconds: float = 120
    ) -> None:
        """Send `stop_signal`, wait up to `timeout_seconds`, then kill the whole process tree."""
        if not (process := self.find_process(name)):
            return
        process_tree = [process, *process.children(recursive=True)]
        process.send_signal(stop_signal)
        with suppress(TimeoutError):
            wait_until(lambda: not _is_alive(process), f"{name} to exit", timeout_seconds, 0.02)
        for member in process_tree:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        wait_until(lambda: not any(map(_is_alive, process_tree)), f"{name} to exit", 60, 0.02)


def wait_until[T](
    condition: Callable[[], T],
    description: str,
    timeout_seconds: float = 180,
    poll_interval_seconds: float = 0.1,
) -> T:
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout_seconds:.0f} s waiting for {description}")
        time.sleep(poll_interval_seconds)
    return result


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A killed process shows as a zombie while its threads still hold its files and ports.
        has_exited = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return bool(process.is_running() and not has_exited)
    except psutil.NoSuchProcess:
        return False
