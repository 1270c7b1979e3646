"""Audio fingerprints, for detecting a replayed recording.

Each frame gives 64 bits: whether the log-power difference between two adjacent FFT bins rose or
fell. The bits follow the fine structure of one utterance, which is robust to codecs, filters and
gain, and which a speaker does not reproduce.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxskim.speech.arrays import Floats, Ints
from voxskim.speech.dsp.spectrum import FRAME_RATE, split_into_frames
from voxskim.speech.voice import Turn

type Fingerprint = NDArray[np.uint64]
"""One 64-bit hash per 10 ms frame, which is zero for a pause or a stationary sound."""

_SIGNATURE = b"VXF1"  # its last byte is the format's version
_WINDOW_SAMPLES = 1024  # long enough to resolve small pitch differences
_FFT_BINS = slice(36, 101)  # 280 to 780 Hz, where speech is strongest and codecs distort least
_BLOCK_FRAMES = 256  # bounds the memory of the FFT
_LAG_FRAMES = 5
_PAUSE_THRESHOLD_DB = 25  # below the local peak, so that one transient does not mask all speech
_PEAK_RADIUS_FRAMES = 50
_MIN_RELATIVE_FLUX = 0.15  # excludes hum and tones, which are identical in every call
_MAX_CANDIDATE_OFFSETS = 32
_NEUTRAL_MATCHING_BITS = 38  # more matching bits are evidence of a copy, fewer are against it
_REPLAY_SCORE_THRESHOLD = 320  # a professional speaker who repeats a phrase scores about 200


def compute_fingerprint(samples: Floats | Ints, turns: Sequence[Turn] | None = None) -> Fingerprint:
    """Pass the speech as `turns`, since background noise can be the same in two calls."""
    if len(samples) < _WINDOW_SAMPLES:
        return np.zeros(0, np.uint64)
    frames, window = (
        split_into_frames(samples.astype(np.float32), _WINDOW_SAMPLES),
        np.hanning(_WINDOW_SAMPLES),
    )
    blocks = np.array_split(frames, len(frames) // _BLOCK_FRAMES + 1)
    spectra = np.vstack(
        [np.abs(np.fft.rfft(block * window)[:, _FFT_BINS]) ** 2 for block in blocks]
    )
    contrast = np.diff(np.log(spectra + 1e-20), axis=1)
    hashes = np.packbits(contrast[_LAG_FRAMES:] > contrast[:-_LAG_FRAMES], axis=1).view("<u8")[:, 0]
    powers = spectra.sum(axis=1)
    local_peaks = split_into_frames(powers, 2 * _PEAK_RADIUS_FRAMES + 1, 1).max(axis=1)
    is_active = powers > local_peaks * 10 ** (-_PAUSE_THRESHOLD_DB / 10)
    if turns is not None:
        is_in_turn = np.zeros_like(is_active)
        for turn in turns:
            is_in_turn[round(turn.start * FRAME_RATE) : round(turn.end * FRAME_RATE)] = True
        is_active &= is_in_turn
    flux = np.abs(spectra[_LAG_FRAMES:] - spectra[:-_LAG_FRAMES]).sum(axis=1)
    is_nonstationary = flux > _MIN_RELATIVE_FLUX * (powers[_LAG_FRAMES:] + powers[:-_LAG_FRAMES])
    return np.where(
        is_active[_LAG_FRAMES:] & is_active[:-_LAG_FRAMES] & is_nonstationary, hashes, 0
    )


def matches_known_fingerprint(query: Fingerprint, known: Sequence[Fingerprint]) -> bool:
    """Return whether any interval of `query` is a copy of an interval of `known`."""
    return compute_replay_score(query, known) >= _REPLAY_SCORE_THRESHOLD


def compute_replay_score(query: Fingerprint, known: Sequence[Fingerprint]) -> int:
    """Return the maximum, over intervals, of the matching bits above the neutral count."""
    padding = np.zeros(len(query), np.uint64)
    reference = np.concatenate([padding, *known, padding])
    offsets = _find_candidate_offsets(query, reference)
    aligned = reference[offsets[:, None] + np.arange(len(query))]  # (offsets, frames)
    frame_scores = 64 - _NEUTRAL_MATCHING_BITS - np.bitwise_count(aligned ^ query).astype(np.int32)
    cumulative_scores = np.cumsum(np.where((aligned > 0) & (query > 0), frame_scores, 0), axis=1)
    return int(
        (cumulative_scores - np.minimum.accumulate(np.minimum(cumulative_scores, 0), axis=1)).max(
            initial=0
        )
    )


def _find_candidate_offsets(query: Fingerprint, reference: Fingerprint) -> Ints:
    """Return the best offsets of `query` in `reference`. Each equal 16-bit field is one vote."""
    query_frames, reference_frames = np.flatnonzero(query), np.flatnonzero(reference)
    votes = []
    for shift in range(0, 49, 8):
        frame_by_key = np.full(1 << 16, -1)
        frame_by_key[(query[query_frames] >> shift).astype(np.uint16)] = query_frames
        matches = frame_by_key[(reference[reference_frames] >> shift).astype(np.uint16)]
        votes.append((reference_frames - matches)[matches >= 0])
    offsets, counts = np.unique(np.concatenate(votes), return_counts=True)
    best_offsets: Ints = offsets[np.argsort(-counts)[:_MAX_CANDIDATE_OFFSETS]]
    return best_offsets


def serialize_fingerprint(hashes: Fingerprint) -> bytes:
    return _SIGNATURE + hashes.astype("<u8").tobytes()


def deserialize_fingerprint(data: bytes) -> Fingerprint:
    if not data.startswith(_SIGNATURE):
        raise ValueError(f"a stored fingerprint has the unknown format {data[:4]!r}")
    return np.frombuffer(data, "<u8", offset=len(_SIGNATURE))
