"""The `decide` stage: from LLRs and analysts' decisions to labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voxskim.speech.engine import Engine
from voxskim.speech.scoring.adaptive_backend import AdaptiveBackend
from voxskim.speech.scoring.verification import compute_llr_bound_for_far

MIN_POSSIBLE_LLR = 0.0  # no possible match has a lower LLR, so lower ones need not be stored
_MAX_POSSIBLE_MATCHES = 3
_MIN_LABEL_LLR = 2.5
_MIN_LABEL_OFFSET = -0.6
_METHOD_STRANGER_NAMING_RATE = 0.01  # well below 5%, because their LLRs have heavier tails


@dataclass(frozen=True)
class AnalystDecision:
    """The speaker IDs that analysts confirmed or rejected for one voice."""

    confirmed: str | None = None
    rejected: frozenset[str] = frozenset()


def compute_label_threshold(speaker_count: int, engine: Engine | None = None) -> float:
    """Return the minimum LLR for proposing one of `speaker_count` speakers.

    It rises with `speaker_count`, so that the share of strangers who get a name stays the same.
    Only the back end was measured on whole cases, so other methods get a theoretical bound.
    Without `engine`, return the lowest threshold of any engine, for checks that must fail closed.
    """
    speaker_count = max(speaker_count, 1)
    lowest = max(math.log(speaker_count) + _MIN_LABEL_OFFSET, _MIN_LABEL_LLR)
    if engine is None or not isinstance(engine.backend, AdaptiveBackend):
        return lowest
    if engine.uses_backend_scores:
        return max(math.log(speaker_count) + float(engine.backend.label_offset), lowest)
    return max(compute_llr_bound_for_far(_METHOD_STRANGER_NAMING_RATE / speaker_count), lowest)


def decide_labels(
    llrs: Sequence[Mapping[str, float]],
    speaker_count: int,
    decisions: Sequence[AnalystDecision] | None = None,
    *,
    engine: Engine,
) -> list[str | None]:
    """Return the speaker ID of each voice of one recording, or None for an unlabelled voice.

    `llrs` has one mapping from speaker ID to LLR for each voice. Negative LLRs may be omitted.
    """
    threshold = compute_label_threshold(speaker_count, engine)
    labels: list[str | None] = []
    for voice_llrs, decision in zip(
        llrs, decisions or [AnalystDecision()] * len(llrs), strict=True
    ):
        candidates = [
            speaker_id
            for speaker_id in sorted(voice_llrs)
            if voice_llrs[speaker_id] >= threshold and speaker_id not in decision.rejected
        ]
        best = max(candidates, key=voice_llrs.__getitem__, default=None)
        if best is not None and engine.is_adaptive and not engine.uses_backend_scores:
            inflation = _estimate_llr_inflation(voice_llrs, best, speaker_count)
            best = best if voice_llrs[best] - inflation >= threshold else None
        labels.append(decision.confirmed or best)
    return labels


def _estimate_llr_inflation(llrs: Mapping[str, float], best: str, speaker_count: int) -> float:
    """Return the log of the other speakers' mean likelihood ratio, or 0 if that is negative.

    Calibrated impostors' ratios have a mean of 1. A higher mean shows that the voice resembles
    everybody, as a shared language or line makes it do in a method that does not adapt.
    """
    others = [llr for speaker_id, llr in llrs.items() if speaker_id != best and llr > 0]
    log_sum = float(np.logaddexp.reduce(others, initial=-np.inf))
    return max(log_sum - math.log(max(speaker_count - 1, 1)), 0)


def decide_possible_matches(
    llrs: Mapping[str, float], label: str | None, decision: AnalystDecision | None = None
) -> list[str]:
    """Return the IDs of the speakers that one voice may be, best first. `label` is its speaker.

    Only a voice without a label has possible matches. They are never shown as its name.
    """
    if label is not None:
        return []
    rejected = decision.rejected if decision else frozenset()
    candidates = [
        speaker_id
        for speaker_id in sorted(llrs)
        if llrs[speaker_id] > MIN_POSSIBLE_LLR and speaker_id not in rejected
    ]
    return sorted(candidates, key=llrs.__getitem__, reverse=True)[:_MAX_POSSIBLE_MATCHES]
