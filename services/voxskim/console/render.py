"""The Jinja environment, and rendering of pages and errors."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from voxskim import v1
from voxskim.client.case.names import format_party_key
from voxskim.client.moments import format_time_range
from voxskim.console import charts, formatting, forms, links
from voxskim.console.base_path import prefix_html_urls
from voxskim.formats import exports
from voxskim.formats.evidence import Evidence
from voxskim.formats.html_templates import create_template_environment
from voxskim.formats.messages import format_enum_field, parse_resource_id

STATIC_DIRECTORY = Path(__file__).with_name("static")
_STATIC_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(STATIC_DIRECTORY.rglob("*.*")))
)
# The URL changes with the assets' content, so browsers can cache them indefinitely.
STATIC_URL = f"/static/{_STATIC_DIGEST.hexdigest()[:12]}"

_ERROR_TITLES = {
    400: "That cannot be done",
    401: "Not signed in",
    403: "Not permitted",
    404: "Not found",
    409: "Not possible now",
    503: "Unavailable",
}

TEMPLATES = create_template_environment("voxskim.console")
TEMPLATES.globals.update(v1=v1, charts=charts, links=links, static_url=STATIC_URL)
TEMPLATES.tests.update(iso_date=forms.is_iso_date, true_text=forms.is_true_text)
TEMPLATES.filters.update(
    escape_control_characters=exports.escape_control_characters,
    format_clock_time=exports.format_duration,
    format_count=formatting.format_count,
    format_duration=formatting.format_duration,
    format_enum_field=format_enum_field,
    format_inclusive_end=formatting.format_inclusive_end,
    format_integer="{:,}".format,
    format_party_key=format_party_key,
    format_time_range=format_time_range,
    format_timestamp=formatting.format_timestamp,
    parse_resource_id=parse_resource_id,
    to_evidence=Evidence,
)


def render_template(
    request: Request, template_name: str, status_code: int = 200, **variables: Any
) -> Response:
    defaults = {
        "request": request,
        "build_current_url": partial(_build_current_url, request),
        "page": getattr(request.state, "page_context", None),
        "progress": None,
        "form_error": "",
    }
    html = TEMPLATES.get_template(template_name).render(defaults | variables)
    return HTMLResponse(prefix_html_urls(html, request.state.base_path), status_code)


def render_error(
    request: Request,
    status_code: int,
    message: str,
    title: str = "",
    recovery_action: Literal["purpose", "sign-in"] | None = None,
    reason: str = "",
) -> Response:
    """Return `message` as JSON for a script, or as a page with a control for `recovery_action`."""
    if expects_json(request):
        return JSONResponse({"message": message, "reason": reason}, status_code)
    return render_template(
        request,
        "error.html",
        status_code,
        title=title or _ERROR_TITLES.get(status_code, "Something went wrong"),
        message=message,
        recovery_action=recovery_action,
        is_unauthenticated=status_code == 401,
    )


def expects_json(request: Request) -> bool:
    return "x-csrf-token" in request.headers or request.method == "POST"


def get_relative_url(request: Request) -> str:
    return f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")


def _build_current_url(request: Request, /, **overrides: object) -> str:
    """Return the URL of `request` with `overrides` applied and empty parameters removed."""
    retained = [item for item in request.query_params.multi_items() if item[0] not in overrides]
    parameters = [(name, value) for name, value in [*retained, *overrides.items()] if value]
    return f"{quote(request.scope['path'])}?{urlencode(parameters)}".removesuffix("?")
