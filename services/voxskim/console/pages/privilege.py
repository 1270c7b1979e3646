"""The page of a case's privilege marks."""

from pydantic import Field
from starlette.responses import Response

from voxskim import v1
from voxskim.console.context import PageContext
from voxskim.console.formatting import format_count
from voxskim.console.forms import Form
from voxskim.console.responses import build_action_response
from voxskim.console.routing import CASE_ROUTE_PREFIX, RouteTable
from voxskim.errors import UsageError

routes = RouteTable(f"{CASE_ROUTE_PREFIX}/privilege")


class PrivilegeMarkForm(Form):
    phone_number: str = Field("", alias="phone")
    speaker: str = ""
    recording: str = ""

    def build_mark(self, default_recording: str = "") -> v1.PrivilegeMark:
        if self.phone_number:
            return v1.PrivilegeMark(phone_number=self.phone_number)
        if self.speaker:
            return v1.PrivilegeMark(speaker=self.speaker)
        if recording := self.recording or default_recording:
            return v1.PrivilegeMark(recording=recording)
        raise UsageError("Give a phone number, a speaker or a recording.")


@routes.get()
def list_marks(context: PageContext) -> Response:
    """Analysts may add a mark. Only supervisors may list them."""
    marks = list(context.case.list_privilege_marks()) if context.can_supervise else []
    return context.render_page("privilege.html", marks=marks)


@routes.post("/mark")
def add_mark(context: PageContext) -> Response:
    return submit_privilege_mark(context)


def submit_privilege_mark(
    context: PageContext, default_recording: str = "", redirect_page: str = "privilege"
) -> Response:
    mark = context.parse_form(PrivilegeMarkForm).build_mark(default_recording)
    withheld_count = context.case.mark_privileged(mark).withheld_count
    return build_action_response(
        f"The mark withholds {format_count(withheld_count, 'recording')} as privileged.",
        redirect_resource=f"{context.case.name}/{redirect_page}",
    )


@routes.post("/unmark")
def remove_mark(context: PageContext) -> Response:
    context.case.unmark_privileged(context.parse_form(PrivilegeMarkForm).build_mark())
    return build_action_response("The mark is removed.")
