"""The object store interface, and its implementation on a private directory."""

import io
import os
import shutil
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Protocol

CHUNK_BYTES = 1 << 20
_PARTIAL_FILE_PREFIX = ".partial-"
_MAX_KEY_BYTES = 1024  # S3's limit
_MAX_COMPONENT_BYTES = 255  # per path component: the limit of MinIO and of file systems


class MissingObjectError(LookupError):
    """No object has this key."""


class DeletionError(OSError):
    """The store is available, but still lists something that it was asked to delete."""


class ObjectStore(Hashable, Protocol):
    """Keys are paths with `/`. A prefix is a directory of keys, and ends with `/`.

    A remote store raises ConnectionError while it is unavailable.
    """

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        """Store an object atomically. It is durable on return."""

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Return up to `length` bytes from offset `start`; by default, the whole object."""

    def open(self, key: str) -> BinaryIO:
        """Return an object as a seekable file, which the caller closes."""

    def get_size(self, key: str) -> int | None:
        """Return an object's size in bytes, or None if it is missing."""

    def list_keys(self, prefix: str) -> Iterator[str]: ...

    def delete(self, key: str) -> None:
        """Delete every version of an object, if it exists."""

    def delete_prefix(self, prefix: str) -> None:
        """Delete every version under `prefix`, whatever its key, and confirm that by listing."""

    def delete_old_versions(self, key: str) -> None:
        """Delete the content that `put` has overwritten, where the store keeps it."""

    def delete_older_objects(
        self, prefix: str, cutoff_time: datetime, exempt_prefixes: tuple[str, ...] = ()
    ) -> set[str]:
        """Delete what was written under `prefix` before `cutoff_time`, and return those keys."""

    def abort_uploads(self, prefixes: tuple[str, ...], cutoff_time: datetime | None = None) -> None:
        """Delete the unfinished uploads under `prefixes`: all, or those before `cutoff_time`."""


def validate_object_key(key: str) -> str:
    """Return `key`. Raise ValueError if it allows path traversal or is too long."""
    parts = key.split("/")
    if "\\" in key or not key.isprintable() or {"", ".", ".."} & {part.strip() for part in parts}:
        raise ValueError(f"{key!r} is not an object key")
    if len(key.encode()) > _MAX_KEY_BYTES or any(
        len(part.encode()) > _MAX_COMPONENT_BYTES for part in parts
    ):
        raise ValueError(f"{key[:100]!r}... is too long for an object key")
    return key


def validate_key_prefix(prefix: str) -> str:
    if not prefix.endswith("/"):
        raise ValueError(f"the prefix {prefix!r} does not end with /")
    return validate_object_key(prefix[:-1]) + "/"


@dataclass(frozen=True)
class FileSystemStore:
    root: Path

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        path = self.root / validate_object_key(key)
        _create_directory(path.parent)
        # The partial file is in the target's directory, so erasure removes it after a crash.
        descriptor, partial_path = tempfile.mkstemp(prefix=_PARTIAL_FILE_PREFIX, dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                source = io.BytesIO(data) if isinstance(data, bytes) else data
                shutil.copyfileobj(source, file, CHUNK_BYTES)
                file.flush()
                os.fsync(descriptor)
            Path(partial_path).replace(path)
        except BaseException:
            Path(partial_path).unlink(missing_ok=True)
            raise
        _sync_directory(path.parent)

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        with self.open(key) as file:
            file.seek(start)
            return file.read(-1 if length is None else length)

    def open(self, key: str) -> BinaryIO:
        try:
            return (self.root / validate_object_key(key)).open("rb")
        except FileNotFoundError:
            raise MissingObjectError(key) from None

    def get_size(self, key: str) -> int | None:
        try:
            return (self.root / validate_object_key(key)).stat().st_size
        except FileNotFoundError:
            return None

    def list_keys(self, prefix: str) -> Iterator[str]:
        for path in sorted((self.root / validate_key_prefix(prefix)).rglob("*")):
            if path.is_file() and not path.name.startswith(_PARTIAL_FILE_PREFIX):
                yield path.relative_to(self.root).as_posix()

    def delete(self, key: str) -> None:
        path = self.root / validate_object_key(key)
        with suppress(FileNotFoundError):
            path.unlink()
            _sync_directory(path.parent)

    def delete_prefix(self, prefix: str) -> None:
        directory = self.root / validate_key_prefix(prefix)
        while directory.exists():
            # Another process may be removing the same directory.
            with suppress(FileNotFoundError):
                shutil.rmtree(directory)
                _sync_directory(directory.parent)

    def delete_old_versions(self, key: str) -> None:
        """A directory keeps none."""

    def delete_older_objects(
        self, prefix: str, cutoff_time: datetime, exempt_prefixes: tuple[str, ...] = ()
    ) -> set[str]:
        return self._delete_files(prefix, "*", cutoff_time, exempt_prefixes)

    def abort_uploads(self, prefixes: tuple[str, ...], cutoff_time: datetime | None = None) -> None:
        for prefix in prefixes:
            self._delete_files(prefix, f"{_PARTIAL_FILE_PREFIX}*", cutoff_time)

    def _delete_files(
        self,
        prefix: str,
        name_pattern: str,
        cutoff_time: datetime | None,
        exempt_prefixes: tuple[str, ...] = (),
    ) -> set[str]:
        deleted_keys = set()
        for path in list((self.root / validate_key_prefix(prefix)).rglob(name_pattern)):
            key = path.relative_to(self.root).as_posix()
            with suppress(FileNotFoundError):
                is_due = not cutoff_time or path.stat().st_mtime < cutoff_time.timestamp()
                if is_due and path.is_file() and not key.startswith(exempt_prefixes):
                    path.unlink()
                    deleted_keys.add(key)
        return deleted_keys


def _create_directory(directory: Path) -> None:
    if not directory.is_dir():
        _create_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        _sync_directory(directory.parent)


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
