"""A recording's decoded audio as a PCM stream or a waveform."""

import io
import wave
from collections.abc import Iterator

import numpy as np

from voxskim import v1
from voxskim.audio.mixdown import mix_down
from voxskim.audio.serialization import ByteRangeReader, read_audio_range
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import RecordingRow, recordings
from voxskim.catalog.errors import FailedPreconditionError, InvalidArgumentError
from voxskim.speech.voice import SAMPLE_RATE, Seconds

CHUNK_SAMPLES = 60 * SAMPLE_RATE  # playback starts after the first chunk


def get_decoded_recording(scope: AccessScope, name: str) -> RecordingRow:
    """Return the recording that has the audio of `name`, if it is decoded and may be played."""
    recording = _get_playable_primary(scope, scope.get_row_by_name(recordings, name))
    if not recording.channels:
        raise FailedPreconditionError(
            f"Recording {recording.id} is not decoded. {recording.reason}".strip(), "NOT_READY"
        )
    return recording


def get_downloadable_recording(scope: AccessScope, name: str) -> RecordingRow:
    recording = scope.get_row_by_name(recordings, name)
    _get_playable_primary(scope, recording)
    return recording


def _get_playable_primary(scope: AccessScope, recording: RecordingRow) -> RecordingRow:
    """Check the access to the audio of `recording`, or of the recording that it duplicates."""
    format_name = scope.resource_names.format_name
    # The call's other leg may yet turn out to have a privileged speaker.
    for pending_id in scope.list_values(
        recordings.c.id,
        recordings.c.call_id == recording.call_id,
        recordings.c.state == v1.Recording.STATE_PENDING,
    ):
        scope.get_playable_recording(format_name("recordings", pending_id))
    primary_id = recording.duplicate_of or recording.id
    return scope.get_playable_recording(format_name("recordings", primary_id))


def check_channel_index(recording: RecordingRow, channel: int | None) -> None:
    if channel is not None and not 0 <= channel < recording.channels:
        raise InvalidArgumentError(
            f"There is no channel {channel}: the last is {recording.channels - 1}."
        )


def stream_playback_audio(
    read_range: ByteRangeReader,
    start: Seconds,
    end: Seconds,
    channel: int | None,
    include_wav_header: bool,
) -> Iterator[bytes]:
    """Yield 16-bit mono PCM. If `channel` is None, it is a mix of all channels."""
    start_sample, end_sample = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
    if include_wav_header:
        yield build_wav_header(end_sample - start_sample)
    for chunk_start in range(start_sample, end_sample, CHUNK_SAMPLES):
        chunk_end = min(chunk_start + CHUNK_SAMPLES, end_sample)
        samples = read_audio_range(read_range, chunk_start / SAMPLE_RATE, chunk_end / SAMPLE_RATE)
        mono = mix_down(samples) if channel is None else samples[channel]
        yield mono.astype("<i2").tobytes()


def build_wav_header(sample_count: int, channel_count: int = 1) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setparams((channel_count, 2, SAMPLE_RATE, sample_count, "NONE", ""))
        writer.writeframesraw(b"")
        return buffer.getvalue()  # before `close`, which rewrites the frame count to 0


def downsample_peaks(peaks: bytes, peak_count: int) -> bytes:
    """Reduce `peaks`, one uint8 each, to the maxima of at most `peak_count` equal bins."""
    if len(peaks) <= peak_count:
        return peaks
    bin_starts = np.arange(peak_count) * len(peaks) // peak_count
    return np.maximum.reduceat(np.frombuffer(peaks, np.uint8), bin_starts).tobytes()
