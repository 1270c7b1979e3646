"""`voxskim alerts`."""

from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import CsvOption, create_command_group, register_command
from voxskim.cli.cases.listing import Columns, build_rows, print_json, print_list, print_stdout
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.client.moments import format_time_range
from voxskim.errors import UsageError
from voxskim.formats.messages import parse_resource_id

app = create_command_group()

_ALERT_COLUMNS: Columns[v1.Alert] = {
    "alert": lambda alert: alert.sequence,
    "raised_at": lambda alert: alert.create_time,
    "unknown": lambda alert: alert.unknown,
    "speaker": lambda alert: alert.speaker,
    "file": lambda alert: alert.file,
    "recording": lambda alert: parse_resource_id(alert.excerpt.recording),
    "excerpt": lambda alert: format_time_range(alert.excerpt.turn),
}
_UNKNOWN_LINE_FORMAT = "{alert}: {unknown} is new in {file} (recording {recording}), {excerpt}"
_SPEAKER_LINE_FORMAT = "{alert}: {speaker} is labelled in {file} (recording {recording}), {excerpt}"


@register_command(app, "alerts", is_export=True)
def list_alerts(
    case: CaseSession,
    after_sequence: Annotated[
        int,
        typer.Option(
            "--after", metavar="N", ge=0, le=10**18, description="Only alerts after alert N."
        ),
    ] = 0,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", description="Keep printing new alerts, one per line.")
    ] = False,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List the first appearances of unknown voices, and the new calls of chosen speakers.

    Choose a speaker with 'voxskim speaker update CASE NAME --alert'.
    """
    if not follow:
        print_list(
            case.list_alerts(after_sequence), _ALERT_COLUMNS, case.time_zone, as_json, csv_path
        )
        return
    if csv_path:
        raise UsageError("--follow cannot write CSV. Use --json, which prints one object per line.")
    for alert in case.watch_alerts(after_sequence):
        [row] = build_rows([alert], _ALERT_COLUMNS, case.time_zone)
        if as_json:
            print_json(row, indent=None)
        else:
            line_format = _SPEAKER_LINE_FORMAT if row["speaker"] else _UNKNOWN_LINE_FORMAT
            print_stdout(line_format.format(**row))
