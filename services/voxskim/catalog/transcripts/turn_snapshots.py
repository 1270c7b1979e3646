"""`turn_corrections.snapshot`: the data that undoes a correction of turns. It can hold words."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from voxskim.catalog.labels.change_records import Decision, VoiceSample
from voxskim.catalog.transcripts.reassignment import WordChanges
from voxskim.catalog.transcripts.words import parse_stored_words

type _Seconds = Annotated[float, Field(ge=0, lt=1e9)]


@dataclass(frozen=True)
class VoiceSnapshot:
    """The field names are stored JSON keys."""

    id: int
    channel: Annotated[int, Field(ge=0)]
    turns: Annotated[list[tuple[_Seconds, _Seconds]], Field(min_length=1)]
    group_id: int | None


@dataclass(frozen=True)
class TurnSnapshot:
    """The affected voices before the correction. The field names are stored JSON keys."""

    voices: list[VoiceSnapshot]
    decisions: list[Decision]
    samples: list[VoiceSample]
    words: WordChanges


def serialize_turn_snapshot(snapshot: TurnSnapshot) -> Any:
    return _get_adapter().dump_python(snapshot, mode="json")


def parse_turn_snapshot(value: Any) -> TurnSnapshot:
    """Raise `ValueError` if `value`, which may come from an archive, is invalid."""
    snapshot = _get_adapter().validate_python(value)
    parse_stored_words(word for *_, word in snapshot.words.removed)
    return snapshot


@cache
def _get_adapter() -> TypeAdapter[TurnSnapshot]:
    return TypeAdapter(TurnSnapshot)
