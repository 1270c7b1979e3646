"""Splitting speech into segments that are short enough to have one voice each."""

from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np

from voxskim.speech.arrays import Floats, Ints, Mask
from voxskim.speech.components import FRAMES_PER_CELL, SegmentationOutput, SegmentEncoder
from voxskim.speech.dsp.runs import find_runs
from voxskim.speech.dsp.spectrum import FRAME_RATE, build_mel_filterbank

SPECTRUM_BAND_COUNT = 24

_MEL_FILTERBANK = build_mel_filterbank(SPECTRUM_BAND_COUNT, 60, 4000)
# Scales a log band power against the components of a unit-length embedding.
_SPECTRUM_WEIGHT = 0.08
_TARGET_SEGMENT_FRAMES = 40
_MIN_SEGMENT_FRAMES = 2 * FRAMES_PER_CELL


@dataclass(frozen=True, eq=False)
class Segments:
    bounds: Ints  # (segments, 2): start and stop frames
    change_features: Floats  # (segments, 6): predictors of a speaker change at the segment's start
    window_indices: Ints  # (segments,): as in `SegmentationOutput`, at the segment's center
    local_speaker_indices: Ints  # (segments,): likewise

    @property
    def frame_counts(self) -> Ints:
        return self.bounds[:, 1] - self.bounds[:, 0]

    @property
    def durations_seconds(self) -> Floats:
        return self.frame_counts / FRAME_RATE

    @property
    def frame_offsets(self) -> Ints:
        """Where each segment starts in the concatenated frames of all segments."""
        offsets: Ints = np.cumsum(self.frame_counts) - self.frame_counts
        return offsets

    def select_subset(self, segment_mask: Mask) -> Segments:
        return Segments(*(getattr(self, field.name)[segment_mask] for field in fields(self)))

    def average_frames(self, values: Floats) -> Floats:
        """Map the concatenated (frames, columns) of all segments to (segments, columns)."""
        means: Floats = np.add.reduceat(values, self.frame_offsets) / self.frame_counts[:, None]
        return means

    def compute_log_band_powers(self, spectra: Floats) -> Floats:
        """Return (segments, SPECTRUM_BAND_COUNT), from the concatenated frames of all segments."""
        powers = self.average_frames(spectra @ _MEL_FILTERBANK)
        log_powers: Floats = np.log(powers + 1e-5 * powers.mean(axis=1, keepdims=True) + 1e-15)
        return log_powers

    def compute_embeddings(
        self, spectra: Floats, statistics: Floats, encoder: SegmentEncoder
    ) -> Floats:
        """Return the embedding of each row of `statistics`, followed by its log band powers.

        The encoder is trained to ignore the line, but within a call its spectrum identifies a side.
        """
        log_powers = _SPECTRUM_WEIGHT * self.compute_log_band_powers(spectra)
        return np.hstack([encoder.compute_embeddings(statistics), log_powers], dtype=np.float32)


def split_into_segments(speech_mask: Mask, segmentation: SegmentationOutput) -> Segments:
    """Split at pauses and at speaker or window changes in `segmentation`, then evenly."""
    speakers, windows = segmentation.local_speaker_index, segmentation.window_index
    changes = np.flatnonzero(np.diff(speakers) | np.diff(windows)) + 1
    spans: list[tuple[int, int]] = []
    for start, stop in find_runs(speech_mask):
        edges = [start]
        for change in changes[(start < changes) & (changes <= stop - _MIN_SEGMENT_FRAMES)]:
            if change - edges[-1] >= _MIN_SEGMENT_FRAMES:
                edges.append(change)
        for first, last in pairwise([*edges, stop]):
            segment_count = max(1, round((last - first) / _TARGET_SEGMENT_FRAMES))
            spans.extend(pairwise(np.linspace(first, last, segment_count + 1).astype(int)))

    bounds = np.array(spans)
    center_frames = bounds.sum(axis=1) // 2
    gap_seconds = (bounds[:, 0] - np.append(bounds[0, 0], bounds[:-1, 1])) / FRAME_RATE
    window_changed = np.diff(windows[center_frames], prepend=0) != 0
    speaker_changed = (np.diff(speakers[center_frames], prepend=0) != 0) & ~window_changed
    follows_pause = gap_seconds > 0
    change_features = [
        follows_pause,
        np.minimum(gap_seconds, 0.6),
        speaker_changed,
        speaker_changed & follows_pause,
        window_changed,
        window_changed & follows_pause,
    ]
    return Segments(
        bounds,
        np.column_stack(change_features).astype(np.float32),
        windows[center_frames],
        speakers[center_frames],
    )
