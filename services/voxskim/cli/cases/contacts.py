"""`voxskim contacts` and `numbers`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    CsvOption,
    FromDateOption,
    IncludePrivilegedFlag,
    ToDateOption,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import Columns, print_list, write_stream
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import STDOUT_PATH, check_writable, print_stderr
from voxskim.client import moments

app = create_command_group()

_PARTY_ARGUMENT = typer.Argument(metavar="NAME", description="A speaker or unknown-N.")
_MAX_PAIR_COUNT = 1000

_EDGE_COLUMNS: Columns[v1.ContactGraph.Edge] = {
    "who": lambda edge: edge.first,
    "talks_with": lambda edge: edge.second,
    "recordings": lambda edge: edge.recording_count,
}
_PHONE_NUMBER_COLUMNS: Columns[v1.ListPhoneNumbersResponse.Use] = {
    "number": lambda usage: usage.phone_number,
    "recordings": lambda usage: usage.recording_count,
    "as_caller": lambda usage: usage.caller_count,
    "other_numbers": lambda usage: usage.peer_count,
    "first_call": lambda usage: usage.first_time,
    "last_call": lambda usage: usage.last_time,
}


@register_command(app, "contacts")
def list_contacts(
    case: CaseSession,
    party: Annotated[str | None, _PARTY_ARGUMENT] = None,
    from_date: FromDateOption = None,
    to_date: ToDateOption = None,
    limit: Annotated[
        int,
        typer.Option(
            "--limit", metavar="N", ge=1, le=_MAX_PAIR_COUNT, description="Return at most N pairs."
        ),
    ] = _MAX_PAIR_COUNT,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
    graphml_path: Annotated[
        Path | None,
        typer.Option(
            "--graphml",
            metavar="FILE",
            description="Write every pair as GraphML, with its dates and recordings.",
        ),
    ] = None,
    includes_privileged: IncludePrivilegedFlag = False,
) -> None:
    """Show who talks with whom, or with NAME. Proposed labels are included."""
    check_writable([csv_path, graphml_path, STDOUT_PATH if as_json else None])
    if (as_json or csv_path or graphml_path) and not includes_privileged:
        case = case.omit_privileged()
    party_name = case.resolve_party_name(party) if party else ""
    period = moments.period(from_date, to_date, case.time_zone)
    if graphml_path:
        chunks = case.export_contacts(party_name, period, include_privileged=includes_privileged)
        write_stream(chunks, graphml_path, is_text=True)
        if not (as_json or csv_path):
            return
    edges = case.get_contact_edges(limit, party_name, period)
    print_list(edges, _EDGE_COLUMNS, case.time_zone, as_json, csv_path)
    if len(edges) == limit:
        print_stderr(f"These are the {limit:,} pairs with the most calls. There may be more.")


@register_command(app, "numbers", is_export=True)
def list_phone_numbers(
    case: CaseSession,
    party: Annotated[str, _PARTY_ARGUMENT],
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """Show the numbers at either end of the calls in which NAME speaks.

    Metadata does not say which end a voice is on. A person's own number tends to be on most of
    their calls, and paired with many other numbers.
    """
    usages = case.list_phone_numbers(case.resolve_party_name(party))
    empty_message = f"No call with {party} has a number."
    print_list(usages, _PHONE_NUMBER_COLUMNS, case.time_zone, as_json, csv_path, empty_message)
