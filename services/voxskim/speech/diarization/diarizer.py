"""Clustering segment embeddings into an unknown number of voices.

The model: an embedding is its voice's mean plus unit-variance noise, and the voice means of one
recording have variance `between`. Clusters are merged while one voice is more likely than two. A
hidden Markov model then reassigns segments between the clusters.
"""

from dataclasses import dataclass, fields

import numpy as np

from voxskim.speech.arrays import Arrays, Floats, Ints
from voxskim.speech.diarization.merge import MAX_FRAGMENT_LOG_ODDS, MIN_MERGE_LOG_ODDS
from voxskim.speech.diarization.segments import Segments
from voxskim.speech.dsp.gaussian_mixture import softmax

_REFERENCE_SEGMENT_SECONDS = 0.4
_CHANGE_PROBABILITY_THRESHOLD = 0.1
_MAX_INITIAL_CLUSTER_SEGMENTS = 5
_ITERATION_COUNT = 3
# Merges by voiceprints alone, for a fitted file of format 1, which has no such weights.
VOICEPRINT_MERGE_WEIGHTS = np.array([1, MAX_FRAGMENT_LOG_ODDS, -MIN_MERGE_LOG_ODDS])


@dataclass(frozen=True, eq=False)
class Diarizer:
    """The field names are the keys in a fitted file."""

    transform: Floats  # (embedding size, dimensions): whitens the within-voice noise
    between: Floats  # (dimensions,): the between-voice variance
    switch: Floats  # logistic weights of `Segments.change_features`, then the bias
    evidence: float  # scales log likelihoods, because adjacent segments are not independent
    merge_weights: Floats  # logistic weights of the leading `extract_pair_features`, then the bias

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Diarizer:
        return cls(
            arrays["transform"],
            arrays["between"],
            arrays["switch"],
            float(arrays["evidence"]),
            arrays.get("merge_weights", VOICEPRINT_MERGE_WEIGHTS),
        )

    def to_arrays(self) -> Arrays:
        return {
            field.name: np.asarray(getattr(self, field.name), np.float32) for field in fields(self)
        }

    @property
    def merges_by_voiceprints(self) -> bool:
        """Whether `merge_weights` uses no evidence but the clusters' voiceprints and durations."""
        return len(self.merge_weights) == len(VOICEPRINT_MERGE_WEIGHTS)

    def project_embeddings(self, embeddings: Floats) -> Floats:
        # The transform of a format-1 file has no rows for the trailing band powers.
        return embeddings[:, : len(self.transform)] @ self.transform

    def predict_changes(self, segments: Segments) -> Floats:
        """Return the probability of a speaker change at the start of each segment."""
        odds_against = np.exp(-segments.change_features @ self.switch[:-1] - self.switch[-1])
        probabilities: Floats = 1 / (1 + odds_against)
        return probabilities

    def cluster_segments(self, embeddings: Floats, segments: Segments) -> Ints:
        """Return a zero-based cluster label for each row of `embeddings`."""
        points, weights = self._compute_weighted_points(embeddings, segments)
        change_probabilities = self.predict_changes(segments)
        labels = _initialize_clusters(change_probabilities)
        for _ in range(_ITERATION_COUNT):
            posteriors = self._merge_clusters(_encode_one_hot(labels), points, weights)
            labels = self._run_hmm(posteriors, points, weights, change_probabilities)
            labels = np.unique(labels, return_inverse=True)[1]
        return labels

    def reassign_segments(self, embeddings: Floats, segments: Segments, labels: Ints) -> Ints:
        """Return `labels` after reassignment between their clusters, which may leave one empty."""
        points, weights = self._compute_weighted_points(embeddings, segments)
        return self._run_hmm(
            _encode_one_hot(labels), points, weights, self.predict_changes(segments)
        )

    def _compute_weighted_points(
        self, embeddings: Floats, segments: Segments
    ) -> tuple[Floats, Floats]:
        weights = self.evidence * segments.durations_seconds / _REFERENCE_SEGMENT_SECONDS
        points = self.project_embeddings(embeddings)
        return points - np.average(points, axis=0, weights=weights).astype(points.dtype), weights

    def _run_hmm(
        self, posteriors: Floats, points: Floats, weights: Floats, change_probabilities: Floats
    ) -> Ints:
        """Return the most probable column of `posteriors` for each segment, after re-estimation."""
        for _ in range(2):
            log_likelihoods = self._compute_log_likelihoods(posteriors, points, weights)
            posteriors = _run_forward_backward(log_likelihoods, change_probabilities)
        labels: Ints = posteriors.argmax(axis=1)
        return labels

    def _compute_log_likelihoods(
        self, posteriors: Floats, points: Floats, weights: Floats
    ) -> Floats:
        """Return the variational expected log likelihoods, shaped (segments, clusters)."""
        weighted_posteriors = posteriors * weights[:, None]
        variances = 1 / (1 / self.between + weighted_posteriors.sum(axis=0)[:, None])
        means = variances * (weighted_posteriors.T @ points)
        unweighted: Floats = points @ means.T - 0.5 * (means**2 + variances).sum(axis=1)
        return unweighted * weights[:, None]

    def _merge_clusters(self, posteriors: Floats, points: Floats, weights: Floats) -> Floats:
        """Greedily merge columns of `posteriors` while the LLR of the best pair is positive."""
        weighted_posteriors = posteriors * weights[:, None]
        counts, sums = weighted_posteriors.sum(axis=0), weighted_posteriors.T @ points

        def compute_merge_llrs(index: int) -> Floats:
            separate = self._compute_log_marginals(counts, sums)
            merged = self._compute_log_marginals(counts + counts[index], sums + sums[index])
            llrs = merged - separate - separate[index]
            llrs[index] = -np.inf
            return np.where(is_active, llrs, -np.inf)

        is_active = np.ones(len(counts), bool)
        pair_llrs = np.array([compute_merge_llrs(index) for index in range(len(counts))])
        while pair_llrs.max() > 0:
            target, source = divmod(int(pair_llrs.argmax()), len(pair_llrs))
            for statistic in (counts, sums, posteriors.T):
                statistic[target] += statistic[source]
            is_active[source] = False
            pair_llrs[source] = pair_llrs[:, source] = -np.inf
            pair_llrs[target] = pair_llrs[:, target] = compute_merge_llrs(target)
        return posteriors[:, is_active]

    def _compute_log_marginals(self, counts: Floats, sums: Floats) -> Floats:
        precision_ratio = 1 + counts[:, None] * self.between
        terms = sums**2 * self.between / precision_ratio - np.log(precision_ratio)
        marginals: Floats = 0.5 * terms.sum(axis=1)
        return marginals


