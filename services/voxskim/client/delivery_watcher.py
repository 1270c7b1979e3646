"""Polling a delivery for recordings that are new and completely written."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from voxskim.audio.archives import ArchiveMember
from voxskim.audio.discovery import walk_directory
from voxskim.audio.sources import InputFile, get_call_path
from voxskim.client.delivery import DeliveredRecording, Delivery
from voxskim.client.manifest import ManifestEntry

STABLE_SECONDS = 3.0
INCOMPLETE_STABLE_SECONDS = 60.0  # for a recording that shows signs of being incomplete

_PARTIAL_SUFFIXES = {".part", ".partial", ".filepart", ".crdownload", ".tmp"}
_WRITE_BUFFER_BYTES = 4096
_MAX_EMPTY_WAV_BYTES = 80

type FileVersion = tuple[int, int]
"""The size in bytes, and the modification time in nanoseconds."""


class DeliveryWatcher:
    """Returns each recording once it is complete, and again if its files or metadata change."""

    def __init__(
        self,
        paths: Sequence[Path],
        read_delivery: Callable[[list[Path]], Delivery],
        manifest_paths: Sequence[Path] = (),
        get_time: Callable[[], float] = time.time,
    ) -> None:
        self._paths, self._manifest_paths = paths, manifest_paths
        self._read_delivery, self._get_time = read_delivery, get_time
        self._versions: dict[Path, FileVersion] = {}
        self._change_times: dict[Path, float] = {}
        self._delivery = Delivery([])
        self._pending: list[DeliveredRecording] = []
        self._returned: dict[Path, tuple[list[FileVersion | None], ManifestEntry]] = {}

    def poll(self) -> Delivery:
        """Return the recordings that are ready. A wrong manifest raises once for each change."""
        now = self._get_time()
        if (versions := self._read_versions()) != self._versions:
            self._change_times = {
                path: self._change_times[path] if self._versions.get(path) == version else now
                for path, version in versions.items()
            }
            self._versions, self._pending = versions, []
            self._delivery = self._read_delivery([path for path in self._paths if path.exists()])
            self._pending = [
                recording
                for recording in self._delivery.recordings
                if self._returned.get(recording.source.path) != self._get_state(recording)
                and recording.source.path.suffix.lower() not in _PARTIAL_SUFFIXES
            ]
        ready, self._pending, pending = [], [], self._pending
        for recording in pending:
            if self._is_ready(recording, now):
                ready.append(recording)
                self._returned[recording.source.path] = self._get_state(recording)
            else:
                self._pending.append(recording)
        return replace(self._delivery, recordings=ready)

    def _read_versions(self) -> dict[Path, FileVersion]:
        versions = {}
        for root in *self._paths, *self._manifest_paths:
            paths: Iterable[Path] = walk_directory(root, True) if root.is_dir() else [root]
            for path in paths:
                with contextlib.suppress(OSError):  # it may have been renamed since the listing
                    status = path.stat()
                    versions[path.absolute()] = status.st_size, status.st_mtime_ns
        return versions

    def _get_state(
        self, recording: DeliveredRecording
    ) -> tuple[list[FileVersion | None], ManifestEntry]:
        paths = map(_get_disk_path, recording.source.files)
        return [self._versions.get(path) for path in paths], recording.entry

    def _is_ready(self, recording: DeliveredRecording, now: float) -> bool:
        files = recording.source.files
        paths = list(map(_get_disk_path, files))
        if not all(path in self._versions for path in paths):
            return False
        stable_seconds = now - max(self._change_times[path] for path in paths)
        if stable_seconds < STABLE_SECONDS:
            return False
        age_seconds = now - max(self._versions[path][1] for path in paths) / 1e9
        if stable_seconds >= INCOMPLETE_STABLE_SECONDS:
            return True
        # A copy may keep the original's modification time, so an old file counts only if whole.
        is_recent = age_seconds < INCOMPLETE_STABLE_SECONDS
        lacks_leg = len(files) == 1 and get_call_path(files[0].path) != files[0].path
        lacks_row = self._delivery.manifest_paths and not recording.manifest_name
        return not (
            (lacks_leg and not files[0].content)
            or (is_recent and lacks_row)
            or any(_seems_incomplete(file, is_recent) for file in files)
        )


def _get_disk_path(file: InputFile) -> Path:
    if isinstance(file.content, ArchiveMember) and isinstance(file.content.archive, Path):
        return file.content.archive
    return file.path.absolute()


def _seems_incomplete(file: InputFile, is_recent: bool) -> bool:
    if file.content:  # an archive cannot be listed until it is complete
        return False
    if file.error:
        return True
    size_bytes = file.get_size_bytes()
    with contextlib.suppress(OSError):
        if size_bytes:
            with file.open() as stream:
                header = stream.read(8)
            if header.startswith(b"RIFF"):  # a recorder writes the size last
                is_ringing = is_recent and size_bytes <= _MAX_EMPTY_WAV_BYTES
                return is_ringing or abs(int.from_bytes(header[4:], "little") + 8 - size_bytes) > 8
    return size_bytes % _WRITE_BUFFER_BYTES == 0  # a writer flushes whole buffers until it closes
