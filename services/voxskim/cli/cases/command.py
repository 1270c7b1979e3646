"""Registration of case commands, and the parameters that they share."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from voxskim.audio.discovery import normalize_filename
from voxskim.cli.cases import PurposeOption, ServerOption
from voxskim.cli.cases.session import CaseSession, open_session
from voxskim.cli.options import JobsOption, QuietFlag
from voxskim.errors import UsageError
from voxskim.formats.exports import escape_control_characters

type CommandFunction = Callable[..., None]

CaseIdArgument = Annotated[str, typer.Argument(metavar="CASE")]
SpeakerNameArgument = Annotated[
    str, typer.Argument(metavar="NAME", description="An enrolled speaker.")
]
RecordingArgument = Annotated[
    str, typer.Argument(metavar="RECORDING", description="Recording number or file name.")
]
OutputFileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", description="Output file, or - for standard output.")
]
SpeakerRoleOption = Annotated[
    Literal["suspect", "witness", "victim", "other"] | None,
    typer.Option("--role", description="The speaker's role in the investigation."),
]
ChannelOption = Annotated[
    int | None, typer.Option("--channel", metavar="N", ge=0, description="Channel index, from 0.")
]
FromDateOption = Annotated[
    str | None, typer.Option("--from", metavar="DATE", description="First date or time to include.")
]
ToDateOption = Annotated[
    str | None, typer.Option("--to", metavar="DATE", description="Last date or time to include.")
]
LimitOption = Annotated[
    int | None,
    typer.Option("--limit", metavar="N", ge=1, le=10**9, description="Return at most N results."),
]
TagsOption = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", description="A tag. Repeatable.")
]
ListenedFlag = Annotated[
    bool | None, typer.Option("--listened/--not-listened", description="The 'listened' mark.")
]
RelevantFlag = Annotated[
    bool | None, typer.Option("--relevant/--not-relevant", description="The 'relevant' mark.")
]
CsvOption = Annotated[
    Path | None,
    typer.Option("--csv", metavar="FILE", description="Write CSV; - is standard output."),
]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", description="Do not ask for confirmation.")]
IncludePrivilegedFlag = Annotated[
    bool,
    typer.Option(
        "--include-privileged", description="Also export privileged calls (supervisors only)."
    ),
]
UnredactedFlag = Annotated[
    bool, typer.Option("--unredacted", description="Allow a call that has redactions, in full.")
]
_NoWaitFlag = Annotated[
    bool, typer.Option("--no-wait", description="Return without waiting for the jobs.")
]


def create_command_group(
    parent: typer.Typer | None = None, name: str = "", help_text: str = ""
) -> typer.Typer:
    """Return a module's root group, or the subgroup `name` of `parent`."""
    app = typer.Typer(
        description=help_text, no_args_is_help=True, rich_markup_mode=None, add_completion=False
    )
    if parent:
        parent.add_typer(app, name=name)
    return app


def register_command[Function: CommandFunction](
    app: typer.Typer,
    name: str,
    *,
    starts_jobs: bool = False,
    is_export: bool = False,
    is_erasure: bool = False,
) -> Callable[[Function], Function]:
    """Register a function whose first parameter is a `Session` or a `CaseSession`.

    A `CaseSession` adds the argument CASE. Every command gets --server and --purpose, and
    `starts_jobs` adds --jobs, --no-wait and --quiet. `is_export` adds --include-privileged, without
    which --json and --csv omit privileged calls and everything derived from them. `is_erasure`
    frees the reserved disk space first, so that the command works on a full disk.
    """

    def register(function: Function) -> Function:
        session_parameter, *command_parameters = inspect.signature(function).parameters.values()
        opens_case = session_parameter.annotation is CaseSession

        def run_command(context: typer.Context, **arguments: Any) -> None:
            root_options = context.find_root().params  # they may also precede the command
            server = arguments.pop("server") or root_options.get("server")
            purpose = normalize_filename(
                arguments.pop("purpose")
                or root_options.get("purpose")
                or os.getenv("VOXSKIM_PURPOSE", "")
            )
            core_count = arguments.pop("core_count", None)
            waits_for_jobs = starts_jobs and not arguments.pop("no_wait")
            is_quiet = starts_jobs and arguments.pop("quiet")
            omits_privileged = (
                is_export
                and not arguments.pop("include_privileged")
                and (arguments.get("as_json") or arguments.get("csv_path"))
            )
            arguments = {key: _normalize_text(value) for key, value in arguments.items()}
            with open_session(server, purpose, waits_for_jobs, core_count, is_erasure) as session:
                session = replace(session, is_quiet=is_quiet)
                target = session.open_case(arguments.pop("case_id")) if opens_case else session
                if omits_privileged and isinstance(target, CaseSession):
                    target = target.omit_privileged()
                function(target, **arguments)

        parameters = [_build_parameter("context", typer.Context)]
        if opens_case:
            parameters.append(_build_parameter("case_id", CaseIdArgument))
        parameters += [
            parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in command_parameters
        ]
        if is_export:
            parameters.append(_build_parameter("include_privileged", IncludePrivilegedFlag, False))
        if starts_jobs:
            parameters.append(_build_parameter("core_count", JobsOption, None))
            parameters.append(_build_parameter("no_wait", _NoWaitFlag, False))
            parameters.append(_build_parameter("quiet", QuietFlag, False))
        parameters.append(_build_parameter("server", ServerOption, None))
        parameters.append(_build_parameter("purpose", PurposeOption, None))
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        app.command(name, description=inspect.getdoc(function))(run_command)
        return function

    return register


def require_confirmation(consequence: str, is_confirmed: bool) -> None:
    """Unless `is_confirmed`, prompt before an irreversible action and abort if declined."""
    if is_confirmed:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"{consequence} Add --yes to confirm.")
    typer.confirm(escape_control_characters(f"{consequence} Continue?"), abort=True, err=True)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def _build_parameter(
    name: str, annotation: object, default: object = inspect.Parameter.empty
) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)


def _normalize_text(value: object) -> object:
    """Normalize strings like file names, so that a typed name equals its directory's name."""
    if isinstance(value, list):
        return list(map(_normalize_text, value))
    return normalize_filename(value) if type(value) is str else value
