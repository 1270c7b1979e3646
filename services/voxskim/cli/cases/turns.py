"""`voxskim turns`: corrections of who speaks when in a recording."""

from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    ChannelOption,
    CsvOption,
    RecordingArgument,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import Columns, print_list
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.client.errors import NotFoundError
from voxskim.client.moments import format_time_range, parse_time_range
from voxskim.errors import UsageError, VoxskimError
from voxskim.formats.messages import format_enum_field, get_optional_field, parse_resource_id

app = create_command_group()
turns_app = create_command_group(app, "turns", "Show and correct who speaks when in a recording.")

_RangesArgument = Annotated[
    list[str], typer.Argument(metavar="RANGES", description="Such as 1:05-1:20 or 65-80.5.")
]
_VoiceArgument = Annotated[
    int, typer.Argument(metavar="VOICE", description="A number from 'turns list'.")
]
_SourceVoiceOption = Annotated[
    int | None,
    typer.Option("--from-voice", metavar="N", description="Take only this voice's turns."),
]

_TURN_COLUMNS: Columns[tuple[v1.Turn, v1.Voice]] = {
    "range": lambda item: (
        f"{_format_time(item[0].start_seconds)}-{_format_time(item[0].end_seconds)}"
    ),
    "voice": lambda item: parse_resource_id(item[1].name),
    "who": lambda item: item[1].party,
    "label": lambda item: format_enum_field(item[1], "state"),
    "channel": lambda item: item[1].channel,
}
_VOICE_COLUMNS: Columns[v1.Voice] = {
    "voice": lambda voice: parse_resource_id(voice.name),
    "who": lambda voice: voice.party,
    "label": lambda voice: format_enum_field(voice, "state"),
    "llr": lambda voice: get_optional_field(voice, "llr"),
    "speech_seconds": lambda voice: voice.speech_seconds,
    "turns": lambda voice: (
        " ".join(map(format_time_range, voice.turns[:_MAX_SHOWN_TURN_COUNT]))
        + (" ..." if len(voice.turns) > _MAX_SHOWN_TURN_COUNT else "")
    ),
}
_MAX_SHOWN_TURN_COUNT = 6


