"""Caller verification."""

from typing import Annotated, NamedTuple

from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.tables._definitions import (
    Int32,
    define_case_index,
    define_case_table,
    define_foreign_key,
)
from voxskim.catalog.db.typed_table import Default


class LockoutRow(NamedTuple):
    case_id: Int32
    speaker_id: int
    rejections: Annotated[Int32, Default(0)]
    locked_until: Annotated[EpochMicroseconds, Default(0)]


lockouts = define_case_table(
    "lockouts", LockoutRow, ("speaker_id",), define_foreign_key("speakers", "speaker_id")
)


class UtteranceRow(NamedTuple):
    """The fingerprint of a caller's earlier speech, for replay detection."""

    case_id: Int32
    speaker_id: int
    id: int
    created_at: EpochMicroseconds
    sample_id: int | None  # set for enrollment speech
    matched: Annotated[bool, Default(False)]
    fingerprint: bytes


utterances = define_case_table(
    "utterances",
    UtteranceRow,
    ("speaker_id", "id"),
    define_foreign_key("speakers", "speaker_id"),
    define_foreign_key("samples", "sample_id"),
    clustered=False,
)
define_case_index(utterances, "sample", "sample_id")


class ThresholdRow(NamedTuple):
    """A per-speaker verification threshold, valid for one model."""

    case_id: Int32
    speaker_id: int
    model_sha256: str
    value: float


thresholds = define_case_table(
    "thresholds", ThresholdRow, ("speaker_id",), define_foreign_key("speakers", "speaker_id")
)


class ChallengeRow(NamedTuple):
    """Digits that were issued for one claim, until they are used or expire. Never archived."""

    case_id: Int32
    id: str  # a random token
    principal: str
    speaker_id: int | None  # None if the identity is not enrolled
    digits: str
    language: str
    expires_at: EpochMicroseconds


challenges = define_case_table(
    "challenges", ChallengeRow, ("id",), define_foreign_key("speakers", "speaker_id")
)
