"""Validation and parsing that apply to any request."""

import math
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.errors import ConcurrentModificationError, InvalidArgumentError, validate_text
from voxskim.formats.phone_numbers import normalize_phone_number

_MAX_STRING_LENGTH = 10_000
_MAX_REPEATED_ITEMS = 1000
_CASE_LEVEL_SERVICES = ("CaseService", "SearchService")
_RESOURCE_LEVEL_RPCS = (
    *("CreateNote", "ListNotes", "ListCandidates", "ListPhoneNumbers"),
    *("CreateSample", "UploadSample", "ListSamples"),
)


def validate_and_summarize_request(message: Message) -> dict[str, Any]:
    """Return `message` as JSON for the audit trail, without audio. Reject invalid values."""
    summary: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.is_repeated and len(value) > _MAX_REPEATED_ITEMS:
            raise InvalidArgumentError(
                f"{field.name} has {len(value):,} items. The limit is {_MAX_REPEATED_ITEMS}."
            )
        if isinstance(value, Mapping):
            summary[field.name] = {
                _validate_and_summarize_value(field, key): _validate_and_summarize_value(
                    field, item
                )
                for key, item in value.items()
            }
        elif field.is_repeated:
            summary[field.name] = [_validate_and_summarize_value(field, item) for item in value]
        elif field.name != "page_token":
            summary[field.name] = _validate_and_summarize_value(field, value)
    return summary


def _validate_and_summarize_value(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, Timestamp):
        if value.seconds not in clock.VALID_EPOCH_SECONDS or not 0 <= value.nanos < 10**9:
            raise InvalidArgumentError(
                f"{field.name} is not a time between the years 1900 and 9999."
            )
        return value.ToJsonString()
    if isinstance(value, Message):
        return validate_and_summarize_request(value)
    if isinstance(value, bytes):
        return f"{len(value)} bytes"
    if isinstance(value, str) and ("\0" in value or len(value) > _MAX_STRING_LENGTH):
        raise InvalidArgumentError(
            f"{field.name} has a NUL or more than {_MAX_STRING_LENGTH:,} characters."
        )
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidArgumentError(f"{field.name} is {value}, not a finite number.")
    if field.enum_type:
        if value not in field.enum_type.values_by_number:
            raise InvalidArgumentError(f"{field.name} has the unknown value {value}.")
        return field.enum_type.values_by_number[value].name
    return value


def get_request_target(request: Any) -> str | None:
    """Return the resource name that `request` addresses, or None if it addresses no case."""
    fields = request.DESCRIPTOR.fields_by_name
    if "update_mask" in fields:
        return str(getattr(request, request.DESCRIPTOR.fields[0].name).name)
    return next((getattr(request, field) for field in ("parent", "name") if field in fields), None)


def validate_request_target(method: MethodDescriptor, request: Any) -> None:
    """Reject a resource's name in place of a case's, since the RPC would act on the whole case."""
    expects_case = "parent" in method.input_type.fields_by_name
    expects_case |= method.containing_service.name in _CASE_LEVEL_SERVICES
    name = get_request_target(request) or ""
    if expects_case and method.name not in _RESOURCE_LEVEL_RPCS and name.count("/") > 1:
        raise InvalidArgumentError(f"{name[:200]!r} is not of the form cases/CASE.")


def list_returned_resources(response: Message) -> list[str]:
    """Return the resources that a response lists, relative to their case."""
    repeated_fields = (value for field, value in response.ListFields() if field.is_repeated)
    names = (getattr(item, "name", "") for items in repeated_fields for item in items)
    return [name.split("/", 2)[2] for name in names if name.count("/") > 1]


def parse_phone_field(text: str, region: str, field: str, required: bool = False) -> str:
    """Return the normalized phone number in `text`. `field` names it in error messages."""
    return normalize_phone_number(validate_text(text, field, required=required), region or None)


def parse_period_bounds(
    period: v1.Period,
) -> tuple[clock.EpochMicroseconds, clock.EpochMicroseconds]:
    """Return the start and the end. Zero means unbounded."""
    start, end = period.start_time.ToMicroseconds(), period.end_time.ToMicroseconds()
    if start and end and end <= start:
        raise InvalidArgumentError("The period ends before it starts.")
    return start, end


def check_etag(etag: str, revision: int, name: str) -> None:
    if etag and etag != str(revision):
        raise ConcurrentModificationError(
            f"Somebody has changed {name} since you read it. Look at it again."
        )


def extract_masked_updates(request: Any, *allowed_paths: str) -> dict[str, Any]:
    """Return the values that an Update request's mask selects."""
    paths = request.update_mask.paths
    if not paths or not set(paths) <= set(allowed_paths):
        raise InvalidArgumentError(f"update_mask has to name some of: {', '.join(allowed_paths)}.")
    resource = getattr(request, request.DESCRIPTOR.fields[0].name)
    return {path: getattr(resource, path) for path in paths}
