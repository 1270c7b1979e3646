"""Counts of the recordings that a search could not cover, or that an export would omit."""

from copy import deepcopy

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import Select
from voxskim.catalog.db.tables import possible_matches, recordings
from voxskim.catalog.search.query import SearchPlan, build_search_plan
from voxskim.catalog.search.time_filters import build_period_conditions
from voxskim.catalog.transcripts.search import count_untranscribed


def add_coverage_counts(
    response: v1.SearchRecordingsResponse, scope: AccessScope, query: v1.Query, plan: SearchPlan
) -> None:
    """Set the counts of `response`. Most need no search: an index shows that they are zero."""
    is_withheld, is_undated = recordings.c.withheld == sa.true(), recordings.c.started_at == 0
    if scope.is_supervisor and scope.has_rows(recordings, is_withheld):
        response.privileged_count = scope.count_results(plan.statement.where(is_withheld))

    has_time_filter = build_period_conditions(query.period) or query.HasField("time_of_day")
    if has_time_filter and scope.has_rows(recordings, is_undated, ~recordings.c.enrollment):
        untimed_query = deepcopy(query)
        untimed_query.ClearField("period")
        untimed_query.ClearField("time_of_day")
        statement = _select_matches(scope, untimed_query).where(is_undated)
        response.undated_count = scope.count_results(statement)

    if query.says:
        wordless_query = deepcopy(query)
        wordless_query.says = wordless_query.said_by = ""
        statement = _select_matches(scope, wordless_query)
        if query.said_by:
            speaker_statement = _select_matches(scope, v1.Query(all_of=[query.said_by]))
            statement = statement.where(recordings.c.id.in_(speaker_statement.correlate(None)))
        response.untranscribed_count = count_untranscribed(scope, statement)

    names_parties = bool(query.all_of or query.any_of)
    if names_parties and not query.include_possible and scope.has_rows(possible_matches):
        wider_query = deepcopy(query)
        wider_query.include_possible = True
        wider_count = scope.count_results(_select_matches(scope, wider_query))
        if query.HasField("clip"):
            response.possible_count = wider_count - scope.count_results(
                _select_matches(scope, query)
            )
        else:
            response.possible_count = wider_count - response.total_size


def _select_matches(scope: AccessScope, query: v1.Query) -> Select:
    """Select the matches of `query`, ignoring its clip, which would have to be scored again."""
    return build_search_plan(scope, query, v1.ORDER_OLDEST).statement
