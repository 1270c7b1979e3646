"""Metrics of diarization, naming and linking on calls."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

from voxskim.evaluation.ground_truth import TurnsBySpeaker
from voxskim.evaluation.metrics import MetricCounts, MetricEstimates, compute_ratio_metrics
from voxskim.local.results import LabelledVoice
from voxskim.speech.voice import Seconds, Turn

COLLAR_SECONDS: Seconds = 0.5  # the total width, centred on each reference turn's boundaries

_STRANGER_LABEL = ""  # not a valid speaker name
_DER_COMPONENTS = {  # metric key to pyannote's name
    "missed": "missed detection",
    "false_alarm": "false alarm",
    "confusion": "confusion",
}


@dataclass(frozen=True)
class ScoredCall:
    recording_id: str
    seconds: Seconds
    people: tuple[str, ...]  # according to the reference
    voices: tuple[LabelledVoice, ...]
    # For each voice, the person with the most reference speech in its turns, if any.
    reference_speakers: tuple[str | None, ...]
    metric_counts: MetricCounts

    def get_percentage(self, metric: str) -> float | None:
        numerator, denominator = self.metric_counts.get(metric, (0, 0))
        return 100 * numerator / denominator if denominator else None


def score_call(
    recording_id: str,
    seconds: Seconds,
    reference_turns: TurnsBySpeaker,
    voices: Sequence[LabelledVoice],
    enrolled: Collection[str],
) -> ScoredCall:
    """Compare `voices` with `reference_turns`. `enrolled` holds the speakers' names."""
    reference = _build_annotation(reference_turns.items())
    hypothesis = _build_annotation((voice.label, voice.turns) for voice in voices)
    uem = Timeline([Segment(0, seconds) | reference.get_timeline().extent()])
    reference_speakers = tuple(
        reference.argmax(Timeline(_convert_to_segments(voice.turns))) for voice in voices
    )

    diarization_metric = DiarizationErrorRate(collar=COLLAR_SECONDS)
    der = diarization_metric.compute_components(reference, hypothesis, uem=uem)
    counts = {
        "der": _get_error_counts(der),
        **{metric: (der[name], der["total"]) for metric, name in _DER_COMPONENTS.items()},
        "right_voices": (len(hypothesis.labels()) == len(reference_turns), 1),
    }
    if enrolled:
        counts |= _count_naming_errors(reference_turns, voices, reference_speakers, enrolled, uem)
    people = tuple(reference_turns)
    return ScoredCall(recording_id, seconds, people, tuple(voices), reference_speakers, counts)


def compute_call_metrics(
    calls: Sequence[ScoredCall], enrolled: Collection[str], resample_count: int
) -> MetricEstimates:
    """The linking metrics resample people, and the others resample `calls`."""
    metrics = compute_ratio_metrics([call.metric_counts for call in calls], resample_count)
    return metrics | compute_ratio_metrics(_count_linking_errors(calls, enrolled), resample_count)


def _count_naming_errors(
    reference_turns: TurnsBySpeaker,
    voices: Sequence[LabelledVoice],
    reference_speakers: Sequence[str | None],
    enrolled: Collection[str],
    uem: Timeline,
) -> MetricCounts:
    names = [voice.label if voice.kind == "speaker" else _STRANGER_LABEL for voice in voices]
    reference = _build_annotation(
        (person if person in enrolled else _STRANGER_LABEL, turns)
        for person, turns in reference_turns.items()
    )
    hypothesis = _build_annotation(zip(names, (voice.turns for voice in voices), strict=True))
    identification_metric = IdentificationErrorRate(collar=COLLAR_SECONDS)
    components = identification_metric.compute_components(reference, hypothesis, uem=uem)
    present, predicted = set(reference_turns) & set(enrolled), set(names) - {_STRANGER_LABEL}
    possible = predicted.union(*(voice.possible_matches for voice in voices))
    is_stranger_named = [
        name != _STRANGER_LABEL
        for name, person in zip(names, reference_speakers, strict=True)
        if person and person not in enrolled
    ]
    return {
        "named_error": _get_error_counts(components),
        "presence_recall": (len(present & predicted), len(present)),
        "possible_recall": (len(present & possible), len(present)),
        "presence_precision": (len(present & predicted), len(predicted)),
        "strangers_named": (sum(is_stranger_named), len(is_stranger_named)),
    }


def _count_linking_errors(
    calls: Sequence[ScoredCall], enrolled: Collection[str]
) -> list[MetricCounts]:
    """Return the counts of each person who has a voice in an unknown."""
    people_by_unknown: dict[str, Counter[str | None]] = defaultdict(Counter)
    unknowns_by_person: dict[str | None, list[str]] = defaultdict(list)  # one entry per voice
    for call in calls:
        for voice, person in zip(call.voices, call.reference_speakers, strict=True):
            if voice.kind == "unknown":
                people_by_unknown[voice.label][person] += 1
                unknowns_by_person[person].append(voice.label)
    majority_person = {
        unknown: people.most_common(1)[0][0] for unknown, people in people_by_unknown.items()
    }
    counts: list[MetricCounts] = []
    for person, unknowns in unknowns_by_person.items():
        pure_count = sum(majority_person[label] == person for label in unknowns) if person else 0
        is_stranger = person and person not in enrolled
        counts.append(
            {
                "purity": (pure_count, len(unknowns)),
                "unknowns_per_person": (len(set(unknowns)), 1) if is_stranger else (0, 0),
            }
        )
    return counts


def _build_annotation(labelled_turns: Iterable[tuple[str, Sequence[Turn]]]) -> Annotation:
    annotation = Annotation()
    for track, (label, turns) in enumerate(labelled_turns):
        for segment in _convert_to_segments(turns):
            annotation[segment, track] = label
    return annotation


def _convert_to_segments(turns: Sequence[Turn]) -> list[Segment]:
    return [Segment(turn.start, turn.end) for turn in turns]


def _get_error_counts(components: dict[str, float]) -> tuple[float, float]:
    """Return the seconds of error and the seconds of reference speech."""
    return sum(components[name] for name in _DER_COMPONENTS.values()), components["total"]
