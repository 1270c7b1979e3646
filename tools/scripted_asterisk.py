"""A simulator of Asterisk's side of FastAGI and AudioSocket that plays audio files as a caller."""

import argparse
import itertools
import os
import select
import shlex
import socket
import struct
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from voxskim.audio.decode import decode_audio
from voxskim.infra.rpc.addresses import parse_host_port

FRAME_END, FRAME_UUID, FRAME_DTMF, FRAME_AUDIO, FRAME_ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
DEAD_CHANNEL_REPLY = "511 Command Not Permitted on a dead channel or intercept routine"

_FRAME_BYTES = 320  # 20 ms
_BYTES_PER_SECOND = 16_000
_SILENCE_THRESHOLD = 256
_AUDIOSOCKET_IDLE_SECONDS = 2
_SOCKET_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Utterance:
    """What a caller does after a beep. The peer simulates the time, and does not wait."""

    pcm: bytes = b""
    delay_seconds: float = 0  # the silence before `pcm`
    presses_pound_key: bool = True  # after `pcm`; otherwise the caller stays silent
    interrupts_beep: bool = False  # with the pound key
    suppresses_silence: bool = False  # the phone sends no frames during silence


type Answer = bytes | Utterance | Callable[[str], bytes | Utterance]
"""Bytes are PCM that the pound key follows. A function gets the digits that were read out."""


def encode_frame(frame_type: int, payload: bytes = b"") -> bytes:
    return struct.pack(">BH", frame_type, len(payload)) + payload


def encode_audio_frames(pcm: bytes) -> Iterator[bytes]:
    return (encode_frame(FRAME_AUDIO, frame) for frame in _split_frames(pcm))


def build_digit_speaker(directory: Path) -> Callable[[str], bytes]:
    """Return an `Answer` that joins the files `0.*` to `9.*` of `directory`."""
    pcm_by_digit = {path.stem: read_pcm(path) for path in directory.glob("[0-9].*")}
    return lambda digits: b"".join(pcm_by_digit[digit] for digit in digits)


def read_pcm(path: Path) -> bytes:
    return decode_audio(path, path.name).samples[0].astype("<i2").tobytes()


