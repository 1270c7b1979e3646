"""The case list, a case's overview, and the purpose that the audit trail records."""

from pydantic import Field
from starlette.responses import JSONResponse, RedirectResponse, Response

from voxskim import v1
from voxskim.console.context import PageContext
from voxskim.console.forms import Form
from voxskim.console.render import render_template
from voxskim.console.responses import build_action_response
from voxskim.console.routing import CASE_ROUTE_PREFIX, RouteTable
from voxskim.formats.adaptation import describe_adaptation
from voxskim.formats.timestamps import load_time_zone

routes = RouteTable("")

_MAX_STORED_PURPOSES = 4  # bounds the size of the session cookie
_OVERVIEW_ROW_COUNT = 5
_OVERVIEW_EDGE_COUNT = 100


class CaseListForm(Form):
    show_erased: bool = Field(False, alias="erased")


class PurposeForm(Form):
    purpose: str = Field("", max_length=200)


@routes.get("/")
def list_cases(context: PageContext) -> Response:
    show_erased = context.parse_form(CaseListForm).show_erased
    cases = [
        (case, load_time_zone(case.time_zone or "UTC"))
        for case in context.client.list_cases(show_erased=show_erased)
    ]
    return render_template(
        context.request, "cases.html", cases=cases[::-1], show_erased=show_erased
    )


@routes.get(CASE_ROUTE_PREFIX)
def show_overview(context: PageContext) -> Response:
    case = context.case
    if context.can_audit and not context.can_read:
        return RedirectResponse(f"/{case.settings.name}/audit", 303)
    overview = case.get_overview()
    context.progress = overview.progress
    unlabelled_recordings: list[v1.Recording] = []
    if overview.progress.failed_count or overview.progress.held_count:
        query = v1.Query(states=[v1.Recording.STATE_FAILED, v1.Recording.STATE_HELD])
        results = case.search_recordings(query, v1.ORDER_NEWEST)
        unlabelled_recordings += results.get_page(_OVERVIEW_ROW_COUNT).recordings
    newest_unknowns = case.list_unknowns(v1.ListUnknownsRequest.ORDER_NEWEST)
    speaker_alerts = case.list_alerts(newest_first=True, speakers_only=True)
    return context.render_page(
        "overview.html",
        overview=overview,
        separation=describe_adaptation(overview.adaptation),
        speaker_alerts=speaker_alerts.get_page(_OVERVIEW_ROW_COUNT).alerts,
        unlabelled_recordings=unlabelled_recordings,
        unknowns=newest_unknowns.get_page(_OVERVIEW_ROW_COUNT).unknowns,
        edges=sorted(case.get_contact_edges(_OVERVIEW_EDGE_COUNT), key=_get_edge_sort_key),
    )


def _get_edge_sort_key(edge: v1.ContactGraph.Edge) -> tuple[int, int]:
    """Sort by descending recording count, then by ascending number of unknowns in the pair."""
    return -edge.recording_count, f"{edge.first.name}{edge.second.name}".count("/unknowns/")


@routes.get(f"{CASE_ROUTE_PREFIX}/progress")
def get_progress(context: PageContext) -> Response:
    return JSONResponse({"idle": context.progress.idle, "pending": context.progress.pending_count})


@routes.post(f"{CASE_ROUTE_PREFIX}/retrain")
def retrain_case(context: PageContext) -> Response:
    context.case.retrain_case()
    return build_action_response("Training every speaker again.")


@routes.post(f"{CASE_ROUTE_PREFIX}/purpose")
def set_purpose(context: PageContext) -> Response:
    """Store the purpose per case, so that it never enters another case's audit trail."""
    purpose = context.parse_form(PurposeForm).purpose
    purposes = context.request.session.get("purposes", {})
    purposes.pop(context.case.id, None)
    recent_purposes = [*purposes.items(), (context.case.id, purpose)][-_MAX_STORED_PURPOSES:]
    context.request.session["purposes"] = dict(recent_purposes)
    return build_action_response("The purpose is set." if purpose else "The purpose is cleared.")
