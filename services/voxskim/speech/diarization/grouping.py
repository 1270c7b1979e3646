"""Grouping segments by a cheap guess at their speaker, before the segment encoder runs.

The encoder subtracts its input's mean and has a wide receptive field, so a voiceprint needs a pass
over one voice's own frames. If the guess is right, one pass over each group gives both the segment
embeddings and the voiceprints. If it is wrong, the segment embeddings still correct it.
"""

from dataclasses import dataclass

import numpy as np

from voxskim.speech.arrays import Floats, Ints, Mask, l2_normalize
from voxskim.speech.components import FRAMES_PER_CELL, SegmentEncoder
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.segments import Segments
from voxskim.speech.dsp.harmonics import compute_pitch_histograms
from voxskim.speech.dsp.spectrum import build_mel_filterbank
from voxskim.speech.voice import Seconds

MAX_GROUP_SECONDS: Seconds = 24  # More speech of one call changes a voiceprint little.

_MIN_ENCODED_SEGMENTS, _MAX_SKIPPED_SEGMENTS = 3, 2  # in a row
_MEL_FILTERBANK = build_mel_filterbank(32, 60, 4000)
_COARSE_POINT_SIZE = 24
_LOUDNESS_EXPONENT = 0.3
_PITCH_WEIGHT = 5  # scales a unit-length histogram against log energies


@dataclass(frozen=True, eq=False)
class GroupedEncoding:
    """The encoded segments of a track. Each also stands for the skipped segments that follow it."""

    segments: Segments
    speech_frame_counts: Ints  # (segments,): with those of the skipped segments
    group_indices: Ints  # (segments,)
    statistics: Floats  # (segments, statistics): the encoder's, summed over each segment
    embeddings: Floats  # (segments, embedding size), from `Segments.compute_embeddings`
    coarse_points: Floats  # (segments, dimensions): the coarse features that best separate voices

    def compute_purity(self, segment_mask: Mask) -> float:
        """Return the mean share that the speech of `segment_mask` has of its groups."""
        frame_counts = self.segments.frame_counts
        selected = np.bincount(self.group_indices, frame_counts * segment_mask)
        totals = np.bincount(self.group_indices, frame_counts)
        return float(np.average(selected / totals, weights=selected))


def encode_segments(
    spectra: Floats,
    segments: Segments,
    encoder: SegmentEncoder,
    coarse_diarizer: Diarizer | None,
    uses_groups: bool = True,
) -> GroupedEncoding:
    """Run `encoder` once on each group. `spectra` are the concatenated frames of `segments`.

    Without `coarse_diarizer` or `uses_groups`, all segments form one group and none is skipped.
    """
    count = len(segments.bounds)
    group_indices, is_encoded = np.zeros(count, int), np.ones(count, bool)
    coarse_points = np.zeros((count, 1), np.float32)
    if coarse_diarizer:
        features = extract_coarse_features(spectra, segments)
        coarse_points = coarse_diarizer.project_embeddings(features)[:, -_COARSE_POINT_SIZE:]
        if uses_groups:
            group_indices = coarse_diarizer.cluster_segments(features, segments)
            is_encoded = select_encoded_segments(segments, group_indices)
    speech_frame_counts = np.add.reduceat(segments.frame_counts, np.flatnonzero(is_encoded))
    spectra = spectra[np.repeat(is_encoded, segments.frame_counts)]
    segments, group_indices = segments.select_subset(is_encoded), group_indices[is_encoded]
    statistics = _encode_groups(spectra, segments.frame_counts, group_indices, encoder)
    embeddings = segments.compute_embeddings(spectra, statistics, encoder)
    return GroupedEncoding(
        segments,
        speech_frame_counts,
        group_indices,
        statistics,
        embeddings,
        coarse_points[is_encoded],
    )


def select_encoded_segments(segments: Segments, group_indices: Ints) -> Mask:
    """Skip parts of each group's longest phrases, until `MAX_GROUP_SECONDS` remain.

    A phrase starts wherever the speaker is likely to change, and its start is always encoded. No
    gap exceeds `_MAX_SKIPPED_SEGMENTS`, so an unexpected change is still found.
    """
    indices = np.arange(len(group_indices))
    is_start = segments.change_features.any(axis=1) | (np.diff(group_indices, prepend=-1) != 0)
    positions = indices - np.maximum.accumulate(indices * is_start)
    period = _MIN_ENCODED_SEGMENTS + _MAX_SKIPPED_SEGMENTS
    is_encoded: Mask = positions % period < _MIN_ENCODED_SEGMENTS
    order = np.argsort(np.where(is_encoded, 0, positions), stable=True)
    for group_index in np.unique(group_indices):
        members = order[group_indices[order] == group_index]
        is_encoded[members] |= np.cumsum(segments.durations_seconds[members]) <= MAX_GROUP_SECONDS
    return is_encoded


def extract_coarse_features(spectra: Floats, segments: Segments) -> Floats:
    """Return statistics of each segment's spectrum and pitch, shaped (segments, features)."""
    energies = spectra @ _MEL_FILTERBANK
    log_energies = np.log(energies + 1e-4 * energies.mean() + 1e-15)
    loudness = (energies.sum(axis=1, keepdims=True) + 1e-15) ** _LOUDNESS_EXPONENT
    average = segments.average_frames
    means = average(log_energies)
    return np.hstack(
        [
            means,
            np.sqrt((average(log_energies**2) - means**2).clip(0)),
            np.maximum.reduceat(log_energies, segments.frame_offsets),
            average(log_energies * loudness) / average(loudness),
            segments.compute_log_band_powers(spectra),
            _PITCH_WEIGHT * l2_normalize(np.sqrt(average(compute_pitch_histograms(spectra)))),
        ],
        dtype=np.float32,
    )


def _encode_groups(
    spectra: Floats, frame_counts: Ints, group_indices: Ints, encoder: SegmentEncoder
) -> Floats:
    """Return each segment's sum of the cells of its group's pass, in the segments' order."""
    sums = []
    for group_index in np.unique(group_indices):
        in_group = group_indices == group_index
        cells = encoder.encode_cells(spectra[np.repeat(in_group, frame_counts)])
        edges = np.rint(np.cumsum(frame_counts[in_group])[:-1] / FRAMES_PER_CELL).astype(int)
        sums += [part.sum(axis=0) for part in np.split(cells, edges)]
    statistics: Floats = np.array(sums)[np.argsort(np.argsort(group_indices, stable=True))]
    return statistics
