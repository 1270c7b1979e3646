"""`voxskim recordings` and `recording`."""

import json
from typing import Annotated, Any, Literal

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    ChannelOption,
    CsvOption,
    IncludePrivilegedFlag,
    LimitOption,
    ListenedFlag,
    OutputFileArgument,
    RecordingArgument,
    RelevantFlag,
    UnredactedFlag,
    YesFlag,
    create_command_group,
    register_command,
    require_confirmation,
)
from voxskim.cli.cases.listing import (
    Columns,
    build_rows,
    format_count,
    print_list,
    print_record,
    print_stdout,
    write_stream,
)
from voxskim.cli.cases.query_options import (
    RecordingStateChoice,
    StatesOption,
    encode_recording_states,
)
from voxskim.cli.cases.search import (
    RECORDING_COLUMNS,
    VOICE_COLUMNS,
)
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.client.moments import format_time_range, parse_start_time, parse_time_range
from voxskim.errors import UsageError
from voxskim.formats.admissions import describe_correction, format_admission
from voxskim.formats.messages import format_enum_field, parse_resource_id
from voxskim.formats.streaming import Rows

app = create_command_group()
recording_app = create_command_group(
    app, "recording", "Show, fetch, correct, mark, retry or erase a recording."
)

_RecordingsArgument = Annotated[
    list[str], typer.Argument(metavar="RECORDINGS", description="Recording numbers or file names.")
]

_SUMMARY_COLUMNS: Columns[v1.Recording] = {
    **RECORDING_COLUMNS,
    "state": lambda recording: format_enum_field(recording, "state"),
    "speech_seconds": lambda recording: (
        recording.speech_seconds if recording.state == recording.STATE_LABELLED else None
    ),
    "snr_db": lambda recording: recording.quality.snr_db if recording.HasField("quality") else None,
    "clipped_percent": lambda recording: (
        100 * recording.quality.clipped_fraction if recording.HasField("quality") else None
    ),
    "direction": lambda recording: format_enum_field(recording.metadata, "direction"),
    "tags": lambda recording: list(recording.metadata.tags),
    "listened": lambda recording: recording.listened,
    "relevant": lambda recording: recording.relevant,
    "privileged": lambda recording: recording.privileged,
    "damage": lambda recording: recording.quality.damage,
    "duplicate_of": lambda recording: parse_resource_id(recording.duplicate_of),
    "reason": lambda recording: recording.reason,
}
_DETAIL_COLUMNS: Columns[v1.Recording] = {
    **_SUMMARY_COLUMNS,
    "channels": lambda recording: recording.channel_count or None,
    "bytes": lambda recording: recording.size_bytes,
    "sha256": lambda recording: recording.sha256,
    "second_leg": lambda recording: recording.second_leg.file or None,
    "second_leg_sha256": lambda recording: recording.second_leg.sha256 or None,
    "path": lambda recording: recording.metadata.path or None,
    "raw_format": lambda recording: _format_raw_format(recording.metadata.raw_format),
    "corrected": lambda recording: list(recording.corrected_fields),
    "sender": lambda recording: recording.sender,
    "id": lambda recording: recording.external_id,
    "added_at": lambda recording: recording.create_time,
}
_NOTE_COLUMNS: Columns[v1.Note] = {
    "note": lambda note: parse_resource_id(note.name),
    "author": lambda note: note.author,
    "written_at": lambda note: note.create_time,
    "text": lambda note: note.text,
}


