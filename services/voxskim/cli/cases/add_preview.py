"""`voxskim add --dry-run`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

import typer

from voxskim.audio.discovery import normalize_filename
from voxskim.cli.cases.listing import Columns, format_count, print_list
from voxskim.cli.output import print_stderr
from voxskim.client.delivery import DeliveredRecording
from voxskim.client.moments import to_timestamp
from voxskim.errors import UnreadableAudioError


@dataclass(frozen=True)
class _Preview:
    recording: DeliveredRecording
    reason: str  # why it would fail


def _list_origins(recording: DeliveredRecording) -> list[str]:
    row = recording.manifest_name and f"{recording.manifest_name} {recording.entry.location}"
    return list(filter(None, [normalize_filename(row), "name" * recording.is_name_parsed]))


_COLUMNS: Columns[_Preview] = {
    "file": lambda item: normalize_filename(str(item.recording.source.path)),
    "second_leg": lambda item: "".join(
        normalize_filename(leg.path.name) for leg in item.recording.source.files[1:]
    ),
    "started_at": lambda item: (start := item.recording.entry.started_at) and to_timestamp(start),
    "caller": lambda item: item.recording.entry.caller,
    "callee": lambda item: item.recording.entry.callee,
    "direction": lambda item: item.recording.entry.direction,
    "tags": lambda item: list(item.recording.entry.tags),
    "id": lambda item: item.recording.entry.id,
    "raw_format": lambda item: str(item.recording.source.raw_format or ""),
    "read_from": lambda item: _list_origins(item.recording),
    "reason": lambda item: item.reason,
    "fields": lambda item: [f"{key}={value}" for key, value in item.recording.entry.fields.items()],
}


def print_preview(
    recordings: Sequence[DeliveredRecording], time_zone: tzinfo, as_json: bool
) -> None:
    """Print the metadata of `recordings`, and exit with 1 if a file's header is unreadable."""
    previews = [_Preview(recording, _get_header_error(recording)) for recording in recordings]
    print_list(previews, _COLUMNS, time_zone, as_json)
    failed_count = sum(bool(preview.reason) for preview in previews)
    untimed_count = sum(not recording.entry.started_at for recording in recordings)
    print_stderr(
        f"{format_count(len(recordings), 'recording')}: {failed_count:,} unreadable,"
        f" {untimed_count:,} without a time. Nothing was stored."
    )
    if failed_count:
        raise typer.Exit(1)


def _get_header_error(recording: DeliveredRecording) -> str:
    from voxskim.audio.decode import check_source

    try:
        check_source(recording.source)
    except UnreadableAudioError as error:
        return normalize_filename(str(error).removeprefix(f"{recording.source.path.name}: "))
    return ""
