"""Corrupt stored audio gives the original samples or an error, never other samples."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from voxskim.audio.serialization import deserialize_audio, serialize_audio
from voxskim.errors import UnreadableAudioError

SAMPLES = np.random.default_rng(0).integers(-9, 9, (1, 90_000), np.int16)  # two blocks
STORED = serialize_audio(SAMPLES)


@settings(max_examples=200)
@given(st.integers(0, 130) | st.integers(0, len(STORED) - 1), st.integers(1, 255), st.booleans())
@example(4, 3, False)  # two channels
@example(9, 128, False)  # a longer recording
def test_corruption_is_rejected_or_harmless(offset, flipped_bits, truncate):
    tail = b"" if truncate else bytes([STORED[offset] ^ flipped_bits]) + STORED[offset + 1 :]
    try:
        samples = deserialize_audio(STORED[:offset] + tail)
    except UnreadableAudioError as error:
        assert "stored audio" in str(error)
    else:
        assert np.array_equal(samples, SAMPLES)
