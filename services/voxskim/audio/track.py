"""Decoding the audio tracks of a file, skipping corrupt packets."""

import contextlib
import math
from collections.abc import Iterator

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from voxskim.audio.container import AudioSource
from voxskim.audio.limits import DurationLimit
from voxskim.audio.mp3_joins import FRAME_COUNT_TAGS, Mp3JoinFilter
from voxskim.audio.resample import Resampler
from voxskim.errors import UnreadableAudioError

# Without a frame count in the header, FFmpeg estimates the duration from the first bit rate.
_ESTIMATED_DURATION_FORMATS = {"mp3", "aac", "amr", "ac3", "eac3", "mpeg", "mpegts"}
# These have timestamps, which may restart, but no reliable duration.
_STREAMING_FORMATS = {"mpeg", "mpegts"}
_MAX_GAP_SECONDS = 3600  # without a declared duration, a longer jump is a new time base
_MIN_BYTES_PER_SECOND = 100  # below this, a file may be corrupt or a decompression bomb
_MIN_SUSPECT_SECONDS = 600
_MAX_MP3_FRAME_BYTES = 1441
_MAX_AMR_SILENCE_BYTES = 6  # FFmpeg rejects these frames, although they are valid
_TIMESTAMP_TOLERANCE_SECONDS = 0.3  # for encoder padding and rounded timestamps


def inspect_tracks(
    source: AudioSource, max_duration_seconds: float
) -> tuple[int, float, DurationLimit]:
    """Validate the header. Return the track count, the earliest start in seconds, and the limit."""
    with source.open_container() as container:
        if not (streams := container.streams.audio):
            raise UnreadableAudioError("it has no audio track")
        if any(stream.codec_context is None for stream in streams):
            raise UnreadableAudioError("its codec or bit depth is not supported")
        channel_count = sum(max(stream.codec_context.channels, 1) for stream in streams)
        sample_rate = max(stream.codec_context.sample_rate for stream in streams)
        limit = DurationLimit.for_channels(channel_count, max_duration_seconds, sample_rate)
        limit.check_duration(_measure_min_duration(source, container, limit))
        return len(streams), min(map(_get_start_seconds, streams)), limit


def read_tracks(
    source: AudioSource, max_duration_seconds: float
) -> Iterator[tuple[Resampler, list[str]]]:
    """Yield each track's audio, aligned to the earliest track, and descriptions of its damage."""
    track_count, origin_seconds, limit = inspect_tracks(source, max_duration_seconds)
    for index in range(track_count):
        with source.open_container() as container:
            decoder = _TrackDecoder(
                source, container, container.streams.audio[index], origin_seconds, limit
            )
            decoder.decode_packets()
            yield decoder.resampler, decoder.describe_damage()


def _measure_min_duration(
    source: AudioSource, container: InputContainer, limit: DurationLimit
) -> float:
    """Return the declared seconds. If unreliable and over `limit`, sum the packets instead."""
    stream = container.streams.audio[0]
    seconds = _get_declared_seconds(container, stream)
    is_unreliable = (
        container.format.name in _ESTIMATED_DURATION_FORMATS
        or source.size_bytes < seconds * _MIN_BYTES_PER_SECOND
    )
    if seconds > limit.seconds and is_unreliable:
        seconds, time_base = 0.0, float(stream.time_base or 0)
        for packet in container.demux(stream):
            seconds += (packet.duration or 0) * time_base
            if seconds > limit.seconds:
                break
    return seconds


def _check_decoded_duration(source: AudioSource, stream_index: int, limit: DurationLimit) -> None:
    """Decode a track without keeping its samples, and raise if it exceeds `limit`."""
    position, seconds = source.file.tell(), 0.0
    with source.open_container() as container, contextlib.suppress(av.FFmpegError, IndexError):
        for packet in container.demux(container.streams[stream_index]):
            with contextlib.suppress(av.FFmpegError):
                for frame in packet.decode():
                    if isinstance(frame, av.AudioFrame):
                        seconds += frame.samples / max(frame.sample_rate, 1)
            limit.check_duration(seconds)
    source.file.seek(position)