class ScriptedCall:
    """One run of the AGI application. Beeps consume `utterances` in order, then are empty.

    `script` is called for each command. It returns a reply, or None for the default reply.
    """

    def __init__(
        self,
        address: str,
        action: str,
        identity: str,
        utterances: Iterable[Answer] = (),
        *,
        variables: Mapping[str, str] | None = None,
        script: Callable[[ScriptedCall, list[str]], str | None] = lambda call, words: None,
    ) -> None:
        self.address, self.script = address, script
        self.variables = dict(variables or {})
        self.utterances = iter(utterances)
        self.commands: list[list[str]] = []
        self.is_hung_up = False
        self.digits = ""  # the latest that were read out
        self._utterance = Utterance()
        self._remaining_frames: deque[bytes | None] = deque()  # None is a suppressed frame
        self.speech_ended_at = self.ended_at = 0.0  # `time.perf_counter` values
        self.request = self.build_request(action, identity)

    def build_request(self, action: str, identity: str) -> str:
        return (
            f"agi_network: yes\nagi_network_script: {action}\n"
            f"agi_request: agi://{self.address}/{action}\nagi_channel: PJSIP/phone-00000001\n"
            "agi_language: en\nagi_callerid: 100\nagi_calleridname: unknown\nagi_accountcode: \n"
            f"agi_arg_1: {identity}\n\n"
        )

    @property
    def outcome(self) -> str:
        """The result and the reason, such as `accept` or `reject mismatch`."""
        names = "VOXSKIM_RESULT", "VOXSKIM_REASON"
        return " ".join(self.variables.get(name, "") for name in names).strip()

    def run(self) -> Self:
        self.socket = _open_connection(self.address)
        with self.socket, self.socket.makefile("rb") as lines, suppress(ConnectionError):
            self.send_text(self.request)
            while line := self.read_command(lines):
                self.commands.append(words := shlex.split(line.decode()))
                reply = self.script(self, words)
                self.send_text(f"{self.execute_command(words)}\n" if reply is None else reply)
        self.ended_at = time.perf_counter()
        return self

    def read_command(self, lines: BinaryIO) -> bytes:
        return lines.readline()

    def send_text(self, text: str) -> None:
        self.write(self.socket, text.encode(errors="surrogateescape"))

    def write(self, connection: socket.socket, content: bytes) -> None:
        connection.sendall(content)

    def hang_up(self) -> None:
        self.is_hung_up = True
        self.send_text("HANGUP\n")

    def execute_command(self, words: list[str]) -> str:
        match words:
            case ["SET", "VARIABLE", name, value]:
                self.variables[name] = value
                return "200 result=1"
            case ["GET", "VARIABLE", name]:
                variable_value = self.variables.get(name)
                return (
                    "200 result=0" if variable_value is None else f"200 result=1 ({variable_value})"
                )
            case ["NOOP"]:
                return "200 result=0"
            case _ if self.is_hung_up:
                return DEAD_CHANNEL_REPLY
            case ["ANSWER"]:
                return "200 result=0"
            case ["STREAM", "FILE", sound, _]:
                if sound == "beep":
                    self._start_utterance()
                return "200 result=0 endpos=16000"
            case ["SAY", "DIGITS", digits, _]:
                self.digits = digits
                return "200 result=0"
            case ["RECORD", "FILE", path, "sln", "#", timeout_ms, _, *options]:
                if "BEEP" in options:
                    self._start_utterance()
                    if self._utterance.interrupts_beep:
                        return "200 result=35 (randomerror) endpos=0"
                pause_seconds = int(options[-1].removeprefix("s="))
                return self._record_file(Path(f"{path}.sln"), int(timeout_ms) / 1000, pause_seconds)
            case ["EXEC", "AudioSocket", argument]:
                self.stream_frames(argument, self._iter_audiosocket_frames())
                return "200 result=-1"
        return "510 Invalid or unknown command"

    def _start_utterance(self) -> None:
        answer = next(self.utterances, b"")
        answer = answer(self.digits) if callable(answer) else answer
        self._utterance = utterance = Utterance(answer) if isinstance(answer, bytes) else answer
        silent_frame = None if utterance.suppresses_silence else bytes(_FRAME_BYTES)
        trailing_seconds = 0 if utterance.presses_pound_key else _SOCKET_TIMEOUT_SECONDS
        self._remaining_frames = deque(
            [
                *[silent_frame] * _count_frames(utterance.delay_seconds),
                *_split_frames(utterance.pcm),
                *[silent_frame] * _count_frames(trailing_seconds),
            ]
        )

    def _record_file(self, path: Path, max_seconds: float, pause_seconds: int) -> str:
        """The pause timer starts with the recording, and only frames that arrive advance it."""
        audio, silent_frame_count, reply = bytearray(), 0, "0 (timeout)"
        for _ in range(_count_frames(max_seconds)):
            if not self._remaining_frames:
                reply = "35 (dtmf)"
                break
            if (frame := self._remaining_frames.popleft()) is not None:
                audio += frame
                is_silent = (
                    np.abs(np.frombuffer(frame, "<i2"), dtype=int).mean() < _SILENCE_THRESHOLD
                )
                silent_frame_count = silent_frame_count + 1 if is_silent else 0
                if silent_frame_count > _count_frames(pause_seconds):
                    break
        path.write_bytes(audio)
        self.speech_ended_at = time.perf_counter()
        return f"200 result={reply} endpos={len(audio) // 2}"

    def _iter_audiosocket_frames(self) -> Iterator[bytes]:
        """Stop without an END frame when the phone has sent no frames for 2 s."""
        idle_frame_count = 0
        while self._remaining_frames:
            frame = self._remaining_frames.popleft()
            idle_frame_count = 0 if frame else idle_frame_count + 1
            if frame:
                yield encode_frame(FRAME_AUDIO, frame)
            elif idle_frame_count == _count_frames(_AUDIOSOCKET_IDLE_SECONDS):
                return
        yield encode_frame(FRAME_DTMF, b"#")

    def stream_frames(self, argument: str, frames: Iterable[bytes]) -> None:
        """Send `frames` as the AudioSocket application does, until the service ends the stream."""
        stream_id, address = argument.split(",")
        with _open_connection(address) as connection, suppress(ConnectionError):
            self.write(connection, encode_frame(FRAME_UUID, uuid.UUID(stream_id).bytes))
            for frame in frames:
                if select.select([connection], [], [], 0)[0]:
                    break
                self.write(connection, frame)
                self.speech_ended_at = time.perf_counter()
            with suppress(OSError):  # the service may have closed the connection
                connection.shutdown(socket.SHUT_WR)
            connection.recv(3)


def _split_frames(pcm: bytes) -> list[bytes]:
    return [pcm[offset : offset + _FRAME_BYTES] for offset in range(0, len(pcm), _FRAME_BYTES)]


def _count_frames(seconds: float) -> int:
    return round(seconds * _BYTES_PER_SECOND / _FRAME_BYTES)


def _open_connection(address: str) -> socket.socket:
    connection = socket.create_connection(parse_host_port(address), _SOCKET_TIMEOUT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["enroll", "verify"])
    parser.add_argument("identity")
    parser.add_argument(
        "utterances",
        nargs="+",
        type=Path,
        help="an audio file for each beep, or a directory with a file for each digit",
    )
    parser.add_argument("--address", default="127.0.0.1:4573")
    options = parser.parse_args()
    call = ScriptedCall(
        options.address,
        options.action,
        options.identity,
        itertools.chain.from_iterable(
            itertools.repeat(build_digit_speaker(path)) if path.is_dir() else [read_pcm(path)]
            for path in options.utterances
        ),
        variables={"VOXSKIM_SECRET": os.environ.get("VOXSKIM_TELEPHONY_SECRET", "")},
    ).run()
    print(call.outcome, call.variables.get("VOXSKIM_LLR", ""))
