"""Queries for the contact graph, and for the phone numbers of a speaker or an unknown."""

from typing import NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.label_encoding import Label, build_label_filter, decode_label
from voxskim.catalog.db.rows import Condition, Select
from voxskim.catalog.db.tables import contacts, recordings, voices
from voxskim.catalog.labels.parties import build_ignored_unknown_condition
from voxskim.catalog.search.time_filters import build_period_conditions

_ENDPOINTS = contacts.c.first, contacts.c.second


class ContactEdge(NamedTuple):
    first: Label | None
    second: Label | None
    recording_count: int


class ContactCall(NamedTuple):
    first: int  # an encoded label
    second: int
    recording_id: int
    file: str
    started_at: EpochMicroseconds  # 0 if unknown
    withheld: bool


class PhoneUsage(NamedTuple):
    phone_number: str
    recording_count: int
    caller_count: int
    peer_count: int
    first_time: EpochMicroseconds | None
    last_time: EpochMicroseconds | None


def list_contact_edges(
    scope: AccessScope, party: Label | None, period: v1.Period, limit: int
) -> list[ContactEdge]:
    """Return the `limit` edges with the most recordings.

    If `party` is given, return only its edges, with `party` first. Other ignored unknowns are
    omitted.
    """
    recording_count = sa.func.count()
    statement = scope.select(*_ENDPOINTS, recording_count).group_by(*_ENDPOINTS)
    if party:
        statement = statement.where(_build_party_condition(party))
    if period_conditions := build_period_conditions(period):
        recording_ids = scope.select(recordings.c.id).where(*period_conditions)
        statement = statement.where(contacts.c.recording_id.in_(recording_ids))
    statement = statement.having(*_build_not_ignored_conditions(scope, party))
    statement = statement.order_by(recording_count.desc(), *_ENDPOINTS).limit(limit)

    edges = []
    for *encoded_labels, count in scope.fetch_all(statement):
        first, second = map(decode_label, encoded_labels)
        edges.append(
            ContactEdge(second, first, count)
            if second == party
            else ContactEdge(first, second, count)
        )
    return edges


def list_contact_calls(
    scope: AccessScope, party: Label | None, period: v1.Period
) -> list[ContactCall]:
    """Return the calls of every edge that `list_contact_edges` has, by edge and then by time."""
    statement = scope.select(
        *_ENDPOINTS, *recordings.c["id", "file", "started_at", "withheld"]
    ).where(
        recordings.c.id == contacts.c.recording_id,
        *([_build_party_condition(party)] if party else []),
        *build_period_conditions(period),
        *_build_not_ignored_conditions(scope, party),
    )
    ordering = *_ENDPOINTS, recordings.c.started_at, recordings.c.id
    return scope.fetch_rows(statement.order_by(*ordering), ContactCall)


def _build_party_condition(party: Label) -> Condition:
    return sa.or_(*(build_label_filter(endpoint, party) for endpoint in _ENDPOINTS))


def _build_not_ignored_conditions(scope: AccessScope, party: Label | None) -> list[Condition]:
    return [
        (build_label_filter(endpoint, party) if party else sa.false())
        | ~build_ignored_unknown_condition(scope, endpoint)
        for endpoint in _ENDPOINTS
    ]


def build_phone_usage_query(scope: AccessScope, party: Label) -> Select:
    """Select a `PhoneUsage` for each number in the recordings that contain `party`."""
    recording_ids = scope.select(voices.c.recording_id).where(
        build_label_filter(voices.c.label, party)
    )
    caller, callee = recordings.c.caller, recordings.c.callee
    uses = sa.union_all(
        *(
            scope.select(
                number.label("phone_number"),
                sa.func.nullif(peer_number, "").label("peer_number"),
                recordings.c.id.label("recording_id"),
                sa.func.nullif(recordings.c.started_at, 0).label("started_at"),
                sa.literal(int(number is caller)).label("is_caller"),
            ).where(recordings.c.id.in_(recording_ids), number != "")
            for number, peer_number in ((caller, callee), (callee, caller))
        )
    ).subquery()
    return sa.select(
        uses.c.phone_number,
        sa.func.count(uses.c.recording_id.distinct()).label("recording_count"),
        sa.func.sum(uses.c.is_caller).label("caller_count"),
        sa.func.count(uses.c.peer_number.distinct()).label("peer_count"),
        sa.func.min(uses.c.started_at).label("first_time"),
        sa.func.max(uses.c.started_at).label("last_time"),
    ).group_by(uses.c.phone_number)
