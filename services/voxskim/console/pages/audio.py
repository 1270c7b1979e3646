"""A time range of a recording as a seekable WAV file, and the peaks of its waveform."""

import re
import struct

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.limits import MAX_DURATION_HOURS
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedFloat, BoundedInt, Form
from voxskim.console.routing import RECORDING_ROUTE_PREFIX, RouteTable
from voxskim.errors import UsageError

routes = RouteTable(RECORDING_ROUTE_PREFIX)

# About a minute. Browsers request further ranges as needed, so a long recording starts as quickly
# as a short one, and the audit trail shows which ranges were fetched.
_CHUNK_BYTES = 1 << 20
_PEAK_COUNT = 200_000
_RANGE_PATTERN = re.compile(r"bytes=(\d{1,18})-(\d{0,18})")
_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
# Chunk size, format (PCM), channel count, sample rate, byte rate, block alignment, bit depth.
_WAV_FORMAT_FIELDS = 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16


class TimeRangeForm(Form):
    start_seconds: BoundedFloat = Field(0, alias="start")
    end_seconds: BoundedFloat = Field(0, alias="end")
    channel: BoundedInt | None = None


@routes.get("/audio")
def stream_audio(context: PageContext) -> Response:
    wav = _LazyWavFile(context, context.parse_form(TimeRangeForm))
    headers = {"Accept-Ranges": "bytes"}
    byte_range = _RANGE_PATTERN.fullmatch(context.request.headers.get("range", ""))
    if not byte_range:
        first_chunk = wav.read_range(0, _CHUNK_BYTES)  # raise RPC errors before the status is sent
        chunks = (
            wav.read_range(offset, offset + _CHUNK_BYTES) if offset else first_chunk
            for offset in range(0, wav.size_bytes, _CHUNK_BYTES)
        )
        headers["Content-Length"] = str(wav.size_bytes)
        return StreamingResponse(chunks, 200, headers, "audio/wav")
    start = int(byte_range[1])
    stop = min(int(byte_range[2] or wav.size_bytes) + 1, wav.size_bytes, start + _CHUNK_BYTES)
    if start >= stop:
        return Response(b"", 416, {"Content-Range": f"bytes */{wav.size_bytes}"})
    headers["Content-Range"] = f"bytes {start}-{stop - 1}/{wav.size_bytes}"
    return Response(wav.read_range(start, stop), 206, headers, "audio/wav")


@routes.get("/peaks")
def get_waveform_peaks(context: PageContext) -> Response:
    waveform = context.case.get_waveform(context.resource_name, _PEAK_COUNT)
    return Response(waveform.peaks, media_type="application/octet-stream")


class _LazyWavFile:
    """A 16-bit mono WAV file of `time_range`, whose samples are fetched on each read."""

    def __init__(self, context: PageContext, time_range: TimeRangeForm) -> None:
        start_sample = round(time_range.start_seconds * SAMPLE_RATE)
        end_sample = round(time_range.end_seconds * SAMPLE_RATE)
        if not 0 <= start_sample < end_sample <= (MAX_DURATION_HOURS * 3600 + 1) * SAMPLE_RATE:
            raise UsageError(
                f"Expected 0 <= start < end <= {MAX_DURATION_HOURS * 3600} seconds, got"
                f" start={time_range.start_seconds:g} and end={time_range.end_seconds:g}."
            )
        self._context = context
        self._channel = time_range.channel
        self._start_sample = start_sample
        pcm_bytes = 2 * (end_sample - start_sample)
        self.size_bytes = _WAV_HEADER.size + pcm_bytes
        self._header = _WAV_HEADER.pack(
            b"RIFF", self.size_bytes - 8, b"WAVEfmt ", *_WAV_FORMAT_FIELDS, b"data", pcm_bytes
        )

    def read_range(self, start: int, stop: int) -> bytes:
        """Return the bytes [start, stop) of the file, zero-padded past the recording's end."""
        pcm_start, pcm_stop = (
            max(min(offset, self.size_bytes) - _WAV_HEADER.size, 0) for offset in (start, stop)
        )
        pcm = self._context.case.read_pcm(
            self._context.resource_name,
            (self._start_sample + pcm_start // 2) / SAMPLE_RATE,
            (self._start_sample + pcm_stop // 2 + 1) / SAMPLE_RATE,
            self._channel,
        )
        byte_count = pcm_stop - pcm_start
        return self._header[start:stop] + pcm[pcm_start % 2 :][:byte_count].ljust(byte_count, b"\0")
