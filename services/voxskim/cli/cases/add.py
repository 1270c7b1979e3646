"""`voxskim add`."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from voxskim import v1
from voxskim.audio.discovery import list_existing_paths, normalize_filename
from voxskim.cli import delivery_options, options
from voxskim.cli.cases.add_preview import print_preview
from voxskim.cli.cases.command import TagsOption, create_command_group, register_command
from voxskim.cli.cases.listing import Columns, format_count, print_list, print_stdout
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.cases.transcript_progress import finish_case_transcription
from voxskim.cli.cases.uploads import upload_concurrently
from voxskim.cli.output import print_stderr
from voxskim.client.delivery import (
    DeliveredRecording,
    Delivery,
    DeliveryOptions,
    merge_entries,
    read_delivery,
)
from voxskim.client.delivery_uploads import refresh_existing_recordings, upload_delivered_recording
from voxskim.client.delivery_watcher import DeliveryWatcher
from voxskim.client.errors import ApiError
from voxskim.client.manifest import ManifestEntry
from voxskim.client.moments import parse_start_time
from voxskim.errors import UsageError
from voxskim.formats.messages import format_enum_field, parse_resource_id
from voxskim.formats.timestamps import load_time_zone

app = create_command_group()


_POLL_INTERVAL_SECONDS = 2


@dataclass
class _AddResult:
    path: Path
    recording_name: str = ""
    outcome: str = "refused"
    problem: Literal["", "held", "failed"] = ""
    reason: str = ""
    duplicate_of: str = ""


_RESULT_COLUMNS: Columns[_AddResult] = {
    "file": lambda result: normalize_filename(str(result.path)),
    "recording": lambda result: parse_resource_id(result.recording_name),
    "outcome": lambda result: result.outcome,
    "duplicate_of": lambda result: parse_resource_id(result.duplicate_of),
    "held": lambda result: result.problem == "held",
    "failed": lambda result: result.problem == "failed",
    "reason": lambda result: result.reason,
}
_SUMMARY_LABELS = {
    "added": "added",
    "updated": "updated",
    "unchanged": "there already",
    "duplicate": "identical to another recording",
    "held": "held for a supervisor",
    "failed": "failed",
}


@register_command(app, "add", starts_jobs=True)
def add_recordings(
    case: CaseSession,
    delivery_paths: delivery_options.DeliveriesArgument,
    manifest_paths: delivery_options.ManifestsOption = None,
    ignores_manifests: delivery_options.NoManifestFlag = False,
    columns: delivery_options.ColumnsOption = None,
    name_pattern: delivery_options.NamePatternOption = None,
    raw_format: delivery_options.RawFormatOption = None,
    time_zone_name: Annotated[
        str,
        typer.Option(
            "--timezone",
            metavar="ZONE",
            description="Time zone of the delivery's times. Default: the case's.",
        ),
    ] = "",
    date_order: options.DateOrderOption = None,
    started_at: Annotated[
        str, typer.Option("--started-at", metavar="TIME", description="Start time of the call.")
    ] = "",
    caller: Annotated[
        str, typer.Option("--caller", metavar="NUMBER", description="The calling number.")
    ] = "",
    callee: Annotated[
        str, typer.Option("--callee", metavar="NUMBER", description="The called number.")
    ] = "",
    direction: Annotated[
        Literal["inbound", "outbound", "internal"] | None,
        typer.Option("--direction", description="Direction relative to the monitored line."),
    ] = None,
    tags: TagsOption = None,
    external_id: Annotated[
        str,
        typer.Option(
            "--id", metavar="ID", description="Your id for the recording, with a single file."
        ),
    ] = "",
    is_dry_run: Annotated[
        bool, typer.Option("--dry-run", description="Show what would be read, and store nothing.")
    ] = False,
    is_watching: Annotated[
        bool,
        typer.Option("--watch", description="Add files as they are completed, until interrupted."),
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Add recordings to a case, and label them.

    Adding a file again only updates its metadata, so an interrupted command can be repeated.
    Options supply the values that the manifest and the file name omit.
    """
    if is_watching and (is_dry_run or external_id):
        raise UsageError("--watch cannot be combined with --dry-run or --id.")
    zone = load_time_zone(time_zone_name) if time_zone_name else case.time_zone
    start_time = parse_start_time(started_at, zone).ToDatetime(UTC) if started_at else None
    defaults = ManifestEntry(
        "", start_time, caller, callee, direction or "", tuple(tags or ()), external_id
    )
    read_options = DeliveryOptions(
        time_zone_name or case.settings.time_zone,
        case.settings.phone_region or None,
        date_order,
        columns or (),
        name_pattern,
        raw_format,
    )
    selected_manifests = delivery_options.select_manifests(manifest_paths, ignores_manifests)

    def read_with_defaults(paths: list[Path]) -> Delivery:
        delivery = read_delivery(paths, read_options, selected_manifests)
        recordings = [
            replace(recording, entry=merge_entries(recording.entry, defaults))
            for recording in delivery.recordings
        ]
        return replace(delivery, recordings=recordings)

    if is_watching:
        paths = list_existing_paths(delivery_paths)
        watcher = DeliveryWatcher(paths, read_with_defaults, selected_manifests or ())
        read_delivery([], read_options)  # validates the options, even if nothing is there yet
        _watch_delivery(watcher, lambda recordings: _add_and_report(case, recordings, as_json))
    delivery = read_with_defaults(delivery_paths)
    delivery_options.check_delivery(delivery, delivery_paths)
    if external_id and (count := len(delivery.recordings)) > 1:
        raise UsageError(
            f"--id names one file, but there are {count:,}. Give the manifest a column 'id'."
        )
    if is_dry_run:
        print_preview(delivery.recordings, case.time_zone, as_json)
        return
    results = _add_and_report(case, delivery.recordings, as_json)
    if any(result.problem == "failed" for result in results):
        raise typer.Exit(1)


