"""Enrolled speakers and their samples."""

from pydantic import Field
from starlette.responses import JSONResponse, Response

from voxskim.console.context import PageContext
from voxskim.console.forms import Form
from voxskim.console.links import build_excerpt_urls
from voxskim.console.pages.parties import SpeakerForm, fetch_party_activity
from voxskim.console.responses import build_action_response
from voxskim.console.routing import CASE_ROUTE_PREFIX, RouteTable
from voxskim.errors import UsageError

routes = RouteTable(f"{CASE_ROUTE_PREFIX}/speakers")

_SPEAKER_PATH = "/{id:int}"
_MAX_PLAYED_EXCERPTS = 6


class SpeakerUpdateForm(SpeakerForm):
    etag: str = ""


class SpeakerAlertsForm(Form):
    etag: str = ""
    watched: bool = False


class SpeakerMergeForm(Form):
    target_name: str = Field("", alias="into")


class ExcerptFilterForm(Form):
    excluded_recording_name: str = Field("", alias="beside")


@routes.get()
def list_speakers(context: PageContext) -> Response:
    return context.render_page("speakers.html", speakers=context.speakers)


@routes.post()
def create_speaker(context: PageContext) -> Response:
    form = context.parse_form(SpeakerForm)
    speaker = context.case.create_speaker(form.display_name, form.role)
    return build_action_response("Now add samples of their voice.", redirect_resource=speaker.name)


@routes.get(_SPEAKER_PATH)
def show_speaker(context: PageContext) -> Response:
    return context.render_page(
        "speaker.html",
        speaker=context.case.get_speaker(context.resource_name),
        samples=list(context.case.list_samples(context.resource_name)),
        activity=fetch_party_activity(context),
    )


@routes.get(f"{_SPEAKER_PATH}/excerpts")
def list_speaker_excerpts(context: PageContext) -> Response:
    """List audio URLs to compare a voice with, excluding that voice's recording."""
    excluded_name = context.parse_form(ExcerptFilterForm).excluded_recording_name
    ranked_excerpts = [
        (rank, excerpt)
        for sample in context.case.list_samples(context.resource_name)
        if sample.recording != excluded_name
        for rank, excerpt in enumerate(sample.excerpts)
    ]
    if not ranked_excerpts:
        raise UsageError("This speaker has no sample to play, apart from any in this recording.")
    ranked_excerpts.sort(key=lambda item: item[0])
    excerpts = [excerpt for _, excerpt in ranked_excerpts[:_MAX_PLAYED_EXCERPTS]]
    return JSONResponse(build_excerpt_urls(excerpts))


@routes.post(_SPEAKER_PATH)
def update_speaker(context: PageContext) -> Response:
    form = context.parse_form(SpeakerUpdateForm)
    context.case.update_speaker(
        context.resource_name, form.etag, display_name=form.display_name, role=form.role
    )
    return build_action_response("The speaker is saved.")


@routes.post(f"{_SPEAKER_PATH}/alerts")
def set_speaker_alerts(context: PageContext) -> Response:
    form = context.parse_form(SpeakerAlertsForm)
    context.case.update_speaker(context.resource_name, form.etag, watched=form.watched)
    return build_action_response(
        "Their new calls will raise alerts." if form.watched else "Their alerts are off."
    )


@routes.post(f"{_SPEAKER_PATH}/merge")
def merge_speakers(context: PageContext) -> Response:
    target_name = context.parse_form(SpeakerMergeForm).target_name
    change = context.case.merge_speakers(target_name, context.resource_name)
    return build_action_response("The speakers are merged.", change, change.result)


@routes.post(f"{_SPEAKER_PATH}/delete")
def delete_speaker(context: PageContext) -> Response:
    context.case.delete_speaker(context.resource_name)
    return build_action_response(
        "The speaker is removed.", redirect_resource=f"{context.case.name}/speakers"
    )


@routes.post(f"{_SPEAKER_PATH}/samples/{{sample_id:int}}/delete")
def delete_sample(context: PageContext) -> Response:
    context.case.delete_sample(context.resource_name, context.request.path_params["sample_id"])
    return build_action_response("The sample is out of the model.")
