"""Timestamps, stored as microseconds since the Unix epoch. Zero means unknown."""

import time

from google.protobuf.timestamp_pb2 import Timestamp

type EpochMicroseconds = int

MICROSECONDS_PER_SECOND = 1_000_000
VALID_EPOCH_SECONDS = range(-2_208_988_800, 253_402_128_000)  # the years 1900 to 9999


def get_current_time_us() -> EpochMicroseconds:
    return time.time_ns() // 1000


def compute_deadline_us(seconds: float) -> EpochMicroseconds:
    return get_current_time_us() + round(seconds * MICROSECONDS_PER_SECOND)


def to_proto_timestamp(time_us: EpochMicroseconds | None) -> Timestamp | None:
    if not time_us:
        return None
    seconds, microseconds = divmod(time_us, MICROSECONDS_PER_SECOND)
    return Timestamp(seconds=seconds, nanos=microseconds * 1000)
