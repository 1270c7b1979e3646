"""The hybrid verification scheme of the multi-method paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxskim.methods.ar_vector import ArVectorClassifier
from voxskim.methods.classifier import BackgroundFrames
from voxskim.methods.options import declare_option
from voxskim.methods.pdm import PdmClassifier
from voxskim.methods.pdm_mlp import PdmMlpClassifier
from voxskim.methods.sphericity import SphericityClassifier
from voxskim.methods.voiced import VoicedSegmentClassifier
from voxskim.speech.arrays import Arrays, Floats, Mask, add_key_prefix, select_by_prefix
from voxskim.speech.dsp.gaussian_mixture import softmax

MEMBER_CLASSIFIERS: Mapping[str, type[VoicedSegmentClassifier]] = {
    "pdm": PdmClassifier,
    "ar-vector": ArVectorClassifier,
    "sphericity": SphericityClassifier,
    "pdm-mlp": PdmMlpClassifier,
}
RUNNER_UP_COUNTS = {"mean": 3, "best": 1}  # by the value of the option `rivals`


@dataclass(frozen=True, kw_only=True)
class MultiMethodClassifier(VoicedSegmentClassifier):
    """pdm, ar-vector, sphericity and pdm-mlp, weighted by their leads over the cohort."""

    cohort_size = 16

    rivals: str = declare_option(
        "mean",
        "A classifier's lead is over the mean of the next three scores, or over the best of them.",
        tuple(RUNNER_UP_COUNTS),
        requires_fitting=False,
    )

    @cached_property
    def members(self) -> Mapping[str, VoicedSegmentClassifier]:
        return {
            name: member_class(shared_parameters=select_by_prefix(name, self.shared_parameters))
            for name, member_class in MEMBER_CLASSIFIERS.items()
        }

    def fit_background(self, background: BackgroundFrames) -> Arrays:
        return _merge_with_prefixes(
            {name: member.fit_background(background) for name, member in self.members.items()}
        )

    def train(self, voices: Sequence[Floats]) -> Arrays:
        return _merge_with_prefixes(
            {name: member.train(voices) for name, member in self.members.items()}
        )

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        member_scores = [
            member.compare(frames, select_by_prefix(name, models))
            for name, member in self.members.items()
        ]
        return np.column_stack(member_scores)

    def compute_evidence(
        self, scores: Floats, cohort_scores: Floats, reverse_scores: Floats
    ) -> Floats:
        """Return the weighted score and the decision, for each value of `rivals`."""
        normalized_scores = super().compute_evidence(scores, cohort_scores, reverse_scores)
        columns = []
        for runner_up_count in RUNNER_UP_COUNTS.values():
            weights, accepted = compute_weighted_decisions(scores, cohort_scores, runner_up_count)
            columns += [(weights * normalized_scores).sum(axis=1), accepted]
        return np.column_stack(columns)

    def combine_evidence(self, evidence: Floats) -> Floats:
        index = list(RUNNER_UP_COUNTS).index(self.rivals)
        return np.split(evidence, len(RUNNER_UP_COUNTS), axis=1)[index]


def compute_weighted_decisions(
    scores: Floats, cohort_scores: Floats, runner_up_count: int
) -> tuple[Floats, Mask]:
    """Return the classifiers' weights, (speakers, classifiers), and a mask of accepted speakers.

    Each classifier ranks the speaker with the cohort. Its weight is proportional to the ratio of
    the top similarity to the next `runner_up_count`. A speaker is accepted if at least two
    classifiers, with over half of the weight, rank the speaker first.
    """
    tiled_cohort_scores = np.tile(cohort_scores, (len(scores), 1, 1))
    ranked = np.sort(np.concatenate([scores[:, None], tiled_cohort_scores], axis=1), axis=1)
    weights = softmax(ranked[:, -1] - ranked[:, -1 - runner_up_count : -1].mean(axis=1))
    is_first = scores > cohort_scores.max(axis=0)
    return weights, (is_first.sum(axis=1) >= 2) & ((weights * is_first).sum(axis=1) > 0.5)


def _merge_with_prefixes(arrays_by_prefix: Mapping[str, Arrays]) -> Arrays:
    return {
        key: array
        for prefix, arrays in arrays_by_prefix.items()
        for key, array in add_key_prefix(prefix, arrays).items()
    }
