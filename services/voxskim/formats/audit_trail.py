"""The hash chain, the signed head and the export file of an audit trail.

docs/access.md specifies all three, so that a third party can verify a trail without this code.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from voxskim.errors import UsageError

type Entry = Mapping[str, Any]
"""The `ENTRY_FIELDS` of one entry. `time` is in microseconds since 1970."""

TEXT_FIELDS = ("salt", "purpose", "detail")
HASHED_FIELDS = ("sequence", "time", "principal", "action", "resource", "status", "text_digest")
ENTRY_FIELDS = (*HASHED_FIELDS, "related", "hash", *TEXT_FIELDS)
START_SIGNING_ACTION = "StartSigning"

_FORMAT_NAME = "voxskim-audit-trail"
_FORMAT_VERSION = 1
_MIN_EQUAL_DIGITS_OF_TYPO = 40  # of 64; two unrelated hashes share about 4


@dataclass(frozen=True)
class TrailHead:
    case_uid: str
    length: int
    hash: str
    signature: str = ""
    public_key: str = ""

    @property
    def signed_message(self) -> bytes:
        return _join_fields(_FORMAT_NAME, self.case_uid, self.length, self.hash)

    def is_signed_by(self, public_key: str) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
            key.verify(bytes.fromhex(self.signature), self.signed_message)
        except InvalidSignature, ValueError:
            return False
        return True


@dataclass
class TrailVerification:
    problem: str = ""  # the first check that failed
    entry_count: int = 0  # of the entries that passed
    head_hash: str = ""
    signing_start_sequence: int = 0


def compute_digest(*fields: object) -> str:
    return hashlib.sha256(_join_fields(*fields)).hexdigest()


def compute_entry_hash(previous_hash: str, entry: Entry) -> str:
    related = [entry["related"]] if entry["related"] else []
    return compute_digest(previous_hash, *(entry[field] for field in HASHED_FIELDS), *related)


def parse_hex_digest(text: str, description: str) -> str:
    """Return 32 bytes in lower-case hexadecimal. `description` names the value in the error."""
    digits = "".join(text.split()).lower()
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise UsageError(
            f"{description} {text[:100]!r} is mistyped: it must be 64 hexadecimal digits."
        )
    return digits


def verify_trail(
    entries: Iterable[Entry], head: TrailHead, public_keys: Iterable[str], known_hash: str = ""
) -> TrailVerification:
    """Check that `entries` lead to `head`, and that one of `public_keys`, if any, has signed it.

    Raise `UsageError` if `known_hash` is mistyped, because that says nothing about the trail.
    """
    known_hash = known_hash and parse_hex_digest(known_hash, "The known hash")
    result, has_known_hash = TrailVerification(), not known_hash
    for entry in entries:
        result.problem = _describe_entry_problem(entry, result.entry_count + 1, result.head_hash)
        if result.problem:
            return result
        result.entry_count, result.head_hash = entry["sequence"], entry["hash"]
        if entry["action"] == START_SIGNING_ACTION:
            result.signing_start_sequence = entry["sequence"]
        has_known_hash = has_known_hash or _match_known_hash(entry, known_hash)
    result.problem = _describe_head_problem(result, head, list(public_keys))
    if not result.problem and not has_known_hash:
        result.problem = (
            "No entry has the known hash. Check that it was noted for this case."
            " If it was, entries have been replaced or removed since."
        )
    return result


def iter_export_lines(head: TrailHead, entries: Iterable[Entry]) -> Iterator[str]:
    """Yield an export as JSON Lines: the head, and then each entry."""
    yield json.dumps({"format": _FORMAT_NAME, "version": _FORMAT_VERSION, **asdict(head)}) + "\n"
    for entry in entries:
        yield json.dumps({field: entry[field] for field in ENTRY_FIELDS}) + "\n"


def verify_export(
    lines: Iterable[bytes], public_key: str, known_hash: str = ""
) -> tuple[TrailHead, TrailVerification]:
    """Verify an export with a trusted `public_key`. The key in the file itself proves nothing."""
    public_key = parse_hex_digest(public_key, "The public key")
    records = map(json.loads, lines)
    try:
        header: dict[str, Any] = next(records, {})
        if (header.pop("format"), header.pop("version")) != (_FORMAT_NAME, _FORMAT_VERSION):
            raise UsageError(f"The file is not version {_FORMAT_VERSION} of {_FORMAT_NAME}.")
        header["case_uid"] = str(header["case_uid"])
        head = TrailHead(**header)
        if head.public_key != public_key and head.is_signed_by(head.public_key):
            problem = f"The trail is signed with another key, {head.public_key}. Check yours."
            return head, TrailVerification(problem)
        return head, verify_trail(records, head, [public_key], known_hash)
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The file is not an exported audit trail, or is damaged: {type(error).__name__}."
        ) from None


def _join_fields(*fields: object) -> bytes:
    return "\0".join(map(str, fields)).encode()


def _describe_entry_problem(entry: Entry, sequence: int, previous_hash: str) -> str:
    text = [entry[field] for field in TEXT_FIELDS]
    if entry["sequence"] != sequence:
        return f"Entry {sequence} is missing."
    # A NUL would let the boundary between two fields move without changing the hash.
    has_nul = any("\0" in str(entry[field]) for field in ENTRY_FIELDS)
    if has_nul or entry["hash"] != compute_entry_hash(previous_hash, entry):
        return f"Entry {sequence} was altered."
    if any(text) and entry["text_digest"] != compute_digest(*text):
        return f"The text of entry {sequence} was altered."
    return ""


def _describe_head_problem(
    result: TrailVerification, head: TrailHead, public_keys: list[str]
) -> str:
    if (result.entry_count, result.head_hash) != (head.length, head.hash):
        return (
            f"The trail ends at entry {result.entry_count}, and should end at entry {head.length}"
            f" with the hash {head.hash}."
        )
    if public_keys and not head.signature:
        return "The head of the trail is not signed."
    if public_keys and not any(map(head.is_signed_by, public_keys)):
        return "The signature does not match: the chain was rebuilt without the audit key."
    return ""


def _match_known_hash(entry: Entry, known_hash: str) -> bool:
    equal_digit_count = sum(map(str.__eq__, entry["hash"], known_hash, strict=True))
    if _MIN_EQUAL_DIGITS_OF_TYPO <= equal_digit_count < len(known_hash):
        raise UsageError(
            f"The known hash is mistyped: {equal_digit_count} of its {len(known_hash)} digits"
            f" match the hash of entry {entry['sequence']}, {entry['hash']}."
        )
    return equal_digit_count == len(known_hash)