def _get_start_seconds(stream: AudioStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _get_declared_seconds(container: InputContainer, stream: AudioStream) -> float:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


class _TrackDecoder:
    def __init__(
        self,
        source: AudioSource,
        container: InputContainer,
        stream: AudioStream,
        origin_seconds: float,
        limit: DurationLimit,
    ) -> None:
        self._source, self._container, self._stream = source, container, stream
        self._origin_seconds, self._time_base = origin_seconds, float(stream.time_base or 0)
        # A track can start late, for example when a participant joins a conference.
        delay_seconds = _get_start_seconds(stream) - origin_seconds
        self.resampler = Resampler(limit)
        self.resampler.add_silence(delay_seconds)
        self._declared_seconds = _get_declared_seconds(container, stream) + (
            delay_seconds if stream.duration else 0
        )
        self._has_exact_duration = container.format.name not in _ESTIMATED_DURATION_FORMATS
        stream.codec_context.thread_count = 1
        self._codec = stream.codec_context
        if source.decoder:
            codec = av.CodecContext.create(source.decoder[0], "r")
            assert isinstance(codec, av.AudioCodecContext)
            codec.sample_rate, codec.layout = source.decoder[1], "mono"
            self._codec = codec
        self._limit = limit
        self._suspect_seconds = max(_MIN_SUSPECT_SECONDS, source.size_bytes / _MIN_BYTES_PER_SECOND)
        self._is_streamed = container.format.name in _STREAMING_FORMATS or (
            self._has_exact_duration and not self._declared_seconds
        )
        # Matroska has no duration per track, so this is FFmpeg's estimate for a live-written file.
        if container.format.name.startswith("matroska") and stream.duration:
            self._is_streamed, self._has_exact_duration = True, False
        self._mp3_joins = Mp3JoinFilter() if container.format.name == "mp3" else None
        self._has_timestamp_jump = False
        self._is_gsm = source.format == "gsm"
        self._decoded_count = self._corrupt_count = 0
        self._missing_seconds = 0.0
        self._demux_failed = False

    def decode_packets(self) -> None:
        packets = self._container.demux(self._stream)
        try:
            for packet_index, packet in enumerate(packets):
                if packet_index == 0 and self._container.format.name == "mp3" and packet.pos:
                    length = min(packet.pos, _MAX_MP3_FRAME_BYTES)
                    preceding_bytes = self._source.peek_bytes(packet.pos - length, length)
                    self._has_exact_duration = any(
                        tag in preceding_bytes for tag in FRAME_COUNT_TAGS
                    )
                if self._mp3_joins and self._mp3_joins.is_metadata(packet):
                    self._has_exact_duration = False  # the frame count covers only the first file
                else:
                    self._decode_packet(packet)
        except av.FFmpegError, IndexError:  # IndexError: corrupt data referenced a new stream
            self._demux_failed = True
        # In random data, one frame in 16 has the GSM signature.
        if self._is_gsm and self._decoded_count < self._corrupt_count / 4:
            raise UnreadableAudioError("it is named like a GSM file, but holds something else")
        if not (self._decoded_count or self._is_empty_wav()):
            raise UnreadableAudioError("it holds no audio that can be decoded")
        self.resampler.flush()

    def describe_damage(self) -> list[str]:
        causes = []
        shortfall_seconds = (
            self._declared_seconds - self.resampler.duration_seconds
            if self._has_exact_duration
            else 0.0
        )
        if self._corrupt_count:
            causes.append("parts cannot be decoded")
        elif self._missing_seconds:
            causes.append(f"it has gaps of {self._missing_seconds:.1f} s in total")
        if self._has_timestamp_jump:
            causes.append("its timestamps jump, so later times may be early")
        if self.resampler.has_invalid_samples:
            causes.append("some samples are not numbers")
        # A file with video declares the length of its longest track.
        if shortfall_seconds > _TIMESTAMP_TOLERANCE_SECONDS and (
            self._stream.duration or len(self._container.streams) == 1
        ):
            causes.append(f"{shortfall_seconds:.1f} s of {self._declared_seconds:.1f} s is missing")
        elif self._source.is_truncated or self._demux_failed:
            causes.append(f"it breaks off at {self.resampler.duration_seconds:.1f} s")
        return causes

    def _decode_packet(self, packet: av.Packet[AudioStream]) -> None:
        try:
            # FFmpeg ignores GSM's signature, and would turn anything into loud noise.
            if self._is_gsm and packet.size and bytes(packet)[0] >> 4 != 0xD:
                return self._skip_packet(packet)
            frames = self._codec.decode(packet if packet.size else None)
        except av.FFmpegError:
            return self._skip_packet(packet)
        for frame in frames:
            if self._mp3_joins and self._mp3_joins.is_encoder_delay(frame):
                continue
            if frame.pts is not None and not self._source.format:
                self._fill_gap(frame.pts * self._time_base - self._origin_seconds)
            self.resampler.add_frame(frame)
            self._decoded_count += 1
            if self.resampler.duration_seconds > self._suspect_seconds:
                self._suspect_seconds = math.inf
                _check_decoded_duration(self._source, self._stream.index, self._limit)
        return None

    def _fill_gap(self, frame_seconds: float) -> None:
        """Insert silence up to `frame_seconds`, the timestamp of the next frame."""
        gap_seconds = frame_seconds - self.resampler.duration_seconds
        if abs(gap_seconds) <= _TIMESTAMP_TOLERANCE_SECONDS:
            return
        if not self._is_streamed:
            if not (self._has_exact_duration and gap_seconds > 0):
                return
            if frame_seconds > self._declared_seconds:  # a corrupt timestamp
                return
        elif not 0 < gap_seconds <= _MAX_GAP_SECONDS:
            self._origin_seconds += gap_seconds
            self._has_timestamp_jump |= gap_seconds > 0
            return
        self._missing_seconds += gap_seconds
        self.resampler.add_silence(gap_seconds)

    def _is_empty_wav(self) -> bool:
        """Return whether the file is an intact header without samples: an unanswered call."""
        return self._container.format.name == "wav" and not (
            self._corrupt_count or self._demux_failed or self._source.is_truncated
        )

    def _skip_packet(self, packet: av.Packet[AudioStream]) -> None:
        """Replace `packet` with silence of its duration, so that later timestamps stay correct."""
        codec = self._stream.codec_context.name
        if codec.startswith("amr") and packet.size <= _MAX_AMR_SILENCE_BYTES:
            self._decoded_count += 1
        elif packet.size:
            self._corrupt_count += 1
        self.resampler.add_silence(min((packet.duration or 0) * self._time_base, 1.0))
