"""A byte-level search for data that an erasure should have removed."""

import sqlalchemy as sa

from voxskim.catalog.db import tables


def find_remnants(harness, *patterns):
    """Return the `patterns` (str or bytes) that occur in any stored file, file name or row."""
    directory = harness.data_directory
    contents = [
        path.read_bytes() + bytes(path.relative_to(directory))
        for path in directory.rglob("*")
        if path.is_file()
    ]
    with harness.database.begin_read() as connection:
        for table in tables.metadata.tables.values():
            for row in connection.execute(sa.select(table)):
                contents += map(_to_bytes, row)
    all_content = b"\n".join(contents)
    return [pattern for pattern in patterns if _to_bytes(pattern) in all_content]


def _to_bytes(value):
    return value if isinstance(value, bytes) else str(value).encode()


def read_voiceprint_prefixes(harness, *conditions):
    """Return the first 64 bytes of the matching voiceprints, which all stored copies share."""
    voiceprints, voices = tables.voiceprints, tables.voices
    statement = sa.select(voiceprints.c.voiceprint).where(
        voiceprints.c.voice_id == voices.c.id, *conditions
    )
    with harness.database.begin_read() as connection:
        return [blob[:64] for blob in connection.scalars(statement)]
