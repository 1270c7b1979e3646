"""Merging the clusters of one track that have the same speaker.

Voiceprints alone confuse two people who share a language or a line, and separate the emotions of
one person. A track has more evidence: each cluster's spectrum, the segmenter's local speakers and
the turn-taking. A logistic regression combines them into log odds for each pair of clusters.
"""

from dataclasses import dataclass, replace

import numpy as np

from voxskim.speech.arrays import Floats, Ints, l2_normalize
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.merge import compute_fragment_scores, pool_voice_parts
from voxskim.speech.diarization.segments import SPECTRUM_BAND_COUNT, Segments
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.voice import MIN_SCORING_SECONDS, Seconds, Voiceprint

# A false split mislabels the shorter cluster. A false merge also hides a person, which costs as
# much as this many more mislabelled seconds. So a short cluster needs more evidence to be merged.
_MISSED_VOICE_COST_SECONDS: Seconds = 3.0


@dataclass(frozen=True, eq=False)
class Clustering:
    segments: Segments
    embeddings: Floats  # (segments, embedding size), from `Segments.compute_embeddings`
    coarse_points: Floats  # (segments, dimensions), from `GroupedEncoding`
    labels: Ints  # (segments,): indices into `voiceprints`
    voiceprints: list[Voiceprint]

    def merge_pair(self, first: int, second: int) -> Clustering:
        """Return a copy in which two clusters are one, at the lower of their indices."""
        target, source = sorted((first, second))
        voiceprints = list(self.voiceprints)
        voiceprints[target] = pool_voice_parts(voiceprints[target], voiceprints.pop(source))
        labels = np.where(self.labels == source, target, self.labels - (self.labels > source))
        return replace(self, labels=labels, voiceprints=voiceprints)

    def compute_longest_run_seconds(self) -> Floats:
        """Return each cluster's most speech between two segments of other clusters."""
        run_starts = np.flatnonzero(np.diff(self.labels, prepend=-1))
        run_seconds = np.add.reduceat(self.segments.durations_seconds, run_starts)
        longest_seconds = np.zeros(len(self.voiceprints))
        np.maximum.at(longest_seconds, self.labels[run_starts], run_seconds)
        return longest_seconds


def merge_clusters(
    clustering: Clustering,
    diarizer: Diarizer,
    merge_backend: Backend,
    prior_log_odds: float = 0,
    min_count: int = 1,
) -> Clustering:
    """Greedily merge the pair with the highest log odds, while those are positive, to `min_count`.

    A cluster with no run of `MIN_SCORING_SECONDS` is always merged: it is more often noise, or the
    fading ends of somebody's turns, than a person.
    """
    while len(clustering.voiceprints) > min_count:
        pairs, features = extract_pair_features(clustering, diarizer, merge_backend)
        weights, bias = diarizer.merge_weights[:-1], diarizer.merge_weights[-1]
        log_odds = features[:, : len(weights)] @ weights + bias + prior_log_odds
        if not diarizer.merges_by_voiceprints:
            seconds = np.bincount(clustering.labels, clustering.segments.durations_seconds)
            log_odds -= np.log1p(_MISSED_VOICE_COST_SECONDS / seconds[pairs].min(axis=1))
        if log_odds.max() <= 0:
            is_fragment = clustering.compute_longest_run_seconds() < MIN_SCORING_SECONDS
            if not is_fragment.any():
                break
            log_odds[~is_fragment[pairs].any(axis=1)] = -np.inf
        clustering = clustering.merge_pair(*pairs[log_odds.argmax()].tolist())
    return clustering


def extract_pair_features(
    clustering: Clustering, diarizer: Diarizer, merge_backend: Backend
) -> tuple[Ints, Floats]:
    """Return all pairs of clusters, shaped (pairs, 2), and the inputs of `merge_weights`."""
    segments, cluster_count = clustering.segments, len(clustering.voiceprints)
    membership = np.eye(cluster_count)[clustering.labels]
    durations = membership * segments.durations_seconds[:, None]
    seconds = durations.sum(axis=0)
    averaging = (durations / seconds).T

    rows = merge_backend.project_voiceprints(clustering.voiceprints)
    points = diarizer.project_embeddings(clustering.embeddings)
    means = averaging @ points
    residual_variance = np.mean((points - means[clustering.labels]) ** 2) + 1e-3
    distances = _compute_log_distances(means)
    spectra = averaging @ clustering.embeddings[:, -SPECTRUM_BAND_COUNT:]
    levels = spectra.mean(axis=1)
    directions = l2_normalize(means - np.average(means, axis=0, weights=seconds))
    features = np.broadcast_arrays(
        merge_backend.compute_llrs(rows, rows),
        compute_fragment_scores(seconds, seconds),
        distances,
        distances - distances.max(),
        np.log(residual_variance),
        _compute_log_distances(spectra - levels[:, None]),
        np.log(1 / seconds[:, None] + 1 / seconds),
        np.log((seconds[:, None] + seconds) / seconds.sum()),
        _compute_local_speaker_agreement(segments, durations),
        _compute_boundary_continuity(diarizer.predict_changes(segments), membership),
        _compute_log_distances(averaging @ clustering.coarse_points),
        np.abs(levels[:, None] - levels),
        directions @ directions.T,
    )
    pairs = np.transpose(np.triu_indices(cluster_count, 1))
    return pairs, np.stack(features, axis=-1)[*pairs.T]


def _compute_log_distances(means: Floats) -> Floats:
    """Return the log of the mean squared difference between each two rows."""
    distances: Floats = np.log(np.mean((means[:, None] - means) ** 2, axis=2) + 1e-6)
    return distances


def _compute_local_speaker_agreement(segments: Segments, durations: Floats) -> Floats:
    """Return, from -1 to 1, whether the segmenter gives two clusters one speaker in its windows."""
    shape = segments.window_indices.max() + 1, segments.local_speaker_indices.max() + 1
    seconds = np.zeros((*shape, durations.shape[1]))
    np.add.at(seconds, (segments.window_indices, segments.local_speaker_indices), durations)
    same_speaker = np.einsum("wsa,wsb->ab", seconds, seconds)
    same_window = seconds.sum(axis=1).T @ seconds.sum(axis=1)
    agreement: Floats = (2 * same_speaker - same_window) / (same_window + 2)
    return agreement


def _compute_boundary_continuity(change_probabilities: Floats, membership: Floats) -> Floats:
    """Return, from -1 to 1, how unlikely a speaker change is where two clusters are adjacent."""
    counts = membership[:-1].T @ membership[1:]
    continuity = membership[:-1].T @ (membership[1:] * (1 - 2 * change_probabilities[1:, None]))
    mean: Floats = (continuity + continuity.T) / (counts + counts.T + 2)
    return mean
