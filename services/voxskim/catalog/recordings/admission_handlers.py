"""The handlers that add recordings: AdmissionService, and the uploads of RecordingService."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.db.tables import cases
from voxskim.catalog.errors import (
    CatalogError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from voxskim.catalog.names import CASE_UID_PATTERN, split_resource_name
from voxskim.catalog.recordings import admission
from voxskim.catalog.streams import SpooledUpload, receive_uploads

handlers = RpcHandlers()


@handlers.register("AdmitRecording")
def admit_recording(
    context: RpcContext, request: v1.AdmitRecordingRequest
) -> v1.AdmitRecordingResponse:
    with _impersonate_sender(context, request.submission):
        response = _admit_and_audit(context, request.submission)
    # The commit's entry has the metadata. This one names no recording, so no privilege covers it.
    context.audit_detail = {}
    return response


@handlers.register("CommitRecording")
def commit_recording(
    context: RpcContext, request: v1.CommitRecordingRequest
) -> v1.UploadRecordingResponse:
    with _impersonate_sender(context, request.submission):
        return _commit_and_audit(context, request.submission, request.original_key)


@handlers.register("UploadRecording")
def upload_recording(
    context: RpcContext, request: v1.UploadRecordingRequest
) -> v1.UploadRecordingResponse:
    sender, has_second_leg = context.identity.subject, request.HasField("second_leg")
    expected_sizes = [request.size_bytes, request.second_leg.size_bytes][: 1 + has_second_leg]
    if has_second_leg and min(expected_sizes) <= 0:
        raise InvalidArgumentError(
            f"Two legs need size_bytes and second_leg.size_bytes above 0, not {expected_sizes}."
        )
    submission = _build_submission(sender, request)
    with context.open_read_scope() as scope:
        existing = admission.find_existing_recording(scope.repository, submission)
    if existing and admission.has_all_digests(submission):
        return _admit_and_audit(context, submission).existing
    with receive_uploads(context, request, expected_sizes) as uploads:
        submission = _build_submission(sender, _describe_uploads(request, uploads))
        admit_response = _admit_and_audit(context, submission)
        if not (original_key := admit_response.original_key):
            return admit_response.existing
        object_keys = original_key, keys.build_second_leg_key(original_key)
        for key, upload in zip(object_keys, uploads, strict=False):
            context.resources.store.put(key, upload.file)
    return _commit_and_audit(context, submission, original_key)


@handlers.register("RefreshRecordings")
def refresh_recordings(
    context: RpcContext, request: v1.RefreshRecordingsRequest
) -> v1.RefreshRecordingsResponse:
    submissions = [
        _build_submission(context.identity.subject, upload) for upload in request.recordings
    ]
    with context.open_write_scope() as scope:
        results = admission.update_existing_recordings(scope.repository, submissions)
        # Each updated recording gets a separate entry, whose text can be erased with it.
        audit_details = context.audit_detail.get("recordings", [])
        for audit_detail, result in zip(audit_details, results, strict=True):
            if result.outcome == v1.OUTCOME_UPDATED:
                context.audit_detail = audit_detail
                _, resource = split_resource_name(result.recording)
                context.append_audit_entry(scope.repository, resource)
        context.resource, context.audit_detail = "", {"recording_count": len(submissions)}
    return v1.RefreshRecordingsResponse(results=results)


def _describe_uploads(
    request: v1.UploadRecordingRequest, uploads: Sequence[SpooledUpload]
) -> v1.UploadRecordingRequest:
    """Return `request` with the digests and sizes of `uploads`, after checking those it states."""
    described = v1.UploadRecordingRequest()
    described.CopyFrom(request)
    parts: list[v1.UploadRecordingRequest | v1.Leg] = [described, described.second_leg]
    for part, upload in zip(parts, uploads, strict=False):
        if part.sha256.lower() not in ("", upload.sha256):
            raise InvalidArgumentError(
                f"The file's sha256 is {upload.sha256}, not the stated {part.sha256}.",
                "DIGEST_MISMATCH",
            )
        part.sha256, part.size_bytes = upload.sha256, upload.size_bytes
    return described


def _build_submission(sender: str, request: v1.UploadRecordingRequest) -> v1.Submission:
    second_leg = request.second_leg if request.HasField("second_leg") else None
    digests = [request.sha256, *([second_leg.sha256] if second_leg else [])]
    default_id = admission.build_default_external_id(request.metadata.file, *digests)
    return v1.Submission(
        sender=sender,
        external_id=request.external_id or default_id,
        metadata=request.metadata,
        sha256=request.sha256,
        size_bytes=request.size_bytes,
        second_leg=second_leg,
    )


def _admit_and_audit(context: RpcContext, submission: v1.Submission) -> v1.AdmitRecordingResponse:
    """Audit only a duplicate. Anything else is audited with its commit, or after the RPC."""
    with context.open_write_scope(record_audit=False) as scope:
        response = admission.admit_submission(scope.repository, submission)
        if not response.original_key:
            _, resource = split_resource_name(response.existing.recording)
            context.append_audit_entry(scope.repository, resource)
    return response


def _commit_and_audit(
    context: RpcContext, submission: v1.Submission, original_key: str
) -> v1.UploadRecordingResponse:
    with admission.release_key_if_unclaimed(context.resources, original_key) as reservation:
        with context.open_write_scope() as scope:
            response = admission.commit_submission(scope.repository, submission, original_key)
            _, scope.created_resource = split_resource_name(response.recording)
        reservation.is_claimed = response.outcome == v1.OUTCOME_ADDED
    return response


@contextmanager
def _impersonate_sender(context: RpcContext, submission: v1.Submission) -> Iterator[None]:
    """Run the body with the sender's roles, and add `inbox_prefix` to the metadata of an error.

    Ingest may delete a refused object under that prefix. It is the case's inbox if the sender may
    add to the case, and otherwise only an inbox that no longer belongs to any case.
    """
    context.impersonate_sender(submission.sender)
    try:
        yield
    except (NotFoundError, PermissionDeniedError) as error:
        uid = next(filter(CASE_UID_PATTERN.fullmatch, submission.inbox_key.split("/")), "")
        case_exists = sa.select(1).where(cases.c.uid == uid, cases.c.state != v1.Case.STATE_ERASED)
        with context.resources.database.begin_read() as connection:
            if uid and not connection.scalar(case_exists):
                error.metadata["inbox_prefix"] = keys.build_inbox_prefix(uid)
        raise
    except CatalogError as error:
        if context.case:
            error.metadata["inbox_prefix"] = keys.build_inbox_prefix(context.case.uid)
        raise
