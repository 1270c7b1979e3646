"""Translating a `v1.Query` to SQL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import (
    Label,
    SpeakerLabel,
    build_label_filter,
    build_unknown_filter,
)
from voxskim.catalog.db.rows import Condition, Expression, Select
from voxskim.catalog.db.tables import possible_matches, recordings, voices
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.labels.model_overlap import build_in_model_filter
from voxskim.catalog.labels.parties import build_ignored_unknown_condition
from voxskim.catalog.search.clip_matches import ClipMatch, build_llr_subquery, list_clip_matches
from voxskim.catalog.search.metadata_filters import build_metadata_conditions
from voxskim.catalog.search.time_filters import build_time_conditions
from voxskim.catalog.transcripts.matching import build_word_conditions
from voxskim.catalog.transcripts.word_query import parse_word_query
from voxskim.speech.voice import Voiceprint

_MAX_SUBQUERY_COUNT = 20  # for `all_of`, `tags` and `fields`, whose items are subqueries
_CONFIRMED_RANK = 1e6  # above every LLR
_VOICE_STATE_BY_REVIEW = {
    v1.Query.REVIEW_PROPOSED: v1.Voice.STATE_PROPOSED,
    v1.Query.REVIEW_CONFIRMED: v1.Voice.STATE_CONFIRMED,
}


@dataclass(frozen=True)
class SearchPlan:
    statement: Select  # selects the ids of the matching recordings
    sort_keys: list[Expression]
    descending: bool
    has_voice_filter: bool  # whether the query requires a voice, by label, words or clip
    clip_llrs: Mapping[int, float]  # by voice id


def build_search_plan(
    scope: AccessScope, query: v1.Query, order: int, clip_voiceprints: Sequence[Voiceprint] = ()
) -> SearchPlan:
    for field, items in (("all_of", query.all_of), ("tags", query.tags), ("fields", query.fields)):
        if len(items) > _MAX_SUBQUERY_COUNT:
            raise InvalidArgumentError(
                f"{field} has {len(items)} items. The limit is {_MAX_SUBQUERY_COUNT}."
            )
    # For each label filter, a recording needs a voice that also meets all voice conditions.
    name_groups = [[name] for name in query.all_of] + ([list(query.any_of)] if query.any_of else [])
    label_groups = [list(map(scope.resolve_label, names)) for names in name_groups]
    label_filters = [build_label_filter(voices.c.label, *labels) for labels in label_groups]
    # With a clip and no labels, `min_llr` applies only to the clip's scores.
    voice_conditions = _build_voice_conditions(
        scope, query, apply_min_llr=not clip_voiceprints or bool(label_filters)
    )
    conditions = [
        *build_metadata_conditions(scope, query),
        *build_time_conditions(scope, query),
        ~recordings.c.enrollment,
    ]
    id_queries = [
        _select_recording_ids(scope, label_filter, *voice_conditions)
        for label_filter in label_filters
    ]
    if query.include_possible and query.review != v1.Query.REVIEW_CONFIRMED:
        id_queries = [
            sa.select(sa.union(labelled_ids, _select_possible_ids(scope, query, labels)).subquery())
            for labelled_ids, labels in zip(id_queries, label_groups, strict=True)
        ]
    if query.says:
        voice_filter = _build_name_filter(scope, [query.said_by]) if query.said_by else None
        conditions += build_word_conditions(scope, parse_word_query(query.says), voice_filter)
    elif query.said_by:
        raise InvalidArgumentError("said_by needs says: give the words to look for.")
    if voice_conditions and not label_filters:
        id_queries.append(_select_recording_ids(scope, *voice_conditions))
    if query.has_unknown:
        is_ignored = build_ignored_unknown_condition(scope, voices.c.label)
        is_unknown = build_unknown_filter(voices.c.label)
        id_queries.append(_select_recording_ids(scope, is_unknown, ~is_ignored))
    if id_queries:  # intersected first, so that only the recordings in all of them are looked up
        conditions.append(recordings.c.id.in_(sa.intersect(*id_queries)))
    if query.none_of:
        excluded_ids = _select_recording_ids(scope, _build_name_filter(scope, query.none_of))
        conditions.append(recordings.c.id.not_in(excluded_ids))
    statement = scope.select(recordings.c.id).where(*conditions)

    matches: list[ClipMatch] = []
    if clip_voiceprints:
        matches = list_clip_matches(scope, clip_voiceprints, statement, query.min_llr)
        best_llrs = build_llr_subquery(scope, {match.recording_id: match.llr for match in matches})
        statement = scope.select(recordings.c.id).where(recordings.c.id == best_llrs.c.id)

    sort_keys: list[Expression] = [recordings.c.started_at, recordings.c.id]
    if order == v1.ORDER_RANK and clip_voiceprints:
        sort_keys.insert(0, best_llrs.c.llr)
    elif order == v1.ORDER_RANK:
        sort_keys.insert(0, _build_label_rank(scope, label_filters, voice_conditions))
    elif order == v1.ORDER_LONGEST_TURN and label_filters:
        longest_turn = _build_voice_maximum(
            scope, voices.c.longest_turn, sa.or_(*label_filters), *voice_conditions
        )
        sort_keys.insert(0, longest_turn)
    elif order == v1.ORDER_LONGEST_TURN:
        sort_keys.insert(0, recordings.c.longest_turn)
    return SearchPlan(
        statement,
        sort_keys,
        descending=order > v1.ORDER_OLDEST,
        has_voice_filter=bool(id_queries or query.says or clip_voiceprints),
        clip_llrs={match.voice_id: match.llr for match in matches},
    )


def _select_possible_ids(scope: AccessScope, query: v1.Query, labels: Sequence[Label]) -> Select:
    """Select the recordings with a possible match for one of the speakers in `labels`."""
    speaker_ids = [label.speaker_id for label in labels if isinstance(label, SpeakerLabel)]
    statement = scope.select(possible_matches.c.recording_id).where(
        possible_matches.c.speaker_id.in_(speaker_ids)
    )
    if query.HasField("min_llr"):
        statement = statement.where(possible_matches.c.llr >= query.min_llr)
    if query.min_turn_seconds:
        has_long_turn = scope.select(voices.c.id).where(
            voices.c.id == possible_matches.c.voice_id,
            voices.c.longest_turn >= query.min_turn_seconds,
        )
        statement = statement.where(has_long_turn.exists())
    return statement


def _build_name_filter(scope: AccessScope, resource_names: Sequence[str]) -> Condition:
    """Match the voices of any of the speakers or unknowns in `resource_names`."""
    return build_label_filter(voices.c.label, *map(scope.resolve_label, resource_names))


def _build_voice_conditions(
    scope: AccessScope, query: v1.Query, apply_min_llr: bool
) -> list[Condition]:
    conditions: list[Condition] = []
    if apply_min_llr and query.HasField("min_llr"):
        is_exempt = voices.c.state == v1.Voice.STATE_CONFIRMED
        if query.all_of or query.any_of:  # an unknown has no LLR, but still matches by name
            is_exempt |= build_unknown_filter(voices.c.label)
        conditions.append(
            (voices.c.llr >= query.min_llr) & ~_build_voice_in_model(scope) | is_exempt
        )
    if query.review:
        conditions.append(voices.c.state == _VOICE_STATE_BY_REVIEW[query.review])
    if query.min_turn_seconds:
        conditions.append(voices.c.longest_turn >= query.min_turn_seconds)
    return conditions


def _build_voice_in_model(scope: AccessScope) -> Condition:
    """Match the voices whose LLR is no evidence, so that it neither selects nor ranks them."""
    return build_in_model_filter(scope, voices.c.recording_id, voices.c.label)


def _select_recording_ids(scope: AccessScope, *voice_conditions: Condition) -> Select:
    return scope.select(voices.c.recording_id).where(*voice_conditions)


def _build_voice_maximum(
    scope: AccessScope, value: Expression, *voice_conditions: Condition
) -> Expression:
    """Return the maximum of `value` over a recording's matching voices, or 0 without any."""
    maximum = scope.select(sa.func.max(value)).where(
        voices.c.recording_id == recordings.c.id, *voice_conditions
    )
    return sa.func.coalesce(maximum.scalar_subquery(), 0.0)


def _build_label_rank(
    scope: AccessScope, label_filters: Sequence[Condition], voice_conditions: Sequence[Condition]
) -> Expression:
    """Return a recording's rank: the minimum, over `label_filters`, of the highest LLR."""
    has_top_rank = voices.c.state == v1.Voice.STATE_CONFIRMED
    if label_filters:  # so that an unknown does not mask the LLR of a speaker in the same query
        has_top_rank |= build_unknown_filter(voices.c.label)
    voice_rank = sa.case(
        (has_top_rank, _CONFIRMED_RANK), (_build_voice_in_model(scope), 0.0), else_=voices.c.llr
    )
    ranks = [
        _build_voice_maximum(scope, voice_rank, label_filter, *voice_conditions)
        for label_filter in label_filters or [sa.true()]
    ]
    minimum = sa.func.min if scope.repository.resources.database.is_sqlite else sa.func.least
    return minimum(*ranks) if len(ranks) > 1 else ranks[0]
