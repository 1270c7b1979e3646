"""Bundles, annotation files, the contact graph as GraphML, and redactions."""

from pydantic import Field
from starlette.responses import Response

from voxskim import v1
from voxskim.client.case.disclosure import AnnotationFormat, open_streamed_archive
from voxskim.client.moments import parse_time_range
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedFloat, BoundedInt, Form, PeriodForm
from voxskim.console.pages.search import SearchForm
from voxskim.console.responses import build_action_response, build_download_response
from voxskim.console.routing import RouteTable
from voxskim.errors import UsageError

routes = RouteTable()


class BundleForm(SearchForm):
    include_notes: bool = False
    include_privileged: bool = False


class AnnotationForm(Form):
    file_format: AnnotationFormat = Field(alias="format")
    include_privileged: bool = False


class ContactsForm(PeriodForm):
    party: str = ""
    include_privileged: bool = False


class RedactionForm(Form):
    """The waveform's selection gives `start` and `end`. The dialog gives `range`."""

    start_seconds: BoundedFloat = Field(0, alias="start")
    end_seconds: BoundedFloat = Field(0, alias="end")
    time_range: str = Field("", alias="range")
    reason: str

    def parse_turn(self) -> v1.Turn:
        if self.time_range:
            return parse_time_range(self.time_range)
        return v1.Turn(start_seconds=self.start_seconds, end_seconds=self.end_seconds)


class RedactionRemovalForm(Form):
    redaction_id: BoundedInt = Field(alias="redaction")


@routes.get("/bundle")
def download_bundle(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(BundleForm)
    chunks = case.export_bundle(
        form.build_query(case),
        form.effective_order,
        include_notes=form.include_notes,
        include_privileged=form.include_privileged,
    )
    return build_download_response(chunks, f"{case.id}-bundle.zip")


@routes.get("/annotations")
def download_annotations(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(AnnotationForm)
    query = context.parse_form(SearchForm).build_query(case)
    chunks = case.export_annotations(
        query, form.file_format, include_privileged=form.include_privileged
    )
    return build_download_response(chunks, f"{case.id}-{form.file_format}.zip")


@routes.get("/recordings/{id:int}/export")
def download_annotation(context: PageContext) -> Response:
    form = context.parse_form(AnnotationForm)
    chunks = context.case.export_annotations(
        v1.Query(recordings=[context.resource_name]),
        form.file_format,
        include_privileged=form.include_privileged,
    )
    with open_streamed_archive(chunks) as archive:
        if not (names := archive.namelist()):
            raise UsageError("The recording is privileged, or its labels are not up to date.")
        return build_download_response([v1.Chunk(content=archive.read(names[0]))], names[0])


@routes.get("/contacts/export")
def download_contacts(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(ContactsForm)
    chunks = case.export_contacts(
        form.party and case.parse_party_key(form.party),
        form.parse_period(case.time_zone),
        include_privileged=form.include_privileged,
    )
    return build_download_response(chunks, f"{case.id}-contacts.graphml")


@routes.post("/recordings/{id:int}/redactions")
def add_redaction(context: PageContext) -> Response:
    form = context.parse_form(RedactionForm)
    turn = form.parse_turn()
    response = context.case.create_redaction(
        context.resource_name, turn.start_seconds, turn.end_seconds, form.reason
    )
    return _build_redaction_response(context, "The range is marked for redaction.", response)


@routes.post("/recordings/{id:int}/redactions/remove")
def remove_redaction(context: PageContext) -> Response:
    redaction_id = context.parse_form(RedactionRemovalForm).redaction_id
    response = context.case.delete_redaction(f"{context.resource_name}/redactions/{redaction_id}")
    return _build_redaction_response(context, "The redaction is removed.", response)


def _build_redaction_response(
    context: PageContext, message: str, response: v1.RedactionResponse
) -> Response:
    """A supervisor can redact in a closed case, where no change can be undone."""
    return build_action_response(message, response.change if context.can_edit else None)
