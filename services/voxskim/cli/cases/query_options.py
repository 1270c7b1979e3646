"""The options of `voxskim search`, for every command that selects recordings."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    FromDateOption,
    ListenedFlag,
    RelevantFlag,
    TagsOption,
    ToDateOption,
    translate_read_errors,
)
from voxskim.cli.cases.session import CaseSession
from voxskim.client import moments, read_clip
from voxskim.client.case.search import parse_field_filter

RecordingStateChoice = StrEnum("RecordingStateChoice", "pending labelled held failed duplicate")
StatesOption = Annotated[
    list[RecordingStateChoice] | None,
    typer.Option(
        "--state",
        metavar="STATE",
        description=f"One of {', '.join(RecordingStateChoice)}. Repeatable.",
    ),
]


def encode_recording_states(
    states: list[RecordingStateChoice] | None,
) -> list[v1.Recording.State.ValueType]:
    return [v1.Recording.State.Value(f"STATE_{state.upper()}") for state in states or ()]


def _build_party_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="NAME", description=f"{help_text} Repeatable.")


def with_query_options(function: Callable[..., None]) -> Callable[..., None]:
    """Replace the second parameter of `function(case, query, ...)` with the search options."""
    case_parameter, _, *command_parameters = inspect.signature(function).parameters.values()
    _, *query_parameters = inspect.signature(_build_query).parameters.values()

    @wraps(function)
    def run_command(case: CaseSession, **arguments: Any) -> None:
        options = {p.name: arguments.pop(p.name, p.default) for p in query_parameters}
        function(case, _build_query(case, **options), **arguments)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*query_parameters, *command_parameters)
    ]
    run_command.__signature__ = inspect.Signature([case_parameter, *parameters])  # type: ignore[attr-defined]
    return run_command


def _build_query(
    case: CaseSession,
    all_of: Annotated[
        list[str] | None, _build_party_option("--with", "All of these people speak.")
    ] = None,
    any_of: Annotated[
        list[str] | None, _build_party_option("--any", "At least one of these people speaks.")
    ] = None,
    none_of: Annotated[
        list[str] | None, _build_party_option("--without", "None of these people speaks.")
    ] = None,
    has_unknown: Annotated[
        bool, typer.Option("--has-unknown", description="An unknown who is not ignored speaks.")
    ] = False,
    clip_path: Annotated[
        Path | None,
        typer.Option("--clip", metavar="FILE", description="The person in this clip speaks."),
    ] = None,
    includes_possible: Annotated[
        bool,
        typer.Option(
            "--include-possible", description="Also count possible matches of these speakers."
        ),
    ] = False,
    says: Annotated[
        str,
        typer.Option(
            "--says",
            metavar="TEXT",
            description='All these words are said: "a phrase", prefix*, a OR b.',
        ),
    ] = "",
    said_by: Annotated[
        str, typer.Option("--said-by", metavar="NAME", description="Who says the words of --says.")
    ] = "",
    from_date: FromDateOption = None,
    to_date: ToDateOption = None,
    time_of_day: Annotated[
        str | None,
        typer.Option(
            "--time-of-day", metavar="RANGE", description="Start time, such as 22:00-06:00."
        ),
    ] = None,
    added_since: Annotated[
        str | None,
        typer.Option(
            "--added-since", metavar="DATE", description="Added to the case on or after DATE."
        ),
    ] = None,
    direction: Annotated[
        Literal["inbound", "outbound", "internal"] | None,
        typer.Option("--direction", description="The call's direction."),
    ] = None,
    min_length_seconds: Annotated[
        float | None,
        typer.Option("--min-length", metavar="SECONDS", ge=0, description="At least this long."),
    ] = None,
    max_length_seconds: Annotated[
        float | None,
        typer.Option("--max-length", metavar="SECONDS", ge=0, description="At most this long."),
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="NAME=VALUE", description="A call log's field. Repeatable."
        ),
    ] = None,
    phone_number: Annotated[
        str, typer.Option("--phone", metavar="NUMBER", description="The caller or the callee.")
    ] = "",
    min_llr: Annotated[
        float | None,
        typer.Option("--min-llr", metavar="LLR", description="Ignore proposals with a lower LLR."),
    ] = None,
    min_turn_seconds: Annotated[
        float,
        typer.Option(
            "--min-turn",
            metavar="SECONDS",
            ge=0,
            description="Ignore voices whose longest turn is shorter.",
        ),
    ] = 0,
    review_state: Annotated[
        Literal["proposed", "confirmed"] | None,
        typer.Option("--review", description="Count only labels in this state."),
    ] = None,
    states: StatesOption = None,
    tags: TagsOption = None,
    text: Annotated[
        str,
        typer.Option(
            "--text",
            metavar="WORDS",
            description="Words in one note or the file name.",
        ),
    ] = "",
    listened: ListenedFlag = None,
    relevant: RelevantFlag = None,
) -> v1.Query:
    zone = case.time_zone
    query = v1.Query(
        all_of=map(case.resolve_party_name, all_of or ()),
        any_of=map(case.resolve_party_name, any_of or ()),
        none_of=map(case.resolve_party_name, none_of or ()),
        has_unknown=has_unknown,
        period=moments.period(from_date, to_date, zone),
        phone_number=phone_number,
        min_llr=min_llr,
        min_turn_seconds=min_turn_seconds,
        review=v1.Query.Review.Value(f"REVIEW_{(review_state or 'unspecified').upper()}"),
        states=encode_recording_states(states),
        tags=tags,
        text=text,
        listened=listened,
        relevant=relevant,
        says=says,
        said_by=said_by and case.resolve_party_name(said_by),
        include_possible=includes_possible,
        added_since_time=moments.parse_start_time(added_since, zone) if added_since else None,
        direction=v1.RecordingMetadata.Direction.Value(
            f"DIRECTION_{(direction or 'unspecified').upper()}"
        ),
        min_duration_seconds=min_length_seconds,
        max_duration_seconds=max_length_seconds,
        time_of_day=moments.parse_time_of_day(time_of_day) if time_of_day else None,
        fields=map(parse_field_filter, fields or ()),
    )
    if clip_path:
        with translate_read_errors(clip_path):
            query.clip.CopyFrom(read_clip(clip_path))
    return query
