"""The `decode` stage: from a file to 8 kHz samples and their quality measures.

PyAV is imported on use, because processes that only handle the results also import this module.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.limits import DurationLimit
from voxskim.audio.raw_format import RawFormat
from voxskim.audio.sources import InputFile, RecordingSource
from voxskim.errors import UnreadableAudioError

_SNR_FRAME_SAMPLES = SAMPLE_RATE // 25


@dataclass(frozen=True)
class AudioQuality:
    damage: str | None  # a description of any corruption; the decodable part is kept
    clipping: float  # the fraction of samples at full scale
    snr: float  # in dB, of the loud frames relative to the pauses; 0 for silence


@dataclass(frozen=True, eq=False)
class DecodedAudio:
    samples: NDArray[np.int16]  # at 8 kHz, shaped (channels, samples)
    quality: AudioQuality

    @property
    def duration_seconds(self) -> float:
        return int(self.samples.shape[1]) / SAMPLE_RATE


def decode_audio(
    source: Path | BinaryIO,
    name: str,
    max_duration_seconds: float = math.inf,
    raw_format: RawFormat | None = None,
) -> DecodedAudio:
    """Decode a seekable file, or raise `UnreadableAudioError` with the message "name: cause".

    `raw_format`, or else the extension of `name`, identifies a headerless format. Multiple tracks
    become multiple channels. `max_duration_seconds` lowers the duration limit.
    """
    with _translate_errors(name), ExitStack() as stack:
        file = stack.enter_context(InputFile(source).open()) if isinstance(source, Path) else source
        return _decode_file(file, name, max_duration_seconds, raw_format)


def decode_source(source: RecordingSource) -> DecodedAudio:
    """Decode the one or two files of `source`, as `decode_audio` does."""
    legs = []
    for leg in source.files:
        with _translate_errors(leg.path.name), leg.open() as file:
            legs.append(_decode_file(file, leg.path.name, math.inf, source.raw_format))
    return join_legs(legs)


def check_source(source: RecordingSource) -> None:
    """Raise the `UnreadableAudioError` that the header of a file of `source` would cause."""
    from voxskim.audio.container import probe_source
    from voxskim.audio.track import inspect_tracks

    for leg in source.files:
        with _translate_errors(leg.path.name), leg.open() as file:
            inspect_tracks(probe_source(file, leg.path.name, source.raw_format), math.inf)


def join_legs(legs: Sequence[DecodedAudio]) -> DecodedAudio:
    """Return the legs of one call, which start together, as the channels of one recording."""
    if len(legs) == 1:
        return legs[0]
    limit = DurationLimit.for_channels(sum(len(leg.samples) for leg in legs))
    limit.check_duration(max(leg.duration_seconds for leg in legs))
    samples = _stack_tracks([leg.samples for leg in legs])
    damage = "; ".join(dict.fromkeys(leg.quality.damage for leg in legs if leg.quality.damage))
    clipping = max(leg.quality.clipping for leg in legs)
    return DecodedAudio(samples, AudioQuality(damage or None, clipping, _estimate_snr_db(samples)))


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    import av

    try:
        yield
    except UnreadableAudioError as error:
        raise UnreadableAudioError(f"{name}: {error}") from None
    except (av.FFmpegError, OSError) as error:
        raise UnreadableAudioError(f"{name}: it cannot be read ({error.strerror})") from None


def _decode_file(
    file: BinaryIO, name: str, max_duration_seconds: float, raw_format: RawFormat | None
) -> DecodedAudio:
    from voxskim.audio.container import probe_source
    from voxskim.audio.track import read_tracks

    tracks = list(read_tracks(probe_source(file, name, raw_format), max_duration_seconds))
    samples = _stack_tracks([resampler.collect_samples() for resampler, _ in tracks])
    damage = "; ".join(dict.fromkeys(cause for _, causes in tracks for cause in causes))
    clipping = max(resampler.clipped_fraction for resampler, _ in tracks)
    return DecodedAudio(samples, AudioQuality(damage or None, clipping, _estimate_snr_db(samples)))


def _stack_tracks(tracks: list[NDArray[np.int16]]) -> NDArray[np.int16]:
    if len(tracks) == 1:
        return tracks[0]
    length = max(track.shape[1] for track in tracks)
    return np.vstack([np.pad(track, ((0, 0), (0, length - track.shape[1]))) for track in tracks])


def _estimate_snr_db(samples: NDArray[np.int16]) -> float:
    """Estimate the loudest channel's SNR from the 90th and 10th percentiles of frame power."""
    frame_count = samples.shape[1] // _SNR_FRAME_SAMPLES
    if not frame_count:
        return 0.0
    frames = samples[:, : frame_count * _SNR_FRAME_SAMPLES].reshape(
        len(samples), frame_count, _SNR_FRAME_SAMPLES
    )
    blocks = [frames[:, start : start + 4096] for start in range(0, frame_count, 4096)]
    powers = np.hstack([block.astype(np.float32).var(axis=2) for block in blocks])
    loudest = powers[powers.sum(axis=1).argmax()]
    nonzero_powers = loudest[loudest > 0]  # digital silence does not measure line noise
    if not len(nonzero_powers):
        return 0.0
    noise, signal = np.quantile(nonzero_powers, [0.1, 0.9]) + 1.0
    return float(10 * np.log10(signal / noise))
