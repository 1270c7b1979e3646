"""`voxskim unknowns` and `unknown`."""

import shlex
from typing import Annotated, Literal

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    CsvOption,
    LimitOption,
    SpeakerRoleOption,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import (
    Columns,
    build_rows,
    format_count,
    print_list,
    print_record,
    print_stdout,
)
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.cases.speakers import parse_speaker_role, report_merge, warn_about_similar_speakers
from voxskim.cli.options import JsonFlag
from voxskim.client.case.names import format_party_key
from voxskim.client.errors import ExistsError
from voxskim.client.moments import format_time_range
from voxskim.errors import UsageError
from voxskim.formats.messages import parse_resource_id

app = create_command_group()
unknown_app = create_command_group(app, "unknown", "Promote, ignore, merge or split an unknown.")

_UnknownArgument = Annotated[
    str, typer.Argument(metavar="UNKNOWN", description="An unknown, such as unknown-3.")
]
_UnknownsArgument = Annotated[list[str] | None, typer.Argument(metavar="UNKNOWNS")]
_MaxCallsOption = Annotated[
    int | None,
    typer.Option(
        "--max-calls",
        metavar="N",
        ge=1,
        le=10**9,
        description="Select every unknown with at most N calls.",
    ),
]

_UNKNOWN_COLUMNS: Columns[v1.Unknown] = {
    "unknown": lambda unknown: unknown.display_name,
    "recordings": lambda unknown: unknown.recording_count,
    "speech_seconds": lambda unknown: unknown.speech_seconds,
    "first_call": lambda unknown: unknown.first_time,
    "last_call": lambda unknown: unknown.last_time,
    "best_voices": lambda unknown: [
        parse_resource_id(excerpt.voice) for excerpt in unknown.excerpts
    ],
    "ignored": lambda unknown: unknown.ignored,
}
_EXCERPT_COLUMNS: Columns[v1.Excerpt] = {
    "recording": lambda excerpt: parse_resource_id(excerpt.recording),
    "voice": lambda excerpt: parse_resource_id(excerpt.voice),
    "excerpt": lambda excerpt: format_time_range(excerpt.turn),
}
_SUGGESTION_COLUMNS: Columns[v1.SuggestMergesResponse.Suggestion] = {
    "unknown": lambda suggestion: suggestion.first,
    "other": lambda suggestion: suggestion.second,
    "llr": lambda suggestion: suggestion.llr,
}


