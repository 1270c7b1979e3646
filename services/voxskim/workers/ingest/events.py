"""Upstream events and their statuses, as protobuf or in its JSON form."""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import pydantic_core
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from voxskim import v1

Status = v1.RecordingStatus

_BASE64_PATTERN = re.compile(r"[\w+/\s-]*+[=\s]*", re.ASCII)
_RETRYABLE_CODES = {  # the same event can succeed after the cause is fixed
    Status.CODE_CASE_NOT_FOUND,
    Status.CODE_ROLE_MISSING,
    Status.CODE_OBJECT_MISSING,
    Status.CODE_UNAVAILABLE,
}


class EventRejectedError(Exception):
    def __init__(
        self, code: Status.Code.ValueType, message: str, delete_inbox_object: bool = False
    ) -> None:
        """Set `delete_inbox_object` only if the catalog has confirmed that the sender owns it."""
        super().__init__(message)
        self.code, self.delete_inbox_object = code, delete_inbox_object


def is_json(value: bytes) -> bool:
    return value.removeprefix(BOM_UTF8).lstrip().startswith(b"{")


def parse_event(value: bytes) -> v1.RecordingEvent:
    try:
        if not is_json(value):
            return v1.RecordingEvent.FromString(value)
        event = json_format.Parse(value.decode("utf-8-sig"), v1.RecordingEvent())
        # The parser skips non-base64 characters, and the sender would delete the only intact copy.
        if event.content and not _BASE64_PATTERN.fullmatch(json.loads(value)["content"]):
            raise json_format.ParseError("content is not plain base64.")
    except (DecodeError, json_format.ParseError, UnicodeDecodeError) as error:
        message = f"It is not a RecordingEvent: {error}"[:300]
        raise EventRejectedError(Status.CODE_INVALID, message) from None
    return event


def extract_event_ids(value: bytes) -> v1.RecordingEvent:
    """Return the ids of an invalid or truncated event, so that its sender can match the status."""
    event = v1.RecordingEvent()
    with suppress(ValueError, DecodeError):
        if is_json(value):
            fields = pydantic_core.from_json(value.removeprefix(BOM_UTF8), allow_partial=True)
            event.case_id = str(fields.get("caseId") or fields.get("case_id") or "")
            event.external_id = str(fields.get("externalId") or fields.get("external_id") or "")
        else:
            event.MergeFromString(value)  # it keeps the fields that precede an error
    return v1.RecordingEvent(case_id=event.case_id, external_id=event.external_id)


def build_status(event: v1.RecordingEvent, **fields: Any) -> v1.RecordingStatus:
    # Truncated, so that the status of an event near Kafka's size limit does not exceed it.
    return Status(case_id=event.case_id[:2000], external_id=event.external_id[:2000], **fields)


def build_rejection_status(
    event: v1.RecordingEvent, error: EventRejectedError
) -> v1.RecordingStatus:
    retry = error.code in _RETRYABLE_CODES and not error.delete_inbox_object
    return build_status(event, code=error.code, message=str(error), retry=retry)


def serialize_status(status: v1.RecordingStatus, as_json: bool) -> bytes:
    if not as_json:
        return status.SerializeToString()
    text = json_format.MessageToJson(status, indent=None, always_print_fields_with_no_presence=True)
    return text.encode()
