"""Evidence that two labels are different people: they are heard in one recording."""

import sqlalchemy as sa

from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import Label, encode_label
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import contacts, recordings
from voxskim.catalog.labels.parties import get_parties_by_label


def has_shared_call(scope: AccessScope, first: Label, second: Label) -> bool:
    return scope.has_rows(contacts, _build_pair_filter(first, second))


def list_merge_warnings(scope: AccessScope, first: Label, second: Label) -> list[str]:
    """Return a warning if `first` and `second` share a recording that the caller may see."""
    recording_ids = scope.list_values(contacts.c.recording_id, _build_pair_filter(first, second))
    if not recording_ids:
        return []
    recording = scope.get_row(recordings, min(recording_ids))
    location = f"recording {recording.id}" + (f" ({recording.file})" if recording.file else "")
    if len(recording_ids) > 1:
        location += f" and in {len(recording_ids) - 1:,} more"
    parties = get_parties_by_label(scope, [first, second])
    return [
        f"{parties[first].display_name} and {parties[second].display_name} talk to each other in"
        f" {location}, so they are probably two people."
    ]


def _build_pair_filter(first: Label, second: Label) -> Condition:
    lower, higher = sorted(map(encode_label, (first, second)))
    return sa.and_(contacts.c.first == higher, contacts.c.second == lower)