def _encode_one_hot(labels: Ints) -> Floats:
    one_hot: Floats = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return one_hot


def _initialize_clusters(change_probabilities: Floats) -> Ints:
    """Label short runs of consecutive segments in which a speaker change is unlikely."""
    index = np.arange(len(change_probabilities))
    run_start = np.maximum.accumulate(
        np.where(change_probabilities > _CHANGE_PROBABILITY_THRESHOLD, index, 0)
    )
    labels: Ints = np.cumsum((index - run_start) % _MAX_INITIAL_CLUSTER_SEGMENTS == 0) - 1
    return labels


def _run_forward_backward(log_likelihoods: Floats, change_probabilities: Floats) -> Floats:
    """Return HMM posteriors. `change_probabilities[t]` is that of a change before segment t."""
    segment_count, cluster_count = log_likelihoods.shape
    if cluster_count == 1:
        return np.ones_like(log_likelihoods)
    likelihoods = softmax(log_likelihoods.astype(np.float64))
    off_diagonal = change_probabilities / (cluster_count - 1)
    diagonal_excess = 1 - change_probabilities - off_diagonal
    transitions = off_diagonal[:, None, None] + diagonal_excess[:, None, None] * np.eye(
        cluster_count
    )
    transitions *= likelihoods[:, None, :]
    forward, backward = likelihoods.copy(), np.ones_like(likelihoods)
    for t in range(1, segment_count):
        alpha, beta = forward[t - 1] @ transitions[t], transitions[-t] @ backward[-t]
        forward[t], backward[-t - 1] = alpha / alpha.sum(), beta / beta.sum()
    joint: Floats = forward * backward
    posteriors: Floats = joint / joint.sum(axis=1, keepdims=True)
    return posteriors
