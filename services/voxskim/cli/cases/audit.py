"""`voxskim audit`."""

from dataclasses import asdict
from datetime import UTC
from pathlib import Path
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    CsvOption,
    FromDateOption,
    LimitOption,
    OutputFileArgument,
    ToDateOption,
    create_command_group,
    register_command,
    translate_read_errors,
)
from voxskim.cli.cases.listing import Columns, print_list, print_record, write_stream
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import check_writable, print_stderr
from voxskim.client import moments

app = create_command_group()
audit_app = create_command_group(
    app,
    "audit",
    "Export and verify the audit trail, also of an erased case."
    " For administrators, a CASE of - is the trail of the calls that reached no case.",
)

_KnownHashOption = Annotated[
    str,
    typer.Option(
        "--known-hash",
        metavar="HASH",
        description="An earlier head hash that the chain must contain.",
    ),
]

_MAX_SUMMARY_RESOURCES = 3


def _summarize_related_resources(entry: v1.AuditEntry) -> list[str]:
    resources = [name for name in entry.related_resources if not name.startswith("voices/")]
    omitted_count = len(resources) - _MAX_SUMMARY_RESOURCES
    suffix = [f"{omitted_count:,} more"] if omitted_count > 0 else []
    return resources[:_MAX_SUMMARY_RESOURCES] + suffix


_SUMMARY_COLUMNS: Columns[v1.AuditEntry] = {
    "sequence": lambda entry: entry.sequence,
    "time": lambda entry: entry.time,
    "principal": lambda entry: entry.principal,
    "action": lambda entry: entry.action,
    "resource": lambda entry: entry.resource,
    "status": lambda entry: entry.status,
    "purpose": lambda entry: entry.purpose,
    "related": _summarize_related_resources,
}
_DETAIL_COLUMNS: Columns[v1.AuditEntry] = {
    **_SUMMARY_COLUMNS,
    "related": lambda entry: list(entry.related_resources),
    "text_withheld": lambda entry: entry.text_withheld,
    "detail": lambda entry: entry.detail,
    "salt": lambda entry: entry.salt,
    "text_digest": lambda entry: entry.text_digest,
    "hash": lambda entry: entry.hash,
}
_VERIFICATION_COLUMNS: Columns[v1.VerifyAuditTrailResponse] = {
    "intact": lambda result: result.intact,
    "problem": lambda result: result.problem,
    "entries": lambda result: result.entry_count,
    "head_hash": lambda result: result.head_hash,
    "case_uid": lambda result: result.head.case_uid,
    "signed": lambda result: bool(result.head.public_key),
    "signed_from_entry": lambda result: result.signing_start_sequence or None,
    "public_key": lambda result: result.head.public_key,
}


@register_command(audit_app, "list")
def list_audit_entries(
    case: CaseSession,
    principal: Annotated[
        str, typer.Option("--by", metavar="WHO", description="Only this principal's entries.")
    ] = "",
    resource: Annotated[
        str,
        typer.Option(
            "--about",
            metavar="NAME",
            description="Only entries that touch this: a speaker's name, a recording's file name or"
            " number, unknown-3, or a resource such as voices/7.",
        ),
    ] = "",
    actions: Annotated[
        list[str] | None,
        typer.Option("--action", metavar="NAME", description="Such as ReviewLabels. Repeatable."),
    ] = None,
    changes_only: Annotated[
        bool,
        typer.Option("--changes", "--changes-only", description="Leave out reads and refusals."),
    ] = False,
    from_date: FromDateOption = None,
    to_date: ToDateOption = None,
    refused_only: Annotated[
        bool, typer.Option("--refused", description="Only refused requests.")
    ] = False,
    newest_first: Annotated[bool, typer.Option("--newest", description="Newest first.")] = False,
    limit: LimitOption = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List the audit entries. JSON and CSV also include each request and the hashes."""
    entries = case.list_audit_entries(
        principal=principal,
        resource=resource,
        period=moments.period(from_date, to_date, case.time_zone),
        actions=actions or (),
        changes_only=changes_only,
        refused=refused_only,
        newest_first=newest_first,
    )
    columns = _DETAIL_COLUMNS if as_json or csv_path else _SUMMARY_COLUMNS
    print_list(entries.iter_items(limit), columns, case.time_zone, as_json, csv_path)


@register_command(audit_app, "verify")
def verify_audit_trail(
    case: CaseSession, known_hash: _KnownHashOption = "", as_json: JsonFlag = False
) -> None:
    """Check the trail's hash chain and its signature. The exit status is 1 if either is broken.

    Store the head hash elsewhere: passed later as --known-hash, it also detects a trail that was
    rolled back. Give the public key to whoever verifies an export.
    """
    _report_verification(case.verify_audit_trail(known_hash), as_json)


@register_command(audit_app, "export")
def export_audit_trail(case: CaseSession, output_path: OutputFileArgument) -> None:
    """Write the whole trail with its signed head, for 'voxskim audit verify-export'."""
    check_writable([output_path])
    result = case.verify_audit_trail()
    write_stream(case.export_audit_trail(result.head), output_path, is_text=True)
    if not result.intact:
        print_stderr(f"warning: the exported trail does not verify. {result.problem}")
        raise typer.Exit(1)
    if public_key := result.head.public_key:
        print_stderr(f"Exported {result.entry_count:,} entries. The public key is {public_key}")
    else:
        print_stderr("warning: the trail is not signed, because VOXSKIM_AUDIT_KEYS is not set.")


@audit_app.command("verify-export")
def verify_exported_trail(
    export_path: Annotated[
        Path, typer.Argument(metavar="FILE", description="A file from 'voxskim audit export'.")
    ],
    public_key: Annotated[
        str,
        typer.Option(
            "--public-key",
            metavar="KEY",
            description="From 'voxskim audit verify', not from the file.",
        ),
    ],
    known_hash: _KnownHashOption = "",
    as_json: JsonFlag = False,
) -> None:
    """Check an exported trail, without access to its case. The exit status is 1 if it fails."""
    from voxskim.formats.audit_trail import verify_export

    with translate_read_errors(export_path), export_path.open("rb") as file:
        head, result = verify_export(file, public_key, known_hash)
    response = v1.VerifyAuditTrailResponse(
        intact=not result.problem,
        head=v1.AuditTrailHead(
            case_uid=head.case_uid, public_key="" if result.problem else public_key
        ),
        **asdict(result),
    )
    _report_verification(response, as_json)


def _report_verification(result: v1.VerifyAuditTrailResponse, as_json: bool) -> None:
    print_record(result, _VERIFICATION_COLUMNS, UTC, as_json)
    if not result.intact:
        raise typer.Exit(1)
