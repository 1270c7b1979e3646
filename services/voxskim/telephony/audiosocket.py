"""Recording through AudioSocket, a second connection that Asterisk opens for each utterance."""

import asyncio
import struct
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum

from voxskim.telephony.agi import AgiChannel, quote_argument
from voxskim.telephony.listener import TcpListener
from voxskim.telephony.outcome import CallError, ErrorReason
from voxskim.telephony.settings import TelephonySettings
from voxskim.telephony.utterance import (
    BYTES_PER_SECOND,
    MAX_RECORDING_BYTES,
    MIN_SPEECH_BYTES,
    count_sound_bytes,
)

_FRAME_HEADER = struct.Struct(">BH")  # frame type, payload length
_IDLE_CLOSE_SECONDS = 2  # without frames for this long, Asterisk closes the connection
_MAX_BEEP_SECONDS = 5
_MIN_FRAME_TIMEOUT_SECONDS = 1
_CONNECTION_ERRORS = (TimeoutError, asyncio.IncompleteReadError, OSError)


class FrameType(IntEnum):
    END = 0x00
    UUID = 0x01
    DTMF = 0x03
    AUDIO = 0x10


@dataclass
class UtteranceBuffer:
    """The audio of one utterance. Its pause timer and its time limit start with the speech."""

    settings: TelephonySettings
    audio: bytearray = field(default_factory=bytearray)
    idle_seconds: float = 0  # time without frames, before the speech
    sound_byte_count: int = 0
    speech_start_offset: int = 0
    speech_end_offset: int = 0
    is_terminated: bool = False

    @property
    def has_speech(self) -> bool:
        return self.sound_byte_count >= MIN_SPEECH_BYTES

    @property
    def remaining_seconds(self) -> float:
        """How much more silence ends the utterance."""
        if self.has_speech:
            pause_seconds = (len(self.audio) - self.speech_end_offset) / BYTES_PER_SECOND
            return self.settings.telephony_pause_seconds - pause_seconds
        elapsed_seconds = len(self.audio) / BYTES_PER_SECOND + self.idle_seconds
        return self.settings.telephony_start_seconds - elapsed_seconds

    @property
    def max_bytes(self) -> int:
        speech_bytes = round(self.settings.telephony_utterance_seconds * BYTES_PER_SECOND / 2) * 2
        return min(self.speech_start_offset + speech_bytes, MAX_RECORDING_BYTES)

    @property
    def is_complete(self) -> bool:
        return (
            self.is_terminated
            or self.remaining_seconds <= 0
            or (self.has_speech and len(self.audio) >= self.max_bytes)
        )

    def append_audio(self, payload: bytes) -> None:
        if sound_byte_count := count_sound_bytes(payload):
            if not self.sound_byte_count:
                self.speech_start_offset = len(self.audio)
            self.sound_byte_count += sound_byte_count
            self.speech_end_offset = len(self.audio) + len(payload)
        self.audio += payload


class AudioSocketRecorder:
    def __init__(self, settings: TelephonySettings) -> None:
        self._settings = settings
        self._listener = TcpListener(settings, self._handle_connection)
        # Keyed by the UUID that was sent to Asterisk. Each UUID is valid for one connection.
        self._pending_streams: dict[
            bytes, tuple[UtteranceBuffer, asyncio.Future[CallError | None]]
        ] = {}

    @asynccontextmanager
    async def open_recorder(self) -> AsyncIterator[None]:
        await self._listener.open(self._settings.telephony_audiosocket_port)
        try:
            yield
        finally:
            await self._listener.close()

    async def record_utterance(self, channel: AgiChannel) -> bytes:
        await channel.play_sound("beep", _MAX_BEEP_SECONDS)
        buffer = UtteranceBuffer(self._settings)
        while not buffer.is_complete:
            await self._run_stream(channel, buffer)
        return bytes(buffer.audio[: buffer.max_bytes])

    async def _run_stream(self, channel: AgiChannel, buffer: UtteranceBuffer) -> None:
        """Have Asterisk open one connection, and wait until it is closed."""
        stream_id, settings = uuid.uuid4(), self._settings
        local_address = channel.local_address
        host = f"[{local_address}]" if local_address.version == 6 else local_address
        address = settings.telephony_audiosocket_advertise or f"{host}:{self._listener.port}"
        error_future = asyncio.Future[CallError | None]()
        self._pending_streams[stream_id.bytes] = buffer, error_future
        try:
            # Ignore the result: some versions return -1 whenever the server ends the stream.
            await channel.run_command(
                f"EXEC AudioSocket {quote_argument(f'{stream_id},{address}')}",
                settings.max_recording_seconds,
            )
        finally:
            has_connected = self._pending_streams.pop(stream_id.bytes, None) is None
        await channel.run_command("NOOP")  # Asterisk sends HANGUP only after the EXEC reply
        if not has_connected:
            detail = f"Asterisk did not connect to {address}; is app_audiosocket loaded?"
            raise CallError(ErrorReason.RECORDING_FAILED, detail)
        if error := await error_future:
            raise error

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            frame_type, stream_id = await _read_frame(
                reader, self._settings.telephony_reply_seconds
            )
        except _CONNECTION_ERRORS:
            return
        if frame_type != FrameType.UUID or stream_id not in self._pending_streams:
            return
        buffer, error_future = self._pending_streams.pop(stream_id)
        stream_error = None
        try:
            await read_stream(reader, buffer)
        except CallError as error:
            stream_error = error
        except _CONNECTION_ERRORS:
            detail = "the AudioSocket connection failed"
            stream_error = CallError(ErrorReason.RECORDING_FAILED, detail)
        if not error_future.cancelled():
            error_future.set_result(stream_error)
        writer.write(_FRAME_HEADER.pack(FrameType.END, 0))


async def read_stream(reader: asyncio.StreamReader, buffer: UtteranceBuffer) -> None:
    """Fill `buffer` until it is complete, or Asterisk closes the connection before any speech.

    A phone that suppresses silence sends no frames in a pause, so a timeout or a closed connection
    is a pause too.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(buffer.settings.max_recording_seconds):
            while not buffer.is_complete:
                # The minimum keeps network jitter from ending a pause that is nearly over.
                timeout_seconds = max(buffer.remaining_seconds, _MIN_FRAME_TIMEOUT_SECONDS)
                frame_type, payload = await _read_frame(reader, timeout_seconds)
                if frame_type is None and not buffer.has_speech:
                    buffer.idle_seconds += _IDLE_CLOSE_SECONDS
                    return
                is_pound_key = (frame_type, payload) == (FrameType.DTMF, b"#")
                if frame_type in (None, FrameType.END) or is_pound_key:
                    break
                if frame_type == FrameType.AUDIO and len(payload) % 2 == 0:
                    buffer.append_audio(payload)
                elif frame_type != FrameType.DTMF:
                    detail = f"expected 8 kHz audio, got a frame of type {frame_type:#04x}"
                    raise CallError(ErrorReason.RECORDING_FAILED, detail)
    buffer.is_terminated = True


async def _read_frame(
    reader: asyncio.StreamReader, timeout_seconds: float
) -> tuple[int | None, bytes]:
    """Return the type and the payload. The type is None if the stream ends between frames."""
    async with asyncio.timeout(timeout_seconds):
        if not (type_byte := await reader.read(1)):
            return None, b""
        header = type_byte + await reader.readexactly(_FRAME_HEADER.size - 1)
        frame_type, length = _FRAME_HEADER.unpack(header)
        return frame_type, await reader.readexactly(length)
