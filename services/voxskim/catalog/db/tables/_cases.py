"""Cases, access control, erasure and the audit trail."""

from typing import Annotated, NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.tables._definitions import (
    Int32,
    define_case_index,
    define_case_table,
    define_foreign_key,
    metadata,
)
from voxskim.catalog.db.typed_table import Default, define_table


class CaseRow(NamedTuple):
    id: Int32
    uid: str
    name: str | None  # None once erased
    name_digest: str  # finds the audit trail of an erased case
    display_name: Annotated[str, Default("")]
    state: Annotated[v1.Case.State.ValueType, sa.Integer]
    authority: bytes  # v1.Authority
    expires_at: EpochMicroseconds
    retain_until: Annotated[EpochMicroseconds, Default(0)]
    legal_hold: Annotated[bool, Default(False)]
    time_zone: str
    phone_region: str
    setup: Annotated[Int32, Default(0)]
    speaker_version: Annotated[Int32, Default(0)]  # incremented whenever labels may have to change
    safeguards_version: Annotated[Int32, Default(0)]  # see `retention.safeguards`
    safeguards_copied: Annotated[bool, Default(True)]
    created_at: EpochMicroseconds
    transcribe: Annotated[bool, Default(False)]


cases = define_table(
    "cases",
    metadata,
    CaseRow,
    ("id",),
    sa.UniqueConstraint("uid"),
    sa.UniqueConstraint("name"),
    autoincrement=True,
)


class GrantRow(NamedTuple):
    case_id: Int32
    principal: str
    role: Annotated[v1.Role.ValueType, sa.Integer]


grants = define_case_table("grants", GrantRow, ("principal", "role"))
sa.Index("grants_by_principal", grants.c.principal)


class CounterRow(NamedTuple):
    case_id: Int32
    name: str
    value: int


counters = define_case_table("counters", CounterRow, ("name",))


class SetupRow(NamedTuple):
    case_id: Int32
    id: int
    engine: str
    method: str
    digest: str
    fitted_sha256: str
    needs_features: bool
    is_adaptive: Annotated[bool, Default(False)]  # see `Engine.is_adaptive`


setups = define_case_table("setups", SetupRow, ("id",))


class MarkRow(NamedTuple):
    """A privilege mark. Exactly one of its three subjects is set."""

    case_id: Int32
    id: int
    recording_id: int | None
    speaker_id: int | None
    phone_number: str | None


marks = define_case_table(
    "marks",
    MarkRow,
    ("id",),
    define_foreign_key("recordings", "recording_id"),
    define_foreign_key("speakers", "speaker_id"),
)


class RestoredMarkRow(NamedTuple):
    """A withheld recording that a restored database lacks. It is marked when it is added again."""

    case_id: Int32
    identity: str
    sha256: str


restored_marks = define_case_table("restored_marks", RestoredMarkRow, ("identity",))


type TurnTransfer = tuple[int, bool, list[int]]
"""A correction of turns: its change id, whether it is in effect, and the ids of its voices."""


class TombstoneRow(NamedTuple):
    case_id: Int32
    kind: str  # the name of a table: cases, recordings or speakers
    subject_id: int
    identity: Annotated[str, Default("")]  # of a recording, so that it is not admitted again
    with_voices: Annotated[bool, Default(False)]  # of a speaker
    settled: Annotated[bool, Default(False)]  # whether the purge has finished
    voice_ids: Annotated[list[int], Default(list)]  # erased with a speaker
    turn_transfers: Annotated[list[TurnTransfer], Default(list)]  # of those voices' speech


tombstones = define_case_table("tombstones", TombstoneRow, ("kind", "subject_id"))
define_case_index(tombstones, "identity", "identity")
sa.Index("tombstones_by_settled", tombstones.c.settled)


class TrailRow(NamedTuple):
    case_id: Int32  # 0 for the trail of the calls that name no case
    length: Annotated[int, Default(0)]
    head: Annotated[str, Default("")]
    keeps_text: Annotated[bool, Default(True)]
    signature: Annotated[str, Default("")]  # of the head; see `audit.signing`


trails = define_table("trails", metadata, TrailRow, ("case_id",))


class AuditEntryRow(NamedTuple):
    case_id: Int32
    sequence: int
    time: EpochMicroseconds
    principal: str
    action: str
    resource: str
    status: str
    text_digest: str
    hash: str
    salt: str
    purpose: str
    detail: str
    related: Annotated[str, Default("")]  # other resources, separated by spaces


audit_entries = define_table("audit_entries", metadata, AuditEntryRow, ("case_id", "sequence"))
define_case_index(audit_entries, "resource", "resource", "sequence")
