"""The one-to-one comparison. The page holds the report, because the server stores nothing."""

import io
from base64 import b64encode
from typing import BinaryIO

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.responses import Response

from voxskim import v1
from voxskim.comparison.report import render_report_article
from voxskim.comparison.results import Comparison
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedInt, Form
from voxskim.console.render import render_template
from voxskim.console.routing import RouteTable
from voxskim.engines.defaults import DEFAULT_ENGINE, OFFLINE_ENGINE
from voxskim.errors import UsageError

routes = RouteTable("/compare")

_ENGINE_CHOICES = {name: name for name in (DEFAULT_ENGINE, OFFLINE_ENGINE)}
_EDITOR_ROLES = {v1.ROLE_ANALYST, v1.ROLE_SUPERVISOR}


class ComparisonForm(Form):
    engine: str = ""
    known_voice: BoundedInt = 0
    audit_case: str = ""
    purpose: str = Field("", max_length=200)


@routes.get()
def show_comparison_form(context: PageContext) -> Response:
    return _render_page(context, None)


@routes.post()
def compare_uploads(context: PageContext) -> Response:
    form = context.parse_form(ComparisonForm)
    comparison = context.client.replace_purpose(form.purpose).compare_voices(
        _read_uploads(context, "known"),
        _read_uploads(context, "questioned"),
        engine=form.engine,
        known_voice=form.known_voice,
        audit_case=form.audit_case,
    )
    return _render_page(context, comparison)


def _render_page(context: PageContext, comparison: Comparison | None) -> Response:
    case_choices = {
        case.name: case.display_name or case.name.removeprefix("cases/")
        for case in context.client.list_cases()
        if case.state == v1.Case.STATE_OPEN and not _EDITOR_ROLES.isdisjoint(case.caller_roles)
    }
    return render_template(
        context.request,
        "compare.html",
        engine_choices=_ENGINE_CHOICES,
        case_choices={"": "No case"} | case_choices,
        report=comparison and render_report_article(comparison),
        report_base64=comparison and b64encode(comparison.to_html().encode()).decode(),
    )


def _read_uploads(context: PageContext, field: str) -> list[BinaryIO]:
    files: list[BinaryIO] = []
    for upload in context.fields.getlist(field):
        if isinstance(upload, UploadFile) and upload.filename:
            files.append(file := io.BytesIO(upload.file.read()))
            file.name = upload.filename
    if not files:
        raise UsageError(f"Choose at least one {field} recording.")
    return files
