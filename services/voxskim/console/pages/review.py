"""Label review: the queue, verdicts, alerts, the change history and a label's report."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field
from starlette.responses import Response

from voxskim import v1
from voxskim.client.moments import to_timestamp
from voxskim.console.context import PageContext
from voxskim.console.forms import Form, PaginationForm, build_enum_validator
from voxskim.console.pages.recording import fetch_candidates
from voxskim.console.responses import build_action_response
from voxskim.console.routing import RouteTable
from voxskim.formats.adaptation import describe_adaptation
from voxskim.formats.admissions import format_admission
from voxskim.formats.messages import parse_resource_id

routes = RouteTable()

_VOICE_PATH = "/voices/{id:int}"
_QUEUE_PAGE_SIZE = 25


class ReviewQueueForm(PaginationForm):
    speaker_id: str = Field("", alias="speaker")
    item_key: str = Field("", alias="at")
    order: str = ""
    possible: bool = False


class ReviewForm(Form):
    verdict: Annotated[v1.Review.Verdict.ValueType, build_enum_validator(v1.Review.Verdict)] = (
        v1.Review.VERDICT_UNSPECIFIED
    )
    speaker_name: str = Field("", alias="speaker")
    etag: str = ""
    add_to_model: bool = False


@routes.get("/review")
def show_review_queue(context: PageContext) -> Response:
    """Show one page of the queue, with `item_key` selected, or the first item if it is absent."""
    case, form = context.case, context.parse_form(ReviewQueueForm)
    speaker_name = form.speaker_id and case.build_resource_name("speakers", form.speaker_id)
    queue = case.list_review_queue(
        speaker_name,
        strongest_first=form.possible or form.order == "strongest",
        possible=form.possible,
    )
    response = queue.get_page(_QUEUE_PAGE_SIZE, form.page_token)
    item_keys = [_format_item_key(item, form.possible) for item in response.items]
    index = item_keys.index(form.item_key) if form.item_key in item_keys else 0
    candidates = (
        fetch_candidates(context, response.items[index].voice.recording) if item_keys else {}
    )
    return context.render_page(
        "review.html",
        response=response,
        index=index,
        candidates=candidates,
        possible=form.possible,
        item_keys=item_keys,
    )


def _format_item_key(item: v1.ListReviewQueueResponse.Item, is_possible_match: bool) -> str:
    """A voice has one proposed label, but can have several possible matches."""
    names = [item.voice.name, item.candidate.party.name] if is_possible_match else [item.voice.name]
    return "-".join(str(parse_resource_id(name)) for name in names)


@routes.post(f"{_VOICE_PATH}/review")
def review_label(context: PageContext) -> Response:
    form = context.parse_form(ReviewForm)
    review = v1.Review(
        voice=context.resource_name,
        etag=form.etag,
        verdict=form.verdict,
        speaker=form.speaker_name,
        add_to_model=form.add_to_model,
    )
    result = context.case.review_labels([review])
    if not result.voices:
        message = "Saved. The recording is now privileged, so only supervisors see it."
        return build_action_response(message, result.change, f"{context.case.name}/review")
    voice = result.voices[0]
    if form.verdict == v1.Review.VERDICT_CONFIRM:
        return build_action_response(f"Confirmed as {voice.party.display_name}.", result.change)
    is_rejection = form.verdict == v1.Review.VERDICT_REJECT
    message = "Rejected." if is_rejection else "The decisions are cleared."
    if voice.state == voice.STATE_PROPOSED:
        message += f" {voice.party.display_name} is now proposed."
    return build_action_response(message, result.change)


@routes.get(f"{_VOICE_PATH}/report")
def show_label_report(context: PageContext) -> Response:
    now = to_timestamp(datetime.now(UTC))
    provenance = context.case.get_provenance(context.resource_name)
    # Not `fetch_candidates`: a report must fail rather than omit the other speakers.
    candidates_by_voice = context.case.get_candidates(provenance.recording.name)
    return context.render_page(
        "report.html",
        provenance=provenance,
        candidates=candidates_by_voice.get(provenance.voice.name, []),
        principal=context.client.get_caller().principal,
        now=now,
        separation=describe_adaptation(provenance.adaptation),
        admission=format_admission(provenance.recording.admission, context.case.time_zone),
    )


@routes.get("/alerts")
def list_alerts(context: PageContext) -> Response:
    page_token = context.parse_form(PaginationForm).page_token
    response = context.case.list_alerts(newest_first=True).get_page(page_token=page_token)
    return context.render_page("alerts.html", response=response)


@routes.get("/changes")
def list_changes(context: PageContext) -> Response:
    page_token = context.parse_form(PaginationForm).page_token
    response = context.case.list_changes().get_page(page_token=page_token)
    return context.render_page("changes.html", response=response)


@routes.post("/changes/{id:int}/undo")
def undo_change(context: PageContext) -> Response:
    context.case.undo_change(context.resource_name)
    return build_action_response("Undone.")
