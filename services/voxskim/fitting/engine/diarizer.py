"""Fitting the `Diarizer`: its embedding transform and its speaker change model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from voxskim.fitting.engine.backend import compute_class_residuals, compute_whitening_matrix
from voxskim.fitting.simulation.calls import CallPlan, simulate_call
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Floats, Ints, Mask
from voxskim.speech.components import SegmentEncoder, Segmenter
from voxskim.speech.diarization.channels import detect_speech_track
from voxskim.speech.diarization.diarizer import VOICEPRINT_MERGE_WEIGHTS, Diarizer
from voxskim.speech.diarization.grouping import encode_segments, extract_coarse_features
from voxskim.speech.diarization.segments import Segments, split_into_segments
from voxskim.speech.diarization.vad import VoiceActivityDetector
from voxskim.speech.scoring.calibration import fit_calibration

type SegmentEmbedder = Callable[[Floats, Segments], tuple[Segments, Floats]]
"""Maps segments and their concatenated spectra to the embedded segments and their embeddings."""

COARSE_SHRINKAGE = 0.1  # The coarse features are few, so their covariance is well estimated.

_DIMENSIONS = 128
_SHRINKAGE = 0.6
_MIN_SEGMENTS_PER_VOICE = 8  # for a reliable estimate of its mean


@dataclass(frozen=True, eq=False)
class LabeledCall:
    seed: int  # of `simulate_call`
    embeddings: Floats  # (segments, embedding size)
    change_features: Floats  # (segments, features)
    speaker_indices: Ints  # (segments,): the dominant speaker of each


def collect_labeled_calls(
    embed_segments: SegmentEmbedder,
    segmenter: Segmenter,
    detector: VoiceActivityDetector,
    plan: CallPlan,
    map_function: MapFunction,
) -> list[LabeledCall]:
    simulate = partial(_simulate_labeled_call, embed_segments, segmenter, detector, plan.corpus)
    return [call for call in map_function(simulate, range(plan.call_count)) if call]


def embed_coarse_segments(spectra: Floats, segments: Segments) -> tuple[Segments, Floats]:
    return segments, extract_coarse_features(spectra, segments)


def embed_grouped_segments(
    encoder: SegmentEncoder, coarse_diarizer: Diarizer | None, spectra: Floats, segments: Segments
) -> tuple[Segments, Floats]:
    encoding = encode_segments(spectra, segments, encoder, coarse_diarizer)
    return encoding.segments, encoding.embeddings


def fit_diarizer(
    calls: Sequence[LabeledCall], evidence_weight: float, shrinkage: float = _SHRINKAGE
) -> Diarizer:
    """The result merges by voiceprints alone, until `fit_merge_parameters` has run."""
    residuals, differences = [], []
    for call in calls:
        has_enough_segments = (
            np.bincount(call.speaker_indices)[call.speaker_indices] >= _MIN_SEGMENTS_PER_VOICE
        )
        if has_enough_segments.any():
            means, call_residuals = compute_class_residuals(
                call.embeddings[has_enough_segments], call.speaker_indices[has_enough_segments]
            )
            residuals.append(call_residuals)
            differences.extend(np.diff(means, axis=0) / np.sqrt(2))
    whitening = compute_whitening_matrix(np.cov(np.concatenate(residuals).T), shrinkage)
    scatter = np.array(differences) @ whitening
    variances, axes = np.linalg.eigh(scatter.T @ scatter / len(scatter))
    variances, axes = variances[-_DIMENSIONS:], axes[:, -_DIMENSIONS:]
    # With few background speakers, the sample eigenvalues are overdispersed, so shrink them.
    between = (variances + variances.mean()) / 2

    is_change = np.concatenate([np.diff(call.speaker_indices) != 0 for call in calls])
    change_features = np.concatenate([call.change_features[1:] for call in calls])
    switch = fit_log_odds(change_features, is_change)
    return Diarizer(whitening @ axes, between, switch, evidence_weight, VOICEPRINT_MERGE_WEIGHTS)


def fit_log_odds(features: Floats, is_target: Mask, ridge_penalty: float = 0) -> Floats:
    """Return logistic weights, then a bias that includes the prior of `is_target`."""
    prior = is_target.mean()
    weights = fit_calibration(features, is_target, prior, ridge_penalty)
    weights[-1] += np.log(prior / (1 - prior))
    return weights


def compute_segment_activity(segments: Segments, speaker_activity: Mask) -> Ints:
    """Return each speaker's count of active frames in each segment: (segments, speakers)."""
    return np.array(
        [speaker_activity[:, start:stop].sum(axis=1) for start, stop in segments.bounds]
    )


def _simulate_labeled_call(
    embed_segments: SegmentEmbedder,
    segmenter: Segmenter,
    detector: VoiceActivityDetector,
    corpus: BackgroundCorpus,
    seed: int,
) -> LabeledCall | None:
    call = simulate_call(corpus, seed)
    track = detect_speech_track(0, call.samples, segmenter, detector)
    if not track.speech_mask.any():
        return None
    segments = split_into_segments(track.speech_mask, track.segmentation)
    segments, embeddings = embed_segments(track.spectra[track.speech_mask], segments)
    activity = compute_segment_activity(segments, call.speaker_activity)
    has_speech = activity.any(axis=1)
    return LabeledCall(
        seed,
        embeddings[has_speech],
        segments.change_features[has_speech],
        activity.argmax(axis=1)[has_speech],
    )
