"""Changing a recording's metadata, under the rules of privilege and of the authority."""

from collections.abc import Collection, Mapping
from typing import Any

from voxskim import v1
from voxskim.catalog.db.phone_lookup import PHONE_COLUMNS
from voxskim.catalog.db.tables import RecordingRow, jobs, recording_fields, recordings, tags
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.jobs.backlog import cancel_jobs
from voxskim.catalog.jobs.stages import resume_recording
from voxskim.catalog.labels import privilege
from voxskim.catalog.labels.privilege_index import index_recordings
from voxskim.catalog.recordings.holds import enforce_authority
from voxskim.catalog.recordings.metadata_values import (
    CORRECTABLE_COLUMNS,
    MetadataValues,
    check_item_count,
    get_raw_format,
    parse_metadata,
    select_sent_values,
)
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.phone_numbers import normalize_phone_number


def correct_metadata(
    repository: CaseRepository,
    recording: RecordingRow,
    metadata: v1.RecordingMetadata,
    fields: Collection[str],
) -> None:
    """Set `fields`, which are keys of `CORRECTABLE_COLUMNS`, and protect them from the sender."""
    parsed = parse_metadata(repository.case, metadata)
    columns = {
        column: parsed.columns[column] for field in fields for column in CORRECTABLE_COLUMNS[field]
    }
    columns["corrected_fields"] = sorted({*recording.corrected_fields, *fields})
    new_tags = parsed.tags if "tags" in fields else None
    update_metadata(repository, recording, MetadataValues(columns, new_tags, {}))


def update_metadata(
    repository: CaseRepository, recording: RecordingRow, values: MetadataValues
) -> bool:
    """Return whether anything changed. `InvalidArgumentError` is raised before any change."""
    changes = _find_changed_columns(repository, recording, values.columns)
    has_new_format = "raw_format" in changes and (
        get_raw_format(recording._replace(**changes)) != get_raw_format(recording)
    )
    if has_new_format and recording.channels:
        raise InvalidArgumentError(
            f"Recording {recording.id} was already decoded in another format. To read the file in"
            " this one, add it under another name, and erase that recording."
        )
    have_fields_changed = merge_fields(repository, recording.id, values.fields)
    have_tags_changed = replace_tags(repository, recording.id, values.tags)
    if not (changes or have_fields_changed or have_tags_changed):
        return False

    checked_columns = changes.keys() & {"started_at", *PHONE_COLUMNS}
    is_held = recording.state == v1.Recording.STATE_HELD
    if checked_columns and is_held:
        changes["requires_release"] = True
    repository.update_rows(
        recordings, recordings.c.id == recording.id, revision=recording.revision + 1, **changes
    )
    if checked_columns or "file" in changes:
        index_recordings(repository, [recording.id])
        # Only a supervisor lifts a privilege, and only by removing a mark.
        if recording.withheld and not checked_columns.isdisjoint(PHONE_COLUMNS):
            privilege.add_privilege_mark(repository, "recording_id", recording.id)
        privilege.refresh_recording_privilege(repository, [recording.id])
    if has_new_format and recording.state in (
        v1.Recording.STATE_PENDING,
        v1.Recording.STATE_FAILED,
    ):
        cancel_jobs(repository, jobs.c.recording_id == recording.id)
        resume_recording(repository, recording.id)
    # A value that was missing cannot take a recording outside the order that admitted it.
    if any(is_held or getattr(recording, column) for column in checked_columns):
        enforce_authority(repository, repository.get_row(recordings, recording.id))
    if recording.duplicate_of:
        inherit_duplicate_metadata(repository, repository.get_row(recordings, recording.id))
    return True


def inherit_duplicate_metadata(repository: CaseRepository, duplicate: RecordingRow) -> None:
    """Give the recording that is analyzed the time, numbers and direction that it lacks."""
    for primary in repository.list_rows(recordings, recordings.c.id == duplicate.duplicate_of):
        missing_columns = {
            column: getattr(duplicate, column)
            for columns in CORRECTABLE_COLUMNS.values()
            for column in columns
            if not getattr(primary, column)
        }
        values = MetadataValues(missing_columns, None, {})
        update_metadata(repository, primary, select_sent_values(values, primary.corrected_fields))


def replace_tags(repository: CaseRepository, recording_id: int, new_tags: set[str] | None) -> bool:
    """Return whether the tags changed."""
    recording_filter = tags.c.recording_id == recording_id
    if new_tags is None or new_tags == set(repository.list_values(tags.c.tag, recording_filter)):
        return False
    repository.delete_rows(tags, recording_filter)
    repository.insert_rows(tags, [{"recording_id": recording_id, "tag": tag} for tag in new_tags])
    return True


def merge_fields(repository: CaseRepository, recording_id: int, fields: Mapping[str, str]) -> bool:
    """Return whether the fields changed."""
    if not fields:
        return False
    recording_filter = recording_fields.c.recording_id == recording_id
    stored = {
        row.name: row.value for row in repository.list_rows(recording_fields, recording_filter)
    }
    if (merged := {**stored, **fields}) == stored:
        return False
    check_item_count("fields", len(merged))
    repository.delete_rows(recording_fields, recording_filter)
    rows = [
        {
            "recording_id": recording_id,
            "name": name,
            "value": value,
            "folded_name": name.casefold(),
            "folded_value": value.casefold(),
        }
        for name, value in merged.items()
    ]
    repository.insert_rows(recording_fields, rows)
    return True


def _find_changed_columns(
    repository: CaseRepository, recording: RecordingRow, columns: Mapping[str, Any]
) -> dict[str, Any]:
    stored = recording._asdict()
    for column in PHONE_COLUMNS:  # an older spelling of the same number is not a change
        if columns.get(column, stored[column]) != stored[column]:
            region = repository.case.phone_region or None
            stored[column] = normalize_phone_number(stored[column], region)
    return {column: value for column, value in columns.items() if value != stored[column]}
