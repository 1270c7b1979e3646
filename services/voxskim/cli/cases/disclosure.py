"""`voxskim export` and `redaction`."""

import csv
import hashlib
import io
from pathlib import Path
from typing import Annotated
from zipfile import ZipFile

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    CsvOption,
    IncludePrivilegedFlag,
    LimitOption,
    RecordingArgument,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import Columns, format_count, print_list, print_stdout, write_stream
from voxskim.cli.cases.query_options import with_query_options
from voxskim.cli.cases.search import OrderOption, RecordingsOption, parse_order, print_coverage
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import STDOUT_PATH, check_writable, print_stderr
from voxskim.client.moments import parse_time_range
from voxskim.errors import UsageError
from voxskim.formats.messages import parse_resource_id

app = create_command_group()
redaction_app = create_command_group(app, "redaction", "Mark time ranges that exports omit.")

_REDACTION_COLUMNS: Columns[v1.Redaction] = {
    "redaction": lambda redaction: parse_resource_id(redaction.name),
    "recording": lambda redaction: parse_resource_id(redaction.recording),
    "start": lambda redaction: redaction.turn.start_seconds,
    "end": lambda redaction: redaction.turn.end_seconds,
    "reason": lambda redaction: redaction.reason,
    "author": lambda redaction: redaction.author,
    "made_at": lambda redaction: redaction.create_time,
}


@register_command(app, "export")
@with_query_options
def export_bundle(
    case: CaseSession,
    query: v1.Query,
    bundle_path: Annotated[
        Path, typer.Argument(metavar="BUNDLE.zip", description="Output file, or - for a pipe.")
    ],
    selectors: RecordingsOption = None,
    order_name: OrderOption = None,
    limit: LimitOption = None,
    includes_notes: Annotated[
        bool, typer.Option("--include-notes", description="Also export notes, tags and fields.")
    ] = False,
    includes_privileged: IncludePrivilegedFlag = False,
) -> None:
    """Write the recordings that meet all the given conditions to a bundle for somebody else.

    It has audio, labels, transcripts, checksums, a log of what is withheld, and an index.html that
    works offline. Ranges marked with 'voxskim redaction add' are silenced. To move a whole case,
    use 'voxskim case export'.
    """
    check_writable([bundle_path])
    query.recordings.extend(map(case.resolve_recording_name, selectors or ()))
    chunks = case.export_bundle(
        query,
        parse_order(order_name, query),
        limit,
        include_notes=includes_notes,
        include_privileged=includes_privileged,
    )
    write_stream(chunks, bundle_path)
    if bundle_path != STDOUT_PATH and bundle_path.is_file():
        _print_bundle_summary(bundle_path)
    first_page = case.search_recordings(query).get_page(1)
    if not includes_privileged:
        case.report_omitted_privileged(first_page.privileged_count)
    elif count := first_page.privileged_count:
        print_stderr(f"warning: {format_count(count, 'privileged recording')} matched.")
    print_coverage(case, first_page)


def _print_bundle_summary(path: Path) -> None:
    with ZipFile(path) as archive:
        names = archive.namelist()
        digest = hashlib.sha256(archive.read("SHA256SUMS")).hexdigest()
        entries = csv.DictReader(io.StringIO(archive.read("withheld.csv").decode()))
    recording_count = sum(name.endswith("/recording.html") for name in names)
    redacted_count = sum(name.count("/") == 2 and name.endswith("/redacted.wav") for name in names)
    withheld_count = sum(entry["withheld"] == "recording" for entry in entries)
    print_stdout(
        f"Wrote {format_count(recording_count, 'recording')} to {path}, {redacted_count:,} of them"
        f" redacted. Withheld and logged: {withheld_count:,}."
    )
    print_stdout(f"SHA-256 of its SHA256SUMS: {digest}")


@register_command(redaction_app, "add")
def add_redaction(
    case: CaseSession,
    selector: RecordingArgument,
    time_range: Annotated[
        str, typer.Argument(metavar="FROM-TO", description="A time range, such as 1:05-1:20.")
    ],
    reason: Annotated[
        str,
        typer.Option("--reason", metavar="TEXT", description="Why. A bundle's recipient reads it."),
    ],
) -> None:
    """Mark a range that bundles and annotation files omit. The case keeps its audio and words."""
    turn = parse_time_range(time_range)
    response = case.create_redaction(
        case.resolve_recording_name(selector), turn.start_seconds, turn.end_seconds, reason
    )
    case.report_change(
        response.change, f"Added redaction {parse_resource_id(response.redaction.name)}."
    )


@register_command(redaction_app, "list", is_export=True)
def list_redactions(
    case: CaseSession,
    selector: Annotated[
        str | None, typer.Argument(metavar="RECORDING", description="Only those of this call.")
    ] = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List the marked ranges, with their start and end in seconds."""
    redactions = case.list_redactions(case.resolve_recording_name(selector) if selector else "")
    print_list(redactions, _REDACTION_COLUMNS, case.time_zone, as_json, csv_path)


@register_command(redaction_app, "remove")
def remove_redaction(
    case: CaseSession,
    redaction_id: Annotated[
        int, typer.Argument(metavar="REDACTION", description="A number from 'redaction list'.")
    ],
) -> None:
    """Remove a redaction that you marked. A supervisor can remove any."""
    names_by_id = {parse_resource_id(item.name): item.name for item in case.list_redactions()}
    if redaction_id not in names_by_id:
        raise UsageError(
            f"The case has no redaction {redaction_id}. See 'voxskim redaction list {case.id}'."
        )
    response = case.delete_redaction(names_by_id[redaction_id])
    case.report_change(response.change, f"Removed redaction {redaction_id}.")
