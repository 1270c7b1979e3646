"""Streaming a case as an archive."""

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from tempfile import TemporaryFile

import sqlalchemy as sa

from voxskim.catalog import keys
from voxskim.catalog.archive import layout
from voxskim.catalog.archive.upgrades import ARCHIVE_VERSION
from voxskim.catalog.audit.chain import AuditTrail
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import ID_BATCH_SIZE
from voxskim.catalog.db.tables import case_statistics, recordings, samples, setups, speakers
from voxskim.catalog.errors import ConcurrentModificationError
from voxskim.catalog.jobs.kind_names import DECODE
from voxskim.catalog.jobs.stages import build_stage_done_filter
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.zip_stream import ZipStream
from voxskim.infra.storage.object_store import CHUNK_BYTES, MissingObjectError

_JSON_ENCODER = json.JSONEncoder(
    ensure_ascii=False, default=lambda blob: base64.b64encode(blob).decode()
)


def stream_case_archive(snapshot: AbstractContextManager[AccessScope]) -> Iterator[bytes]:
    """Yield the archive. Rows are spooled to disk first, so a slow client holds no snapshot."""
    archive = ZipStream()
    with TemporaryFile() as spool:
        with snapshot as scope:
            repository = scope.repository
            manifest = _encode_manifest(repository)
            spool.writelines(archive.write_member(layout.MANIFEST_MEMBER, [manifest], None))
            for table in layout.ARCHIVED_TABLES:
                member_name = layout.build_table_member_name(table.name)
                chunks = _iter_table_chunks(repository, table)
                spool.writelines(archive.write_member(member_name, chunks, None))
            object_keys = list(iter_case_object_keys(repository))
        spool.seek(0)
        yield from iter(partial(spool.read, CHUNK_BYTES), b"")
    for key in object_keys:  # stored, because audio hardly compresses
        chunks = _iter_object_chunks(repository, key)
        yield from archive.write_member(layout.OBJECT_MEMBER_PREFIX + key, chunks, None, level=None)
    yield from archive.write_directory()


def iter_case_object_keys(repository: CaseRepository) -> Iterator[str]:
    """Yield the relative key of each object that the case's rows refer to."""
    yield from map(keys.build_fitted_parameters_key, repository.list_values(setups.c.id))
    for column in (
        speakers.c.model_key,
        samples.c.voices_key,
        recordings.c.voices_key,
        recordings.c.original_key,
        recordings.c.second_original_key,
        case_statistics.c.key,
    ):
        yield from filter(None, repository.list_values(column))
    for recording_id in repository.list_values(recordings.c.id, build_stage_done_filter(DECODE)):
        yield keys.build_audio_key(recording_id)
        yield keys.build_peaks_key(recording_id)


def _encode_manifest(repository: CaseRepository) -> bytes:
    case, head = repository.case, AuditTrail.from_repository(repository).read_head()
    manifest = {
        "format": layout.FORMAT_NAME,
        "version": ARCHIVE_VERSION,
        "name": case.name,
        "uid": case.uid,
        "case": {
            column: value
            for column, value in case._asdict().items()
            if column not in layout.EXCLUDED_CASE_COLUMNS
        },
        "trail": [head.length, head.hash],
        "signature": head.signature,
        "public_key": head.public_key,
    }
    return _encode_json_line(manifest)


def _iter_table_chunks(repository: CaseRepository, table: sa.Table) -> Iterator[bytes]:
    statement = repository.select(*(column for column in table.c if column.name != "case_id"))
    statement = statement.order_by(*table.primary_key).execution_options(yield_per=ID_BATCH_SIZE)
    with repository.connection.execute(statement) as result:
        column_names = list(result.keys())
        for rows in result.partitions():
            yield b"".join(
                _encode_json_line(dict(zip(column_names, row, strict=True))) for row in rows
            )


def _iter_object_chunks(repository: CaseRepository, relative_key: str) -> Iterator[bytes]:
    try:
        with repository.store.open(repository.build_object_key(relative_key)) as file:
            yield from iter(partial(file.read, CHUNK_BYTES), b"")
    except MissingObjectError:
        raise ConcurrentModificationError(
            f"The object {relative_key} was replaced or erased during the export. Export again."
        ) from None


def _encode_json_line(values: Mapping[str, object]) -> bytes:
    return f"{_JSON_ENCODER.encode(values)}\n".encode()
