"""`voxskim search`."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    CsvOption,
    IncludePrivilegedFlag,
    LimitOption,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import (
    Columns,
    build_rows,
    format_count,
    print_stdout,
    print_table,
    write_stream,
)
from voxskim.cli.cases.query_options import with_query_options
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag, RttmOption
from voxskim.cli.output import STDOUT_PATH, check_writable, print_stderr
from voxskim.cli.recording_outputs import (
    EafOption,
    TextGridOption,
    WebVttOption,
    get_output_path,
    prepare_output,
)
from voxskim.client import moments
from voxskim.client.case.disclosure import AnnotationFormat, open_streamed_archive
from voxskim.formats.messages import format_enum_field, get_optional_field, parse_resource_id

app = create_command_group()

OrderOption = Annotated[
    Literal["oldest", "newest", "rank", "longest-turn"] | None,
    typer.Option("--order", description="Sort order. Default: oldest, or rank with --clip."),
]
RecordingsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--recording", metavar="RECORDING", description="Only this number or file. Repeatable."
    ),
]

RECORDING_COLUMNS: Columns[v1.Recording] = {
    "recording": lambda recording: parse_resource_id(recording.name),
    "file": lambda recording: recording.metadata.file,
    "started_at": lambda recording: recording.metadata.start_time,
    "caller": lambda recording: recording.metadata.caller,
    "callee": lambda recording: recording.metadata.callee,
    "length_seconds": lambda recording: recording.duration_seconds or None,
}
VOICE_COLUMNS: Columns[v1.Voice] = {
    "voice": lambda voice: parse_resource_id(voice.name),
    "who": lambda voice: voice.party,
    "label": lambda voice: format_enum_field(voice, "state"),
    "llr": lambda voice: get_optional_field(voice, "llr"),
}

_HIT_COLUMNS: Columns[v1.WordHit] = {
    "recording": lambda hit: parse_resource_id(hit.recording),
    "at_seconds": lambda hit: hit.turn.start_seconds,
    "who": lambda hit: hit.party,
    "words": lambda hit: f"{hit.before}[{hit.text}]{hit.after}",
    "doubtful": lambda hit: hit.doubtful,
    "corrected": lambda hit: hit.corrected,
}

_DEFAULT_TABLE_LIMIT = 100  # recordings
_MAX_TABLE_TURNS = 3  # for each voice


@register_command(app, "search")
@with_query_options
def search_recordings(
    case: CaseSession,
    query: v1.Query,
    selectors: RecordingsOption = None,
    order_name: OrderOption = None,
    limit: LimitOption = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
    rttm_path: RttmOption = None,
    textgrid_path: TextGridOption = None,
    eaf_path: EafOption = None,
    vtt_path: WebVttOption = None,
    includes_privileged: IncludePrivilegedFlag = False,
) -> None:
    """Find the recordings that meet all the given conditions.

    A NAME is a speaker or unknown-N. Dates are in the case's time zone, and --to includes its day.
    The table shows 100 recordings unless you give --limit. The other outputs include every match
    that is not privileged.
    """
    path_by_format = {
        v1.ExportResultsRequest.FORMAT_CSV: csv_path,
        v1.ExportResultsRequest.FORMAT_RTTM: rttm_path,
        v1.ExportResultsRequest.FORMAT_JSON: STDOUT_PATH if as_json else None,
    }
    check_writable(path_by_format.values())
    path_by_annotation_format: dict[AnnotationFormat, Path | None] = {
        "textgrid": textgrid_path,
        "eaf": eaf_path,
        "vtt": vtt_path,
    }
    query.recordings.extend(map(case.resolve_recording_name, selectors or ()))
    order = parse_order(order_name, query)
    if any([*path_by_format.values(), *path_by_annotation_format.values()]):
        for file_format, path in path_by_annotation_format.items():
            if path:
                chunks = case.export_annotations(
                    query, file_format, order, limit, include_privileged=includes_privileged
                )
                _write_annotations(chunks, path, file_format)
        for export_format, path in path_by_format.items():
            if path:
                chunks = case.export_results(
                    query, order, export_format, limit, includes_privileged
                )
                write_stream(chunks, path, is_text=True)
        first_page = case.search_recordings(query).get_page(1)
        if not includes_privileged:
            case.report_omitted_privileged(first_page.privileged_count)
    else:
        first_page = _print_matches(case, query, order, limit or _DEFAULT_TABLE_LIMIT)
    print_coverage(case, first_page)


def parse_order(order_name: str | None, query: v1.Query) -> v1.Order.ValueType:
    order_name = order_name or ("rank" if query.HasField("clip") else "oldest")
    return v1.Order.Value(f"ORDER_{order_name.upper().replace('-', '_')}")


def _write_annotations(chunks: Iterable[v1.Chunk], path: Path, file_format: str) -> None:
    """Unpack the streamed archive into the directory `path`, or its one member to that file."""
    with open_streamed_archive(chunks) as archive:
        members = archive.infolist()
        prepare_output(path, file_format, len(members))
        for member in members:
            name = PurePath(member.filename)
            output_path = get_output_path(path, name.suffix[1:], name.stem)
            write_stream([v1.Chunk(content=archive.read(member))], output_path, is_text=True)
    print_stderr(f"Wrote {format_count(len(members), f'{file_format} file')}.")


def print_coverage(case: CaseSession, response: v1.SearchRecordingsResponse) -> None:
    """Report what the search could not cover, so that a missing result is not taken as absence."""
    if response.clip_voice_count > 1:
        print_stderr(f"The clip has {response.clip_voice_count} voices. Each was searched for.")
    if count := response.possible_count:
        print_stderr(
            f"Possible matches: {format_count(count, 'more recording')}."
            " --include-possible lists them."
        )
    if count := response.undated_count:
        print_stderr(f"Without a time, so not searched: {format_count(count, 'recording')}.")
    if count := response.untranscribed_count:
        print_stderr(
            f"Without a transcript, so not searched: {format_count(count, 'recording')}."
            f" See 'voxskim transcript request {case.id} --help'."
        )
    case.warn_if_incomplete(response.progress)


def _print_matches(
    case: CaseSession, query: v1.Query, order: v1.Order.ValueType, limit: int
) -> v1.SearchRecordingsResponse:
    """Print the first `limit` matches, and return the first page."""
    pages = case.search_recordings(query, order).iter_pages(page_size=limit)
    first_page = next(pages)
    recordings, hits = list(first_page.recordings), list(first_page.hits)
    while len(recordings) < limit and (page := next(pages, None)):
        recordings += page.recordings[: limit - len(recordings)]
        hits += page.hits
    if recordings:
        print_table([row for recording in recordings for row in _build_match_rows(case, recording)])
    names = {recording.name for recording in recordings}
    if hits := [hit for hit in hits if hit.recording in names]:
        print_stdout("")
        print_table(build_rows(hits, _HIT_COLUMNS, case.time_zone))
        print_stderr("The words are machine text unless an analyst has corrected them.")
    total = format_count(first_page.total_size, "recording")
    if len(recordings) < first_page.total_size:
        print_stderr(
            f"The first {len(recordings):,} of {total}. Narrow the search, or give --limit."
        )
    elif recordings:
        print_stderr(f"{total}. A proposed label is a lead to check, not proof.")
    else:
        print_stderr("No match.")
    return first_page


def _build_match_rows(case: CaseSession, recording: v1.Recording) -> Iterator[dict[str, Any]]:
    """Yield one row for each voice. Only the first row fills the columns of `recording`."""
    [recording_cells] = build_rows([recording], RECORDING_COLUMNS, case.time_zone)
    recording_cells["privileged"] = recording.privileged
    columns: Columns[v1.Voice] = {
        **VOICE_COLUMNS,
        "in_model": lambda voice: voice.in_model,
        "possibly": lambda voice: [
            f"{match.party.display_name}? ({match.llr:.1f})"
            for match in voice.possible_matches
            if not match.in_model
        ],
        "clip_llr": lambda voice: get_optional_field(voice, "clip_llr"),
        "turns": _format_first_turns,
    }
    voice_rows = build_rows(recording.voices, columns, case.time_zone)
    if not voice_rows:
        is_labelled = recording.state == recording.STATE_LABELLED
        label = "no-speech" if is_labelled else format_enum_field(recording, "state")
        voice_rows = [dict.fromkeys(columns) | {"label": label}]
    for voice_cells in voice_rows:
        yield recording_cells | voice_cells
        recording_cells = dict.fromkeys(recording_cells)


def _format_first_turns(voice: v1.Voice) -> str:
    omitted_count = len(voice.turns) - _MAX_TABLE_TURNS
    text = " ".join(map(moments.format_time_range, voice.turns[:_MAX_TABLE_TURNS]))
    return f"{text} +{omitted_count}" if omitted_count > 0 else text
