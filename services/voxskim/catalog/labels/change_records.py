"""Undo records: one type for each `Change.Kind`, and their JSON form in `changes.record`."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.db.label_encoding import Label, encode_label
from voxskim.catalog.db.tables import ChangeRow, changes
from voxskim.catalog.resources import CaseRepository


@dataclass(frozen=True)
class Decision:
    """A row of `decisions`, without its case. The field names are stored JSON keys."""

    recording_id: int
    voice_id: int
    speaker_id: int
    confirmed: bool  # False: rejected
    author: str
    created_at: clock.EpochMicroseconds


@dataclass(frozen=True)
class SpeakerSnapshot:
    """The columns that recreate a merged speaker. The field names are stored JSON keys."""

    id: int
    display_name: str
    former_names: list[str]
    role: int
    created_at: clock.EpochMicroseconds
    watched_since: clock.EpochMicroseconds = 0


@dataclass(frozen=True)
class VoiceSample:
    """A sample that is one voice. The field names are stored JSON keys."""

    id: int
    speaker_id: int
    recording_id: int
    voice_id: int


@dataclass(frozen=True)
class DecisionRecord:
    """All decisions on `voice_ids`, `before` and `after` the change, by voice and speaker id."""

    kind: ClassVar[v1.Change.Kind.ValueType]
    voice_ids: list[int]
    before: list[Decision]
    after: list[Decision]

    def to_json(self) -> dict[str, Any]:
        return {
            "voices": self.voice_ids,
            "before": list(map(asdict, self.before)),
            "after": list(map(asdict, self.after)),
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(*_parse_decision_fields(fields))


@dataclass(frozen=True)
class VerdictRecord(DecisionRecord):
    """Decisions that put voices into speakers' models, or took them out."""

    added_samples: list[VoiceSample]
    removed_samples: list[VoiceSample]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "added_samples": list(map(asdict, self.added_samples)),
            "removed_samples": list(map(asdict, self.removed_samples)),
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        added_samples, removed_samples = (  # a record of 0.1.0 has neither key
            [VoiceSample(**values) for values in fields.get(key, [])]
            for key in ("added_samples", "removed_samples")
        )
        return cls(*_parse_decision_fields(fields), added_samples, removed_samples)


@dataclass(frozen=True)
class ReviewRecord(VerdictRecord):
    kind = v1.Change.KIND_REVIEW


@dataclass(frozen=True)
class PromotionRecord(VerdictRecord):
    """The change's label is the speaker that the promotion created."""

    kind = v1.Change.KIND_PROMOTE_UNKNOWN


@dataclass(frozen=True)
class SpeakerMergeRecord(DecisionRecord):
    """The change's label is the speaker into which `source` was merged."""

    kind = v1.Change.KIND_MERGE_SPEAKERS
    source: SpeakerSnapshot
    sample_ids: list[int]
    was_privileged: bool
    marked_target: bool  # whether the target took over the privilege of `source`
    started_watching: bool  # whether the target took over the alerts of `source`

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "speaker": asdict(self.source),
            "samples": self.sample_ids,
            "privileged": self.was_privileged,
            "marked_target": self.marked_target,
            "started_watching": self.started_watching,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(
            *_parse_decision_fields(fields),
            source=SpeakerSnapshot(**fields["speaker"]),
            sample_ids=_parse_ids(fields["samples"]),
            was_privileged=fields["privileged"],
            marked_target=fields.get("marked_target", False),
            started_watching=fields.get("started_watching", False),
        )


