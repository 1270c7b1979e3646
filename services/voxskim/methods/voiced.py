"""The base class of the multi-method paper's classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import Classifier, Extractor
from voxskim.methods.features.voiced import extract_voiced_features
from voxskim.speech.arrays import Floats

# Added to variances: group delays and cepstra describe the same envelope, so they are collinear.
COVARIANCE_RIDGE = 0.3


@dataclass(frozen=True, kw_only=True)
class VoicedSegmentClassifier(Classifier):
    """Scores are the logarithm of a similarity, or the negative logarithm of a distance."""

    is_symmetric = True
    required_detectors = ("voicing",)
    quantization_steps: ClassVar = {
        "map": 0.5,
        "distribution": 0.5,
        "impostors": 0.5,
        "layer0": 0.5,
    }

    @property
    def extractor(self) -> Extractor:
        return extract_voiced_features

    def compensate(self, frames: Floats) -> Floats:
        """Subtract the channel's share, half of the mean envelope. Pitch is channel-independent."""
        compensated: Floats = frames - np.r_[0, frames.mean(axis=0)[1:] / 2].astype(np.float32)
        return compensated

    def normalize_envelopes(self, voices: Sequence[Floats]) -> Floats:
        """Concatenate `voices`, standardizing each one's envelope but not its pitch, column 0."""
        frames = np.vstack([Classifier.compensate(self, voice) for voice in voices])
        frames[:, 0] = np.concatenate([voice[:, 0] for voice in voices])
        return frames
