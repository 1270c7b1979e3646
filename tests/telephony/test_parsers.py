"""AGI replies and AudioSocket frames, parsed from memory. See also tests/integration/telephony."""

import asyncio
import struct
from unittest.mock import AsyncMock, Mock

from hypothesis import example, given, settings
from hypothesis import strategies as st

from voxskim.telephony.agi import MAX_LINE_BYTES, AgiChannel, AgiReply
from voxskim.telephony.audiosocket import FrameType, UtteranceBuffer, read_stream
from voxskim.telephony.outcome import CallError
from voxskim.telephony.settings import TelephonySettings

WRITER = Mock(drain=AsyncMock(), get_extra_info=lambda name: ("127.0.0.1", 0))
SETTINGS = TelephonySettings(telephony_utterance_seconds=1)
AGI_TOKENS = b"200 result=|-1|1| (|)| endpos=|\n|HANGUP\n|511|520-|520 End of proper usage.|agi_a: "
FUZZED_INPUT = st.lists(st.sampled_from(AGI_TOKENS.split(b"|")) | st.binary(max_size=4)).map(
    b"".join
)


def parse_bytes(content, parse):
    """Return the result of `parse` on `content`, or None if it raises a handled error."""

    async def run_parser():
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        reader.feed_data(content)
        reader.feed_eof()
        try:
            return await parse(reader)
        except CallError, ConnectionResetError, asyncio.IncompleteReadError:
            return None

    return asyncio.run(run_parser())


async def read_utterance(reader):
    buffer = UtteranceBuffer(SETTINGS)
    await read_stream(reader, buffer)
    return bytes(buffer.audio[: buffer.max_bytes])


def parse_reply(content):
    return parse_bytes(content, lambda reader: AgiChannel(reader, WRITER, 60).run_command("NOOP"))


@settings(max_examples=50)
@given(st.integers(-1, 2**31), st.text(st.characters(codec="utf-8", exclude_characters="\n")))
@example(1, "a) endpos=7")
def test_agi_reply_round_trips(result, text):
    assert parse_reply(f"200 result={result} ({text}) endpos=8\n".encode()) == AgiReply(
        result, text, 8
    )


@settings(max_examples=100)
@given(FUZZED_INPUT)
@example(b"200 result=" + b"1" * 5000 + b"\n")
@example(b"200 result=1 (" + b")" * MAX_LINE_BYTES + b"\n")
@example(b"HANGUP\n200 result=1\n")
def test_incomplete_reply_or_request_is_rejected(content):
    assert parse_reply(content) is None or (content.startswith(b"200 result=") and b"\n" in content)
    variables = parse_bytes(content, lambda reader: AgiChannel(reader, WRITER, 60).read_request())
    assert not variables or (content.startswith(b"agi_") and content.count(b"\n") > len(variables))


FRAME_TYPES = st.just(FrameType.AUDIO) | st.sampled_from(FrameType) | st.integers(0, 255)


@settings(max_examples=100)
@given(st.lists(st.tuples(FRAME_TYPES, st.binary(max_size=6)), max_size=5), st.integers(0, 4))
@example([(FrameType.AUDIO, bytes(65_534))], 0)
@example([(FrameType.AUDIO, b"ab"), (FrameType.DTMF, b"#"), (FrameType.AUDIO, b"cd")], 0)
def test_audiosocket_frames_yield_audio_until_end_or_error(frames, truncated_byte_count):
    frames = [*frames, (FrameType.END, b"")]
    content = b"".join(
        struct.pack(">BH", frame_type, len(payload)) + payload for frame_type, payload in frames
    )
    end_index = next(
        index
        for index, frame in enumerate(frames)
        if frame[0] == FrameType.END or frame == (FrameType.DTMF, b"#")
    )
    is_valid = all(
        frame_type == FrameType.DTMF or (frame_type == FrameType.AUDIO and len(payload) % 2 == 0)
        for frame_type, payload in frames[:end_index]
    )
    expected_audio = b"".join(
        payload for frame_type, payload in frames[:end_index] if frame_type == FrameType.AUDIO
    )[:16_000]
    assert parse_bytes(content, read_utterance) == (expected_audio if is_valid else None)
    assert parse_bytes(content[: len(content) - truncated_byte_count], read_utterance) in (
        expected_audio,
        None,
    )