@register_command(app, "recordings", is_export=True)
def list_recordings(
    case: CaseSession,
    states: StatesOption = None,
    limit: LimitOption = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List recordings with their state, speech, quality and any hold or failure reason."""
    query = v1.Query(states=encode_recording_states(states or list(RecordingStateChoice)))
    columns = _SUMMARY_COLUMNS
    if as_json or csv_path:  # too wide for a table
        columns = {
            **columns,
            "path": lambda recording: recording.metadata.path or None,
            "second_leg": lambda recording: recording.second_leg.file or None,
            "fields": lambda recording: _get_fields(recording, as_json_text=bool(csv_path)),
        }
    recordings = case.search_recordings(query).iter_items(limit)
    print_list(recordings, columns, case.time_zone, as_json, csv_path)


@register_command(recording_app, "show")
def show_recording(
    case: CaseSession,
    selector: RecordingArgument,
    as_json: JsonFlag = False,
    includes_privileged: IncludePrivilegedFlag = False,
) -> None:
    """Show a recording with its fields, its voices, their turns, and its notes."""
    recording = _get_exportable_recording(case, selector, includes_privileged or not as_json)
    columns: Columns[v1.Recording] = {
        **_DETAIL_COLUMNS,
        "admission": lambda recording: (
            format_admission(recording.admission, case.time_zone)
            if recording.HasField("admission")
            else None
        ),
    }
    field_tables: dict[str, Rows] = {}
    if as_json:
        columns = {**columns, "fields": _get_fields}
    else:
        fields = sorted(recording.metadata.fields.items())
        field_tables["fields"] = [{"field": name, "value": value} for name, value in fields]
    voice_columns: Columns[v1.Voice] = {
        **VOICE_COLUMNS,
        "in_model": lambda voice: voice.in_model,
        "possibly": lambda voice: [match.party for match in voice.possible_matches],
        "reviewer": lambda voice: voice.reviewer,
        "channel": lambda voice: voice.channel if recording.channel_count > 1 else None,
        "speech_seconds": lambda voice: voice.speech_seconds,
        "turns": lambda voice: [
            {"start": round(turn.start_seconds, 3), "end": round(turn.end_seconds, 3)}
            if as_json
            else format_time_range(turn)
            for turn in voice.turns
        ],
    }
    print_record(
        recording,
        columns,
        case.time_zone,
        as_json,
        **field_tables,
        voices=build_rows(recording.voices, voice_columns, case.time_zone),
        notes=build_rows(case.list_notes(recording.name), _NOTE_COLUMNS, case.time_zone),
    )


@register_command(recording_app, "audio")
def save_audio(
    case: CaseSession,
    selector: RecordingArgument,
    output_path: OutputFileArgument,
    time_range: Annotated[
        str | None,
        typer.Option("--range", metavar="FROM-TO", description="A time range, such as 1:05-1:20."),
    ] = None,
    channel: ChannelOption = None,
    includes_privileged: IncludePrivilegedFlag = False,
    is_unredacted: UnredactedFlag = False,
) -> None:
    """Save a recording, or a range of it, as an 8 kHz WAV file."""
    recording_name = _get_exportable_recording(case, selector, includes_privileged).name
    if not is_unredacted:
        case.check_no_redactions(recording_name)
    start_seconds, end_seconds = 0.0, None
    if time_range:
        turn = parse_time_range(time_range)
        start_seconds, end_seconds = turn.start_seconds, turn.end_seconds
    write_stream(
        case.stream_audio(recording_name, start_seconds, end_seconds, channel), output_path
    )


@register_command(recording_app, "original")
def save_original(
    case: CaseSession,
    selector: RecordingArgument,
    output_path: OutputFileArgument,
    is_second_leg: Annotated[
        bool, typer.Option("--second-leg", description="The second file of a call that has two.")
    ] = False,
    includes_privileged: IncludePrivilegedFlag = False,
    is_unredacted: UnredactedFlag = False,
) -> None:
    """Save the file as it was added, byte for byte."""
    recording = _get_exportable_recording(case, selector, includes_privileged)
    if not is_unredacted:
        case.check_no_redactions(recording.name)
    write_stream(case.download_original(recording.name, is_second_leg), output_path)
    if recording.HasField("second_leg") and not is_second_leg:
        print_stderr(f"This is the first leg. --second-leg saves {recording.second_leg.file}.")


@register_command(recording_app, "update", starts_jobs=True)
def correct_recordings(
    case: CaseSession,
    selectors: _RecordingsArgument,
    start_time: Annotated[
        str | None,
        typer.Option(
            "--time", metavar="TIME", description="When it began, in the case's time zone."
        ),
    ] = None,
    caller: Annotated[
        str | None, typer.Option("--caller", metavar="NUMBER", description="The calling number.")
    ] = None,
    callee: Annotated[
        str | None, typer.Option("--callee", metavar="NUMBER", description="The called number.")
    ] = None,
    direction: Annotated[
        Literal["inbound", "outbound", "internal", "unspecified"] | None,
        typer.Option("--direction", description="Seen from the monitored line."),
    ] = None,
    added_tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", description="Add a tag. Repeatable.")
    ] = None,
    removed_tags: Annotated[
        list[str] | None,
        typer.Option("--remove-tag", metavar="TAG", description="Remove a tag. Repeatable."),
    ] = None,
) -> None:
    """Correct the time, numbers, direction or tags. An empty value clears a time or a number.

    A time or number outside the authority holds the recording. Only a supervisor releases one.
    """
    options = {
        "caller": caller,
        "callee": callee,
        "direction": direction and f"DIRECTION_{direction.upper()}",
    }
    values: dict[str, Any] = {field: value for field, value in options.items() if value is not None}
    if start_time is not None:
        values["start_time"] = parse_start_time(start_time, case.time_zone) if start_time else None
    if not (values or added_tags or removed_tags):
        raise UsageError("Give --time, --caller, --callee, --direction, --tag or --remove-tag.")
    recording_names = _resolve_recording_names(case, selectors)
    if start_time and len(recording_names) > 1:
        raise UsageError(f"--time takes one recording, not {len(recording_names)}.")
    for name in recording_names:
        recording = case.get_recording(name)
        if added_tags or removed_tags:
            tags = {*recording.metadata.tags, *(added_tags or ())}
            values["tags"] = sorted(tags.difference(map(str.strip, removed_tags or ())))
        corrected = case.correct_recording(name, values, recording.etag)
        print_stdout(describe_correction(recording, corrected))
    case.wait_for_relabelling()


@register_command(recording_app, "mark")
def mark_recordings(
    case: CaseSession,
    selectors: _RecordingsArgument,
    listened: ListenedFlag = None,
    relevant: RelevantFlag = None,
) -> None:
    """Mark recordings as listened to or as relevant."""
    if listened is None and relevant is None:
        raise UsageError("Give --listened, --not-listened, --relevant or --not-relevant.")
    recording_names = _resolve_recording_names(case, selectors)
    for name in recording_names:
        case.update_recording(name, listened=listened, relevant=relevant)
    print_stdout(f"Marked {format_count(len(recording_names), 'recording')}.")


@register_command(recording_app, "note")
def add_note(
    case: CaseSession,
    selector: RecordingArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
) -> None:
    """Add a note, which 'voxskim search --text' finds."""
    note = case.create_note(case.resolve_recording_name(selector), text)
    print_stdout(f"Added note {parse_resource_id(note.name)}.")


@register_command(recording_app, "remove-note")
def remove_note(
    case: CaseSession,
    selector: RecordingArgument,
    note_id: Annotated[
        int, typer.Argument(metavar="NOTE", description="A number from 'recording show'.")
    ],
    is_confirmed: YesFlag = False,
) -> None:
    """Delete a note that you wrote. A supervisor can delete any note."""
    recording_name = case.resolve_recording_name(selector)
    require_confirmation(f"Note {note_id} will be deleted.", is_confirmed)
    case.delete_note(recording_name, note_id)
    print_stdout(f"Removed note {note_id}.")


@register_command(recording_app, "retry", starts_jobs=True)
def retry_recordings(
    case: CaseSession,
    selectors: Annotated[list[str] | None, typer.Argument(metavar="RECORDINGS")] = None,
) -> None:
    """Retry failed RECORDINGS, by default all of them."""
    if selectors:
        recording_names = _resolve_recording_names(case, selectors)
    else:
        recording_names = [recording.name for recording in case.list_failed_recordings()]
    for name in recording_names:
        case.retry_recording(name)
    _wait_for_labelling(case, recording_names, "Retried")


@register_command(recording_app, "release", starts_jobs=True)
def release_recordings(
    case: CaseSession,
    selectors: _RecordingsArgument,
    justification: Annotated[
        str,
        typer.Option("--because", metavar="TEXT", description="Justification for the audit trail."),
    ],
) -> None:
    """Release held recordings for analysis although the authority does not cover them."""
    recording_names = _resolve_recording_names(case, selectors)
    for name in recording_names:
        case.release_recording(name, justification)
    _wait_for_labelling(case, recording_names, "Released")


@register_command(recording_app, "erase", starts_jobs=True, is_erasure=True)
def erase_recordings(
    case: CaseSession, selectors: _RecordingsArgument, is_confirmed: YesFlag = False
) -> None:
    """Erase recordings and everything derived from them."""
    recordings = [case.get_recording(name) for name in _resolve_recording_names(case, selectors)]
    file_names = ", ".join(
        recording.metadata.file or recording.external_id for recording in recordings
    )
    require_confirmation(
        f"{file_names} will be erased permanently, with any duplicates.", is_confirmed
    )
    case.erase_recordings(recording.name for recording in recordings)
    case.wait_for_relabelling()
    print_stdout(f"Erased {file_names}.")


def _get_exportable_recording(
    case: CaseSession, selector: str, includes_privileged: bool
) -> v1.Recording:
    recording = case.get_recording(case.resolve_recording_name(selector))
    if recording.privileged and not includes_privileged:
        raise UsageError(
            f"Recording {parse_resource_id(recording.name)} is privileged, so nothing was"
            " exported. --include-privileged exports it."
        )
    if recording.privileged:
        print_stderr(f"warning: recording {parse_resource_id(recording.name)} is privileged.")
    return recording


def _get_fields(recording: v1.Recording, as_json_text: bool = False) -> dict[str, str] | str:
    fields = dict(sorted(recording.metadata.fields.items()))
    if as_json_text:
        return json.dumps(fields, ensure_ascii=False) if fields else ""
    return fields


def _format_raw_format(raw_format: v1.RawFormat) -> str | None:
    if not raw_format.encoding:
        return None
    return f"{raw_format.encoding}:{raw_format.sample_rate}:{raw_format.channel_count}"


def _resolve_recording_names(case: CaseSession, selectors: list[str]) -> list[str]:
    return list(dict.fromkeys(map(case.resolve_recording_name, selectors)))


def _wait_for_labelling(case: CaseSession, recording_names: list[str], verb: str) -> None:
    """Wait for the queued `recording_names`, and exit with status 1 if any of them failed."""
    case.wait_for_jobs()
    print_stdout(f"{verb} {format_count(len(recording_names), 'recording')}.")
    queued_names = set(recording_names)
    failed_recordings = [
        recording for recording in case.list_failed_recordings() if recording.name in queued_names
    ]
    for recording in failed_recordings:
        print_stderr(f"failed: {recording.metadata.file}: {recording.reason}")
    if failed_recordings:
        raise typer.Exit(1)
