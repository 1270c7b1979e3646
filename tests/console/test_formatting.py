import itertools
import math
from datetime import UTC, date, timedelta

import pytest

from voxskim import v1
from voxskim.client.moments import parse_end_time
from voxskim.console import charts
from voxskim.console.formatting import format_inclusive_end
from voxskim.formats.evidence import Evidence


@pytest.mark.parametrize(
    ("ratio", "expected_label", "expected_explanation"),
    [
        (1.5, "no support either way", "about as likely"),
        (4, "weak support", "about 4 times as likely for the same person"),
        (27, "moderate support", "about 30 times"),
        (101, "moderately strong support", "about 100 times"),
        (1e300, "strong support", "over 1,000 times"),
        (1 / 50, "moderate evidence against", "about 50 times as likely for different people"),
    ],
)
def test_evidence_label_matches_likelihood_ratio(ratio, expected_label, expected_explanation):
    evidence = Evidence(math.log(ratio))
    assert evidence.strength_label == expected_label
    assert expected_explanation in evidence.explanation


@pytest.mark.parametrize(
    ("step_days", "expected_period"),
    [(0, "day"), (1, "day"), (5, "week"), (20, "month"), (900, "year")],
)
def test_timeline_counts_every_call_in_distinct_bars(step_days, expected_period):
    dates = sorted({date(2026, 1, 30) - timedelta(step_days * index) for index in range(100)})
    timeline = charts.build_timeline(
        [v1.Overview.Day(date=str(day), recording_count=2) for day in dates]
    )
    assert timeline.period == expected_period
    assert sum(bar.count for bar in timeline.bars) == 2 * len(dates)
    assert [bar.slot_index for bar in timeline.bars] == sorted(
        {bar.slot_index for bar in timeline.bars}
    )


def test_turn_path_merges_adjacent_turns_and_keeps_short_ones():
    turns = [
        v1.Turn(start_seconds=2 * index, end_seconds=2 * index + 0.1) for index in range(10_000)
    ]
    assert charts.build_turn_path(turns, 40_000) == "M0 0H200V1H0Z"
    assert charts.build_turn_path(turns[5000:5001], 40_000) == "M100 0H101V1H100Z"


def test_inclusive_end_shows_entered_date():
    assert format_inclusive_end(parse_end_time("2030-12-31", UTC), UTC) == "2030-12-31 23:59 UTC"


def test_graph_layout_keeps_leading_edges_of_large_graph():
    pairs = list(itertools.combinations(range(30), 2))
    edges = [
        v1.ContactGraph.Edge(first={"name": str(a)}, second={"name": str(b)}) for a, b in pairs
    ]
    graph = charts.build_graph_layout(edges)
    assert graph.edges[:10] == edges[:10]
    names = [party.name for column in graph.columns for party in column]
    assert {end.name for edge in graph.edges for end in (edge.first, edge.second)} == set(names)
    assert len(set(names)) == len(names) < 20
    assert len(set(graph.paths)) == len(graph.edges)
