"""Liveness of the embedded instances that share a data directory.

Each instance locks its own file. The kernel releases the lock however the process ends, so another
instance can reclaim its jobs without waiting for their leases to expire.
"""

import fcntl
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from voxskim.infra.rpc.addresses import get_socket_base_directory


@dataclass(frozen=True)
class InstanceLock:
    directory: Path
    name: str

    @property
    def address(self) -> str:
        return f"unix:{self.socket_directory}/socket"

    @property
    def socket_directory(self) -> Path:
        """Outside the data directory, whose path may be too long for a socket."""
        return get_socket_base_directory() / f"voxskim-{self.name}"

    def list_other_instances(self) -> set[str]:
        return {file.name for file in self.directory.glob("[0-9a-f]*")} - {self.name}

    def is_only_instance(self) -> bool:
        return not any(
            InstanceLock(self.directory, name).is_held() for name in self.list_other_instances()
        )

    def is_held(self) -> bool:
        try:
            with (self.directory / self.name).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def remove_files(self) -> None:
        shutil.rmtree(self.socket_directory, ignore_errors=True)
        (self.directory / self.name).unlink(missing_ok=True)


@contextmanager
def acquire_instance_lock(home: Path) -> Iterator[InstanceLock]:
    lock = InstanceLock(home / "running", secrets.token_hex(8))
    lock.directory.mkdir(mode=0o700, exist_ok=True)
    # Lock before renaming, or another instance could treat the file as abandoned.
    with tempfile.NamedTemporaryFile(dir=lock.directory, prefix=".", delete=False) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        Path(file.name).rename(lock.directory / lock.name)
        try:
            lock.socket_directory.mkdir(mode=0o700)
            yield lock
        finally:
            lock.remove_files()
