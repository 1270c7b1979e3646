"""The handlers of UnknownService."""

import threading
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.blobs import deserialize_voiceprint_matrix
from voxskim.catalog.db.label_encoding import UnknownLabel, build_label_filter
from voxskim.catalog.db.paging import fetch_page, fetch_page_with_total
from voxskim.catalog.db.rows import Expression, batch_ids
from voxskim.catalog.db.tables import GroupRow, VoiceRow, groups, voices
from voxskim.catalog.errors import (
    ConcurrentModificationError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from voxskim.catalog.labels import parties
from voxskim.catalog.labels.alert_messages import AlertRow, build_alert_messages, build_alerts_query
from voxskim.catalog.labels.audit_resources import add_label_audit_resources
from voxskim.catalog.labels.change_messages import build_change_message
from voxskim.catalog.labels.change_records import IgnoreRecord, RestoreRecord, insert_change
from voxskim.catalog.labels.parties import UnknownTotals
from voxskim.catalog.labels.shared_calls import has_shared_call, list_merge_warnings
from voxskim.catalog.review import unknowns
from voxskim.catalog.speakers.naming import rename_conflicting_hidden_speakers

_MAX_COMPARED_UNKNOWN_COUNT = 500
_MAX_SUGGESTION_COUNT = 50
_ALERT_POLL_SECONDS = 0.5
_ALERT_BATCH_SIZE = 500
_MAX_ALERT_STREAM_COUNT = 32  # each stream occupies one of the server's threads

_alert_stream_semaphore = threading.Semaphore(_MAX_ALERT_STREAM_COUNT)
handlers = RpcHandlers()


@handlers.register("GetUnknown")
@with_read_scope
def get_unknown(scope: AccessScope, request: v1.GetUnknownRequest) -> v1.Unknown:
    group = scope.get_unknown_group(request.name)
    statement = parties.build_unknown_totals_query(scope, ignored=None).where(
        build_label_filter(voices.c.label, group.label)
    )
    totals = scope.fetch_rows(statement, UnknownTotals)
    [message] = parties.build_unknown_messages(scope, totals, group.ignored)
    return message


@handlers.register("ListUnknowns")
@with_read_scope
def list_unknowns(scope: AccessScope, request: v1.ListUnknownsRequest) -> v1.ListUnknownsResponse:
    totals = parties.build_unknown_totals_query(scope, request.ignored).subquery()
    # An integer, because a sum of floats may differ in its last bit from page to page.
    speech_ms = sa.cast(totals.c.speech_seconds * 1000, sa.BigInteger)
    sort_keys: list[Expression]
    if request.order == request.ORDER_NEWEST:
        sort_keys = [totals.c.number]
    elif request.order == request.ORDER_SPEECH:
        sort_keys = [speech_ms, -totals.c.number]
    else:
        sort_keys = [totals.c.recording_count, speech_ms, -totals.c.number]
    page, total_count = fetch_page_with_total(
        scope.connection, sa.select(totals), UnknownTotals, sort_keys, request, descending=True
    )
    return v1.ListUnknownsResponse(
        unknowns=parties.build_unknown_messages(scope, page.rows, request.ignored),
        next_page_token=page.next_token,
        total_size=total_count,
    )


@handlers.register("IgnoreUnknowns")
@with_write_scope
def ignore_unknowns(scope: AccessScope, request: v1.IgnoreUnknownsRequest) -> v1.Change:
    if not request.names and request.max_recording_count <= 0:
        raise InvalidArgumentError("Give names or a positive max_recording_count.")
    numbers = [scope.get_unknown_group(name).label.number for name in request.names]
    if request.max_recording_count:
        statement = parties.build_unknown_totals_query(scope, ignored=request.restore)
        numbers += [
            totals.number
            for totals in scope.fetch_rows(statement, UnknownTotals)
            if totals.recording_count <= request.max_recording_count
        ]
    record_type = RestoreRecord if request.restore else IgnoreRecord
    changed_numbers = unknowns.set_ignored_flags(scope.repository, numbers, record_type.ignored)
    add_label_audit_resources(scope, map(UnknownLabel, changed_numbers))
    change = insert_change(scope.repository, record_type(changed_numbers), scope.principal)
    return build_change_message(scope, change)


@handlers.register("PromoteUnknown")
@with_write_scope
def promote_unknown(scope: AccessScope, request: v1.PromoteUnknownRequest) -> v1.Change:
    group = scope.get_unknown_group(request.name)
    if request.voices:
        voice_rows = _get_member_voices(scope, group, request.voices)
    else:
        voice_rows = parties.list_longest_voices(scope, [group.label])
    rename_conflicting_hidden_speakers(scope, request.speaker.display_name)
    speaker_id, change = unknowns.promote_unknown(
        scope.repository, voice_rows, request.speaker, scope.principal
    )
    scope.created_resource = f"speakers/{speaker_id}"
    return build_change_message(scope, change)


@handlers.register("MergeUnknowns")
@with_write_scope
def merge_unknowns(scope: AccessScope, request: v1.MergeUnknownsRequest) -> v1.Change:
    target, source = scope.get_unknown_group(request.name), scope.get_unknown_group(request.other)
    if source.id == target.id:
        raise InvalidArgumentError(f"Unknown {target.number} cannot be merged with itself.")
    warnings = list_merge_warnings(scope, target.label, source.label)
    if warnings and request.require_separate_calls:
        raise FailedPreconditionError(" ".join(warnings), "SHARED_CALL")
    change = unknowns.merge_unknowns(scope.repository, source, target, scope.principal)
    return build_change_message(scope, change, warnings)


@handlers.register("SplitUnknown")
@with_write_scope
def split_unknown(scope: AccessScope, request: v1.SplitUnknownRequest) -> v1.Change:
    group = scope.get_unknown_group(request.name)
    voice_rows = _get_member_voices(scope, group, request.voices)
    member_count = scope.count_rows(voices, build_label_filter(voices.c.label, group.label))
    if not 0 < len(voice_rows) < member_count:
        raise InvalidArgumentError(
            f"voices has {len(voice_rows)} of the unknown's {member_count} voices."
            " Name at least one, and not all of them."
        )
    change = unknowns.split_unknown(scope.repository, group, voice_rows, scope.principal)
    return build_change_message(scope, change)


def _get_member_voices(scope: AccessScope, group: GroupRow, names: Iterable[str]) -> list[VoiceRow]:
    voice_rows = scope.get_rows_by_name(voices, names)
    for voice in voice_rows:
        if voice.label != group.label:
            raise ConcurrentModificationError(
                f"Voice {voice.id} does not, or no longer, belong to unknown {group.number}."
            )
    return voice_rows


@handlers.register("SuggestMerges")
@with_read_scope
def suggest_merges(
    scope: AccessScope, request: v1.SuggestMergesRequest
) -> v1.SuggestMergesResponse:
    """Compare `request.unknown` with all unknowns, or else the most frequent ones pairwise."""
    statement = parties.build_unknown_totals_query(scope)
    columns = statement.selected_columns
    statement = statement.order_by(columns.recording_count.desc(), columns.number)
    if request.unknown:
        query_numbers = [scope.get_unknown_group(request.unknown).label.number]
    else:
        query_numbers, statement = [], statement.limit(_MAX_COMPARED_UNKNOWN_COUNT)
    ranked_numbers = [totals.number for totals in scope.fetch_rows(statement, UnknownTotals)]
    voiceprints_by_number = _load_group_voiceprints(scope, query_numbers + ranked_numbers)

    response = v1.SuggestMergesResponse()
    if len(voiceprints_by_number) < 2 or not voiceprints_by_number.keys() >= set(query_numbers):
        return response
    backend = scope.repository.engine.backend
    projections = backend.project_arrays(
        deserialize_voiceprint_matrix(list(voiceprints_by_number.values()))
    )
    query_projections = projections[:1] if query_numbers else projections
    llrs = np.triu(backend.compute_llrs(query_projections, projections), 1)
    index_pairs = sorted(np.argwhere(llrs > 0).tolist(), key=lambda pair: -llrs[*pair])
    labels = list(map(UnknownLabel, voiceprints_by_number))
    parties_by_label = parties.get_parties_by_label(scope, labels)
    separate_pairs = (
        (first_index, second_index)
        for first_index, second_index in index_pairs
        if not has_shared_call(scope, labels[first_index], labels[second_index])
    )
    for first_index, second_index in islice(separate_pairs, _MAX_SUGGESTION_COUNT):
        response.suggestions.add(
            first=parties_by_label[labels[first_index]],
            second=parties_by_label[labels[second_index]],
            llr=float(llrs[first_index, second_index]),
        )
    return response


def _load_group_voiceprints(scope: AccessScope, numbers: list[int]) -> dict[int, bytes]:
    """Return voiceprints in the order of `numbers`. During an engine change some are missing."""
    statement = scope.select(groups.c.number, groups.c.voiceprint)
    blobs_by_number = {
        number: blob
        for batch in batch_ids(numbers)
        for number, blob in scope.fetch_all(statement.where(groups.c.number.in_(batch)))
        if blob
    }
    return {number: blobs_by_number[number] for number in numbers if number in blobs_by_number}


@handlers.register("ListAlerts")
@with_read_scope
def list_alerts(scope: AccessScope, request: v1.ListAlertsRequest) -> v1.ListAlertsResponse:
    statement = build_alerts_query(scope, request.after_sequence, request.speakers_only)
    sort_keys = [statement.selected_columns.sequence]
    page = fetch_page(
        scope.connection, statement, AlertRow, sort_keys, request, request.newest_first
    )
    return v1.ListAlertsResponse(
        alerts=build_alert_messages(scope, page.rows), next_page_token=page.next_token
    )


@handlers.register("WatchAlerts")
def watch_alerts(context: RpcContext, request: v1.WatchAlertsRequest) -> Iterable[v1.Alert]:
    with context.open_read_scope():  # authorizes the caller before the stream starts
        return _poll_alerts(context, request.after_sequence)


def _poll_alerts(context: RpcContext, after_sequence: int) -> Iterator[v1.Alert]:
    """Each poll checks the token and the role, so expiry or revocation ends the stream."""
    if not _alert_stream_semaphore.acquire(blocking=False):
        raise ResourceExhaustedError(
            f"The limit of {_MAX_ALERT_STREAM_COUNT} alert streams is reached. Poll ListAlerts."
        )
    end_event = threading.Event()
    context.grpc_context.add_callback(end_event.set)
    try:
        while context.grpc_context.is_active():
            context.identity = context.authenticate()
            with context.open_read_scope() as scope:
                statement = build_alerts_query(scope, after_sequence)
                statement = statement.order_by("sequence").limit(_ALERT_BATCH_SIZE)
                alerts = build_alert_messages(scope, scope.fetch_rows(statement, AlertRow))
            if alerts:
                after_sequence = context.audit_detail["through_sequence"] = alerts[-1].sequence
                context.commit_audit_entry()
                yield from alerts
            else:
                end_event.wait(_ALERT_POLL_SECONDS)
    finally:
        _alert_stream_semaphore.release()
