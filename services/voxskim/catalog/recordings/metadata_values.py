"""Validation of a recording's metadata, and its conversion to stored values."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from voxskim import v1
from voxskim.audio.raw_format import HEADERLESS_FORMATS, RawFormat
from voxskim.catalog.auth.requests import parse_phone_field
from voxskim.catalog.db.tables import CaseRow, RecordingRow
from voxskim.catalog.errors import InvalidArgumentError, validate_text
from voxskim.errors import UsageError

MAX_FILE_NAME_LENGTH = 1024
_MAX_PATH_LENGTH = 4096
_MAX_ITEM_COUNT = 64  # of tags, and of fields
_MAX_FIELD_NAME_LENGTH = 100
_MAX_FIELD_VALUE_LENGTH = 1000
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)

CORRECTABLE_COLUMNS = {
    "start_time": ("started_at", "day"),
    "caller": ("caller",),
    "callee": ("callee",),
    "direction": ("direction",),
    "tags": (),
}
"""The columns of `recordings` for each field of `RecordingMetadata` that an analyst may correct."""


class MetadataValues(NamedTuple):
    columns: dict[str, Any]  # of `recordings`
    tags: set[str] | None  # None keeps the stored tags
    fields: dict[str, str]  # merged with the stored fields


def parse_metadata(case: CaseRow, metadata: v1.RecordingMetadata) -> MetadataValues:
    """Validate `metadata`. The result has every column, with an empty value if it is unset."""
    file = validate_text(metadata.file, "metadata.file", MAX_FILE_NAME_LENGTH, required=False)
    started_at = metadata.start_time.ToMicroseconds()
    start_time = _UNIX_EPOCH + timedelta(microseconds=started_at)
    local_date = start_time.astimezone(ZoneInfo(case.time_zone)).date()
    columns = {
        "file": file,
        "folded_file": file.casefold(),
        "path": validate_text(metadata.path, "metadata.path", _MAX_PATH_LENGTH, required=False),
        "raw_format": _serialize_raw_format(metadata),
        "started_at": started_at,
        "day": local_date.isoformat() if started_at else "",
        "direction": metadata.direction,
        "caller": parse_phone_field(metadata.caller, case.phone_region, "caller"),
        "callee": parse_phone_field(metadata.callee, case.phone_region, "callee"),
    }
    check_item_count("tags", len(metadata.tags))
    check_item_count("fields", len(metadata.fields))
    tags = {validate_text(tag, "A tag", required=False) for tag in metadata.tags} - {""}
    return MetadataValues(columns, tags, _parse_fields(metadata))


def select_sent_values(values: MetadataValues, corrected_fields: Iterable[str]) -> MetadataValues:
    """Return the values that a sender changes: those that are set, and were never corrected."""
    corrected_fields = set(corrected_fields)
    corrected_columns = {
        column for field in corrected_fields for column in CORRECTABLE_COLUMNS.get(field, ())
    }
    columns = {
        column: value
        for column, value in values.columns.items()
        if value and column not in corrected_columns
    }
    tags = values.tags if values.tags and "tags" not in corrected_fields else None
    return MetadataValues(columns, tags, values.fields)


def get_raw_format(recording: RecordingRow) -> RawFormat | None:
    """Return the stated format, or else the one that the extension implies, if any."""
    if recording.raw_format:
        stated = v1.RawFormat.FromString(recording.raw_format)
        return RawFormat(stated.encoding, stated.sample_rate, stated.channel_count)
    extension = PurePosixPath(recording.file or recording.external_id).suffix
    return HEADERLESS_FORMATS.get(extension.lower())


def check_item_count(field: str, item_count: int) -> None:
    if item_count > _MAX_ITEM_COUNT:
        raise InvalidArgumentError(
            f"metadata.{field} has {item_count} items, and the limit is {_MAX_ITEM_COUNT}."
        )


def _parse_fields(metadata: v1.RecordingMetadata) -> dict[str, str]:
    fields = {}
    for name, value in metadata.fields.items():
        name = validate_text(name, "A field's name", _MAX_FIELD_NAME_LENGTH)
        if "\0" in name + value:
            raise InvalidArgumentError(f"The field {name!r} has a NUL.")
        if value := validate_text(value, f"The field {name!r}", _MAX_FIELD_VALUE_LENGTH, False):
            fields[name] = value
    return fields


def _serialize_raw_format(metadata: v1.RecordingMetadata) -> bytes | None:
    """Return the format with its defaults filled in, so that equal formats have equal bytes."""
    if not metadata.HasField("raw_format"):
        return None
    stated = metadata.raw_format
    try:
        sample_rate = stated.sample_rate or RawFormat.parse(stated.encoding).sample_rate
        raw_format = RawFormat(stated.encoding, sample_rate, stated.channel_count or 1)
    except UsageError as error:
        raise InvalidArgumentError(str(error)) from None
    return v1.RawFormat(
        encoding=raw_format.encoding,
        sample_rate=raw_format.sample_rate,
        channel_count=raw_format.channel_count,
    ).SerializeToString()
