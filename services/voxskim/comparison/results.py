"""The result of a comparison. `v1.Comparison` has the same fields, but for the files' names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from voxskim.formats.dataframes import build_dataframe

if TYPE_CHECKING:
    import pandas

type Outcome = Literal[
    "scored", "unreadable", "same-recording", "too-little-speech", "ambiguous-known-voice"
]


@dataclass(frozen=True)
class ComparedFile:
    id: str  # K1, K2, ... on the known side, and Q1, Q2, ... on the questioned side
    name: str = ""
    sha256: str = ""
    seconds: float = 0.0
    snr_db: float = 0.0
    clipped_fraction: float = 0.0
    damage: str = ""
    error: str = ""  # why it cannot be decoded; it is then left out
    copy_of: str = ""  # the id of the file whose audio it repeats; it is then left out


@dataclass(frozen=True)
class FileTurn:
    file_id: str
    start_seconds: float
    end_seconds: float


@dataclass(frozen=True)
class SideVoice:
    """One person's speech in the files of one side."""

    number: int  # from 1 within the side
    speech_seconds: float
    snr_db: float
    turns: tuple[FileTurn, ...]

    @property
    def file_ids(self) -> list[str]:
        return list(dict.fromkeys(turn.file_id for turn in self.turns))


@dataclass(frozen=True)
class Side:
    files: tuple[ComparedFile, ...]
    voices: tuple[SideVoice, ...]  # those with enough speech to score


@dataclass(frozen=True)
class VoicePair:
    known_voice: int
    questioned_voice: int
    llr: float


@dataclass(frozen=True)
class ReferenceTrials:
    """A histogram of trials from the fitting data that have a similar amount of speech."""

    bin_edges: tuple[float, ...]
    same_speaker_counts: tuple[int, ...]
    different_speaker_counts: tuple[int, ...]
    same_speaker_below_count: int  # trials whose LLR is at most the comparison's
    different_speaker_above_count: int  # trials whose LLR is at least the comparison's
    min_speech_seconds: float  # on the shorter side of a trial
    max_speech_seconds: float


@dataclass(frozen=True)
class Software:
    version: str
    engine: str
    engine_digest: str
    fitted_sha256: str
    has_bundled_parameters: bool
    model_sha256s: dict[str, str]  # by file name


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A result is a lead for an examiner to check, never proof."""

    llr: float | None = None  # None unless `outcome` is "scored"
    outcome: Outcome
    conclusion: str  # what the LLR means, or why there is none
    known: Side
    questioned: Side
    known_voice: int | None = None  # the number of the voice that is taken for the known person
    pairs: tuple[VoicePair, ...]
    reference_trials: ReferenceTrials | None = None
    software: Software
    warnings: tuple[str, ...]
    limits: tuple[str, ...]

    @property
    def files(self) -> tuple[ComparedFile, ...]:
        return self.known.files + self.questioned.files

    def to_html(self) -> str:
        """Return the report, as one self-contained HTML document."""
        from voxskim.comparison.report import render_report_document

        return render_report_document(self)

    def to_dataframe(self) -> pandas.DataFrame:
        """Return one row for each of `pairs`. This needs pandas."""
        rows = [(pair.known_voice, pair.questioned_voice, pair.llr) for pair in self.pairs]
        return build_dataframe({"known_voice": int, "questioned_voice": int, "llr": float}, rows)


def assign_file_names(comparison: Comparison, names: Sequence[str]) -> Comparison:
    """Return `comparison` with `names`, which are in the order of its `files`."""
    name_by_id = {file.id: name for file, name in zip(comparison.files, names, strict=True)}
    known, questioned = (
        replace(side, files=tuple(replace(file, name=name_by_id[file.id]) for file in side.files))
        for side in (comparison.known, comparison.questioned)
    )
    return replace(comparison, known=known, questioned=questioned)
