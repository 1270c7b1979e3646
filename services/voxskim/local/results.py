"""What `skim` and `score` return."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from voxskim.audio.decode import AudioQuality
from voxskim.formats.dataframes import build_dataframe
from voxskim.speech.scoring.separation import Separation
from voxskim.speech.voice import Seconds, Turn

if TYPE_CHECKING:
    import pandas
    from pyannote.core import Annotation

type ProgressStage = Literal[
    "enrolling", "skimming", "scoring", "transcribing", "comparing", "fitting", "measuring"
]
type LabelKind = Literal["speaker", "unknown", "too-little-speech"]


@dataclass(frozen=True)
class Progress:
    stage: ProgressStage
    done: int  # files of this stage
    total: int


type ProgressHook = Callable[[Progress], object]


@dataclass(frozen=True)
class Failure:
    """An input that gave no result. The others are not affected."""

    path: Path  # a file, or a refused speaker's directory
    reason: str


@dataclass(frozen=True)
class Speaker:
    name: str
    seconds: Seconds  # of the speech in their model


@dataclass(frozen=True)
class LabelledVoice:
    """A label is a lead for a person to check, never proof."""

    kind: LabelKind
    label: str  # a speaker's name, "unknown-N" or "too-little-speech-N"
    turns: tuple[Turn, ...]
    channel: int  # where the voice is loudest, from 0
    llrs: dict[str, float]  # by speaker; empty with too little speech
    possible_matches: tuple[str, ...] = ()  # of an unknown: speakers with weak support, best first

    @property
    def seconds(self) -> Seconds:
        return sum(turn.duration for turn in self.turns)

    @property
    def llr(self) -> float | None:
        """The LLR behind a speaker's name."""
        return self.llrs[self.label] if self.kind == "speaker" else None


@dataclass(frozen=True)
class Recording:
    path: Path
    id: str  # its stem, unless another file has the same
    seconds: Seconds
    quality: AudioQuality
    voices: tuple[LabelledVoice, ...]  # in order of their first turn

    def list_turns(self) -> list[tuple[Turn, LabelledVoice]]:
        """Return the turns of all voices, in order of time."""
        turns = [(turn, voice) for voice in self.voices for turn in voice.turns]
        return sorted(turns, key=lambda pair: pair[0])

    def to_annotation(self) -> Annotation:
        """Return the turns with their labels, and `id` as the URI. This needs pyannote.core."""
        from pyannote.core import Annotation, Segment

        annotation = Annotation(uri=self.id)
        for track, voice in enumerate(self.voices):
            for turn in voice.turns:
                annotation[Segment(turn.start, turn.end), track] = voice.label
        return annotation


@dataclass(frozen=True)
class ProbeVoice:
    turns: tuple[Turn, ...]
    seconds: Seconds
    llrs: dict[str, float]  # by speaker


@dataclass(frozen=True)
class Probe:
    path: Path
    id: str
    seconds: Seconds  # of speech
    llrs: dict[str, float] | None  # by speaker, the highest of `voices`; None if there are none
    voices: tuple[ProbeVoice, ...] = ()  # those with enough speech to score, longest first


@dataclass(frozen=True)
class Report:
    engine: str
    engine_digest: str
    method: str
    speakers: tuple[Speaker, ...]  # those who could be enrolled
    failures: tuple[Failure, ...]
    warnings: tuple[str, ...]  # damaged files, and what was left out of a speaker's model


@dataclass(frozen=True)
class SkimResult(Report):
    recordings: tuple[Recording, ...]
    separation: Separation | None = None  # None if too few pairs are known to be different people

    def to_dataframe(self) -> pandas.DataFrame:
        """Return one row per turn, in order of time within a recording. This needs pandas."""
        rows = [
            (recording.id, turn.start, turn.end, voice.label, voice.kind, voice.llr, voice.channel)
            for recording in self.recordings
            for turn, voice in recording.list_turns()
        ]
        columns = {"recording": str, "start": float, "end": float, "speaker": str, "kind": str}
        return build_dataframe(columns | {"llr": float, "channel": int}, rows)


@dataclass(frozen=True)
class ScoreResult(Report):
    probes: tuple[Probe, ...]

    def to_dataframe(self) -> pandas.DataFrame:
        """Return one row per trial. `llr` is NaN with too little speech. This needs pandas."""
        rows = [
            (probe.id, speaker.name, (probe.llrs or {}).get(speaker.name), probe.seconds)
            for probe in self.probes
            for speaker in self.speakers
        ]
        return build_dataframe({"probe": str, "speaker": str, "llr": float, "seconds": float}, rows)