def _watch_delivery(
    watcher: DeliveryWatcher, add_batch: Callable[[list[DeliveredRecording]], object]
) -> NoReturn:
    delivery, shown_messages = watcher.poll(), set[str]()
    print_stderr("Watching for recordings. Press Ctrl-C to stop.")
    while True:
        if delivery.recordings:
            for warning in delivery.warnings:
                if warning not in shown_messages:
                    print_stderr(f"warning: {warning}")
            shown_messages = set(delivery.warnings)
            add_batch(delivery.recordings)
        time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            delivery = watcher.poll()
        except UsageError as error:  # a manifest may be half written
            delivery = Delivery([])
            if str(error) not in shown_messages:
                shown_messages.add(str(error))
                print_stderr(f"warning: nothing is added until this is corrected: {error}")


def _add_and_report(
    case: CaseSession, recordings: Sequence[DeliveredRecording], as_json: bool
) -> list[_AddResult]:
    results = _upload_recordings(case, recordings)
    progress = case.wait_for_jobs()
    if case.is_readable:
        _mark_failed_recordings(case, results)
    for result in results:
        if result.problem:
            print_stderr(f"{result.problem}: {result.path}: {result.reason}")
    if as_json:
        print_list(results, _RESULT_COLUMNS, case.time_zone, as_json=True)
    else:
        print_stdout(_format_summary(results) + ("" if progress else " Labelling is queued."))
    finish_case_transcription(case)
    return results


def _upload_recordings(
    case: CaseSession, recordings: Sequence[DeliveredRecording]
) -> list[_AddResult]:
    def upload_recording(index: int) -> v1.UploadRecordingResponse:
        return upload_delivered_recording(case.client, case.name, recordings[index])

    def find_existing(indices: Sequence[int]) -> dict[int, v1.UploadRecordingResponse]:
        return refresh_existing_recordings(case, {index: recordings[index] for index in indices})

    results = []
    try:
        for index, response in upload_concurrently(
            range(len(recordings)), upload_recording, find_existing, case.session.is_quiet
        ):
            results.append(_build_result(recordings[index].source.path, response))
    except ApiError, KeyboardInterrupt:
        if results:
            print_stderr(
                f"Stopped after {len(results):,} of {format_count(len(recordings), 'file')}."
                " Repeat the command to resume."
            )
        raise
    return results


def _build_result(path: Path, response: v1.UploadRecordingResponse | str) -> _AddResult:
    if isinstance(response, str):
        return _AddResult(path, problem="failed", reason=response)
    return _AddResult(
        path,
        recording_name=response.recording,
        outcome=format_enum_field(response, "outcome"),
        problem="held" if response.hold_reason else "",
        reason=response.hold_reason,
        duplicate_of=response.duplicate_of,
    )


def _mark_failed_recordings(case: CaseSession, results: list[_AddResult]) -> None:
    """Mark the `results` whose file was stored, now or earlier, but could not be labelled."""
    reasons = {recording.name: recording.reason for recording in case.list_failed_recordings()}
    for result in results:
        if result.recording_name in reasons:
            result.problem, result.reason = "failed", reasons[result.recording_name]


def _format_summary(results: list[_AddResult]) -> str:
    counts = Counter(
        result.problem or ("duplicate" if result.duplicate_of else result.outcome)
        for result in results
    )
    parts = [f"{counts[key]:,} {label}" for key, label in _SUMMARY_LABELS.items() if counts[key]]
    return f"{format_count(len(results), 'file')}: {', '.join(parts)}."
