"""Inference with pyannote's segmentation-3.0."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import soxr

from voxskim.engines.inference import compile_network, has_cpu_feature, read_network
from voxskim.engines.model_store import SEGMENTATION_MODEL
from voxskim.speech.arrays import Floats
from voxskim.speech.components import SegmentationOutput
from voxskim.speech.dsp.runs import compute_moving_average
from voxskim.speech.dsp.spectrum import HOP_SAMPLES
from voxskim.speech.voice import SAMPLE_RATE

_NETWORK_SAMPLE_RATE = 16_000  # The sample counts below are at this rate.
_WINDOW_SAMPLES = 160_000
_OUTPUT_STRIDE_SAMPLES = 270
_RECEPTIVE_FIELD_SAMPLES = 991
_BATCH_SIZE = 4
# (classes, speakers). The powerset classes are none, A, B, C, AB, AC and BC.
_POWERSET_TO_SPEAKERS = np.array(
    [[0, 1, 0, 0, 1, 1, 0], [0, 0, 1, 0, 1, 0, 1], [0, 0, 0, 1, 0, 1, 1]], np.float32
).T


class PyannoteSegmenter:
    def run_segmentation(self, samples: Floats) -> SegmentationOutput:
        """Cover `samples` with the fewest windows, and read each frame from the nearest one."""
        waveform = soxr.resample(samples.astype(np.float32), SAMPLE_RATE, _NETWORK_SAMPLE_RATE)
        waveform = np.resize(waveform, max(len(waveform), _WINDOW_SAMPLES))
        window_count = -(-len(waveform) // _WINDOW_SAMPLES)
        starts = np.linspace(0, len(waveform) - _WINDOW_SAMPLES, window_count).astype(int)
        probabilities = _compute_class_probabilities(
            np.array([waveform[None, start : start + _WINDOW_SAMPLES] for start in starts])
        )
        speaker_activity = (probabilities @ _POWERSET_TO_SPEAKERS).swapaxes(0, 1)
        dominant_speakers = compute_moving_average(speaker_activity, 6).argmax(axis=2).T

        frame_centers = (np.arange(len(samples) // HOP_SAMPLES) + 0.5) * 2 * HOP_SAMPLES
        window_boundaries = (starts[:-1] + starts[1:] + _WINDOW_SAMPLES) / 2
        window_index = np.searchsorted(window_boundaries, frame_centers)
        offsets = frame_centers - starts[window_index] - _RECEPTIVE_FIELD_SAMPLES / 2
        step_index = np.rint(offsets / _OUTPUT_STRIDE_SAMPLES).astype(int)
        step_index = step_index.clip(0, probabilities.shape[1] - 1)
        frame_probabilities = probabilities[window_index, step_index]
        return SegmentationOutput(
            speech_probability=1 - frame_probabilities[:, 0],
            overlap_probability=frame_probabilities[:, 4:].sum(axis=1),
            window_index=window_index,
            local_speaker_index=dominant_speakers[window_index, step_index],
        )


@cache
def compile_segmentation_network(batch_size: int) -> Callable[[Floats], Any]:
    model = read_network(SEGMENTATION_MODEL)
    model.reshape([batch_size, 1, _WINDOW_SAMPLES])
    return compile_network(model, "bf16" if has_cpu_feature("avx512_bf16") else "f32")


def _compute_class_probabilities(windows: Floats) -> Floats:
    """Map (windows, 1, samples), which is normalized in place, to (windows, steps, classes)."""
    # The network's own normalization fails on very quiet audio.
    windows /= 10 * windows.std(axis=2, keepdims=True) + 1e-9
    # The remainder runs in batches of one, so that only two shapes are compiled.
    batched_count = len(windows) // _BATCH_SIZE * _BATCH_SIZE
    batches = [
        *windows[:batched_count].reshape(-1, _BATCH_SIZE, 1, _WINDOW_SAMPLES),
        *windows[batched_count:, None],
    ]
    return np.concatenate(
        [np.exp(compile_segmentation_network(len(batch))(batch)[0]) for batch in batches]
    )
