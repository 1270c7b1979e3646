"""The inbox of unknowns, and the page of one unknown."""

from typing import Annotated

from pydantic import Field, field_validator
from starlette.responses import JSONResponse, Response

from voxskim import v1
from voxskim.client.case.names import format_party_key
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedInt, Form, PaginationForm, build_enum_validator
from voxskim.console.links import build_excerpt_urls
from voxskim.console.pages.parties import SpeakerForm, fetch_party_activity, fetch_party_calls
from voxskim.console.responses import build_action_response
from voxskim.console.routing import CASE_ROUTE_PREFIX, RouteTable

routes = RouteTable(f"{CASE_ROUTE_PREFIX}/unknowns")

_UNKNOWN_PATH = "/{id:int}"
_INBOX_PAGE_SIZE = 25
_VOICE_PAGE_SIZE = 100


class InboxForm(PaginationForm):
    order: Annotated[
        v1.ListUnknownsRequest.Order.ValueType, build_enum_validator(v1.ListUnknownsRequest.Order)
    ] = v1.ListUnknownsRequest.ORDER_UNSPECIFIED
    ignored: bool = False


class VoiceSelectionForm(Form):
    voice_names: list[str] = Field(alias="voice")

    @field_validator("voice_names")
    @classmethod
    def _require_voice(cls, voice_names: list[str]) -> list[str]:
        if not voice_names:
            raise ValueError("Tick at least one voice.")
        return voice_names


class FollowResultForm(Form):
    follow_result: bool = False  # set on an unknown's own page, which the change removes

    def get_redirect_resource(self, change: v1.Change) -> str:
        return change.result if self.follow_result else ""


class PromotionForm(SpeakerForm, VoiceSelectionForm, FollowResultForm):
    pass


class UnknownMergeForm(FollowResultForm):
    target_id: str = Field("", alias="into")
    allow_shared_call: bool = False


class IgnoreForm(Form):
    unknown_names: list[str] = Field(alias="unknown")
    max_recording_count: BoundedInt = 0
    restore: bool = False


@routes.get()
def list_unknowns(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(InboxForm)
    unknowns = case.list_unknowns(form.order, ignored=form.ignored)
    response = unknowns.get_page(_INBOX_PAGE_SIZE, form.page_token)
    suggestions = [] if form.ignored or form.page_token else case.suggest_merges()
    return context.render_page(
        "unknowns.html",
        response=response,
        ignored=form.ignored,
        suggestions=suggestions,
    )


@routes.get(_UNKNOWN_PATH)
def show_unknown(context: PageContext) -> Response:
    unknown = context.case.get_unknown(context.resource_name)
    return context.render_page(
        "unknown.html",
        unknown=unknown,
        suggestions=context.case.suggest_merges(unknown.name),
        activity=fetch_party_activity(context, _VOICE_PAGE_SIZE),
    )


@routes.get(f"{_UNKNOWN_PATH}/voices")
def list_voice_choices(context: PageContext) -> Response:
    page_token = context.parse_form(PaginationForm).page_token
    calls = fetch_party_calls(context, _VOICE_PAGE_SIZE, page_token)
    return context.render_page("voice_choices.html", calls=calls)


@routes.get(f"{_UNKNOWN_PATH}/excerpts")
def list_unknown_excerpts(context: PageContext) -> Response:
    unknown = context.case.get_unknown(context.resource_name)
    return JSONResponse(build_excerpt_urls(unknown.excerpts))


@routes.post(f"{_UNKNOWN_PATH}/promote")
def promote_unknown(context: PageContext) -> Response:
    form = context.parse_form(PromotionForm)
    change = context.case.promote_unknown(
        context.resource_name, form.display_name, form.role, form.voice_names
    )
    message = f"{format_party_key(context.resource_name)} is now {form.display_name}."
    return build_action_response(message, change, form.get_redirect_resource(change))


@routes.post(f"{_UNKNOWN_PATH}/merge")
def merge_unknowns(context: PageContext) -> Response:
    form, source_name = context.parse_form(UnknownMergeForm), context.resource_name
    target_name = context.case.build_resource_name("unknowns", form.target_id)
    change = context.case.merge_unknowns(
        target_name, source_name, require_separate_calls=not form.allow_shared_call
    )
    message = f"{format_party_key(source_name)} is merged into {format_party_key(change.result)}."
    return build_action_response(message, change, form.get_redirect_resource(change))


@routes.post(f"{_UNKNOWN_PATH}/split")
def split_unknown(context: PageContext) -> Response:
    voice_names = context.parse_form(VoiceSelectionForm).voice_names
    change = context.case.split_unknown(context.resource_name, voice_names)
    message = f"The ticked voices are now {format_party_key(change.result)}."
    return build_action_response(message, change)


@routes.post("/ignore")
def ignore_unknowns(context: PageContext) -> Response:
    form = context.parse_form(IgnoreForm)
    changes = context.case.ignore_unknowns(
        form.unknown_names, max_recording_count=form.max_recording_count, restore=form.restore
    )
    message = "Back in the inbox." if form.restore else "Set aside, under Ignored."
    return build_action_response(message, changes[-1])