@dataclass(frozen=True)
class RegroupRecord:
    """The voices that the change moved from one group to another."""

    kind: ClassVar[v1.Change.Kind.ValueType]
    voice_ids: list[int]
    source_group_id: int
    target_group_id: int

    def to_json(self) -> dict[str, Any]:
        return {
            "voices": self.voice_ids,
            "source": self.source_group_id,
            "target": self.target_group_id,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(_parse_ids(fields["voices"]), *_parse_ids([fields["source"], fields["target"]]))


@dataclass(frozen=True)
class UnknownMergeRecord(RegroupRecord):
    kind = v1.Change.KIND_MERGE_UNKNOWNS


@dataclass(frozen=True)
class UnknownSplitRecord(RegroupRecord):
    kind = v1.Change.KIND_SPLIT_UNKNOWN


@dataclass(frozen=True)
class IgnoredFlagRecord:
    """The numbers of the unknowns whose `ignored` flag the change set to `ignored`."""

    kind: ClassVar[v1.Change.Kind.ValueType]
    ignored: ClassVar[bool]
    unknown_numbers: list[int]
    voice_ids: list[int] = field(default_factory=list)  # always empty: no label changes

    def to_json(self) -> dict[str, Any]:
        return {"voices": self.voice_ids, "unknowns": self.unknown_numbers}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(_parse_ids(fields["unknowns"]))


@dataclass(frozen=True)
class IgnoreRecord(IgnoredFlagRecord):
    kind = v1.Change.KIND_IGNORE_UNKNOWNS
    ignored = True


@dataclass(frozen=True)
class RestoreRecord(IgnoredFlagRecord):
    kind = v1.Change.KIND_RESTORE_UNKNOWNS
    ignored = False


@dataclass(frozen=True)
class RangeRecord:
    """A change within one recording. It is hidden while the recording is.

    A subclass adds integer fields, whose names are stored JSON keys.
    """

    kind: ClassVar[v1.Change.Kind.ValueType]
    recording_id: int
    ranges: list[tuple[float, float]] = field(default_factory=list)  # start, end in seconds
    voice_ids: list[int] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        values = asdict(self)
        return {"voices": values.pop("voice_ids"), **values}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        values = dict(fields)
        return cls(
            ranges=[(float(start), float(end)) for start, end in values.pop("ranges")],
            voice_ids=_parse_ids(values.pop("voices")),
            **{key: operator.index(value) for key, value in values.items()},
        )


@dataclass(frozen=True)
class TurnRecord(RangeRecord):
    """A correction of turns. Its undo data is in `turn_corrections`, where erasure finds it."""

    speaker_count: int = 0  # for a job that divides speech among that many people


class TurnAssignmentRecord(TurnRecord):
    kind = v1.Change.KIND_ASSIGN_TURNS


class TurnRemovalRecord(TurnRecord):
    kind = v1.Change.KIND_REMOVE_TURNS


class VoiceMergeRecord(TurnRecord):
    kind = v1.Change.KIND_MERGE_VOICES


class VoiceSplitRecord(TurnRecord):
    kind = v1.Change.KIND_SPLIT_VOICE


class ReanalysisRecord(TurnRecord):
    kind = v1.Change.KIND_REANALYZE


@dataclass(frozen=True, kw_only=True)
class RedactionRecord(RangeRecord):
    """The redaction whose `removed` flag the change set to `removed`."""

    removed: ClassVar[bool]
    redaction_id: int


class AddRedactionRecord(RedactionRecord):
    kind = v1.Change.KIND_ADD_REDACTION
    removed = False


class RemoveRedactionRecord(RedactionRecord):
    kind = v1.Change.KIND_REMOVE_REDACTION
    removed = True


type ChangeRecord = DecisionRecord | RegroupRecord | IgnoredFlagRecord | RangeRecord

_RECORD_TYPES_BY_KIND: dict[int, type[ChangeRecord]] = {
    record_type.kind: record_type
    for record_type in (
        ReviewRecord,
        PromotionRecord,
        SpeakerMergeRecord,
        UnknownMergeRecord,
        UnknownSplitRecord,
        IgnoreRecord,
        RestoreRecord,
        TurnAssignmentRecord,
        TurnRemovalRecord,
        VoiceMergeRecord,
        VoiceSplitRecord,
        ReanalysisRecord,
        AddRedactionRecord,
        RemoveRedactionRecord,
    )
}
RANGE_KINDS = [kind for kind, cls in _RECORD_TYPES_BY_KIND.items() if issubclass(cls, RangeRecord)]


def parse_change_record(change: ChangeRow) -> ChangeRecord:
    """Raise `KeyError` or `TypeError` if the JSON does not match the change's kind."""
    return _RECORD_TYPES_BY_KIND[change.kind].from_json(change.record)


def insert_change(
    repository: CaseRepository, record: ChangeRecord, author: str, label: Label | None = None
) -> ChangeRow:
    """Store a change. `label` is the speaker or unknown that resulted from it."""
    change_id = repository.insert_with_next_id(
        changes,
        kind=record.kind,
        label=encode_label(label),
        author=author,
        created_at=clock.get_current_time_us(),
        voice_count=len(record.voice_ids),
        record=record.to_json(),
    )
    return repository.get_row(changes, change_id)


def _parse_decision_fields(
    fields: Mapping[str, Any],
) -> tuple[list[int], list[Decision], list[Decision]]:
    return (
        _parse_ids(fields["voices"]),
        [Decision(**values) for values in fields["before"]],
        [Decision(**values) for values in fields["after"]],
    )


def _parse_ids(values: Iterable[Any]) -> list[int]:
    return list(map(operator.index, values))
