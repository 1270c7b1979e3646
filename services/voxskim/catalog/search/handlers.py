"""The handlers of SearchService."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext, with_read_scope
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.cases.messages import get_case_progress
from voxskim.catalog.clock import to_proto_timestamp
from voxskim.catalog.db.paging import MAX_PAGE_SIZE, fetch_page, fetch_page_with_total
from voxskim.catalog.db.tables import possible_matches, recordings, speakers, voices
from voxskim.catalog.errors import (
    InvalidArgumentError,
)
from voxskim.catalog.labels.adaptation import get_adaptation_message
from voxskim.catalog.labels.parties import count_unknowns, get_parties_by_label
from voxskim.catalog.recordings.messages import build_recording_messages
from voxskim.catalog.search.contact_graphml import format_contact_graphml
from voxskim.catalog.search.contacts import PhoneUsage, build_phone_usage_query, list_contact_edges
from voxskim.catalog.search.coverage import add_coverage_counts
from voxskim.catalog.search.exports import RttmNames, render_search_export
from voxskim.catalog.search.planning import (
    analyze_query_clip,
    assign_file_ids,
    authorize_privileged_export,
    list_exported_files,
    plan_search,
)
from voxskim.catalog.search.query import SearchPlan
from voxskim.catalog.streams import iter_chunk_messages
from voxskim.catalog.transcripts.requests import request_transcripts
from voxskim.catalog.transcripts.search import list_word_hits
from voxskim.catalog.transcripts.word_query import parse_word_query
from voxskim.formats.messages import parse_resource_id
from voxskim.formats.speaker_names import assign_rttm_names

_EXPORT_BATCH_SIZE = 200  # recordings
_DEFAULT_EDGE_COUNT = 100

handlers = RpcHandlers()


class _DayTotals(NamedTuple):
    date: str  # empty for the recordings without a start time
    recording_count: int
    duration_seconds: float


@handlers.register("SearchRecordings")
def search_recordings(
    context: RpcContext, request: v1.SearchRecordingsRequest
) -> v1.SearchRecordingsResponse:
    clip = analyze_query_clip(context, request.query)
    with context.open_read_scope() as scope:
        plan = plan_search(scope, request.query, request.order, clip)
        if plan.has_voice_filter:
            page, total_count = fetch_page_with_total(
                scope.connection, plan.statement, int, plan.sort_keys, request, plan.descending
            )
        else:  # an index provides the order, so a page is read without scanning the other rows
            page = fetch_page(
                scope.connection, plan.statement, int, plan.sort_keys, request, plan.descending
            )
            total_count = scope.count_results(plan.statement)
        messages, next_token = page.truncate_to_byte_limit(_load_results(scope, page.rows, plan))
        response = v1.SearchRecordingsResponse(
            recordings=messages,
            next_page_token=next_token,
            total_size=total_count,
            progress=get_case_progress(scope),
            clip_voice_count=len(clip.voiceprints) if clip else 0,
        )
        if request.query.says:
            word_query = parse_word_query(request.query.says)
            response.hits.extend(list_word_hits(scope, word_query, messages, request.query.said_by))
        if not request.page_token:
            add_coverage_counts(response, scope, request.query, plan)
        return response


@handlers.register("TranscribeResults")
def transcribe_results(
    context: RpcContext, request: v1.TranscribeResultsRequest
) -> v1.TranscribeResponse:
    clip = analyze_query_clip(context, request.query)
    with context.open_write_scope() as scope:
        plan = plan_search(scope, request.query, v1.ORDER_OLDEST, clip)
        return request_transcripts(scope, scope.fetch_rows(plan.statement, int), request.options)


@handlers.register("ExportResults")
def export_results(context: RpcContext, request: v1.ExportResultsRequest) -> Iterable[v1.Chunk]:
    if not request.format:
        raise InvalidArgumentError("format is required.")
    clip = analyze_query_clip(context, request.query)
    with context.open_read_scope() as scope:
        plan = plan_search(scope, request.query, request.order, clip)
        authorize_privileged_export(scope, request.include_privileged)
        conditions = [] if request.include_privileged else [~recordings.c.withheld]
        files_by_recording_id = list_exported_files(scope, plan, request.limit, *conditions)
        rttm_names = _build_rttm_names(scope, files_by_recording_id)
    # This also omits privileged speakers, and recordings that become privileged during the export.
    context.omit_privileged |= not request.include_privileged
    context.audit_detail["recording_count"] = len(files_by_recording_id)

    def iter_pages() -> Iterator[list[v1.Recording]]:
        include_turns = request.format != request.FORMAT_CSV
        for recording_ids in batched(files_by_recording_id, _EXPORT_BATCH_SIZE, strict=False):
            with context.open_read_scope() as scope:
                messages = _load_results(scope, recording_ids, plan, include_turns)
            yield messages  # outside the scope, so that a slow client holds no snapshot open

    time_zone = ZoneInfo(scope.case.time_zone)
    chunks = render_search_export(
        request.format, iter_pages(), rttm_names, time_zone, request.include_privileged
    )
    return iter_chunk_messages(chunk.encode() for chunk in chunks)


def _build_rttm_names(scope: AccessScope, files_by_recording_id: Mapping[int, str]) -> RttmNames:
    # Over all visible speakers in id order, so that a speaker has the same field in every export.
    statement = scope.select(speakers.c.display_name).order_by(speakers.c.id)
    return RttmNames(
        file_ids=assign_file_ids(files_by_recording_id),
        speaker_fields=assign_rttm_names(scope.fetch_rows(statement, str)),
    )


def _load_results(
    scope: AccessScope, recording_ids: Sequence[int], plan: SearchPlan, include_turns: bool = True
) -> list[v1.Recording]:
    rows = scope.list_rows_by_id(recordings, recording_ids)
    messages = build_recording_messages(scope, rows, include_turns)
    if plan.clip_llrs:
        for voice in (voice for message in messages for voice in message.voices):
            if (llr := plan.clip_llrs.get(parse_resource_id(voice.name) or 0)) is not None:
                voice.clip_llr = llr
    return messages


@handlers.register("GetProgress")
@with_read_scope
def get_progress(scope: AccessScope, request: v1.GetProgressRequest) -> v1.Progress:
    return get_case_progress(scope)


@handlers.register("GetOverview")
@with_read_scope
def get_overview(scope: AccessScope, request: v1.GetOverviewRequest) -> v1.Overview:
    # A subquery, so that the index by day still covers the outer query.
    duplicate_ids = (
        scope.select(recordings.c.id)
        .where(recordings.c.state == v1.Recording.STATE_DUPLICATE)
        .correlate(None)
    )
    statement = (
        scope.select(recordings.c.day, sa.func.count(), sa.func.sum(recordings.c.duration))
        .where(~recordings.c.enrollment, recordings.c.id.not_in(duplicate_ids))
        .group_by(recordings.c.day)
        .order_by(recordings.c.day)
    )
    days = scope.fetch_rows(statement, _DayTotals)
    return v1.Overview(
        progress=get_case_progress(scope),
        recording_count=sum(day.recording_count for day in days),
        duration_seconds=sum(day.duration_seconds for day in days),
        speaker_count=scope.count_rows(speakers),
        unknown_count=count_unknowns(scope),
        proposed_count=scope.count_rows(voices, voices.c.state == v1.Voice.STATE_PROPOSED),
        confirmed_count=scope.count_rows(voices, voices.c.state == v1.Voice.STATE_CONFIRMED),
        possible_count=scope.count_rows(possible_matches),
        adaptation=get_adaptation_message(scope.repository),
        days=[
            v1.Overview.Day(date=day.date, recording_count=day.recording_count)
            for day in days
            if day.date
        ],
    )


@handlers.register("GetContactGraph")
@with_read_scope
def get_contact_graph(scope: AccessScope, request: v1.GetContactGraphRequest) -> v1.ContactGraph:
    if request.edge_count < 0:
        raise InvalidArgumentError(f"edge_count is {request.edge_count}, and cannot be negative.")
    party = scope.resolve_label(request.party) if request.party else None
    limit = min(request.edge_count or _DEFAULT_EDGE_COUNT, MAX_PAGE_SIZE)
    edges = list_contact_edges(scope, party, request.period, limit)
    parties = get_parties_by_label(
        scope, (label for edge in edges for label in (edge.first, edge.second))
    )
    graph = v1.ContactGraph()
    for edge in edges:
        graph.edges.add(
            first=parties[edge.first],
            second=parties[edge.second],
            recording_count=edge.recording_count,
        )
    return graph


@handlers.register("ExportContacts")
def export_contacts(context: RpcContext, request: v1.ExportContactsRequest) -> Iterable[v1.Chunk]:
    context.omit_privileged |= not request.include_privileged
    with context.open_read_scope() as scope:
        authorize_privileged_export(scope, request.include_privileged)
        party = scope.resolve_label(request.party) if request.party else None
        return iter_chunk_messages([format_contact_graphml(scope, party, request.period).encode()])


@handlers.register("ListPhoneNumbers")
@with_read_scope
def list_phone_numbers(
    scope: AccessScope, request: v1.ListPhoneNumbersRequest
) -> v1.ListPhoneNumbersResponse:
    usages = build_phone_usage_query(scope, scope.resolve_label(request.parent)).subquery()
    sort_keys = [-usages.c.recording_count, usages.c.phone_number]
    page = fetch_page(scope.connection, sa.select(usages), PhoneUsage, sort_keys, request)
    response = v1.ListPhoneNumbersResponse(next_page_token=page.next_token)
    for usage in page.rows:
        response.phone_numbers.add(
            phone_number=usage.phone_number,
            recording_count=usage.recording_count,
            caller_count=usage.caller_count,
            peer_count=usage.peer_count,
            first_time=to_proto_timestamp(usage.first_time),
            last_time=to_proto_timestamp(usage.last_time),
        )
    return response
