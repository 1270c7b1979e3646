"""The upstream contract: admitting a sender's event, and building its status."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from voxskim import v1
from voxskim.audio.limits import check_file_size
from voxskim.errors import UnreadableAudioError, VoxskimError
from voxskim.infra.storage.object_store import MissingObjectError, ObjectStore, validate_object_key
from voxskim.workers.ingest.events import (
    EventRejectedError,
    Status,
    build_rejection_status,
    build_status,
)

_RPC_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class AdmissionResult:
    status: v1.RecordingStatus
    inbox_key_to_delete: str = ""  # an inbox object to delete once the status is published


class AdmissionHandler:
    def __init__(self, catalog: v1.AdmissionServiceStub, store: ObjectStore) -> None:
        self._catalog, self._store = catalog, store

    def handle_event(self, sender: str, event: v1.RecordingEvent) -> AdmissionResult:
        """Idempotent: a call may be repeated after an earlier one failed at any point."""
        try:
            return AdmissionResult(self._admit_recording(sender, event), event.inbox_key)
        except EventRejectedError as error:
            return AdmissionResult(
                build_rejection_status(event, error),
                event.inbox_key if error.delete_inbox_object else "",
            )

    def delete_inbox_object(self, inbox_key: str) -> None:
        with self._translate_inbox_errors("deleted"):
            self._store.delete(inbox_key)

    def _admit_recording(self, sender: str, event: v1.RecordingEvent) -> v1.RecordingStatus:
        submission = _build_submission(sender, event)

        def call_catalog(
            method: Callable[..., Any], request_class: Callable[..., object], **fields: str
        ) -> Any:
            request = request_class(
                parent=f"cases/{event.case_id}", submission=submission, **fields
            )
            return _call_admission_rpc(method, request, event.inbox_key)

        admit = partial(call_catalog, self._catalog.AdmitRecording, v1.AdmitRecordingRequest)
        admission = admit()
        if not (key := admission.original_key):
            return _build_stored_status(event, admission.existing, admission.sha256)
        try:
            submission.sha256, submission.size_bytes = self._store_original(event, key)
        except MissingObjectError:
            if not admission.HasField("existing"):
                raise EventRejectedError(
                    Status.CODE_OBJECT_MISSING, "No object has that key."
                ) from None
            # A redelivery or a metadata update. The audio cannot be shown to be identical.
            submission.sha256 = admission.sha256
            return _build_stored_status(event, admit().existing, admission.sha256, may_delete=False)
        response = call_catalog(
            self._catalog.CommitRecording, v1.CommitRecordingRequest, original_key=key
        )
        return _build_stored_status(event, response, submission.sha256)

    def _store_original(self, event: v1.RecordingEvent, original_key: str) -> tuple[str, int]:
        """Store the original, and return its digest and size."""
        inbox_key = event.inbox_key
        with self._open_inbox_object(inbox_key) if inbox_key else io.BytesIO(event.content) as file:
            digest = _compute_and_verify_digest(file, event)
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            self._store.put(original_key, file)
        return digest, size

    def _open_inbox_object(self, inbox_key: str) -> BinaryIO:
        with self._translate_inbox_errors("read"):
            if (size := self._store.get_size(inbox_key)) is None:
                raise MissingObjectError
            try:
                check_file_size(size)
            except UnreadableAudioError as error:
                raise EventRejectedError(
                    Status.CODE_INVALID, f"The object: {error}.", True
                ) from None
            return self._store.open(inbox_key)

    @contextmanager
    def _translate_inbox_errors(self, action: str) -> Iterator[None]:
        """Distinguish an outage from an inbox object that the store always rejects.

        A sender can create such an object, for example with its own encryption key. The error is an
        outage only if a request for another key fails too.
        """
        try:
            yield
        except ConnectionError as error:
            self._store.get_size("cases/none")
            raise VoxskimError(f"its inbox object cannot be {action}, as {error}") from None


def _build_submission(sender: str, event: v1.RecordingEvent) -> v1.Submission:
    if not (event.case_id and event.external_id and (event.content or event.inbox_key)):
        message = "An event needs case_id, external_id, and content or inbox_key."
        raise EventRejectedError(Status.CODE_INVALID, message)
    if event.inbox_key:
        try:
            validate_object_key(event.inbox_key)  # `..` would defeat the inbox prefix check
        except ValueError:
            raise EventRejectedError(
                Status.CODE_OUTSIDE_INBOX, "inbox_key is not a valid object key."
            ) from None
    return v1.Submission(
        sender=sender,
        external_id=event.external_id,
        metadata=event.metadata,
        metadata_version=event.metadata_version,
        sha256=(
            _compute_and_verify_digest(io.BytesIO(event.content), event)
            if event.content
            else event.sha256.lower()
        ),
        inbox_key=event.inbox_key,
    )


def _compute_and_verify_digest(file: Any, event: v1.RecordingEvent) -> str:
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    if event.sha256.lower() not in ("", digest):
        message = f"The audio's SHA-256 is {digest}."
        raise EventRejectedError(Status.CODE_DIGEST_MISMATCH, message, bool(event.inbox_key))
    return digest


def _call_admission_rpc(method: Callable[..., Any], request: object, inbox_key: str) -> Any:
    try:
        return method(request, timeout=_RPC_TIMEOUT_SECONDS)
    except grpc.RpcError as error:
        info = ErrorInfo()
        for detail in getattr(rpc_status.from_call(error), "details", ()):
            detail.Unpack(info)
        with suppress(ValueError):  # `info.reason` is not a status code of the contract
            if (code := Status.Code.Value(f"CODE_{info.reason}")) != Status.CODE_UNAVAILABLE:
                inbox_prefix = info.metadata.get("inbox_prefix")
                is_in_case_inbox = bool(inbox_prefix and inbox_key.startswith(inbox_prefix))
                raise EventRejectedError(code, error.details() or "", is_in_case_inbox) from None
        raise


def _build_stored_status(
    event: v1.RecordingEvent,
    response: v1.UploadRecordingResponse,
    digest: str,
    may_delete: bool = True,
) -> v1.RecordingStatus:
    outcome = v1.Outcome.Name(response.outcome).removeprefix("OUTCOME_")
    return build_status(
        event,
        code=f"CODE_{'HELD' if response.hold_reason else outcome}",
        message=response.hold_reason,
        recording=response.recording,
        sha256=digest,
        may_delete=may_delete,
    )
