"""Detecting the start of an utterance in 16-bit PCM at 8 kHz, for both recorders."""

import numpy as np

from voxskim.audio import SAMPLE_RATE

BYTES_PER_SECOND = 2 * SAMPLE_RATE
MAX_RECORDING_BYTES = 60 * BYTES_PER_SECOND  # the catalog's limit for a clip
MIN_SPEECH_BYTES = BYTES_PER_SECOND // 10  # less sound is a click, or the echo of the beep

_FRAME_SAMPLES = SAMPLE_RATE // 50
# Mean sample magnitude of a frame. This is Asterisk's default, so that both recorders agree.
_SILENCE_THRESHOLD = 256


def count_sound_bytes(pcm: bytes) -> int:
    """Return the total size of the 20 ms frames of `pcm` that are not silence."""
    magnitudes = np.abs(np.frombuffer(pcm, "<i2", len(pcm) // 2), dtype=np.int32)
    frames = np.split(magnitudes, range(_FRAME_SAMPLES, len(magnitudes), _FRAME_SAMPLES))
    return sum(2 * len(frame) for frame in frames if frame.sum() > _SILENCE_THRESHOLD * len(frame))
