"""Logistic-regression fusion of other methods' LLRs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.speech.arrays import Arrays, Floats
from voxskim.speech.method import Method
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.calibration import apply_calibration
from voxskim.speech.voice import SpeakerModel, Voice


@dataclass(frozen=True, eq=False)
class FusionMethod:
    members: Sequence[Method]  # each prefixes its array keys, so they do not collide
    weights: Floats  # one per member, then the offset
    needs_features: bool = True

    @property
    def backend_weight(self) -> float:
        return float(self.weights[:-1] @ [member.backend_weight for member in self.members])

    def replace_backend(self, backend: Backend) -> FusionMethod:
        members = [member.replace_backend(backend) for member in self.members]
        return FusionMethod(members, self.weights)

    def extract_features(self, speech: Floats) -> Arrays:
        return _merge_arrays([member.extract_features(speech) for member in self.members])

    def train_speaker(self, voices: Sequence[Voice]) -> Arrays:
        return _merge_arrays([member.train_speaker(voices) for member in self.members])

    def score_voices(self, voices: Sequence[Voice], speakers: Sequence[SpeakerModel]) -> Floats:
        return self.fuse_llrs([member.score_voices(voices, speakers) for member in self.members])

    def fuse_llrs(self, llrs: Sequence[Floats]) -> Floats:
        """`llrs` are in the order of `members`."""
        return apply_calibration(np.stack(llrs, axis=-1), self.weights)


def _merge_arrays(member_arrays: Sequence[Arrays]) -> Arrays:
    return {key: array for arrays in member_arrays for key, array in arrays.items()}
