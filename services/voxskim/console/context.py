"""The context of one request from a signed-in user."""

from functools import cached_property
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from voxskim import v1
from voxskim.client import Client
from voxskim.client.case import CaseClient
from voxskim.console.forms import Fields, Form, list_field_values, parse_form
from voxskim.console.render import expects_json, render_template
from voxskim.errors import UsageError
from voxskim.formats.messages import format_enum_field


class PageContext:
    """A client with the user's token, bound to the case in the URL. Templates see it as `page`.

    The `can_` properties only select the controls to display. The catalog enforces permissions.
    """

    def __init__(self, request: Request, fields: Fields) -> None:
        self.request = request
        self.fields = fields
        case_id: str = request.path_params.get("case", "")
        app_state, session = request.app.state, request.session
        self.purpose: str = session.get("purposes", {}).get(case_id, app_state.default_purpose)
        token = app_state.authenticator.get_token(session)
        self.client = Client(app_state.channel, token, purpose=self.purpose)
        self.case = CaseClient(self.client, case_id)
        request.state.page_context = self

    @property
    def resource_name(self) -> str:
        """The resource name at the start of the URL path, such as `cases/demo/recordings/7`."""
        return "/".join(self.request.scope["path"].split("/")[1:5])

    @cached_property
    def progress(self) -> v1.Progress:
        """The case's progress. A handler whose response includes it assigns it, to save an RPC."""
        return self.case.get_progress()

    @cached_property
    def speakers(self) -> list[v1.Speaker]:
        return list(self.case.list_speakers())

    @cached_property
    def roles(self) -> set[str]:
        return set(format_enum_field(self.case.settings, "caller_roles"))

    @property
    def can_supervise(self) -> bool:
        return "supervisor" in self.roles and self.case.settings.state != v1.Case.STATE_ERASED

    @property
    def can_read(self) -> bool:
        return self.can_supervise or self._has_role_in_open_case("viewer", "analyst")

    @property
    def can_edit(self) -> bool:
        return self._has_role_in_open_case("analyst", "supervisor")

    @property
    def can_audit(self) -> bool:
        return not self.roles.isdisjoint(["auditor", "supervisor"])

    def _has_role_in_open_case(self, *roles: str) -> bool:
        return self.case.settings.state == v1.Case.STATE_OPEN and not self.roles.isdisjoint(roles)

    def parse_form[F: Form](self, form_type: type[F]) -> F:
        return parse_form(form_type, self.fields)

    def get_field(self, name: str) -> str:
        """Return the unvalidated text of the field `name`, for a template to display again."""
        value = self.fields.get(name)
        return value.strip() if isinstance(value, str) else ""

    def get_field_values(self, name: str) -> list[str]:
        return list_field_values(self.fields, name)

    def render_form_error(
        self, template_name: str, error: UsageError, **variables: Any
    ) -> Response:
        """Render the page of a filter form with `error` beside the rejected values."""
        if expects_json(self.request):  # filters.js shows the message in the form
            raise error
        return self.render_page(template_name, status_code=400, form_error=str(error), **variables)

    def render_page(self, template_name: str, **variables: Any) -> Response:
        progress = self.progress if self.can_read else None
        return render_template(
            self.request,
            template_name,
            time_zone=self.case.time_zone,
            progress=progress,
            **variables,
        )
