"""`voxskim transcript`."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    RecordingArgument,
    UnredactedFlag,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import (
    Columns,
    format_count,
    print_record,
    print_stdout,
    write_stream,
)
from voxskim.cli.cases.query_options import with_query_options
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.cases.transcript_progress import wait_for_transcription
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import STDOUT_PATH, check_writable, print_stderr
from voxskim.client.moments import format_time_range, parse_time_range
from voxskim.errors import UsageError
from voxskim.formats.messages import parse_resource_id
from voxskim.formats.transcripts import TranscriptFormat, format_segment_speaker
from voxskim.speech.transcript import join_words

app = create_command_group()
transcript_app = create_command_group(app, "transcript", "Request, show and correct transcripts.")

_FORMAT_BY_SUFFIX: dict[str, TranscriptFormat] = {".json": "json", ".srt": "srt", ".vtt": "vtt"}
_MAX_LISTED_OCCURRENCES = 10
_PROGRESS_COLUMNS: Columns[v1.TranscriptionProgress] = {
    "done": lambda progress: progress.done_count,
    "pending": lambda progress: progress.pending_count,
    "running": lambda progress: progress.running_count,
    "failed": lambda progress: progress.failed_count,
    "failure_reason": lambda progress: progress.failure_reason or None,
}


class _Occurrence(NamedTuple):
    segment: v1.Transcript.Segment  # of the first word
    words: list[v1.Transcript.Word]

    @property
    def turn(self) -> v1.Turn:
        start, end = self.words[0].turn.start_seconds, self.words[-1].turn.end_seconds
        return v1.Turn(start_seconds=start, end_seconds=end)


@register_command(transcript_app, "request", starts_jobs=True)
@with_query_options
def request_transcripts(
    case: CaseSession,
    query: v1.Query,
    recordings: Annotated[
        list[str] | None,
        typer.Option(
            "--recording", metavar="RECORDING", description="A number or a file name. Repeatable."
        ),
    ] = None,
    language: Annotated[
        str,
        typer.Option(
            "--language", metavar="CODE", description="Default: detect it for each voice."
        ),
    ] = "",
    redo: Annotated[
        bool, typer.Option("--redo", description="Replace machine text. Corrections are kept.")
    ] = False,
) -> None:
    """Transcribe the recordings that meet the conditions of a search, or the named ones.

    Without a condition, it transcribes every recording that has no transcript.
    """
    if not recordings:
        response = case.transcribe_results(query, language, redo=redo)
    elif query.ByteSize():
        raise UsageError("Give either --recording or the conditions of a search, not both.")
    else:
        names = [case.resolve_recording_name(recording) for recording in recordings]
        response = case.transcribe_recordings(names, language, redo=redo)
    print_stdout(f"Queued {format_count(response.pending_count, 'recording')} for transcription.")
    if response.done_count:
        print_stderr(f"Already transcribed: {response.done_count:,}. --redo transcribes again.")
    if response.skipped_count:
        print_stderr(f"Skipped as held, duplicate or failed: {response.skipped_count:,}.")
    if response.pending_count and wait_for_transcription(case):
        raise typer.Exit(1)


@register_command(transcript_app, "status")
def show_status(case: CaseSession, as_json: JsonFlag = False) -> None:
    """Count the recordings whose transcription is done, pending, running or failed."""
    print_record(case.get_transcription_progress(), _PROGRESS_COLUMNS, case.time_zone, as_json)


@register_command(transcript_app, "show")
def show_transcript(
    case: CaseSession,
    recording: RecordingArgument,
    output_path: Annotated[
        Path,
        typer.Argument(
            metavar="[FILE]", description="Default: standard output.", show_default=False
        ),
    ] = STDOUT_PATH,
    file_format: Annotated[
        Literal["txt", "json", "srt", "vtt"] | None,
        typer.Option("--format", description="Default: from the extension of FILE, or else txt."),
    ] = None,
    as_json: JsonFlag = False,
    include_privileged: Annotated[
        bool, typer.Option("--include-privileged", description="Allow a privileged recording.")
    ] = False,
    is_unredacted: UnredactedFlag = False,
) -> None:
    """Print a recording's transcript, or save it as text, JSON, SRT or WebVTT."""
    if as_json and file_format not in (None, "json"):
        raise UsageError(f"--json conflicts with --format {file_format}.")
    check_writable([output_path])
    default_format = "json" if as_json else _FORMAT_BY_SUFFIX.get(output_path.suffix.lower(), "txt")
    recording_name = case.resolve_recording_name(recording)
    if not is_unredacted:
        case.check_no_redactions(recording_name)
    text = case.export_transcript(
        recording_name,
        file_format or default_format,
        include_privileged=include_privileged,
    )
    write_stream([v1.Chunk(content=text.encode())], output_path, is_text=True)


@register_command(transcript_app, "correct")
def correct_words(
    case: CaseSession,
    recording: RecordingArgument,
    old_text: Annotated[
        str,
        typer.Argument(metavar="OLD", description="Consecutive words of one voice, in any case."),
    ],
    new_text: Annotated[
        str, typer.Argument(metavar="NEW", description="Their text; '' deletes them.")
    ],
    time_range: Annotated[
        str | None,
        typer.Option(
            "--within",
            metavar="START-END",
            description="Where OLD starts, if it occurs several times.",
        ),
    ] = None,
    voice_id: Annotated[
        int | None, typer.Option("--voice", metavar="N", description="The voice that says OLD.")
    ] = None,
) -> None:
    """Replace words in a transcript. The correction keeps its author and the text before."""
    bounds = parse_time_range(time_range) if time_range else None
    phrase = '"{}"'.format(old_text.replace('"', " "))
    transcript = case.require_transcript(case.resolve_recording_name(recording), phrase)
    occurrences = [
        occurrence
        for occurrence in _list_occurrences(transcript)
        if voice_id in (None, parse_resource_id(occurrence.segment.voice))
        and (
            not bounds or bounds.start_seconds <= occurrence.turn.start_seconds < bounds.end_seconds
        )
    ]
    if not occurrences:
        raise UsageError(f"The transcript does not have {old_text!r} there.")
    if len(occurrences) > 1:
        raise UsageError(
            f"{old_text!r} occurs {len(occurrences)} times: "
            + ", ".join(map(_describe_occurrence, occurrences[:_MAX_LISTED_OCCURRENCES]))
            + ". Choose one with --within or --voice."
        )
    [(segment, words)] = occurrences
    previous_text = join_words(word.text for word in words if word.text)
    indices = range(words[0].index, words[-1].index + 1)
    case.correct_words(transcript.recording, segment.voice, indices, new_text, transcript.etag)
    print_stdout(
        f"{format_time_range(occurrences[0].turn)} {format_segment_speaker(segment)}:"
        f" {previous_text!r} is now {new_text!r}."
    )


def _list_occurrences(transcript: v1.Transcript) -> list[_Occurrence]:
    """Group the words of each hit, which may continue in its voice's next segment."""
    occurrences: dict[tuple[str, int], _Occurrence] = {}
    for segment in transcript.segments:
        for word in segment.words:
            if word.hit_number:
                key = segment.voice, word.hit_number
                occurrences.setdefault(key, _Occurrence(segment, [])).words.append(word)
    return sorted(occurrences.values(), key=lambda occurrence: occurrence.turn.start_seconds)


def _describe_occurrence(occurrence: _Occurrence) -> str:
    voice_id = parse_resource_id(occurrence.segment.voice)
    return f"at {occurrence.turn.start_seconds:g} s (voice {voice_id})"
