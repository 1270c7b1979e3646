"""Limits on the size, duration, channel count and sample rate of one recording."""

import math
from typing import NamedTuple

from voxskim.errors import UnreadableAudioError

MAX_FILE_BYTES = 16 << 30
MAX_DURATION_HOURS = 16
MAX_CHANNELS = 8
MAX_CHANNEL_HOURS = 32  # summed over channels, which determines memory: 58 MB per hour
MAX_DECODED_SAMPLES = MAX_CHANNEL_HOURS * 3600 * 48_000  # before resampling; determines CPU time
SUPPORTED_SAMPLE_RATES = range(1000, 768_001)

_DURATION_TOLERANCE_SECONDS = 0.001  # for the rounding error in a sum of frame durations


def check_file_size(size_bytes: int) -> None:
    if size_bytes == 0:
        raise UnreadableAudioError("the file is empty")
    if size_bytes > MAX_FILE_BYTES:
        raise UnreadableAudioError(
            f"it has {size_bytes / 2**30:.1f} GiB,"
            f" and the limit is {MAX_FILE_BYTES >> 30} GiB; split it"
        )


def check_sample_rate(sample_rate: int) -> None:
    if sample_rate not in SUPPORTED_SAMPLE_RATES:
        raise UnreadableAudioError(
            f"its sample rate is {sample_rate} Hz,"
            f" outside {SUPPORTED_SAMPLE_RATES[0]} to {SUPPORTED_SAMPLE_RATES[-1]} Hz"
        )


class DurationLimit(NamedTuple):
    seconds: float
    description: str

    @classmethod
    def for_channels(
        cls, channel_count: int, max_duration_seconds: float = math.inf, sample_rate: int = 0
    ) -> DurationLimit:
        """Return the lower of `max_duration_seconds` and the limit for the other arguments."""
        if channel_count > MAX_CHANNELS:
            raise UnreadableAudioError(
                f"it has {channel_count} channels, and the limit is {MAX_CHANNELS}"
            )
        hours = min(MAX_DURATION_HOURS, MAX_CHANNEL_HOURS / max(channel_count, 1))
        qualifier = f" for {channel_count} channels" if hours < MAX_DURATION_HOURS else ""
        decodable_hours = MAX_DECODED_SAMPLES / max(channel_count * sample_rate, 1) / 3600
        if decodable_hours < hours:
            hours, qualifier = decodable_hours, f" for {channel_count} x {sample_rate} Hz"
        return min(
            cls(3600 * hours, f"{hours:.3g} hours{qualifier}; split it"),
            cls(
                max_duration_seconds, f"{max_duration_seconds / 60:.3g} minutes; cut a shorter part"
            ),
        )

    def check_duration(self, seconds: float) -> None:
        if seconds > self.seconds + _DURATION_TOLERANCE_SECONDS:
            raise UnreadableAudioError(f"it is longer than the limit of {self.description}")
