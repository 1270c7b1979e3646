"""Speakers, scores and reviews."""

from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.label_encoding import Label, decode_label
from voxskim.catalog.db.tables._definitions import (
    EncodedLabel,
    Int32,
    define_case_index,
    define_case_table,
    define_foreign_key,
)
from voxskim.catalog.db.typed_table import Default, TypedTable


class SpeakerRow(NamedTuple):
    case_id: Int32
    id: int
    display_name: str
    folded_name: str
    former_names: Annotated[list[str], Default(list)]  # so that erasure finds them in the trail
    role: Annotated[v1.Speaker.Role.ValueType, sa.Integer]
    state: Annotated[v1.Speaker.State.ValueType, sa.Integer]
    reason: Annotated[str, Default("")]
    revision: Annotated[Int32, Default(1)]  # of the name and the role
    sample_revision: Annotated[Int32, Default(0)]
    model_key: str | None
    model_sha256: Annotated[str, Default("")]
    model_version: Annotated[Int32, Default(0)]  # the model's `speaker_version`; 0: no scores
    seconds: Annotated[float, Default(0)]
    similar: Annotated[list[tuple[int, float]], Default(list)]  # speaker id, LLR
    created_at: EpochMicroseconds
    voiceprint: bytes | None
    watched_since: Annotated[EpochMicroseconds, Default(0)]  # 0: their labels raise no alerts


speakers = define_case_table("speakers", SpeakerRow, ("id",), clustered=False)
define_case_index(speakers, "name", "folded_name", unique=True)
define_case_index(speakers, "state", "state")


def _define_voice_speaker_table[RowT](name: str, row_type: type[RowT]) -> TypedTable[RowT]:
    table = define_case_table(
        name,
        row_type,
        ("recording_id", "voice_id", "speaker_id"),
        define_foreign_key("recordings", "recording_id"),
        define_foreign_key("speakers", "speaker_id"),
    )
    define_case_index(table, "speaker", "speaker_id")
    return table


class ScoreRow(NamedTuple):
    case_id: Int32
    recording_id: int
    voice_id: int
    speaker_id: int
    llr: float  # negative scores are not stored


scores = _define_voice_speaker_table("scores", ScoreRow)


class PossibleMatchRow(NamedTuple):
    """A speaker whom an unknown's voice may be, with too little evidence for a label."""

    case_id: Int32
    recording_id: int
    voice_id: int
    speaker_id: int
    llr: float


possible_matches = _define_voice_speaker_table("possible_matches", PossibleMatchRow)


class SpeakerAlertRow(NamedTuple):
    """A watched speaker's label. `sequence` shares its counter with `GroupRow.alert`."""

    case_id: Int32
    recording_id: int
    voice_id: int
    speaker_id: int
    sequence: int
    created_at: EpochMicroseconds


speaker_alerts = _define_voice_speaker_table("speaker_alerts", SpeakerAlertRow)
define_case_index(speaker_alerts, "sequence", "sequence")


class StatisticsRow(NamedTuple):
    """One version of a case's `CaseStatistics`. Only the current one has its object and sources."""

    case_id: Int32
    id: int
    setup: Int32
    speaker_version: Int32  # scores of this version and later ones are adapted to it
    key: str | None
    sha256: str
    sources: dict[str, Any]  # see `labels.statistics`
    speaker_count: Int32
    recording_count: Int32
    pair_count: Int32  # this and the next three are a `Separation`; 0 if it was not measurable
    confused_pair_count: Int32
    stranger_naming_rate: float
    grade: str
    created_at: EpochMicroseconds


case_statistics = define_case_table("case_statistics", StatisticsRow, ("id",), clustered=False)
define_case_index(case_statistics, "key", "key")


class DecisionRow(NamedTuple):
    case_id: Int32
    recording_id: int
    voice_id: int
    speaker_id: int
    confirmed: bool  # False: rejected
    author: str
    created_at: EpochMicroseconds


decisions = _define_voice_speaker_table("decisions", DecisionRow)


class SampleRow(NamedTuple):
    """Enrollment speech: a voice, a selection of time ranges, or else a whole uploaded file."""

    case_id: Int32
    id: int
    speaker_id: int
    recording_id: int
    voice_id: int | None
    selection: bytes | None  # v1.DescribeTask, with only the turns and the channel
    voices_key: str | None  # of a selection, once it is described
    withheld: Annotated[bool, Default(False)]  # from the model, because its recording is withheld
    trained: Annotated[bool, Default(False)]
    reason: Annotated[str, Default("")]
    seconds: Annotated[float, Default(0)]
    excerpts: Annotated[list[tuple[float, float, int]], Default(list)]  # start, end, channel
    warnings: Annotated[list[str], Default(list)]


samples = define_case_table(
    "samples",
    SampleRow,
    ("id",),
    define_foreign_key("recordings", "recording_id"),
    define_foreign_key("speakers", "speaker_id"),
)
define_case_index(samples, "speaker", "speaker_id")
define_case_index(samples, "recording", "recording_id")


class ChangeRow(NamedTuple):
    case_id: Int32
    id: int
    kind: Annotated[v1.Change.Kind.ValueType, sa.Integer]
    encoded_label: EncodedLabel  # the speaker or unknown that resulted from the change
    author: str
    created_at: EpochMicroseconds
    undone: Annotated[bool, Default(False)]
    voice_count: Int32
    record: dict[str, Any]  # the data for undoing it

    @property
    def label(self) -> Label | None:
        return decode_label(self.encoded_label)


changes = define_case_table("changes", ChangeRow, ("id",), clustered=False)
