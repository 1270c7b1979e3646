"""Conversion of manifest entries to API messages."""

from typing import TYPE_CHECKING

from voxskim import v1
from voxskim.client.moments import to_timestamp

if TYPE_CHECKING:
    from voxskim.client.manifest import ManifestEntry


def metadata_of(entry: ManifestEntry) -> v1.RecordingMetadata:
    """Return the metadata in `entry`, except for the file name."""
    direction = entry.direction.upper() or "UNSPECIFIED"
    return v1.RecordingMetadata(
        start_time=to_timestamp(entry.started_at) if entry.started_at else None,
        caller=entry.caller,
        callee=entry.callee,
        direction=v1.RecordingMetadata.Direction.Value(f"DIRECTION_{direction}"),
        tags=entry.tags,
        fields=entry.fields,
    )
