"""Corrections of who speaks when, from the page of a recording."""

from pydantic import Field
from starlette.responses import Response

from voxskim import v1
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedInt, Form
from voxskim.console.pages.audio import TimeRangeForm
from voxskim.console.responses import build_action_response
from voxskim.console.routing import RECORDING_ROUTE_PREFIX, RouteTable

routes = RouteTable(f"{RECORDING_ROUTE_PREFIX}/turns")

_NEW_VOICE = "new"
_NO_SPEECH = "none"


class TurnForm(Form):
    etag: str = ""
    source_voice_name: str = Field("", alias="source")


class AssignmentForm(TurnForm, TimeRangeForm):
    target: str  # a voice's resource name, `_NEW_VOICE` or `_NO_SPEECH`


class MergeForm(TurnForm):
    target: str


class ReanalysisForm(TurnForm):
    speaker_count: BoundedInt = Field(alias="people")


@routes.post("/assign")
def assign_selection(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(AssignmentForm)
    ranges = [v1.Turn(start_seconds=form.start_seconds, end_seconds=form.end_seconds)]
    if form.target == _NO_SPEECH:
        change = case.remove_turns(
            context.resource_name,
            ranges,
            source_voice_name=form.source_voice_name,
            channel=form.channel,
            etag=form.etag,
        )
        return build_action_response("The selection is marked as no speech.", change)
    change = case.assign_turns(
        context.resource_name,
        ranges,
        "" if form.target == _NEW_VOICE else form.target,
        source_voice_name=form.source_voice_name,
        channel=form.channel,
        etag=form.etag,
    )
    return build_action_response("The selection is assigned.", change)


@routes.post("/merge")
def merge_voices(context: PageContext) -> Response:
    form = context.parse_form(MergeForm)
    change = context.case.merge_voices(
        context.resource_name, form.target, form.source_voice_name, etag=form.etag
    )
    return build_action_response("The voices are merged.", change)


@routes.post("/split")
def split_voice(context: PageContext) -> Response:
    form = context.parse_form(TurnForm)
    change = context.case.split_voice(context.resource_name, form.source_voice_name, etag=form.etag)
    return build_action_response("The voice is being split.", change)


@routes.post("/reanalyze")
def reanalyze_recording(context: PageContext) -> Response:
    form = context.parse_form(ReanalysisForm)
    change = context.case.reanalyze_recording(
        context.resource_name, form.speaker_count, etag=form.etag
    )
    return build_action_response("The recording is being analyzed again.", change)
