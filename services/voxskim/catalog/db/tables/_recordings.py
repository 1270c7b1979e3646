"""Recordings and their metadata."""

from enum import IntEnum
from typing import Annotated, NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.tables._definitions import (
    Int32,
    define_case_index,
    define_case_table,
    define_foreign_key,
)
from voxskim.catalog.db.typed_table import Default

# Enrollment files are recordings too. They have a separate counter, so that calls start at id 1.
ENROLLMENT_COUNTER = "enrollment files"
ENROLLMENT_ID_OFFSET = 1_000_000_000


class RecordingRow(NamedTuple):
    case_id: Int32
    id: int
    identity: str  # a digest of `sender` and `external_id`
    sender: str
    external_id: str
    enrollment: Annotated[bool, Default(False)]  # an uploaded sample: not linked, not searchable
    file: Annotated[str, Default("")]
    folded_file: Annotated[str, Default("")]
    started_at: Annotated[EpochMicroseconds, Default(0)]
    day: Annotated[str, Default("")]  # of `started_at`, in the case's time zone
    caller: Annotated[str, Default("")]
    callee: Annotated[str, Default("")]
    direction: Annotated[v1.RecordingMetadata.Direction.ValueType, sa.Integer, Default(0)]
    metadata_version: Annotated[int, Default(0)]
    sha256: str
    size: int
    original_key: str
    voices_key: str | None
    state: Annotated[v1.Recording.State.ValueType, sa.Integer]
    reason: Annotated[str, Default("")]
    released: Annotated[bool, Default(False)]  # by a supervisor, whatever the authority covers
    withheld: Annotated[bool, Default(False)]  # derived from `marks`
    duration: Annotated[float, Default(0)]
    channels: Annotated[Int32, Default(0)]
    speech: Annotated[float, Default(0)]
    longest_turn: Annotated[float, Default(0)]
    quality: bytes | None  # v1.Quality
    scored_setup: Annotated[Int32, Default(0)]
    scored_version: Annotated[Int32, Default(0)]  # the `speaker_version` that its scores reflect
    listened: Annotated[bool, Default(False)]
    relevant: Annotated[bool, Default(False)]
    revision: Annotated[Int32, Default(1)]
    created_at: EpochMicroseconds
    path: Annotated[str, Default("")]  # within its delivery
    raw_format: bytes | None  # v1.RawFormat
    corrected_fields: Annotated[list[str], Default(list)]  # a sender no longer changes these
    second_file: Annotated[str, Default("")]  # the second leg, if it has one
    second_sha256: Annotated[str, Default("")]
    second_size: Annotated[int, Default(0)]
    second_original_key: str | None
    duplicate_of: int | None  # the recording with the same bytes that is analyzed instead
    call_id: int | None  # shared by the copies and legs of a call; None until it is indexed
    requires_release: Annotated[bool, Default(False)]  # its metadata changed while it was held
    admitted_under: Annotated[str, Default("")]  # the authority's reference; empty if unknown
    admitted_at: Annotated[EpochMicroseconds, Default(0)]
    released_by: Annotated[str, Default("")]
    transcribed: Annotated[bool, Default(False)]  # derived from `transcripts`


# Rescoring updates every row. With the migration's fillfactor, PostgreSQL then skips the indexes.
recordings = define_case_table("recordings", RecordingRow, ("id",))
# The trailing columns make these covering indexes for searches and counts.
define_case_index(recordings, "identity", "identity", unique=True)
# PostgreSQL seeks again for each id if a column without a condition precedes those with one.
define_case_index(recordings, "id", "id", "enrollment", "withheld", "started_at", "state")
define_case_index(recordings, "time", "started_at", "id", "enrollment", "withheld", "state")
define_case_index(recordings, "day", "day", "enrollment", "withheld", "duration")
define_case_index(recordings, "state", "state", "enrollment", "withheld")
define_case_index(recordings, "withheld", "withheld")
define_case_index(recordings, "caller", "caller")
define_case_index(recordings, "callee", "callee")
define_case_index(recordings, "call_id", "call_id")
define_case_index(recordings, "sha256", "sha256")
define_case_index(recordings, "transcribed", "transcribed", "enrollment", "withheld", "state")


class StageState(IntEnum):
    PENDING = 1
    DONE = 2
    FAILED = 3


class StageRow(NamedTuple):
    """A recording's state for one job kind. See `jobs.stages` for what a missing row means."""

    case_id: Int32
    recording_id: int
    kind: str
    state: Int32  # StageState
    reason: Annotated[str, Default("")]  # of a failure


recording_stages = define_case_table(
    "recording_stages",
    StageRow,
    ("recording_id", "kind"),
    define_foreign_key("recordings", "recording_id"),
)
define_case_index(recording_stages, "state", "kind", "state", "recording_id")


class TagRow(NamedTuple):
    case_id: Int32
    recording_id: int
    tag: str


tags = define_case_table(
    "tags", TagRow, ("recording_id", "tag"), define_foreign_key("recordings", "recording_id")
)
define_case_index(tags, "tag", "tag", "recording_id")


class FieldRow(NamedTuple):
    case_id: Int32
    recording_id: int
    name: str
    value: str
    folded_name: str
    folded_value: str


recording_fields = define_case_table(
    "recording_fields",
    FieldRow,
    ("recording_id", "name"),
    define_foreign_key("recordings", "recording_id"),
)


class LookupKeyRow(NamedTuple):
    """An entry of the index in `recordings.lookup_keys`."""

    case_id: Int32
    key: str
    recording_id: int


lookup_keys = define_case_table(
    "lookup_keys",
    LookupKeyRow,
    ("key", "recording_id"),
    define_foreign_key("recordings", "recording_id"),
)
define_case_index(lookup_keys, "recording", "recording_id")


class NoteRow(NamedTuple):
    case_id: Int32
    recording_id: int
    id: int
    text: str
    folded_text: str  # the search terms of `text`
    author: str
    created_at: EpochMicroseconds


notes = define_case_table(
    "notes", NoteRow, ("recording_id", "id"), define_foreign_key("recordings", "recording_id")
)


class RedactionRow(NamedTuple):
    """A time range that bundles omit. A removed one is kept, so that the removal can be undone."""

    case_id: Int32
    recording_id: int
    id: int
    start_seconds: float
    end_seconds: float
    reason: str
    author: str
    created_at: EpochMicroseconds
    removed: Annotated[bool, Default(False)]


redactions = define_case_table(
    "redactions",
    RedactionRow,
    ("recording_id", "id"),
    define_foreign_key("recordings", "recording_id"),
)
