"""Recording search and export. Every filter except the clip is a query parameter."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.responses import Response

from voxskim import v1
from voxskim.client.case import CaseClient
from voxskim.client.case.names import format_party_key
from voxskim.client.case.search import parse_field_filter
from voxskim.client.moments import parse_start_time, parse_time_of_day
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedFloat, PaginationForm, PeriodForm, build_enum_validator
from voxskim.console.responses import build_download_response
from voxskim.console.routing import RouteTable
from voxskim.errors import UsageError

routes = RouteTable()

_MAX_LISTED_UNKNOWNS = 100  # the form takes any other by its number


class SearchForm(PaginationForm, PeriodForm):
    all_of: list[str] = Field(alias="with")
    any_of: list[str] = Field(alias="any")
    none_of: list[str] = Field(alias="without")
    has_unknown: bool = False
    phone_number: str = Field("", alias="phone")
    min_llr: BoundedFloat | None = None
    min_turn_seconds: BoundedFloat = Field(0, alias="min_turn")
    review: Annotated[v1.Query.Review.ValueType, build_enum_validator(v1.Query.Review)] = (
        v1.Query.REVIEW_UNSPECIFIED
    )
    state: Annotated[v1.Recording.State.ValueType, build_enum_validator(v1.Recording.State)] = (
        v1.Recording.STATE_UNSPECIFIED
    )
    tags: list[str] = Field(alias="tag")
    text: str = ""
    says: str = ""
    said_by: str = ""
    include_possible: bool = False
    added_since: str = ""
    direction: Annotated[
        v1.RecordingMetadata.Direction.ValueType,
        build_enum_validator(v1.RecordingMetadata.Direction),
    ] = v1.RecordingMetadata.DIRECTION_UNSPECIFIED
    min_length: BoundedFloat | None = None
    max_length: BoundedFloat | None = None
    time_of_day: str = ""
    field_filters: list[str] = Field(alias="field")
    listened: bool | None = None
    relevant: bool | None = None
    clip: UploadFile | None = None
    has_attachment: bool = Field(False, alias="attached")  # filters.js puts it in a clip's URL
    order: Annotated[v1.Order.ValueType, build_enum_validator(v1.Order)] = v1.ORDER_UNSPECIFIED

    @property
    def effective_order(self) -> v1.Order.ValueType:
        return self.order or (v1.ORDER_RANK if self.clip else v1.ORDER_NEWEST)

    def build_query(self, case: CaseClient) -> v1.Query:
        query = v1.Query(
            all_of=map(case.parse_party_key, self.all_of),
            any_of=map(case.parse_party_key, self.any_of),
            none_of=map(case.parse_party_key, self.none_of),
            has_unknown=self.has_unknown,
            period=self.parse_period(case.time_zone),
            phone_number=self.phone_number,
            min_llr=self.min_llr,
            review=self.review,
            min_turn_seconds=self.min_turn_seconds,
            states=[self.state] if self.state else [],
            tags=self.tags,
            text=self.text,
            listened=self.listened,
            relevant=self.relevant,
            says=self.says,
            said_by=self.said_by and case.parse_party_key(self.said_by),
            include_possible=self.include_possible,
            direction=self.direction,
            min_duration_seconds=self.min_length,
            max_duration_seconds=self.max_length,
            time_of_day=parse_time_of_day(self.time_of_day) if self.time_of_day else None,
            fields=map(parse_field_filter, self.field_filters),
        )
        if self.added_since:
            query.added_since_time.CopyFrom(parse_start_time(self.added_since, case.time_zone))
        if self.clip:
            query.clip.content = self.clip.file.read()
            query.clip.extension = PurePath(self.clip.filename or "").suffix
        return query


class ExportForm(SearchForm):
    format: Annotated[
        v1.ExportResultsRequest.Format.ValueType,
        build_enum_validator(v1.ExportResultsRequest.Format),
    ] = v1.ExportResultsRequest.FORMAT_UNSPECIFIED
    include_privileged: bool = False


@routes.get("/recordings")
@routes.post("/recordings")  # with a clip
def search_recordings(context: PageContext) -> Response:
    party_options = _fetch_party_options(context)
    try:
        form = context.parse_form(SearchForm)
        if form.has_attachment and not form.clip:
            raise UsageError("This search used a clip, which its address lacks. Choose it again.")
        query = form.build_query(context.case)
        results = context.case.search_recordings(query, form.effective_order)
        response = results.get_page(page_token=form.page_token)
    except UsageError as error:
        return context.render_form_error(
            "search.html",
            error,
            response=v1.SearchRecordingsResponse(),
            query=v1.Query(),
            party_options=party_options,
        )
    context.progress = response.progress
    return context.render_page(
        "search.html", response=response, query=query, party_options=party_options
    )


@routes.get("/export")
def export_results(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(ExportForm)
    chunks = case.export_results(
        form.build_query(case),
        form.effective_order,
        form.format,
        include_privileged=form.include_privileged,
    )
    return build_download_response(chunks, f"{case.id}.{context.get_field('format')}")


def _fetch_party_options(context: PageContext) -> dict[str, dict[str, str]]:
    """Return the party selects' display names by party key, in groups by heading."""
    page = context.case.list_unknowns().get_page(_MAX_LISTED_UNKNOWNS)
    unknowns_heading = "Unknown voices"
    if page.next_page_token:
        unknowns_heading = (
            f"The {len(page.unknowns)} most heard of {page.total_size:,} unknown voices"
        )
    return {
        "Speakers": _map_display_names(context.speakers),
        unknowns_heading: _map_display_names(page.unknowns),
    }


def _map_display_names(parties: Iterable[v1.Speaker | v1.Unknown]) -> dict[str, str]:
    return {format_party_key(party.name): party.display_name for party in parties}
