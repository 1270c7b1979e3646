"""Voices and their groups."""

from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.label_encoding import Label, UnknownLabel, decode_label
from voxskim.catalog.db.tables._definitions import (
    EncodedLabel,
    Int32,
    define_case_index,
    define_case_table,
    define_foreign_key,
)
from voxskim.catalog.db.typed_table import Default


class GroupRow(NamedTuple):
    """A cluster of similar voices."""

    case_id: Int32
    id: int
    number: int | None  # as an unknown; assigned when one of its voices has no speaker
    ignored: Annotated[bool, Default(False)]
    alert: int | None  # the alert's sequence number
    alerted_at: EpochMicroseconds | None
    version: int  # of `voiceprint`, so that a replica reads only the changes
    voiceprint: bytes | None  # pooled; None without voices

    @property
    def label(self) -> UnknownLabel:
        if self.number is None:
            raise ValueError(f"group {self.id} has never been an unknown")
        return UnknownLabel(self.number)


groups = define_case_table("groups", GroupRow, ("id",), clustered=False)
define_case_index(groups, "number", "number", unique=True)
define_case_index(groups, "ignored", "ignored", "number")
define_case_index(groups, "alert", "alert")
define_case_index(groups, "version", "version")


class VoiceRow(NamedTuple):
    case_id: Int32
    id: int
    recording_id: int
    position: Int32  # the index in the recording's voices object
    channel: Int32
    seconds: float
    longest_turn: float
    snr: float
    group_id: int | None  # None with too little speech
    state: Annotated[v1.Voice.State.ValueType, sa.Integer]
    encoded_label: EncodedLabel
    llr: float | None
    revision: Annotated[Int32, Default(1)]  # of the decisions on it
    turns: bytes  # float64, shaped (turns, 2)

    @property
    def label(self) -> Label | None:
        return decode_label(self.encoded_label)


voices = define_case_table(
    "voices", VoiceRow, ("id",), define_foreign_key("recordings", "recording_id")
)
define_case_index(voices, "recording", "recording_id", "label", "state", "llr", "group_id")
define_case_index(
    voices, "label", "label", "recording_id", "state", "llr", "longest_turn", "seconds"
)
define_case_index(voices, "state", "state", "llr", "id", "recording_id")
define_case_index(voices, "group", "group_id")


class VoiceprintRow(NamedTuple):
    """The voiceprint of a scorable voice, under the case's current setup."""

    case_id: Int32
    recording_id: int
    voice_id: int
    voiceprint: bytes


voiceprints = define_case_table(
    "voiceprints",
    VoiceprintRow,
    ("recording_id", "voice_id"),
    define_foreign_key("recordings", "recording_id"),
    clustered=False,
)


class ContactRow(NamedTuple):
    """A pair of encoded labels in one recording. The contact graph is one pass over these."""

    case_id: Int32
    first: int  # greater than `second`
    second: int
    recording_id: int


contacts = define_case_table(
    "contacts",
    ContactRow,
    ("first", "second", "recording_id"),
    define_foreign_key("recordings", "recording_id"),
)
define_case_index(contacts, "recording", "recording_id")


class TurnCorrectionRow(NamedTuple):
    """A correction of turns that is not undone. `review.turns.records` describes its JSON."""

    case_id: Int32
    recording_id: int
    change_id: int
    speaker_ids: Annotated[list[int], Default(list)]  # who matched the changed voices before it
    locked_turns: Annotated[list[tuple[int, float, float]], Default(list)]  # voice id, start, end
    pending: Annotated[bool, Default(False)]  # it awaits a reanalyze job
    snapshot: dict[str, Any] | None  # for undoing it; None while pending and after an erasure


turn_corrections = define_case_table(
    "turn_corrections",
    TurnCorrectionRow,
    ("recording_id", "change_id"),
    define_foreign_key("recordings", "recording_id"),
    clustered=False,
)
