"""The audit trail: one append-only hash chain for each case, with a signed head."""

import json
import secrets
from dataclasses import asdict, dataclass, replace
from typing import Self

import sqlalchemy as sa

from voxskim.catalog import clock, names
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.db.rows import CaseReader, Condition
from voxskim.catalog.db.tables import CaseRow, TrailRow, audit_entries, cases, trails
from voxskim.catalog.errors import UnavailableError
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.formats import audit_trail
from voxskim.formats.audit_trail import TrailHead, TrailVerification
from voxskim.infra.audit_keys import AuditKeys

SYSTEM_PRINCIPAL = "voxskim"
ERASED_AUDIT_TEXT = dict.fromkeys(audit_trail.TEXT_FIELDS, "")

_GLOBAL_TRAIL_CASE_ID = 0
_MAX_DETAIL_LENGTH = 100_000  # characters
_KEY_MARKER_PREFIX = "audit-keys/"


@dataclass(frozen=True)
class AuditRecord:
    principal: str
    action: str
    resource: str = ""
    status: str = "OK"
    purpose: str = ""
    detail: str = ""
    related: str = ""


@dataclass(frozen=True)
class AuditTrail:
    """The trail of `case`, or if that is None the global trail, within one transaction."""

    connection: sa.Connection
    keys: AuditKeys
    case: CaseRow | None = None

    @classmethod
    def from_repository(cls, repository: CaseRepository) -> Self:
        return cls(repository.connection, repository.resources.audit_keys, repository.case)

    @property
    def case_id(self) -> int:
        return self.case.id if self.case else _GLOBAL_TRAIL_CASE_ID

    def append_entry(self, entry: AuditRecord) -> None:
        trail = self._read_row(lock=True)
        previous_head, salt = self._build_head(trail), secrets.token_hex(16)
        if trail.signature and not self.keys.public_keys:
            raise UnavailableError("The audit trail is signed, but VOXSKIM_AUDIT_KEYS is not set.")
        row = asdict(entry) | {
            "case_id": self.case_id,
            "sequence": trail.length + 1,
            "time": clock.get_current_time_us(),
            "salt": salt,
            "text_digest": audit_trail.compute_digest(salt, entry.purpose, entry.detail),
        }
        row["hash"] = entry_hash = audit_trail.compute_entry_hash(trail.head, row)
        self.connection.execute(
            audit_entries.insert(), row if trail.keeps_text else row | ERASED_AUDIT_TEXT
        )
        head = replace(previous_head, length=trail.length + 1, hash=entry_hash)
        # Signing on top of an invalid signature would certify a rebuilt chain.
        self._write_head(head, sign=bool(previous_head.public_key))

    def read_head(self) -> TrailHead:
        """Return the stored head. `public_key` is empty unless one of `keys` has signed it."""
        return self._build_head(self._read_row())

    def sign_head(self) -> None:
        """Sign the stored head unconditionally: the caller has established that it is genuine."""
        self._write_head(self._build_head(self._read_row(lock=True)), sign=True)

    def renew_signature(self, start_signing: bool) -> None:
        """Replace a valid signature by one of the first key.

        With `start_signing`, also sign a trail that lacks one, and record that in an entry.
        """
        head = self._build_head(self._read_row(lock=True))
        if head.public_key or start_signing:
            self._write_head(head, sign=True)
        if start_signing and self.keys.public_keys and head.length and not head.public_key:
            self.append_entry(AuditRecord(SYSTEM_PRINCIPAL, audit_trail.START_SIGNING_ACTION))

    def verify_chain(self, known_hash: str = "", check_signature: bool = True) -> TrailVerification:
        head, public_keys = self.read_head(), self.keys.public_keys if check_signature else []
        statement = sa.select(audit_entries).where(audit_entries.c.case_id == self.case_id)
        statement = statement.order_by(audit_entries.c.sequence).execution_options(yield_per=1000)
        with self.connection.execute(statement) as rows:
            entries = (row._asdict() for row in rows)
            return audit_trail.verify_trail(entries, head, public_keys, known_hash)

    def _read_row(self, lock: bool = False) -> TrailRow:
        statement = sa.select(trails).where(trails.c.case_id == self.case_id)
        statement = statement.with_for_update() if lock else statement
        return TrailRow(*self.connection.execute(statement).one())

    def _build_head(self, trail: TrailRow) -> TrailHead:
        case_uid = self.case.uid if self.case else names.NO_CASE_NAME
        head = TrailHead(case_uid, trail.length, trail.head, trail.signature)
        return replace(head, public_key=self.keys.find_signing_key(head))

    def _write_head(self, head: TrailHead, sign: bool) -> None:
        signature = self.keys.sign_head(head) if sign else head.signature
        statement = trails.update().where(trails.c.case_id == self.case_id)
        self.connection.execute(
            statement.values(length=head.length, head=head.hash, signature=signature)
        )


def append_call_audit_entry(
    connection: sa.Connection, call: RpcContext, case: CaseRow | None, status: str, related: str
) -> None:
    """The `AuditWriter` of every `RpcContext`."""
    detail = json.dumps(call.audit_detail, ensure_ascii=False)[:_MAX_DETAIL_LENGTH]
    entry = AuditRecord(
        call.identity.subject, call.action, call.resource, status, call.purpose, detail, related
    )
    AuditTrail(connection, call.resources.audit_keys, case).append_entry(entry)


def append_system_audit_entry(repository: CaseRepository, action: str, resource: str = "") -> None:
    """Add an entry for an action that no RPC requested."""
    AuditTrail.from_repository(repository).append_entry(
        AuditRecord(SYSTEM_PRINCIPAL, action, resource)
    )


def erase_audit_text(reader: CaseReader, *where: Condition) -> None:
    """Erase the text of the matching entries. The chain hashes its digest, so it stays valid."""
    statement = audit_entries.update().where(reader.build_row_filter(audit_entries), *where)
    reader.connection.execute(statement.values(ERASED_AUDIT_TEXT))


def sign_existing_trails(resources: CatalogResources) -> None:
    """Sign every trail with the first audit key, if that is new or a rotation is under way.

    Unless all keys are new, only a valid signature is replaced. The marker of a key's first use is
    in the object store. In the database, it could be deleted to have a rebuilt chain signed.
    """
    keys, store = resources.audit_keys, resources.store
    markers = [_KEY_MARKER_PREFIX + public_key for public_key in keys.public_keys]
    if not markers:
        return
    has_marker = [store.get_size(marker) is not None for marker in markers]
    if has_marker == [True]:
        return
    with resources.database.begin_read() as connection:
        case_rows = [CaseRow(*row) for row in connection.execute(sa.select(cases))]
    for case in (None, *case_rows):
        with resources.database.begin_write() as connection:
            AuditTrail(connection, keys, case).renew_signature(start_signing=not any(has_marker))
    store.put(markers[0], b"")
