"""`voxskim case export` and `import`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.access import GrantsOption, build_initial_grants, warn_if_no_grants
from voxskim.cli.cases.case.columns import CASE_SETTINGS_COLUMNS
from voxskim.cli.cases.command import (
    CaseIdArgument,
    OutputFileArgument,
    create_command_group,
    register_command,
    translate_read_errors,
)
from voxskim.cli.cases.listing import print_record, write_stream
from voxskim.cli.cases.session import CaseSession, Session
from voxskim.cli.output import print_stderr

app = create_command_group()


@register_command(app, "export")
def export_case(case: CaseSession, output_path: OutputFileArgument) -> None:
    """Write a whole case to one unencrypted ZIP archive."""
    write_stream(case.export_case(), output_path)
    print_stderr(f"Exported {case.id}. The archive holds all its audio and names, unencrypted.")


@register_command(app, "import", starts_jobs=True)
def import_case(
    session: Session,
    case_id: CaseIdArgument,
    archive_path: Annotated[
        Path, typer.Argument(metavar="FILE", description="An archive from 'voxskim case export'.")
    ],
    grant_specs: GrantsOption = None,
    erasure_override: Annotated[
        str,
        typer.Option(
            "--override-erasure",
            metavar="REASON",
            description="Import even what was erased here. The audit trail records the reason.",
        ),
    ] = "",
) -> None:
    """Create a case from an archive, with its marks and audit trail."""
    case = CaseSession(session, case_id)
    grants = build_initial_grants(session, grant_specs)
    with translate_read_errors(archive_path):
        settings = case.import_case(archive_path, grants, erasure_override)
    print_record(settings, CASE_SETTINGS_COLUMNS, case.time_zone)
    warn_if_no_grants(grants, case_id)
    if settings.state == v1.Case.STATE_OPEN:
        case.wait_for_jobs()
