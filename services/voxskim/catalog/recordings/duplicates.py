"""Recordings whose bytes are already in the case under another name.

A duplicate keeps its own row, metadata and original. It has no stages, so it has no voices.
"""

from collections.abc import Sequence

from voxskim import v1
from voxskim.catalog.db.tables import RecordingRow, recordings
from voxskim.catalog.labels.privilege_index import build_shared_content_filter, list_content_digests
from voxskim.catalog.recordings.metadata_updates import inherit_duplicate_metadata
from voxskim.catalog.recordings.metadata_values import get_raw_format
from voxskim.catalog.resources import CaseRepository


def resolve_shared_content(repository: CaseRepository, recording: RecordingRow) -> None:
    """Mark the new `recording` as a duplicate, or else hold it if a held one has its audio."""
    sharing_rows = repository.list_rows(
        recordings,
        build_shared_content_filter(repository, recording),
        ~recordings.c.enrollment,
        recordings.c.duplicate_of.is_(None),
    )
    is_recording = recordings.c.id == recording.id
    if primary := next((row for row in sharing_rows if _is_duplicate(recording, row)), None):
        repository.update_rows(
            recordings,
            is_recording,
            state=v1.Recording.STATE_DUPLICATE,
            reason=f"It has the same bytes as recording {primary.id}, so it is not analyzed again.",
            duplicate_of=primary.id,
        )
        inherit_duplicate_metadata(repository, repository.get_row(recordings, recording.id))
    elif any(row.state == v1.Recording.STATE_HELD for row in sharing_rows):
        repository.update_rows(recordings, is_recording, requires_release=True)


def list_duplicates(repository: CaseRepository, rows: Sequence[RecordingRow]) -> list[RecordingRow]:
    """Return the duplicates of `rows` that are not among them."""
    recording_ids = {row.id for row in rows}
    candidates = repository.list_rows(
        recordings,
        recordings.c.call_id.in_({row.call_id for row in rows}),
        recordings.c.duplicate_of.in_(recording_ids),
    )
    return [row for row in candidates if row.id not in recording_ids]


def _is_duplicate(recording: RecordingRow, other: RecordingRow) -> bool:
    """One leg duplicates its pair. The same bytes in another headerless format are other audio."""
    is_contained = list_content_digests(recording) <= list_content_digests(other)
    return is_contained and get_raw_format(recording) == get_raw_format(other)
