"""The embedded data directory: its file system, its audit key and its reserve of disk space."""

import fcntl
import os
import secrets
import shutil
from pathlib import Path

import psutil

from voxskim.errors import UsageError

AUDIT_KEY_FILE_NAME = "audit.key"
RESERVE_FILE_NAME = "reserve"
RESERVE_BYTES = 4 << 20  # for the commit of an erasure, which then frees space itself

_NETWORK_FILE_SYSTEMS = frozenset(
    {
        *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "ncpfs", "webdav", "davfs"),
        *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "juicefs"),
        *("sshfs", "s3fs", "gcsfuse", "rclone", "blobfuse", "blobfuse2"),
    }
)


def check_local_file_system(home: Path) -> None:
    """SQLite's WAL needs shared memory and reliable locks, which network file systems lack."""
    path = home.resolve()
    # Reversed, because a later mount hides an earlier one at the same mount point.
    mounts = reversed(psutil.disk_partitions(all=True))
    mount = max(
        (mount for mount in mounts if path.is_relative_to(mount.mountpoint)),
        key=lambda mount: len(mount.mountpoint),
        default=None,
    )
    if mount and mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise UsageError(
            f"The data directory {home} is on a network file system ({mount.fstype}), where its"
            " database can be corrupted. Move it to a local disk and set VOXSKIM_HOME."
            " To share cases between machines, use a cluster."
        )


def load_audit_key(home: Path) -> str:
    return load_secret(home / AUDIT_KEY_FILE_NAME)


def load_secret(path: Path) -> str:
    """Return the secret in the file `path`, which is generated on first use."""
    if not path.exists():
        _create_file_once(path, f"{secrets.token_hex(32)}\n".encode())
    return path.read_text(errors="replace").strip()


def replenish_disk_reserve(home: Path) -> None:
    path = home / RESERVE_FILE_NAME
    if not path.exists() and shutil.disk_usage(home).free > 2 * RESERVE_BYTES:
        _create_file_once(path, os.urandom(RESERVE_BYTES))  # random, so that it cannot compress


def release_disk_reserve(home: Path) -> None:
    """Free the reserve if the disk is nearly full."""
    if shutil.disk_usage(home).free < RESERVE_BYTES:
        (home / RESERVE_FILE_NAME).unlink(missing_ok=True)


def _create_file_once(path: Path, content: bytes) -> None:
    """Create `path` atomically, with mode 0600. Of concurrent processes, the first wins."""
    directory_fd, partial_path = os.open(path.parent, os.O_RDONLY), path.with_suffix(".partial")
    try:
        fcntl.flock(directory_fd, fcntl.LOCK_EX)
        if not path.exists():
            partial_path.touch(0o600)
            with partial_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial_path.replace(path)
            os.fsync(directory_fd)
    finally:
        partial_path.unlink(missing_ok=True)
        os.close(directory_fd)
