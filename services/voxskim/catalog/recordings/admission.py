"""Admission of a recording, in three steps: admit it, store its original, and commit it."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.db.tables import (
    ENROLLMENT_COUNTER,
    ENROLLMENT_ID_OFFSET,
    RecordingRow,
    recordings,
    sweeps,
    tombstones,
)
from voxskim.catalog.errors import (
    AlreadyExistsError,
    CatalogError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnavailableError,
    validate_text,
)
from voxskim.catalog.jobs.stages import resume_recording
from voxskim.catalog.labels import privilege
from voxskim.catalog.labels.privilege_index import index_new_recordings
from voxskim.catalog.labels.restored_marks import claim_restored_mark
from voxskim.catalog.names import ResourceNames
from voxskim.catalog.object_deletion import delete_due_objects
from voxskim.catalog.recordings.duplicates import resolve_shared_content
from voxskim.catalog.recordings.holds import enforce_authority
from voxskim.catalog.recordings.metadata_updates import merge_fields, replace_tags, update_metadata
from voxskim.catalog.recordings.metadata_values import (
    MAX_FILE_NAME_LENGTH,
    parse_metadata,
    select_sent_values,
)
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.catalog.streams import validate_upload_size
from voxskim.infra.storage.object_store import validate_object_key

_KEY_RESERVATION_SECONDS = 3600


def build_default_external_id(file: str, *digests: str) -> str:
    return f"{file}:{'+'.join(digests).lower()}"


def find_existing_recording(
    repository: CaseRepository, submission: v1.Submission
) -> RecordingRow | None:
    """Validate `submission`, and return the recording with the same sender and external id."""
    _validate_submission(repository, submission)
    identity = _hash_identity(submission.sender, submission.external_id)
    # A leg that was added alone and then erased must not come back as part of its pair.
    leg_identities = [
        _hash_identity(submission.sender, build_default_external_id(file, digest))
        for file, digest in (
            (submission.metadata.file, submission.sha256),
            (submission.second_leg.file, submission.second_leg.sha256),
        )
        if submission.HasField("second_leg")
    ]
    if repository.has_rows(tombstones, tombstones.c.identity.in_([identity, *leg_identities])):
        raise FailedPreconditionError(
            "This recording was erased, and cannot be added again.", "ERASED"
        )
    existing = repository.find_row(recordings, recordings.c.identity == identity)
    if existing and _has_other_content(existing, submission):
        raise AlreadyExistsError(f"Other audio has the id {submission.external_id!r}.", "CONFLICT")
    return existing


def has_all_digests(submission: v1.Submission) -> bool:
    has_leg_digest = submission.second_leg.sha256 or not submission.HasField("second_leg")
    return bool(submission.sha256 and has_leg_digest)


def _has_other_content(recording: RecordingRow, submission: v1.Submission) -> bool:
    return (
        submission.sha256.lower() not in ("", recording.sha256)
        or submission.second_leg.sha256.lower() not in ("", recording.second_sha256)
        or (submission.HasField("second_leg") and not recording.second_original_key)
    )


def admit_submission(
    repository: CaseRepository, submission: v1.Submission
) -> v1.AdmitRecordingResponse:
    existing = find_existing_recording(repository, submission)
    if not existing:
        return v1.AdmitRecordingResponse(original_key=reserve_original_key(repository))
    if not has_all_digests(submission):  # the content may differ, which only its digest will show
        return v1.AdmitRecordingResponse(
            original_key=reserve_original_key(repository),
            existing=_build_response(repository, existing, v1.OUTCOME_UNCHANGED),
            sha256=existing.sha256,
        )
    return v1.AdmitRecordingResponse(
        existing=_apply_resubmission(repository, existing, submission), sha256=existing.sha256
    )


def reserve_original_key(repository: CaseRepository) -> str:
    """Return a new absolute object key. Its object is deleted unless a commit claims the key."""
    relative_key = keys.build_original_key(secrets.token_hex(16))
    repository.schedule_deletion(keys.get_parent_prefix(relative_key), _KEY_RESERVATION_SECONDS)
    return repository.build_object_key(relative_key)


@dataclass
class KeyReservation:
    is_claimed: bool = False  # set it after the commit, to save the query that would find that out


@contextmanager
def release_key_if_unclaimed(
    resources: CatalogResources, original_key: str
) -> Iterator[KeyReservation]:
    """Delete the object at once if the body raises `CatalogError` or leaves the key unclaimed."""
    try:
        yield (reservation := KeyReservation())
    except CatalogError:
        _delete_unclaimed_original(resources, original_key)
        raise
    if not reservation.is_claimed:
        _delete_unclaimed_original(resources, original_key)


def _delete_unclaimed_original(resources: CatalogResources, original_key: str) -> None:
    is_reservation = sweeps.c.key == keys.get_parent_prefix(original_key)
    with resources.database.begin_read() as connection:
        if not connection.scalar(sa.select(sweeps.c.id).where(is_reservation).limit(1)):
            return
    with resources.database.begin_write() as connection:
        connection.execute(sweeps.update().where(is_reservation).values(due_at=0))
    delete_due_objects(resources)


def commit_submission(
    repository: CaseRepository, submission: v1.Submission, original_key: str
) -> v1.UploadRecordingResponse:
    if not has_all_digests(submission):
        raise InvalidArgumentError("sha256 is required.")
    if existing := find_existing_recording(repository, submission):
        return _apply_resubmission(repository, existing, submission)
    recording_id = repository.allocate_ids(recordings.name)
    # It starts as held. `enforce_authority` resumes it if the authority covers it.
    recording = _insert_recording(
        repository, submission, original_key, recording_id, state=v1.Recording.STATE_HELD
    )
    resolve_shared_content(repository, recording)
    claim_restored_mark(repository, recording)
    privilege.refresh_recording_privilege(repository, [recording_id])
    enforce_authority(repository, repository.get_row(recordings, recording_id))
    recording = repository.get_row(recordings, recording_id)
    return _build_response(repository, recording, v1.OUTCOME_ADDED)


def commit_enrollment_file(
    repository: CaseRepository, submission: v1.Submission, original_key: str
) -> int:
    """Insert the recording for an uploaded sample, and return its id."""
    submission.external_id = secrets.token_hex(16)  # two speakers may have the same file
    recording_id = ENROLLMENT_ID_OFFSET + repository.allocate_ids(ENROLLMENT_COUNTER)
    _insert_recording(
        repository,
        submission,
        original_key,
        recording_id,
        enrollment=True,
        state=v1.Recording.STATE_PENDING,
    )
    resume_recording(repository, recording_id)
    return recording_id


def _insert_recording(
    repository: CaseRepository,
    submission: v1.Submission,
    original_key: str,
    recording_id: int,
    **columns: object,
) -> RecordingRow:
    """Claim the reserved `original_key`, and insert a row that refers to it.

    Return the row as inserted: linking it to another leg may then change its `call_id`.
    """
    delete_reservation = sweeps.delete().where(
        sweeps.c.key == keys.get_parent_prefix(original_key),
        sweeps.c.due_at > clock.get_current_time_us(),
    )
    if (
        not original_key.startswith(repository.build_object_key("originals/"))
        or not repository.connection.execute(delete_reservation).rowcount
    ):
        raise UnavailableError(
            f"original_key is not reserved, or its reservation of {_KEY_RESERVATION_SECONDS} s"
            " has expired. Send the file again."
        )
    relative_key = original_key.removeprefix(repository.build_object_key(""))
    values = select_sent_values(parse_metadata(repository.case, submission.metadata), ())
    row = {
        "case_id": repository.case.id,
        "id": recording_id,
        "call_id": recording_id,
        "identity": _hash_identity(submission.sender, submission.external_id),
        "sender": submission.sender,
        "external_id": submission.external_id,
        "sha256": submission.sha256.lower(),
        "size": submission.size_bytes,
        "original_key": relative_key,
        "metadata_version": submission.metadata_version,
        "created_at": clock.get_current_time_us(),
        **values.columns,
        **columns,
    }
    if submission.HasField("second_leg"):
        row |= {
            "second_file": submission.second_leg.file.strip(),
            "second_sha256": submission.second_leg.sha256.lower(),
            "second_size": submission.second_leg.size_bytes,
            "second_original_key": keys.build_second_leg_key(relative_key),
        }
    result = repository.connection.execute(recordings.insert().returning(recordings), row)
    recording = RecordingRow._make(result.one())
    if values.tags:
        replace_tags(repository, recording_id, values.tags)
    merge_fields(repository, recording_id, values.fields)
    index_new_recordings(repository, [recording])
    return recording


def update_existing_recordings(
    repository: CaseRepository, submissions: Sequence[v1.Submission]
) -> list[v1.UploadRecordingResponse]:
    """Return one response per submission. It is empty unless the case has that same audio."""
    identities = [_hash_identity(item.sender, item.external_id) for item in submissions]
    recordings_by_identity = {
        recording.identity: recording
        for recording in repository.list_rows(recordings, recordings.c.identity.in_(identities))
    }
    responses = [v1.UploadRecordingResponse() for _ in submissions]
    has_updates = False
    for response, submission, identity in zip(responses, submissions, identities, strict=True):
        recording = recordings_by_identity.pop(identity, None)
        if not recording or not has_all_digests(submission):
            continue
        if has_updates:  # an update can change the rows of a recording's copies and other legs
            recording = repository.get_row(recordings, recording.id)
        if not _has_other_content(recording, submission):
            with suppress(InvalidArgumentError):  # raised before any row is changed
                response.CopyFrom(_apply_resubmission(repository, recording, submission))
            has_updates |= response.outcome == v1.OUTCOME_UPDATED
    return responses


def _apply_resubmission(
    repository: CaseRepository, recording: RecordingRow, submission: v1.Submission
) -> v1.UploadRecordingResponse:
    version = submission.metadata_version
    if version and version < recording.metadata_version:
        return _build_response(repository, recording, v1.OUTCOME_UNCHANGED)
    values = parse_metadata(repository.case, submission.metadata)
    if recording.path:  # a later delivery, or another directory of this one, has the same file
        del values.columns["path"]
    has_changed = update_metadata(
        repository, recording, select_sent_values(values, recording.corrected_fields)
    )
    if version > recording.metadata_version:
        is_recording = recordings.c.id == recording.id
        repository.update_rows(recordings, is_recording, metadata_version=version)
    if not has_changed:
        return _build_response(repository, recording, v1.OUTCOME_UNCHANGED)
    updated_recording = repository.get_row(recordings, recording.id)
    return _build_response(repository, updated_recording, v1.OUTCOME_UPDATED)


def _build_response(
    repository: CaseRepository, recording: RecordingRow, outcome: v1.Outcome.ValueType
) -> v1.UploadRecordingResponse:
    format_name = ResourceNames(repository.case).format_name
    response = v1.UploadRecordingResponse(
        recording=format_name("recordings", recording.id), outcome=outcome
    )
    # Naming a withheld recording would tell the sender that it exists.
    if recording.duplicate_of and not recording.withheld:
        response.duplicate_of = format_name("recordings", recording.duplicate_of)
        recording = (
            repository.find_row(recordings, recordings.c.id == recording.duplicate_of) or recording
        )
    if recording.state == v1.Recording.STATE_HELD:
        response.hold_reason = recording.reason
    return response


def _hash_identity(sender: str, external_id: str) -> str:
    return hashlib.sha256(f"{sender}\0{external_id}".encode()).hexdigest()


def _validate_submission(repository: CaseRepository, submission: v1.Submission) -> None:
    if submission.inbox_key:
        _validate_inbox_key(submission.inbox_key, keys.build_inbox_prefix(repository.case.uid))
    validate_text(submission.external_id, "external_id", 2000)
    second_leg = submission.second_leg
    for field, digest in (("sha256", submission.sha256), ("second_leg.sha256", second_leg.sha256)):
        if not re.fullmatch("([0-9a-fA-F]{64})?", digest):
            raise InvalidArgumentError(f"{field} is not 64 hexadecimal digits.")
    validate_upload_size(submission.size_bytes)
    if submission.HasField("second_leg"):
        validate_text(second_leg.file, "second_leg.file", MAX_FILE_NAME_LENGTH)
    parse_metadata(repository.case, submission.metadata)


def _validate_inbox_key(inbox_key: str, inbox_prefix: str) -> None:
    with suppress(ValueError):
        if validate_object_key(inbox_key).startswith(inbox_prefix):
            return
    raise InvalidArgumentError(
        f"inbox_key is not in the case's inbox, {inbox_prefix}.", "OUTSIDE_INBOX"
    )
