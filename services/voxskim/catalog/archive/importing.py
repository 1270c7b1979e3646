"""Creating a case from an archive."""

import base64
import hashlib
import io
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast
from zipfile import BadZipFile, ZipFile

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.archive import layout, members
from voxskim.catalog.archive.exporting import iter_case_object_keys
from voxskim.catalog.archive.upgrades import JsonRow, TableReader, build_upgrading_reader
from voxskim.catalog.archive.validation import validate_imported_case
from voxskim.catalog.audit.chain import AuditTrail
from voxskim.catalog.cases.creation import generate_case_uid, insert_case
from voxskim.catalog.db.rows import ID_BATCH_SIZE
from voxskim.catalog.db.statistics import refresh_planner_statistics
from voxskim.catalog.db.tables import (
    cases,
    recordings,
    samples,
    speakers,
    sweeps,
    tombstones,
    trails,
)
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.jobs.backlog import enqueue_case_rescore
from voxskim.catalog.jobs.model_invalidation import (
    enqueue_recording_sample_jobs,
    enqueue_speaker_training,
)
from voxskim.catalog.jobs.stages import enqueue_ready_stages, resume_recordings
from voxskim.catalog.labels.privilege import refresh_case_privilege
from voxskim.catalog.resources import CaseRepository, CatalogResources, schedule_object_deletion
from voxskim.formats.audit_trail import TrailHead
from voxskim.infra.storage.object_store import CHUNK_BYTES

_IMPORT_TIMEOUT_SECONDS = 86_400
_MIN_ANALYZED_RECORDING_COUNT = 200  # in a smaller case, even a quadratic query plan is fast
_UPLOAD_THREAD_COUNT = 8  # hides the object store's latency
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, RuntimeError)  # the last: an encrypted member
_ROW_ERRORS = (LookupError, ValueError, TypeError, AttributeError, OverflowError)


@contextmanager
def import_case_archive(
    resources: CatalogResources, name: str, file: BinaryIO
) -> Iterator[CaseRepository]:
    """Create the case `name` atomically. The body runs in its transaction, before the commit."""
    uid = generate_case_uid()
    case_prefix = keys.build_case_prefix(uid)
    with resources.database.begin_write() as connection:  # cleanup, in case this process dies
        schedule_object_deletion(connection, case_prefix, _IMPORT_TIMEOUT_SECONDS)
    is_committing = False
    try:
        with _translate_archive_errors(), ZipFile(file) as archive:
            members.validate_members(archive, archive_bytes=file.seek(0, io.SEEK_END))
            manifest, row_reader = members.read_manifest(archive), members.RowReader(archive)
            read_table = build_upgrading_reader(row_reader.read_table, manifest["version"])
            case_columns = {
                column: value
                for column, value in _decode_row(cases, manifest["case"]).items()
                if column not in layout.EXCLUDED_CASE_COLUMNS
            }
            digests_by_key = _store_objects(resources, archive, case_prefix)
            with resources.database.begin_write() as connection:
                repository = insert_case(resources, connection, name, uid, case_columns)
                _insert_rows(repository, read_table, row_reader)
                if repository.count_rows(recordings) >= _MIN_ANALYZED_RECORDING_COUNT:
                    refresh_planner_statistics(connection, layout.ARCHIVED_TABLES)
                _restore_audit_trail(repository, manifest)
                _verify_objects(repository, digests_by_key)
                validate_imported_case(repository, row_reader.batch_size)
                connection.execute(sweeps.delete().where(sweeps.c.key == case_prefix))
                _resume_pending_work(repository)
                yield repository
                is_committing = True
    except Exception:
        if not is_committing:  # a commit whose response is lost may have succeeded
            resources.store.delete_prefix(case_prefix)
        raise
    resources.on_job_enqueued()


def discard_aborted_imports(
    resources: CatalogResources, is_only_instance: Callable[[], bool]
) -> None:
    """Make the cleanup of killed imports due now, unless another process may still be importing."""
    existing_case_prefixes = sa.select("cases/" + cases.c.uid + "/")
    statement = sa.select(sweeps.c.id).where(
        sweeps.c.key.like(keys.build_case_prefix("_" * 32)),
        sweeps.c.key.not_in(existing_case_prefixes),
    )
    with resources.database.begin_read() as connection:
        sweep_ids = connection.scalars(statement).all()
    # The ids are read first, so they exclude an import that starts after the check.
    if sweep_ids and is_only_instance():
        with resources.database.begin_write() as connection:
            connection.execute(sweeps.update().where(sweeps.c.id.in_(sweep_ids)).values(due_at=0))


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    """Raise `InvalidArgumentError` for errors that malformed content causes, but not an outage."""
    try:
        yield
    except sa.exc.OperationalError:
        raise
    except (*_ZIP_ERRORS, *_ROW_ERRORS, sa.exc.StatementError) as error:
        cause = error if isinstance(error, BadZipFile) else type(error).__name__
        raise InvalidArgumentError(
            f"The file is not a case's archive, or is damaged: {cause}."
        ) from None