@register_command(app, "unknowns", is_export=True)
def list_unknowns(
    case: CaseSession,
    order_name: Annotated[
        Literal["calls", "speech", "newest"], typer.Option("--order", description="Sort order.")
    ] = "calls",
    ignored: Annotated[
        bool, typer.Option("--ignored", description="List the ignored unknowns.")
    ] = False,
    limit: LimitOption = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List the voices that are not enrolled, by default those with the most calls first."""
    order = v1.ListUnknownsRequest.Order.Value(f"ORDER_{order_name.upper()}")
    unknowns = case.list_unknowns(order, ignored=ignored).iter_items(limit)
    print_list(unknowns, _UNKNOWN_COLUMNS, case.time_zone, as_json, csv_path)
    case.warn_if_incomplete()


@register_command(unknown_app, "show", is_export=True)
def show_unknown(
    case: CaseSession, unknown_key: _UnknownArgument, as_json: JsonFlag = False
) -> None:
    """Show an unknown and its best excerpts, which 'voxskim listen' saves."""
    unknown = case.get_unknown(case.resolve_unknown_name(unknown_key))
    excerpt_rows = build_rows(unknown.excerpts, _EXCERPT_COLUMNS, case.time_zone)
    print_record(unknown, _UNKNOWN_COLUMNS, case.time_zone, as_json, excerpts=excerpt_rows)


@register_command(unknown_app, "promote", starts_jobs=True)
def promote_unknown(
    case: CaseSession,
    unknown_key: _UnknownArgument,
    display_name: Annotated[
        str, typer.Argument(metavar="NAME", description="Name of the new speaker.")
    ],
    role: SpeakerRoleOption = None,
    voice_ids: Annotated[
        list[int] | None,
        typer.Option("--voice", metavar="N", description="A voice to confirm and use. Repeatable."),
    ] = None,
) -> None:
    """Turn an unknown into a speaker.

    The voices of --voice, by default those that 'voxskim listen' saves, are confirmed and form the
    model. The unknown's other voices are scored against it.
    """
    unknown_name = case.resolve_unknown_name(unknown_key)
    voice_names = [case.build_resource_name("voices", voice_id) for voice_id in voice_ids or ()]
    try:
        change = case.promote_unknown(
            unknown_name, display_name, parse_speaker_role(role), voice_names
        )
    except ExistsError as error:
        voice_names = voice_names or [
            excerpt.voice for excerpt in case.get_unknown(unknown_name).excerpts
        ]
        voice_options = " ".join(f"--voice {parse_resource_id(name)}" for name in voice_names)
        command = f"voxskim enroll {case.id} {shlex.quote(display_name)} {voice_options}"
        raise UsageError(f"{error} If {unknown_key} is that speaker: {command}") from None
    case.report_change(change, f"Promoted {unknown_key} to {display_name}.")
    warn_about_similar_speakers(case.resolve_speaker(display_name))


@register_command(unknown_app, "ignore")
def ignore_unknowns(
    case: CaseSession,
    unknown_keys: _UnknownsArgument = None,
    max_call_count: _MaxCallsOption = None,
) -> None:
    """Hide unknowns from the list and the alerts. They stay labelled and searchable."""
    _set_ignored(case, unknown_keys, max_call_count, ignored=True)


@register_command(unknown_app, "restore")
def restore_unknowns(
    case: CaseSession,
    unknown_keys: _UnknownsArgument = None,
    max_call_count: _MaxCallsOption = None,
) -> None:
    """Stop ignoring unknowns."""
    _set_ignored(case, unknown_keys, max_call_count, ignored=False)


@register_command(unknown_app, "suggest", is_export=True)
def suggest_merges(
    case: CaseSession,
    unknown_key: Annotated[str | None, typer.Argument(metavar="UNKNOWN")] = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List pairs of unknowns that may be one person."""
    suggestions = case.suggest_merges(case.resolve_unknown_name(unknown_key) if unknown_key else "")
    empty_message = "No two unknowns sound alike."
    print_list(suggestions, _SUGGESTION_COLUMNS, case.time_zone, as_json, csv_path, empty_message)


@register_command(unknown_app, "merge")
def merge_unknowns(
    case: CaseSession,
    target_key: Annotated[
        str, typer.Argument(metavar="UNKNOWN", description="The unknown to keep.")
    ],
    source_key: Annotated[
        str, typer.Argument(metavar="OTHER", description="The unknown to merge into UNKNOWN.")
    ],
) -> None:
    """Merge two unknowns that are the same person."""
    change = case.merge_unknowns(
        case.resolve_unknown_name(target_key), case.resolve_unknown_name(source_key)
    )
    report_merge(case, change)


@register_command(unknown_app, "split")
def split_unknown(
    case: CaseSession,
    unknown_key: _UnknownArgument,
    voice_ids: Annotated[
        list[int], typer.Argument(metavar="VOICES", description="The voices of another person.")
    ],
) -> None:
    """Move voices out of an unknown into a new one."""
    voice_names = [case.build_resource_name("voices", voice_id) for voice_id in voice_ids]
    change = case.split_unknown(case.resolve_unknown_name(unknown_key), voice_names)
    case.report_change(change, f"Split {format_party_key(change.result)} off {unknown_key}.")


def _set_ignored(
    case: CaseSession, unknown_keys: list[str] | None, max_call_count: int | None, ignored: bool
) -> None:
    if bool(unknown_keys) == bool(max_call_count):
        raise UsageError("Give either UNKNOWNS or --max-calls.")
    unknown_names = [case.resolve_unknown_name(key) for key in unknown_keys or ()]
    changes = case.ignore_unknowns(
        unknown_names, max_recording_count=max_call_count or 0, restore=not ignored
    )
    for change in changes:
        unknown_count = format_count(change.unknown_count, "unknown")
        case.report_change(change, f"{'Ignored' if ignored else 'Restored'} {unknown_count}.")
    ignored_count = case.list_unknowns(ignored=True).get_page(page_size=1).total_size
    print_stdout(f"Unknowns that are now ignored: {ignored_count:,}.")
