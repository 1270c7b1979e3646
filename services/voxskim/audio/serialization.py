"""The storage format of decoded audio: lossless, half the size of WAV, and seekable by time.

The layout is a header, a table of block offsets, and 10 s blocks, each a FLAC file.
"""

import io
import struct
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import soundfile
from numpy.typing import NDArray

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.limits import MAX_CHANNELS, DurationLimit
from voxskim.errors import UnreadableAudioError

type ByteRangeReader = Callable[[int, int], bytes]
"""Given an offset and a length, returns those bytes of the stored audio."""

_SIGNATURE = b"VXA1"  # its last byte is the format's version
_HEADER = struct.Struct("<4sIQI")  # signature, channels, samples, samples in a block
_OFFSET_DTYPE = np.dtype("<u8")
_BLOCK_SAMPLES = 10 * SAMPLE_RATE
_BLOCKS_PER_READ = 60
_CORRUPTION_MESSAGE = "the stored audio is damaged"
_VALID_BLOCK_BYTES = range(1, 4 * MAX_CHANNELS * _BLOCK_SAMPLES)  # up to twice the PCM size


def serialize_audio(samples: NDArray[np.int16]) -> bytes:
    channel_count, length = samples.shape
    starts = range(0, length, _BLOCK_SAMPLES)
    offsets = [_HEADER.size + (len(starts) + 1) * _OFFSET_DTYPE.itemsize]
    file = io.BytesIO()
    file.seek(offsets[0])
    for start in starts:
        file.write(_encode_file(samples[:, start : start + _BLOCK_SAMPLES], "FLAC"))
        offsets.append(file.tell())
    file.seek(0)
    file.write(_HEADER.pack(_SIGNATURE, channel_count, length, _BLOCK_SAMPLES))
    file.write(np.array(offsets, _OFFSET_DTYPE).tobytes())
    return file.getvalue()


def deserialize_audio(data: bytes) -> NDArray[np.int16]:
    return read_audio_range(lambda offset, length: data[offset : offset + length])


def read_audio_range(
    read_bytes: ByteRangeReader, start_seconds: float = 0, end_seconds: float | None = None
) -> NDArray[np.int16]:
    """Return the samples from `start_seconds` to `end_seconds`, clamped to the recording.

    Calls `read_bytes` twice for the header and offsets, and once per ten minutes of audio.
    """
    _check_integrity(len(header := read_bytes(0, _HEADER.size)) == _HEADER.size)
    signature, channel_count, length, block_samples = _HEADER.unpack(header)
    if signature != _SIGNATURE:
        raise UnreadableAudioError(f"stored audio has the unknown format {signature!r}")
    _check_integrity(0 < channel_count <= MAX_CHANNELS and block_samples == _BLOCK_SAMPLES)
    # This bounds the allocation below.
    _check_integrity(length <= 2 * SAMPLE_RATE * DurationLimit.for_channels(channel_count).seconds)
    start = round(min(max(start_seconds * SAMPLE_RATE, 0), length))
    stop = (
        length if end_seconds is None else round(min(max(end_seconds * SAMPLE_RATE, start), length))
    )
    samples = np.empty((channel_count, stop - start), np.int16)
    if start == stop:
        return samples

    block_indices = range(start // block_samples, (stop - 1) // block_samples + 1)
    table = read_bytes(
        _HEADER.size + block_indices[0] * _OFFSET_DTYPE.itemsize,
        (len(block_indices) + 1) * _OFFSET_DTYPE.itemsize,
    )
    _check_integrity(len(table) == (len(block_indices) + 1) * _OFFSET_DTYPE.itemsize)
    offsets = np.frombuffer(table, _OFFSET_DTYPE).tolist()
    _check_integrity(
        all(next_offset - offset in _VALID_BLOCK_BYTES for offset, next_offset in pairwise(offsets))
    )
    for index, block_index in enumerate(block_indices):
        if index % _BLOCKS_PER_READ == 0:
            batch = io.BytesIO(
                read_bytes(
                    offsets[index],
                    offsets[min(index + _BLOCKS_PER_READ, len(block_indices))] - offsets[index],
                )
            )
        block_start, flac = (
            block_index * block_samples,
            batch.read(offsets[index + 1] - offsets[index]),
        )
        decoded = _decode_flac(flac)
        # Otherwise part of `samples` would stay uninitialized, and could expose other audio.
        _check_integrity(decoded.shape == (channel_count, min(block_samples, length - block_start)))
        part = decoded[:, max(start - block_start, 0) : stop - block_start]
        samples[:, max(block_start - start, 0) :][:, : part.shape[1]] = part
    return samples


def encode_wav(samples: NDArray[np.int16]) -> bytes:
    """Return a 16-bit WAV file, for playback."""
    return _encode_file(samples, "WAV")


def _decode_flac(flac: bytes) -> NDArray[np.int16]:
    try:
        with soundfile.SoundFile(io.BytesIO(flac)) as file:
            samples: NDArray[np.int16] = file.read(_BLOCK_SAMPLES, "int16", always_2d=True)
    except soundfile.SoundFileError:
        raise UnreadableAudioError(_CORRUPTION_MESSAGE) from None
    return samples.T


def _check_integrity(condition: object) -> None:
    if not condition:
        raise UnreadableAudioError(_CORRUPTION_MESSAGE)


def _encode_file(samples: NDArray[np.int16], format: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples.T, SAMPLE_RATE, "PCM_16", format=format)
    return file.getvalue()
