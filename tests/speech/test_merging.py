from dataclasses import replace

import numpy as np
import pytest

from voxskim.speech.diarization.cluster_merge import Clustering, merge_clusters
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.merge import merge_tracks
from voxskim.speech.diarization.segments import Segments
from voxskim.speech.voice import Turn, Voice, Voiceprint


class ConstantBackend:
    def __init__(self, llr):
        self.llr = llr

    def project_voiceprints(self, voiceprints):
        return np.zeros((len(voiceprints), 1))

    def compute_llrs(self, first, second):
        return np.full((len(first), len(second)), float(self.llr))


VOICEPRINT = Voiceprint(np.ones(4, np.float32), 8, 20)
FORMAT_1_DIARIZER = Diarizer.from_arrays(
    {"transform": np.eye(4), "between": np.ones(4), "switch": np.zeros(2), "evidence": 1}
)


def make_clustering(cluster_means):
    labels = np.arange(len(cluster_means)).repeat(20)
    starts, zeros = 40 * np.arange(len(labels)), np.zeros(len(labels), int)
    segments = Segments(np.column_stack([starts, starts + 40]), zeros[:, None], zeros, zeros)
    embeddings = np.take(cluster_means, labels)[:, None] * np.ones(28)
    return Clustering(segments, embeddings, embeddings, labels, [VOICEPRINT] * len(cluster_means))


@pytest.mark.parametrize(("llr", "expected_count"), [(0.2, 2), (0.4, 1)])
def test_format_1_diarizer_merges_by_voiceprint_llr(llr, expected_count):
    merged = merge_clusters(make_clustering([0, 5]), FORMAT_1_DIARIZER, ConstantBackend(llr))
    assert len(merged.voiceprints) == expected_count


def test_segment_distance_separates_clusters_with_similar_voiceprints():
    diarizer = replace(FORMAT_1_DIARIZER, merge_weights=np.array([1, 0, -1, 0]))
    merged = merge_clusters(make_clustering([0, 5, 0.1]), diarizer, ConstantBackend(1))
    assert merged.labels[::20].tolist() == [0, 1, 0]
    assert [voiceprint.speech_seconds for voiceprint in merged.voiceprints] == [16, 8]


@pytest.mark.parametrize(
    ("third_cluster_indices", "expected_count"),
    [([5], 2), ([5, 15, 25, 35], 2), ([5, 6, 7], 3)],
    ids=["one segment", "scattered segments", "one turn"],
)
def test_cluster_without_a_scorable_run_is_merged(third_cluster_indices, expected_count):
    clustering = replace(make_clustering([0, 5]), voiceprints=[VOICEPRINT] * 3)
    clustering.labels[third_cluster_indices] = 2
    merged = merge_clusters(clustering, FORMAT_1_DIARIZER, ConstantBackend(-9))
    assert len(merged.voiceprints) == expected_count


@pytest.mark.parametrize(("segment_count", "expected_count"), [(5, 2), (20, 1)])
def test_short_cluster_needs_more_evidence_to_merge(segment_count, expected_count):
    diarizer = replace(FORMAT_1_DIARIZER, merge_weights=np.array([1, 0, 0, 0]))
    clustering = make_clustering([0, 0])
    clustering.labels[:-segment_count] = 0
    merged = merge_clusters(clustering, diarizer, ConstantBackend(0.6))
    assert len(merged.voiceprints) == expected_count


def test_weak_evidence_merges_no_voices_of_crowded_tracks():
    voices = [Voice((Turn(start, start + 8),), 0, VOICEPRINT) for start in range(0, 160, 10)]
    assert len(merge_tracks([voices[:8], voices[8:]], ConstantBackend(1))) == 16


def test_weak_evidence_merges_voices_only_across_tracks():
    voices = [Voice((Turn(start, start + 8),), 0, VOICEPRINT) for start in range(0, 40, 10)]
    assert len(merge_tracks([voices[:2]], ConstantBackend(1))) == 2
    assert len(merge_tracks([voices[:1], voices[1:2]], ConstantBackend(1))) == 1
    assert len(merge_tracks([voices[:2], voices[2:]], ConstantBackend(1))) == 2
