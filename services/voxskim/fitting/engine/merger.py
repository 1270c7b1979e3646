"""Fitting the two models that merge voices: within a track, and between a recording's tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np

from voxskim.engines.registry import build_engine
from voxskim.fitting.engine.backend import (
    compute_calibration_terms,
    fit_trial_calibration,
    simulate_domain_shifts,
)
from voxskim.fitting.engine.diarizer import (
    LabeledCall,
    compute_segment_activity,
    fit_diarizer,
    fit_log_odds,
)
from voxskim.fitting.simulation.calls import CALL_FOLD_COUNT, simulate_call
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Arrays, Floats, Ints, Mask
from voxskim.speech.diarization.channels import detect_speech_track
from voxskim.speech.diarization.cluster_merge import Clustering, extract_pair_features
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.track_voices import TrackDiarization
from voxskim.speech.scoring.backend import Backend

_CALLS_PER_TASK = 10  # amortizes sending the fitted parameters to a worker
_RIDGE_PENALTY = 2e-3
# Chosen by cross-validation on simulated calls. At 0, half of the one-person recordings are split.
_MIN_MERGE_LOG_ODDS = -0.75


@dataclass(frozen=True, eq=False)
class LabeledClustering:
    clustering: Clustering
    speaker_indices: Ints  # (clusters,): the dominant speaker of each
    diarizer: Diarizer  # fitted without the speakers of this call


def fit_merge_parameters(
    parameters: Arrays,
    calls: Sequence[LabeledCall],
    training_calls: Sequence[LabeledCall],
    corpus: BackgroundCorpus,
    map_function: MapFunction,
) -> Arrays:
    """Return the merge parameters, fitted on the clusters that a diarizer finds in `calls`.

    `calls` were simulated from `corpus`. `training_calls` have other speakers, and only train the
    diarizers.
    """
    engine = build_engine(str(parameters["engine"]), parameters)
    tasks = []
    for fold in range(CALL_FOLD_COUNT):
        seeds = [call.seed for call in calls if call.seed % CALL_FOLD_COUNT == fold]
        other_calls = [call for call in calls if call.seed not in seeds]
        diarizer = fit_diarizer([*other_calls, *training_calls], engine.diarizer.evidence)
        tasks += [(diarizer, batch) for batch in batched(seeds, _CALLS_PER_TASK, strict=False)]
    batches = map_function(partial(_cluster_calls, parameters, corpus), tasks)
    examples = [example for batch in batches for example in batch]
    calibration = _fit_voiceprint_calibration(examples, engine.merge_backend)
    merge_backend = replace(engine.merge_backend, calibration=calibration)
    return {
        "merger/calibration": calibration,
        "diarizer/merge_weights": _fit_merge_weights(examples, merge_backend),
    }


def _cluster_calls(
    parameters: Arrays, corpus: BackgroundCorpus, task: tuple[Diarizer, Sequence[int]]
) -> list[LabeledClustering]:
    diarizer, seeds = task
    engine = build_engine(str(parameters["engine"]), parameters)
    examples = []
    for seed in seeds:
        call = simulate_call(corpus, seed)
        track = detect_speech_track(0, call.samples, engine.components.segmenter, engine.detector)
        diarization = TrackDiarization(track, 0, engine)
        segments = diarization.encoding.segments
        labels = diarizer.cluster_segments(diarization.encoding.embeddings, segments)
        if labels.any():
            activity = compute_segment_activity(segments, call.speaker_activity)
            speaker_indices = (np.eye(labels.max() + 1)[labels].T @ activity).argmax(axis=1)
            clustering = diarization.embed_clusters(labels)
            examples.append(LabeledClustering(clustering, speaker_indices, diarizer))
    return examples


def _fit_voiceprint_calibration(examples: Sequence[LabeledClustering], backend: Backend) -> Floats:
    """Calibrate `backend` for two voices of one recording, which share session and noise."""
    terms, is_target, rng = [], [], np.random.default_rng(0)
    for example in examples:
        speakers = example.speaker_indices
        first, second = np.triu_indices(len(speakers), 1)
        voiceprints = np.array([part.to_array() for part in example.clustering.voiceprints])
        for arrays in simulate_domain_shifts(backend, voiceprints, rng):
            terms.append(compute_calibration_terms(backend, arrays, first, second))
            is_target.append(speakers[first] == speakers[second])
    return fit_trial_calibration(np.concatenate(terms), np.concatenate(is_target), 0.5)


def _fit_merge_weights(examples: Sequence[LabeledClustering], backend: Backend) -> Floats:
    steps = [step for example in examples for step in _iter_merge_steps(example, backend)]
    features, is_target = (np.concatenate(part) for part in zip(*steps, strict=True))
    weights = fit_log_odds(features, is_target, _RIDGE_PENALTY)
    weights[-1] -= _MIN_MERGE_LOG_ODDS
    return weights


def _iter_merge_steps(
    example: LabeledClustering, backend: Backend
) -> Iterator[tuple[Floats, Mask]]:
    """Yield the features and target flags of all pairs, at each step of an error-free merge."""
    clustering, speakers = example.clustering, example.speaker_indices
    while len(speakers) > 1:
        pairs, features = extract_pair_features(clustering, example.diarizer, backend)
        is_target = np.equal(*speakers[pairs.T])
        yield features, is_target
        if not is_target.any():
            return
        first, second = pairs[is_target][features[is_target, 0].argmax()].tolist()
        clustering, speakers = clustering.merge_pair(first, second), np.delete(speakers, second)
