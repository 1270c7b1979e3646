"""The audit trail, for supervisors and auditors."""

from pydantic import Field
from starlette.responses import Response

from voxskim.console.context import PageContext
from voxskim.console.forms import Form, PaginationForm, PeriodForm
from voxskim.console.responses import build_download_response
from voxskim.console.routing import RouteTable
from voxskim.errors import UsageError

routes = RouteTable()


class AuditFilterForm(PaginationForm, PeriodForm):
    principal: str = Field("", alias="who")
    resource: str = Field("", alias="what")
    action: str = ""
    changes_only: bool = Field(False, alias="changes")
    refused: bool = False


class AuditVerificationForm(Form):
    known_hash: str = Field("", alias="known")


@routes.get("/audit")
def show_audit_trail(context: PageContext) -> Response:
    try:
        form = context.parse_form(AuditFilterForm)
        entries = context.case.list_audit_entries(
            principal=form.principal,
            resource=form.resource,
            period=form.parse_period(context.case.time_zone),
            actions=form.action.replace(",", " ").split(),
            changes_only=form.changes_only,
            refused=form.refused,
            newest_first=True,
        )
        response = entries.get_page(page_token=form.page_token)
    except UsageError as error:
        return context.render_form_error("audit.html", error)
    return context.render_page("audit.html", response=response)


@routes.get("/audit/export")
def export_audit_trail(context: PageContext) -> Response:
    chunks = context.case.export_audit_trail(context.case.verify_audit_trail().head)
    return build_download_response(chunks, f"{context.case.id}-audit.jsonl")


@routes.get("/audit/verification")
def show_audit_verification(context: PageContext) -> Response:
    form = context.parse_form(AuditVerificationForm)
    verification = context.case.verify_audit_trail(form.known_hash)
    return context.render_page("audit_verification.html", verification=verification)
