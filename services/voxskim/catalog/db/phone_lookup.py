"""Finding recordings by phone number, in any form that `formats.phone_numbers` matches.

`lookup_keys` narrows the search to the few stored spellings that end in the same digits.
"""

from collections.abc import Collection

import sqlalchemy as sa

from voxskim.catalog.db.rows import CaseReader, Condition
from voxskim.catalog.db.tables import RecordingRow, lookup_keys, recordings
from voxskim.formats.phone_numbers import are_phone_numbers_matching, list_phone_match_keys

PHONE_COLUMNS = ("caller", "callee")
_MAX_KEY_LENGTH = 200  # PostgreSQL limits the size of an index entry


def list_phone_lookup_keys(recording: RecordingRow) -> set[str]:
    return {
        key
        for column in PHONE_COLUMNS
        for key in _build_lookup_keys(column, getattr(recording, column))
    }


def build_phone_number_filter(reader: CaseReader, number: str) -> Condition:
    """Return the condition on `recordings` that its caller or callee matches `number`."""
    # A union, because SQLite executes an OR of the two columns as a scan.
    id_queries = (
        reader.select(recordings.c.id)
        .where(recordings.c[column].in_(list_matching_spellings(reader, column, [number])))
        .correlate(None)
        for column in PHONE_COLUMNS
    )
    return recordings.c.id.in_(sa.union_all(*id_queries))


def list_matching_spellings(
    reader: CaseReader, column: str, numbers: Collection[str], *where: Condition
) -> list[str]:
    """Return the values of `column` that match one of `numbers`. `where` limits `lookup_keys`."""
    if not (keys := {key for number in numbers for key in _build_lookup_keys(column, number)}):
        return []
    candidate_ids = reader.select(lookup_keys.c.recording_id).where(
        lookup_keys.c.key.in_(keys), *where
    )
    statement = reader.select(recordings.c[column]).where(recordings.c.id.in_(candidate_ids))
    return [
        spelling
        for spelling in set(reader.connection.scalars(statement))
        if any(are_phone_numbers_matching(spelling, number) for number in numbers)
    ]


def _build_lookup_keys(column: str, number: str) -> set[str]:
    return {f"{column}:{key[:_MAX_KEY_LENGTH]}" for key in list_phone_match_keys(number)}
