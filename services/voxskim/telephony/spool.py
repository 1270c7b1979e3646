"""Recording through a spool directory that Asterisk shares with this service."""

import asyncio
import logging
import math
import os
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from voxskim.errors import UsageError
from voxskim.telephony.agi import AgiChannel, quote_argument
from voxskim.telephony.outcome import CallError, ErrorReason
from voxskim.telephony.settings import TelephonySettings
from voxskim.telephony.utterance import (
    BYTES_PER_SECOND,
    MAX_RECORDING_BYTES,
    MIN_SPEECH_BYTES,
    count_sound_bytes,
)

_FILENAME_PREFIX = "voxskim-"
_logger = logging.getLogger(__name__)


class SpoolRecorder:
    def __init__(self, directory: Path, settings: TelephonySettings) -> None:
        self._directory, self._settings = directory.absolute(), settings

    @asynccontextmanager
    async def open_recorder(self) -> AsyncIterator[None]:
        self._prepare_directory()
        cleanup_task = asyncio.create_task(self._remove_stale_files_periodically())
        try:
            yield
        finally:
            cleanup_task.cancel()

    async def record_utterance(self, channel: AgiChannel) -> bytes:
        """Asterisk's pause timer also runs before the first word, so record again after silence."""
        settings, audio = self._settings, b""
        for index in range(
            math.ceil(settings.telephony_start_seconds / settings.telephony_pause_seconds)
        ):
            part, is_ended_by_key = await self._record_file(channel, play_beep=index == 0)
            audio += part
            if is_ended_by_key or count_sound_bytes(audio) >= MIN_SPEECH_BYTES:
                break
        return audio[-MAX_RECORDING_BYTES:]

    async def _record_file(self, channel: AgiChannel, play_beep: bool) -> tuple[bytes, bool]:
        """Return the audio, and whether the pound key ended it."""
        settings, name = self._settings, _FILENAME_PREFIX + secrets.token_hex(16)
        path, max_seconds = self._directory / f"{name}.sln", settings.telephony_utterance_seconds
        asterisk_path = quote_argument(
            str(Path(settings.telephony_spool_on_asterisk or self._directory, name))
        )
        options = f"{'BEEP ' if play_beep else ''}s={settings.telephony_pause_seconds}"
        try:
            reply = await channel.run_command(
                f'RECORD FILE {asterisk_path} sln "#" {round(max_seconds * 1000)} 0 {options}',
                max_seconds + 1,
            )
            if reply.text == "hangup":
                raise CallError(ErrorReason.HANGUP)
            if (reply.text, reply.result) == ("randomerror", ord("#")):  # pressed during the beep
                return b"", True
            if reply.text not in ("timeout", "dtmf"):
                raise CallError(
                    ErrorReason.RECORDING_FAILED, "Asterisk could not record to the spool"
                )
            await channel.run_command("NOOP")  # the reply guarantees that the file is closed
            max_bytes = round(max_seconds * BYTES_PER_SECOND / 2) * 2
            return await asyncio.to_thread(_read_recording, path, max_bytes), reply.text == "dtmf"
        finally:
            _remove_file(path)

    def _prepare_directory(self) -> None:
        try:
            self._directory.mkdir(0o770, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot create the spool directory {self._directory}: {error.strerror}."
            ) from None
        if not os.access(self._directory, os.R_OK | os.W_OK | os.X_OK):
            raise UsageError(
                f"The spool directory {self._directory} needs read, write and execute permission."
            )
        if self._directory.stat().st_mode & 0o007:
            raise UsageError(
                f"Other users can access the spool directory. Run: chmod o= {self._directory}"
            )

    async def _remove_stale_files_periodically(self) -> None:
        """Remove files left by a crash, or written by Asterisk after a call timed out."""
        # Files that other replicas are using are newer than this.
        max_age_seconds = self._settings.telephony_call_seconds
        while True:
            for path in self._directory.glob(f"{_FILENAME_PREFIX}*.sln"):
                with suppress(OSError):
                    if path.lstat().st_mtime < time.time() - max_age_seconds:
                        _remove_file(path)
            await asyncio.sleep(max_age_seconds / 4)


def _read_recording(path: Path, max_bytes: int) -> bytes:
    try:
        # Do not follow a symlink, and do not block on a FIFO.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(path, "rb", opener=lambda name, _: os.open(name, flags)) as file:
            return file.read(max_bytes) or b""
    except OSError as error:
        detail = f"cannot read the recording ({error.strerror}); is the spool shared?"
        raise CallError(ErrorReason.RECORDING_FAILED, detail) from None


def _remove_file(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        _logger.error("cannot remove %s: %s", path, error.strerror)
