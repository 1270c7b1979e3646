"""Accumulating decoded frames as 8 kHz int16, in little more memory than the result."""

import math

import av
import numpy as np
import soxr
from numpy.typing import NDArray

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.limits import DurationLimit, check_sample_rate

_BLOCK_SECONDS = 10
_MAX_BLOCK_VALUES = 1 << 20  # samples times channels, which bounds the temporary arrays
_FULL_SCALE = 0.98  # the largest G.711 sample
_MAX_OVERSHOOT = 4.0  # larger values are floats on another scale, or a spike
_QUIET_PEAK = 2**-5
_LOSSLESS_FORMATS = {"u8", "u8p", "s16", "s16p"}


class Resampler:
    """Stores each block with its own gain, until the peak of the whole recording is known."""

    def __init__(self, limit: DurationLimit) -> None:
        self._limit = limit
        self.duration_seconds = 0.0
        self.channel_count = 0
        self.has_invalid_samples = False  # whether some samples were NaN or infinite
        self._blocks: list[tuple[int, float, NDArray[np.int16]]] = []  # start, gain, (n, channels)
        self._output_length = 0  # in samples at SAMPLE_RATE
        self._peak = 0.0
        self._clipped_count = self._source_sample_count = 0
        self._is_lossless = True  # whether int16 at SAMPLE_RATE represents the source exactly
        self._frame_format: tuple[int, str, str] | None = None  # rate, sample format, layout
        self._layout = ""
        self._block_samples = 0
        self._fifo = av.AudioFifo()

    @property
    def clipped_fraction(self) -> float:
        return (
            self._clipped_count / max(self._source_sample_count, 1)
            if self._peak <= _MAX_OVERSHOOT
            else 0.0
        )

    def add_frame(self, frame: av.AudioFrame) -> None:
        frame.pts = None
        frame_format = (frame.sample_rate, frame.format.name, frame.layout.name)
        if frame_format != self._frame_format:  # it can change within a concatenated file
            self.flush()
            self._configure_conversion(frame)
            self._frame_format = frame_format
        self._fifo.write(frame)
        self.duration_seconds += frame.samples / frame_format[0]
        if self._fifo.samples >= self._block_samples:
            self._drain_fifo(is_final=False)

    def add_silence(self, seconds: float) -> None:
        self.flush()
        self.duration_seconds += seconds
        self._output_length = round(self.duration_seconds * SAMPLE_RATE)
        self._limit.check_duration(self.duration_seconds)

    def flush(self) -> None:
        if self._frame_format:
            self._drain_fifo(is_final=True)
            self._frame_format = None

    def collect_samples(self) -> NDArray[np.int16]:
        """Return all samples, shaped (channels, samples)."""
        gain = 1.0
        if not self._is_lossless and self._peak > 1:
            gain = 1 / self._peak
        elif not self._is_lossless and 0 < self._peak < _QUIET_PEAK:
            gain = 0.25 / self._peak
        # `np.zeros` commits pages lazily, so memory for `samples` grows as blocks are freed.
        # Later stages need one sample, even for an unanswered call.
        samples = np.zeros((max(self.channel_count, 1), max(self._output_length, 1)), np.int16)
        while self._blocks:
            start, block_gain, block = self._blocks.pop()
            target = samples[:, start : start + len(block)]
            target[:] = _convert_to_int16(
                block[: target.shape[1]].T * np.float32(gain / block_gain)
            )
        return samples

    def _configure_conversion(self, frame: av.AudioFrame) -> None:
        check_sample_rate(frame.sample_rate)
        if not self.channel_count:
            self.channel_count, self._layout = frame.layout.nb_channels, frame.layout.name
        # The channel count and the sample rate in the header can be wrong.
        channel_count = max(self.channel_count, frame.layout.nb_channels)
        self._limit = min(
            self._limit, DurationLimit.for_channels(channel_count, sample_rate=frame.sample_rate)
        )
        self._block_samples = min(
            _BLOCK_SECONDS * frame.sample_rate, _MAX_BLOCK_VALUES // channel_count
        )
        self._is_lossless &= (
            frame.sample_rate == SAMPLE_RATE and frame.format.name in _LOSSLESS_FORMATS
        )
        target_layout = self._layout if frame.layout.nb_channels != self.channel_count else None
        self._fifo = av.AudioFifo()
        self._float_converter = av.AudioResampler("flt", target_layout)
        self._soxr = None
        if frame.sample_rate != SAMPLE_RATE:
            self._soxr = soxr.ResampleStream(frame.sample_rate, SAMPLE_RATE, self.channel_count)

    def _drain_fifo(self, is_final: bool) -> None:
        self._limit.check_duration(self.duration_seconds)
        block = np.zeros((0, self.channel_count), np.float32)
        if (frame := self._fifo.read()) is not None:
            frame.pts = None
            parts = [part.to_ndarray() for part in self._float_converter.resample(frame)]
            block = self._sanitize_block(
                np.hstack(parts, dtype=np.float32).reshape(-1, self.channel_count)
            )
        if self._soxr:
            block = self._soxr.resample_chunk(block, last=is_final)
        if len(block):
            peak = float(np.abs(block).max())
            # The gain is a power of two, so that int16 samples round-trip exactly.
            gain = 2.0 ** min(-math.frexp(peak * (1 - 2**-16))[1], 64)
            self._blocks.append(
                (self._output_length, gain, _convert_to_int16(block * np.float32(gain) * 32768))
            )
            self._output_length += len(block)
            self._peak = max(self._peak, peak)

    def _sanitize_block(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        """Count clipped samples, zero invalid ones, and clip outliers that would set the gain."""
        magnitudes = np.abs(block)
        if not magnitudes.max() <= _MAX_OVERSHOOT:
            is_valid = magnitudes < 2.0**40
            self.has_invalid_samples |= not is_valid.all()
            magnitudes = np.where(is_valid, magnitudes, 0)
            limit = max(1.0, 16 * float(np.quantile(magnitudes, 0.99)))
            block = np.where(is_valid, block, 0).clip(-limit, limit)
        self._clipped_count += int(np.count_nonzero(magnitudes >= _FULL_SCALE))
        self._source_sample_count += magnitudes.size
        return block


def _convert_to_int16(values: NDArray[np.float32]) -> NDArray[np.int16]:
    return np.rint(values).clip(-32768, 32767).astype(np.int16)
