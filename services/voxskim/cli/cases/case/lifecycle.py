"""`voxskim case create`, `list`, `show`, `update`, `extend`, `close` and `erase`."""

import time
import warnings
from datetime import UTC
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli import options
from voxskim.cli.cases.access import GrantsOption, build_initial_grants, warn_if_no_grants
from voxskim.cli.cases.case.columns import CASE_SETTINGS_COLUMNS, CASE_SUMMARY_COLUMNS
from voxskim.cli.cases.command import (
    CaseIdArgument,
    CsvOption,
    YesFlag,
    create_command_group,
    register_command,
    require_confirmation,
)
from voxskim.cli.cases.listing import print_list, print_record, print_stdout
from voxskim.cli.cases.session import CaseSession, Session
from voxskim.cli.cases.transcript_progress import finish_case_transcription
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.client import moments
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.errors import UsageError
from voxskim.formats.adaptation import describe_adaptation
from voxskim.formats.timestamps import load_time_zone

app = create_command_group()

_AuthorityOption = Annotated[
    str,
    typer.Option("--authority", metavar="REF", description="Reference of the order or warrant."),
]
_ExpiresOption = Annotated[
    str, typer.Option("--expires", metavar="DATE", description="Last valid day of the authority.")
]
_CoversFromOption = Annotated[
    str | None,
    typer.Option("--covers-from", metavar="DATE", description="Hold calls before this date."),
]
_CoversToOption = Annotated[
    str | None,
    typer.Option("--covers-to", metavar="DATE", description="Hold calls after this date."),
]
_LinesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--line", metavar="NUMBER", description="A covered line; other calls are held. Repeatable."
    ),
]
_TitleOption = Annotated[
    str | None, typer.Option("--title", metavar="TEXT", description="Display name of the case.")
]
_RegionOption = Annotated[
    str | None,
    typer.Option(
        "--region",
        metavar="CC",
        description="Region of numbers without a country code, such as GB.",
    ),
]
_TranscribeFlag = Annotated[
    bool | None,
    typer.Option(
        "--transcribe/--no-transcribe", description="Transcribe every recording of the case."
    ),
]


@register_command(app, "create")
def create_case(
    session: Session,
    case_id: CaseIdArgument,
    authority_reference: _AuthorityOption,
    expiry_date: _ExpiresOption,
    engine: options.EngineOption = DEFAULT_ENGINE,
    method: options.MethodOption = None,
    title: _TitleOption = None,
    time_zone_name: Annotated[
        str | None,
        typer.Option(
            "--timezone",
            metavar="ZONE",
            description="The case's time zone, such as Europe/Rome. Default: this machine's.",
        ),
    ] = None,
    phone_region: _RegionOption = None,
    transcribe: _TranscribeFlag = None,
    covers_from: _CoversFromOption = None,
    covers_to: _CoversToOption = None,
    lines: _LinesOption = None,
    retain_until: Annotated[
        str | None,
        typer.Option(
            "--retain-until", metavar="DATE", description="Erase the case after this day."
        ),
    ] = None,
    grant_specs: GrantsOption = None,
) -> None:
    """Create a case. Its time zone cannot be changed later."""
    is_default_time_zone = time_zone_name is None
    time_zone_name = _get_machine_time_zone_name() if time_zone_name is None else time_zone_name
    time_zone = load_time_zone(time_zone_name)
    settings = v1.Case(
        display_name=title or "",
        authority=v1.Authority(
            reference=authority_reference,
            expire_time=moments.parse_end_time(expiry_date, time_zone),
            period=moments.period(covers_from, covers_to, time_zone),
            lines=lines,
        ),
        time_zone=time_zone_name,
        phone_region=phone_region or "",
        transcribe=bool(transcribe),
        setup=v1.Setup(engine=engine, method=method or ""),
        retain_time=moments.parse_end_time(retain_until, time_zone) if retain_until else None,
    )
    grants = build_initial_grants(session, grant_specs)
    settings = CaseSession(session, case_id).create_case(settings, grants)
    print_record(settings, CASE_SETTINGS_COLUMNS, time_zone)
    if is_default_time_zone:
        print_stderr(
            f"The case's dates are in this machine's time zone, {time_zone_name}."
            " --timezone chooses another at creation."
        )
    warn_if_no_grants(grants, case_id)


def _get_machine_time_zone_name() -> str:
    import tzlocal

    try:
        with warnings.catch_warnings(action="ignore"):
            tzlocal.reload_localzone()
            name = tzlocal.get_localzone_name()
    except LookupError, ValueError:
        name = None
    if name in (None, "Etc/UTC") and not time.timezone and not time.daylight:
        return "UTC"
    if not name:
        raise UsageError("This machine's time zone has no name. Give --timezone.")
    return name


