import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.builders import load_sample_audio, make_silence

from voxskim.audio.decode import decode_audio
from voxskim.audio.serialization import (
    deserialize_audio,
    encode_wav,
    read_audio_range,
    serialize_audio,
)
from voxskim.errors import UnreadableAudioError

CALL = load_sample_audio("calls/call2.mp3")
SERIALIZED_CALL = serialize_audio(CALL)


@pytest.mark.parametrize("samples", [CALL, CALL[:, :1], CALL[:, :80_000], make_silence(0)])
def test_serialization_is_lossless(samples):
    np.testing.assert_array_equal(deserialize_audio(serialize_audio(samples)), samples)


def test_serialized_audio_is_smaller_than_pcm():
    assert len(SERIALIZED_CALL) < 0.7 * CALL.nbytes


@settings(max_examples=30)
@given(st.integers(-1, 35), st.integers(0, 40 * 8000))
def test_range_read_equals_slice(start, length):
    part = read_audio_range(
        lambda offset, count: SERIALIZED_CALL[offset : offset + count], start, start + length / 8000
    )
    first, last = max(start * 8000, 0), max(start * 8000 + length, 0)
    np.testing.assert_array_equal(part, CALL[:, first:last])


def test_range_read_fetches_only_needed_blocks():
    samples = np.tile(CALL[:1] // 256, 25)
    stored, lengths = serialize_audio(samples), []

    def read_bytes(offset, count):
        lengths.append(count)
        return stored[offset : offset + count]

    np.testing.assert_array_equal(
        read_audio_range(read_bytes, 700, 703), samples[:, 5_600_000:5_624_000]
    )
    assert len(lengths) == 3
    assert sum(lengths) < len(stored) / 50
    np.testing.assert_array_equal(read_audio_range(read_bytes, 5), samples[:, 40_000:])


def test_unknown_format_version_is_rejected():
    with pytest.raises(UnreadableAudioError, match="VXA2"):
        deserialize_audio(b"VXA2" + SERIALIZED_CALL[4:])


def test_encode_wav_preserves_samples():
    np.testing.assert_array_equal(decode_audio(io.BytesIO(encode_wav(CALL)), "a.wav").samples, CALL)
