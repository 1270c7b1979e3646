"""The two-level classifier: small prototype distribution maps feed each speaker's perceptron."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.methods.classifier import BackgroundFrames, pool_background_frames
from voxskim.methods.features.perceptron import compute_logits, fit_perceptron
from voxskim.methods.pdm import (
    apply_pitch_weight,
    compute_prototype_distribution,
    fit_self_organizing_map,
)
from voxskim.methods.voiced import VoicedSegmentClassifier
from voxskim.speech.arrays import Arrays, Floats

SOM_COUNT = 10
SOM_GRID_SIZE = 4
HIDDEN_LAYER_SIZES = (34, 2)

_SOM_FRAME_COUNT = 40_000  # of all maps together
_IMPOSTOR_COUNT = 160
_SEGMENTS_PER_CHUNK = 500  # about 3 s of voiced speech
_MAX_CHUNK_COUNT = 12


@dataclass(frozen=True, kw_only=True)
class PdmMlpClassifier(VoicedSegmentClassifier):
    """A perceptron for each speaker, over ten 4 by 4 prototype distribution maps."""

    cohort_size = 16

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        frames = apply_pitch_weight(pool_background_frames(background, _SOM_FRAME_COUNT))
        maps = np.array(
            [
                fit_self_organizing_map(frames[seed::SOM_COUNT], SOM_GRID_SIZE, seed)
                for seed in range(SOM_COUNT)
            ]
        )
        impostors = [
            _compute_examples(recordings[0], maps)[0]
            for recordings in background[-_IMPOSTOR_COUNT:]
        ]
        return {"maps": maps, "impostors": np.array(impostors)}

    def train(self, voices: Sequence[Floats]) -> Arrays:
        impostors = self.shared_parameters["impostors"]
        targets = _compute_examples(np.vstack(voices), self.shared_parameters["maps"])
        targets = np.resize(targets, (len(impostors) // 2, targets.shape[1]))
        examples = np.vstack([targets, impostors])
        return fit_perceptron(
            examples - impostors.mean(axis=0),
            np.arange(len(examples)) < len(targets),
            hidden_layer_sizes=HIDDEN_LAYER_SIZES,
            solver="lbfgs",
            alpha=3.0,
            max_iter=25,
        )

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        """The similarity is the perceptron's mean output over the voice's examples."""
        examples = _compute_examples(frames, self.shared_parameters["maps"])
        logits = compute_logits(models, examples - self.shared_parameters["impostors"].mean(axis=0))
        outputs = 1 / (1 + np.exp(-logits[..., 0]))
        scores: Floats = np.log(outputs.mean(axis=1))
        return scores


def _compute_examples(frames: Floats, maps: Floats) -> Floats:
    """Return (examples, neurons of all `maps`): for all `frames`, then for each chunk of them."""
    chunks = np.array_split(frames, min(len(frames) // _SEGMENTS_PER_CHUNK + 1, _MAX_CHUNK_COUNT))
    return np.array(
        [
            compute_prototype_distribution(apply_pitch_weight(chunk), maps).ravel()
            for chunk in [frames, *chunks]
        ]
    )