@register_command(turns_app, "list", is_export=True)
def list_turns(
    case: CaseSession,
    recording: RecordingArgument,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List a recording's turns in time order, with ranges that the other commands take."""
    voices = case.get_recording(case.resolve_recording_name(recording)).voices
    turns = [(turn, voice) for voice in voices for turn in voice.turns]
    turns.sort(key=lambda item: item[0].start_seconds)
    columns = _TURN_COLUMNS
    if as_json or csv_path:
        columns = {
            **columns,
            "start": lambda item: item[0].start_seconds,
            "end": lambda item: item[0].end_seconds,
        }
    print_list(turns, columns, case.time_zone, as_json, csv_path, "The recording has no turns.")


@register_command(turns_app, "assign", starts_jobs=True)
def assign_turns(
    case: CaseSession,
    recording: RecordingArgument,
    time_ranges: _RangesArgument,
    voice_id: Annotated[
        int | None, typer.Option("--voice", metavar="N", description="The voice that speaks.")
    ] = None,
    is_new_voice: Annotated[
        bool, typer.Option("--new-voice", description="Somebody who has no voice here yet.")
    ] = False,
    source_voice_id: _SourceVoiceOption = None,
    channel: ChannelOption = None,
) -> None:
    """Give time ranges to a voice. The other voices lose them, or only those on --channel."""
    if is_new_voice == (voice_id is not None):
        raise UsageError("Give either --voice N or --new-voice.")
    change = case.assign_turns(
        case.resolve_recording_name(recording),
        map(parse_time_range, time_ranges),
        _build_voice_name(case, voice_id),
        source_voice_name=_build_voice_name(case, source_voice_id),
        channel=channel,
    )
    _report_correction(case, change, f"Assigned to voice {_get_target_id(change)}.")


@register_command(turns_app, "no-speech", starts_jobs=True)
def remove_turns(
    case: CaseSession,
    recording: RecordingArgument,
    time_ranges: _RangesArgument,
    source_voice_id: _SourceVoiceOption = None,
    channel: ChannelOption = None,
) -> None:
    """Mark time ranges as no speech, such as music or an announcement. The audio is kept."""
    change = case.remove_turns(
        case.resolve_recording_name(recording),
        map(parse_time_range, time_ranges),
        source_voice_name=_build_voice_name(case, source_voice_id),
        channel=channel,
    )
    _report_correction(case, change, "Marked as no speech.")


@register_command(turns_app, "split", starts_jobs=True)
def split_voice(
    case: CaseSession,
    voice_id: _VoiceArgument,
    time_ranges: Annotated[
        list[str] | None,
        typer.Argument(metavar="RANGES", description="Where the second person speaks."),
    ] = None,
) -> None:
    """Split a voice that is two people: at RANGES, or else by analyzing it again."""
    [voice] = case.get_voices([voice_id])
    if time_ranges:
        ranges = map(parse_time_range, time_ranges)
        change = case.assign_turns(voice.recording, ranges, source_voice_name=voice.name)
        message = f"Split voice {_get_target_id(change)} off voice {voice_id}."
        _report_correction(case, change, message)
    else:
        voice_count = len(case.get_recording(voice.recording).voices)
        change = case.split_voice(voice.recording, voice.name)
        _report_correction(case, change, f"Splitting voice {voice_id}.", voice_count + 1)


@register_command(turns_app, "merge", starts_jobs=True)
def merge_voices(
    case: CaseSession,
    voice_id: _VoiceArgument,
    source_voice_id: Annotated[
        int, typer.Argument(metavar="OTHER", description="The voice to merge into VOICE.")
    ],
) -> None:
    """Merge two voices of one recording that are the same person."""
    [voice] = case.get_voices([voice_id])
    change = case.merge_voices(
        voice.recording, voice.name, _build_voice_name(case, source_voice_id)
    )
    _report_correction(case, change, f"Merged voice {source_voice_id} into voice {voice_id}.")


@register_command(turns_app, "reanalyze", starts_jobs=True)
def reanalyze_recording(
    case: CaseSession,
    recording: RecordingArgument,
    speaker_count: Annotated[
        int,
        typer.Option("--people", metavar="N", ge=1, le=10**9, description="How many people speak."),
    ],
) -> None:
    """Divide a recording's speech again among a stated number of people.

    Corrected ranges and the turns of confirmed voices stay with their voices.
    """
    change = case.reanalyze_recording(case.resolve_recording_name(recording), speaker_count)
    _report_correction(case, change, f"Analyzing {recording} again.", speaker_count)


def _build_voice_name(case: CaseSession, voice_id: int | None) -> str:
    return "" if voice_id is None else case.build_resource_name("voices", voice_id)


def _get_target_id(change: v1.Change) -> int | None:
    return parse_resource_id(change.entries[0].voice) if change.entries else None


def _format_time(seconds: float) -> str:
    minutes, centiseconds = divmod(round(seconds * 100), 6000)
    return f"{minutes}:{centiseconds / 100:05.2f}"


def _report_correction(
    case: CaseSession, change: v1.Change, message: str, expected_voice_count: int = 0
) -> None:
    """Print `message`, wait for the new labels, and print the recording's voices."""
    case.report_change(change, message)
    if not (change.entries and case.session.waits_for_jobs):
        return
    try:
        recording = wait_for_recording(case, change.entries[0].recording)
    except NotFoundError:
        print_stderr("The recording is now privileged, so only supervisors see it.")
        return
    if recording.state == v1.Recording.STATE_FAILED:
        raise VoxskimError(
            f"The recording could not be labelled: {recording.reason} Undo the change, or run"
            f" 'voxskim recording retry {case.id} {parse_resource_id(recording.name)}'."
        )
    print_list(recording.voices, _VOICE_COLUMNS, case.time_zone, empty_message="No voice is left.")
    if expected_voice_count not in (0, len(recording.voices)):
        print_stderr(
            f"warning: the analysis found {len(recording.voices)} voices, not"
            f" {expected_voice_count}. 'voxskim turns assign' corrects ranges by hand."
        )


def wait_for_recording(case: CaseSession, recording_name: str) -> v1.Recording:
    """Wait until the recording is labelled, but not for the case's other pending recordings."""

    def is_labelled(progress: v1.Progress) -> bool:
        if progress.idle or progress.relabelling:
            return progress.idle
        return case.get_recording(recording_name).state != v1.Recording.STATE_PENDING

    case.wait_for_jobs(is_labelled)
    return case.get_recording(recording_name)
