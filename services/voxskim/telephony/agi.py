"""The FastAGI protocol: Asterisk sends a request, then one reply for each command."""

import asyncio
import re
from dataclasses import dataclass

from voxskim.telephony.addresses import parse_socket_address
from voxskim.telephony.outcome import CallError, ErrorReason

MAX_LINE_BYTES = 8192
MAX_DIGIT_PROMPT_SECONDS = 2

_MAX_REQUEST_VARIABLES = 200  # Asterisk sends about 25, and one for each of up to 127 arguments
_MAX_PROMPT_SECONDS = 60
_TIMEOUT_FUNCTION = "TIMEOUT(absolute)"
_VARIABLE_PATTERN = re.compile(r"agi_(\w+): ?(.*)")
_SUCCESS_PATTERN = re.compile(r"200 result=(-?\d{1,10})(?: \((.*)\))?(?: endpos=(-?\d{1,18}))? *")


@dataclass(frozen=True)
class AgiReply:
    result: int
    text: str
    end_offset_samples: int | None  # the reply's `endpos`


def quote_argument(text: str) -> str:
    """Quote and escape `text` as a single AGI command argument."""
    if "\n" in text or "\0" in text:
        raise ValueError(f"text must not contain LF or NUL, which AGI cannot escape: {text!r}")
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


class AgiChannel:
    """The connection of one call. Timeouts apply to whole messages, not to single reads."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        reply_timeout_seconds: float,
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._reply_timeout_seconds = reply_timeout_seconds
        self._is_hung_up = False
        self.local_address = parse_socket_address(writer.get_extra_info("sockname"))
        self.watchdog_seconds = 0  # the dialplan's timeout for a silent service; 0 if it has none

    async def read_request(self) -> dict[str, str]:
        """Return the request's variables, keyed by name without the `agi_` prefix."""
        variables: dict[str, str] = {}
        async with asyncio.timeout(self._reply_timeout_seconds):
            while line := await self._read_line():
                match = _VARIABLE_PATTERN.fullmatch(line)
                # A duplicate name means that a line break in a value has injected a variable.
                if not match or match[1] in variables or len(variables) == _MAX_REQUEST_VARIABLES:
                    raise CallError(ErrorReason.PROTOCOL, "malformed FastAGI request")
                variables[match[1]] = match[2]
        return variables

    async def set_variable(self, name: str, value: str) -> None:
        """Set a channel variable. Unlike `run_command`, this works after a hang-up."""
        if (await self._send_command(f"SET VARIABLE {name} {quote_argument(value)}")).result != 1:
            raise CallError(ErrorReason.PROTOCOL, f"SET VARIABLE {name} failed")

    async def get_variable(self, name: str) -> str:
        return (await self.run_command(f"GET VARIABLE {name}")).text

    async def answer_call(self) -> None:
        if (await self.run_command("ANSWER")).result < 0:
            raise CallError(ErrorReason.HANGUP)

    async def extend_watchdog(self, duration_seconds: float) -> None:
        """Postpone the dialplan's timeout, before a step that can last `duration_seconds`."""
        if self.watchdog_seconds:
            timeout_seconds = duration_seconds + self.watchdog_seconds
            await self.set_variable(_TIMEOUT_FUNCTION, f"{timeout_seconds:g}")

    async def say_digits(self, digits: str) -> None:
        """Read `digits` out with Asterisk's own sound files, in the channel's language."""
        max_duration_seconds = MAX_DIGIT_PROMPT_SECONDS * len(digits)
        reply = await self.run_command(
            f'SAY DIGITS {quote_argument(digits)} ""', max_duration_seconds
        )
        if reply.result < 0:
            await self.run_command("NOOP")  # after a hang-up, HANGUP follows the reply
            raise CallError(ErrorReason.PROMPT_FAILED, "Asterisk could not play its digits")

    async def play_sound(
        self, sound: str, max_duration_seconds: float = _MAX_PROMPT_SECONDS
    ) -> None:
        reply = await self.run_command(
            f'STREAM FILE {quote_argument(sound)} ""', max_duration_seconds
        )
        if reply.end_offset_samples == 0:
            raise CallError(ErrorReason.PROMPT_FAILED, f"Asterisk could not play {sound!r}")
        if reply.result < 0:
            raise CallError(ErrorReason.HANGUP)

    async def run_command(self, command: str, max_duration_seconds: float = 0) -> AgiReply:
        """Run a command that requires a live channel, or raise `CallError` after a hang-up.

        `max_duration_seconds` is the command's own running time, added to the reply timeout.
        """
        if max_duration_seconds and not self._is_hung_up:
            await self.extend_watchdog(max_duration_seconds)
        reply = (
            None if self._is_hung_up else await self._send_command(command, max_duration_seconds)
        )
        if reply is None or self._is_hung_up:
            raise CallError(ErrorReason.HANGUP)
        return reply

    async def _send_command(self, command: str, max_duration_seconds: float = 0) -> AgiReply:
        async with asyncio.timeout(max_duration_seconds + self._reply_timeout_seconds):
            self._writer.write(command.encode(errors="surrogateescape") + b"\n")
            await self._writer.drain()
            while (line := await self._read_line()) == "HANGUP":
                self._is_hung_up = True
            if line.startswith("520-"):  # a multi-line usage block follows
                while not (line := await self._read_line()).endswith("520 End of proper usage."):
                    self._is_hung_up |= line == "HANGUP"
                line = "520"
        if match := _SUCCESS_PATTERN.fullmatch(line):
            return AgiReply(int(match[1]), match[2] or "", int(match[3]) if match[3] else None)
        if line.startswith("511"):
            raise CallError(ErrorReason.HANGUP)
        reply_description = line[:3] if line.startswith(("510", "520")) else "a non-AGI reply"
        raise CallError(
            ErrorReason.PROTOCOL, f"{command.split()[0]} failed with {reply_description}"
        )

    async def _read_line(self) -> str:
        try:
            line = await self._reader.readuntil()
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
        except asyncio.LimitOverrunError:
            raise CallError(
                ErrorReason.PROTOCOL, f"line length exceeds {MAX_LINE_BYTES} bytes"
            ) from None
        # The caller ID name can have any encoding, which must not fail the call.
        return line.decode(errors="surrogateescape").rstrip("\r\n")
