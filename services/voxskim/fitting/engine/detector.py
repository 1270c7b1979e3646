"""Fitting the voice activity detector on simulated calls."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from voxskim.fitting.simulation.calls import CallPlan, generate_non_speech, simulate_call
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Arrays, Floats, Mask
from voxskim.speech.components import Segmenter
from voxskim.speech.diarization.vad import VAD_STEP_FRAMES, extract_vad_features
from voxskim.speech.dsp.spectrum import HOP_SAMPLES, compute_power_spectra
from voxskim.speech.voice import SAMPLE_RATE


def fit_detector(
    segmenter: Segmenter, plans: Sequence[CallPlan], map_function: MapFunction
) -> Arrays:
    examples = [
        example
        for plan in plans
        for example in map_function(
            partial(_simulate_examples, segmenter, plan.corpus), range(plan.call_count)
        )
    ]
    inputs, speech_mask = (np.concatenate(part) for part in zip(*examples, strict=True))
    mean, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    network = MLPClassifier((96, 32), alpha=0.5, batch_size=512, max_iter=8, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((inputs - mean) / scale, speech_mask)
    network.coefs_[0] /= scale[:, None]
    network.intercepts_[0] -= mean @ network.coefs_[0]
    layers = zip(network.coefs_, network.intercepts_, strict=True)
    return {str(index): np.vstack(layer, dtype=np.float32) for index, layer in enumerate(layers)}


def _simulate_examples(
    segmenter: Segmenter, corpus: BackgroundCorpus, seed: int
) -> tuple[Floats, Mask]:
    """Return VAD features and labels for a call, a short clip of one side, and non-speech."""
    rng = np.random.default_rng([1, seed])
    call = simulate_call(corpus, seed)
    start = rng.choice(np.append(np.flatnonzero(call.side_activity), 0))
    stop = start + rng.integers(100, 1000)
    non_speech = generate_non_speech(int(rng.integers(2, 21)) * SAMPLE_RATE, corpus, rng)
    recordings = [
        (call.samples, call.speaker_activity.any(axis=0)),
        (
            call.side_samples[start * HOP_SAMPLES : stop * HOP_SAMPLES],
            call.side_activity[start:stop],
        ),
        (non_speech, np.zeros(len(non_speech) // HOP_SAMPLES, bool)),
    ]
    inputs, labels = [], []
    for samples, speech_mask in recordings:
        labels.append(speech_mask[VAD_STEP_FRAMES // 2 :: 2 * VAD_STEP_FRAMES])
        features = extract_vad_features(
            compute_power_spectra(samples), segmenter.run_segmentation(samples)
        )
        inputs.append(features[::2][: len(labels[-1])])
    return np.concatenate(inputs), np.concatenate(labels)