@register_command(app, "list")
def list_cases(
    session: Session,
    show_erased: Annotated[
        bool, typer.Option("--erased", description="Include erased cases.")
    ] = False,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List your cases. An administrator sees all cases."""
    cases = session.client.list_cases(show_erased=show_erased)
    empty_message = "You have no cases. See 'voxskim case create --help'."
    print_list(cases, CASE_SUMMARY_COLUMNS, UTC, as_json, csv_path, empty_message)


@register_command(app, "show")
def show_case(case: CaseSession, as_json: JsonFlag = False) -> None:
    """Show a case's settings and statistics."""
    settings = case.settings
    columns = {
        **CASE_SETTINGS_COLUMNS,
        "scores_outdated": lambda _: settings.scores_outdated,
        "engine_digest": lambda _: settings.setup.engine_digest,
        "fitted_sha256": lambda _: settings.setup.fitted_sha256,
        "uid": lambda _: settings.uid,
        "inbox": lambda _: None if case.session.embedded else settings.inbox_prefix,
    }
    can_supervise = (
        v1.ROLE_SUPERVISOR in settings.caller_roles and settings.state != v1.Case.STATE_ERASED
    )
    if can_supervise or (case.is_readable and settings.state == v1.Case.STATE_OPEN):
        overview = case.get_overview()
        columns |= {
            "recordings": lambda _: overview.recording_count,
            "audio_seconds": lambda _: overview.duration_seconds,
            "pending": lambda _: overview.progress.pending_count,
            "held": lambda _: overview.progress.held_count,
            "failed": lambda _: overview.progress.failed_count,
            "speakers": lambda _: overview.speaker_count,
            "unknowns": lambda _: overview.unknown_count,
            "proposed_labels": lambda _: overview.proposed_count,
            "confirmed_labels": lambda _: overview.confirmed_count,
            "possible_matches": lambda _: overview.possible_count,
            "separation": lambda _: describe_adaptation(overview.adaptation),
        }
    print_record(settings, columns, case.time_zone, as_json)
    if settings.scores_outdated:
        print_stderr(
            "warning: this case is scored with older parameters, under which strangers may get a"
            f" name. A supervisor can correct its scores with 'voxskim case move {case.id}'."
        )


@register_command(app, "update", starts_jobs=True)
def update_case(
    case: CaseSession,
    title: _TitleOption = None,
    retain_until: Annotated[
        str | None,
        typer.Option(
            "--retain-until",
            metavar="DATE",
            description="Erase the case after this day, or 'never'.",
        ),
    ] = None,
    legal_hold: Annotated[
        bool | None,
        typer.Option("--legal-hold/--no-legal-hold", description="Block every erasure."),
    ] = None,
    phone_region: _RegionOption = None,
    transcribe: _TranscribeFlag = None,
) -> None:
    """Change a case's title, retention, legal hold, region or transcription."""
    if {title, retain_until, legal_hold, phone_region, transcribe} == {None}:
        raise UsageError(
            "Give --title, --retain-until, --legal-hold, --no-legal-hold, --region, --transcribe"
            " or --no-transcribe."
        )
    retain_time = None
    if retain_until is not None and retain_until != "never":
        retain_time = moments.parse_end_time(retain_until, case.time_zone)
    settings = case.update_case(
        display_name=title,
        retain_time=retain_time,
        clear_retain_time=retain_until == "never",
        legal_hold=legal_hold,
        phone_region=phone_region,
        transcribe=transcribe,
    )
    print_record(settings, CASE_SETTINGS_COLUMNS, case.time_zone)
    if transcribe:
        finish_case_transcription(case)


@register_command(app, "extend", starts_jobs=True)
def extend_case(
    case: CaseSession,
    authority_reference: _AuthorityOption,
    expiry_date: _ExpiresOption,
    covers_from: _CoversFromOption = None,
    covers_to: _CoversToOption = None,
    lines: _LinesOption = None,
    clear_period: Annotated[
        bool, typer.Option("--any-time", description="Remove the previous period.")
    ] = False,
    clear_lines: Annotated[
        bool, typer.Option("--any-line", description="Remove the previous lines.")
    ] = False,
) -> None:
    """Put a case under a new authority, which also reopens it.

    The period and the lines are kept unless you give new ones. Held recordings that the new
    authority covers are released.
    """
    previous = case.settings.authority
    authority = v1.Authority(
        reference=authority_reference,
        expire_time=moments.parse_end_time(expiry_date, case.time_zone),
        period=previous.period if previous.HasField("period") and not clear_period else None,
        lines=lines or ([] if clear_lines else previous.lines),
    )
    if covers_from:
        authority.period.start_time.CopyFrom(moments.parse_start_time(covers_from, case.time_zone))
    if covers_to:
        authority.period.end_time.CopyFrom(moments.parse_end_time(covers_to, case.time_zone))
    print_record(case.extend_case(authority), CASE_SETTINGS_COLUMNS, case.time_zone)
    case.wait_for_jobs()


@register_command(app, "close")
def close_case(case: CaseSession, is_confirmed: YesFlag = False) -> None:
    """Close a case, so that only supervisors can read it and nothing can be added."""
    require_confirmation(f"Only a new authority can reopen {case.id}.", is_confirmed)
    case.close_case()
    print_stdout(f"Closed {case.id}.")


@register_command(app, "erase", is_erasure=True)
def erase_case(case: CaseSession, is_confirmed: YesFlag = False) -> None:
    """Erase a case with all its audio, voiceprints, names and numbers."""
    if case.settings.state == v1.Case.STATE_ERASED:  # as when a killed command is repeated
        print_stdout(f"It is erased already. Its audit trail remains, without text, as {case.id}.")
        return
    require_confirmation(f"Everything in {case.id} will be erased permanently.", is_confirmed)
    uid = case.erase_case().uid
    print_stdout(f"Erased {case.id}. Its audit trail remains, without text, as {uid}.")