def _store_objects(
    resources: CatalogResources, archive: ZipFile, case_prefix: str
) -> dict[str, str]:
    """Store the objects that rows can refer to, and return their SHA-256 by relative key."""
    archive_lock = threading.Lock()  # ZipFile is not documented as thread-safe

    def store_object(key: str) -> str:
        member = archive.getinfo(layout.OBJECT_MEMBER_PREFIX + key)
        members.validate_object_size(member, member.file_size)
        with SpooledTemporaryFile(8 * CHUNK_BYTES) as spooled_file:
            file = cast(Any, spooled_file)
            with archive_lock, archive.open(member) as source:
                shutil.copyfileobj(source, file)
            members.validate_object_arrays(member, file)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            resources.store.put(case_prefix + key, file)
        return digest

    member_keys = (
        name.removeprefix(layout.OBJECT_MEMBER_PREFIX)
        for name in dict.fromkeys(archive.namelist())
        if name.startswith(layout.OBJECT_MEMBER_PREFIX)
    )
    object_keys = list(filter(keys.PERSISTENT_KEY_PATTERN.fullmatch, member_keys))
    with ThreadPoolExecutor(_UPLOAD_THREAD_COUNT) as pool:
        digests = pool.map(store_object, object_keys, buffersize=ID_BATCH_SIZE)
        return dict(zip(object_keys, digests, strict=True))


def _insert_rows(
    repository: CaseRepository, read_table: TableReader, row_reader: members.RowReader
) -> None:
    for table in layout.ARCHIVED_TABLES:
        batch, start_bytes = [], row_reader.total_bytes
        for json_row in read_table(table.name):
            batch.append(_decode_row(table, json_row))
            batch_bytes = row_reader.total_bytes - start_bytes
            if len(batch) == ID_BATCH_SIZE or batch_bytes > members.BATCH_BYTES:
                repository.insert_rows(table, batch)
                batch, start_bytes = [], row_reader.total_bytes
        repository.insert_rows(table, batch)


def _decode_row(table: sa.Table, json_row: JsonRow) -> dict[str, Any]:
    """Decode base64, and check each value's type: SQLite would store any, and reads would fail."""
    column_types, row = _get_column_types(table), dict(json_row)
    for column, value in json_row.items():
        if value is None:
            continue
        if column_types[column] is bytes:
            row[column] = base64.b64decode(value)
        elif not isinstance(value, column_types[column]):
            raise InvalidArgumentError(
                f"The archive has a value of type {type(value).__name__} in {table.name}.{column}."
            )
    return row


@cache
def _get_column_types(table: sa.Table) -> dict[str, Any]:
    overrides = {sa.JSON: object, sa.Double: int | float}
    return {
        column.name: overrides.get(type(column.type)) or column.type.python_type
        for column in table.c
    }


def _restore_audit_trail(repository: CaseRepository, manifest: Mapping[str, Any]) -> None:
    """Verify the trail, and sign it under the case's new uid."""
    length, head_hash = manifest["trail"]
    head = TrailHead(manifest["uid"], length, head_hash, manifest.get("signature", ""))
    repository.update_rows(trails, length=length, head=head_hash, signature="")
    trail = AuditTrail.from_repository(repository)
    if problem := trail.verify_chain(check_signature=False).problem:
        raise InvalidArgumentError(f"The archive's audit trail is broken. {problem}")
    if head.signature and not head.is_signed_by(manifest["public_key"]):
        raise InvalidArgumentError("The archive's audit trail is broken. Its signature is invalid.")
    if trail.keys.find_signing_key(head):
        trail.sign_head()
    else:
        trail.renew_signature(start_signing=True)


def _verify_objects(repository: CaseRepository, digests_by_key: Mapping[str, str]) -> None:
    if missing_keys := set(iter_case_object_keys(repository)) - digests_by_key.keys():
        raise InvalidArgumentError(
            f"The archive lacks {len(missing_keys)} of the case's objects,"
            f" such as {min(missing_keys)[:100]!r}."
        )
    for key_column, digest_column in (
        (recordings.c.original_key, recordings.c.sha256),
        (recordings.c.second_original_key, recordings.c.second_sha256),
    ):
        statement = repository.select(recordings.c.id, key_column, digest_column)
        for recording_id, key, sha256 in repository.fetch_all(statement):
            if key and digests_by_key[key] != sha256:
                raise InvalidArgumentError(
                    f"The original of recording {recording_id} does not match its SHA-256."
                )


def _resume_pending_work(repository: CaseRepository) -> None:
    """Enqueue the jobs that the rows imply, because jobs are not archived."""
    refresh_case_privilege(repository)
    repository.update_safeguards()
    resume_recordings(repository, recordings.c.state == v1.Recording.STATE_PENDING)
    enqueue_ready_stages(repository)
    for recording_id in repository.list_values(
        samples.c.recording_id, samples.c.selection.is_not(None), samples.c.voices_key.is_(None)
    ):
        enqueue_recording_sample_jobs(repository, recording_id)
    is_training = speakers.c.state == v1.Speaker.STATE_TRAINING
    enqueue_speaker_training(repository, repository.list_values(speakers.c.id, is_training))
    if repository.has_rows(
        recordings,
        recordings.c.scored_setup > 0,
        recordings.c.scored_version < repository.case.speaker_version,
    ):
        enqueue_case_rescore(repository)
    repository.update_rows(tombstones, settled=True)
