import numpy as np
import pytest

from voxskim.speech.components import FRAMES_PER_CELL, SegmentationOutput
from voxskim.speech.diarization.grouping import (
    MAX_GROUP_SECONDS,
    encode_segments,
    select_encoded_segments,
)
from voxskim.speech.diarization.segments import split_into_segments
from voxskim.speech.dsp.runs import find_runs


def make_phrase_segments(phrase_frame_counts):
    speech_mask = np.concatenate([np.arange(count + 50) < count for count in phrase_frame_counts])
    return split_into_segments(speech_mask, SegmentationOutput.zeros(len(speech_mask)))


class LevelEncoder:
    """Its statistics are each cell's mean level, and that minus the mean of the whole input."""

    def encode_cells(self, spectra):
        levels = spectra.reshape(-1, FRAMES_PER_CELL * spectra.shape[1]).mean(axis=1)
        return np.column_stack([levels, levels - levels.mean()])

    def compute_embeddings(self, statistics):
        return statistics


class AlternatingDiarizer:
    def project_embeddings(self, features):
        return features

    def cluster_segments(self, features, segments):
        return np.arange(len(features)) % 2


def test_each_group_is_encoded_alone_and_keeps_the_segment_order():
    levels = np.array([1, 10, 2, 20, 3, 30], np.float32)
    spectra = np.tile(levels.repeat(40)[:, None], 129)
    segments = make_phrase_segments([40] * 6)
    encoding = encode_segments(spectra, segments, LevelEncoder(), AlternatingDiarizer())
    assert encoding.statistics[:, 0] == pytest.approx(5 * levels)
    assert encoding.statistics[:, 1] == pytest.approx(5 * np.array([-1, -10, 0, 0, 1, 10]))
    assert encoding.compute_purity(levels < 5) == 1
    assert encoding.compute_purity(levels == 1) == pytest.approx(1 / 3)


def test_only_a_long_group_skips_segments_and_never_for_long():
    segments = make_phrase_segments([3200, 2000])
    group_indices = (segments.bounds[:, 0] > 3200).astype(int)
    is_encoded = select_encoded_segments(segments, group_indices)
    seconds = np.bincount(group_indices, segments.durations_seconds * is_encoded)
    assert seconds == pytest.approx([MAX_GROUP_SECONDS, 20], abs=0.41)
    assert np.diff(find_runs(~is_encoded)).max() == 2


def test_short_phrases_are_never_skipped():
    segments = make_phrase_segments([120] * 40)
    assert select_encoded_segments(segments, np.zeros(120, int)).all()
