"""Geometry for the SVG charts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from voxskim import v1

LANE_WIDTH = 400
GRAPH_SIZE = 100

_MAX_BARS = 120
_MAX_NODES = 14
_MAX_EDGES = 28
# Each period's maximum length in days, and a function from a date to its period's first date.
_PERIODS: dict[str, tuple[int, Callable[[date], date]]] = {
    "day": (1, lambda day: day),
    "week": (7, lambda day: day - timedelta(day.weekday())),
    "month": (31, lambda day: day.replace(day=1)),
    "year": (366, lambda day: day.replace(month=1, day=1)),
}


def build_turn_path(turns: Iterable[v1.Turn], duration_seconds: float) -> str:
    """Return an SVG path of `LANE_WIDTH` by 1. Merging adjacent turns bounds its length."""
    scale = LANE_WIDTH / max(duration_seconds, 1e-3)
    ranges: list[list[int]] = []
    for turn in turns:
        start = int(turn.start_seconds * scale)
        end = max(round(turn.end_seconds * scale), start + 1)
        if ranges and start <= ranges[-1][1]:
            ranges[-1][1] = max(end, ranges[-1][1])
        else:
            ranges.append([start, end])
    return "".join(f"M{start} 0H{end}V1H{start}Z" for start, end in ranges)


@dataclass(frozen=True)
class TimelineBar:
    slot_index: int
    first_date: date
    last_date: date
    count: int


@dataclass(frozen=True)
class Timeline:
    period: str
    slot_count: int
    bars: list[TimelineBar]


def build_timeline(days: Sequence[v1.Overview.Day]) -> Timeline:
    """Count calls by the shortest period that fits in `_MAX_BARS`. `days` must not be empty."""
    counts = {date.fromisoformat(day.date): day.recording_count for day in days}
    span_days = (max(counts) - min(counts)).days
    period = next(
        (
            name
            for name, (period_days, _) in _PERIODS.items()
            if span_days < period_days * _MAX_BARS
        ),
        "year",
    )
    period_days, get_period_start = _PERIODS[period]
    days_by_period: dict[date, list[date]] = {}
    for day in counts:
        days_by_period.setdefault(get_period_start(day), []).append(day)
    origin, mean_period_days = (
        min(days_by_period),
        {31: 30.437, 366: 365.243}.get(period_days, period_days),
    )
    bars = [
        TimelineBar(
            round((first_date - origin).days / mean_period_days),
            first_date,
            period_dates[-1],
            sum(map(counts.__getitem__, period_dates)),
        )
        for first_date, period_dates in days_by_period.items()
    ]
    return Timeline(period, bars[-1].slot_index + 1, bars)


@dataclass(frozen=True)
class GraphLayout:
    """Two columns of parties, and an SVG path in a `GRAPH_SIZE` square for each of `edges`."""

    columns: tuple[list[v1.Party], list[v1.Party]]
    edges: list[v1.ContactGraph.Edge]
    paths: list[str]


def build_graph_layout(edges: Sequence[v1.ContactGraph.Edge]) -> GraphLayout:
    """Lay out as many leading `edges` as fit, with each party next to its most frequent contact."""
    kept_edges: list[v1.ContactGraph.Edge] = []
    parties: dict[str, v1.Party] = {}
    call_counts: Counter[frozenset[str]] = Counter()
    for edge in edges:
        endpoints = {edge.first.name: edge.first, edge.second.name: edge.second}
        if len(parties | endpoints) <= _MAX_NODES and len(kept_edges) < _MAX_EDGES:
            kept_edges.append(edge)
            parties |= endpoints
            call_counts[frozenset(endpoints)] = edge.recording_count
    ordered_names, remaining_names = list(parties)[:1], list(parties)[1:]
    while remaining_names:
        ordered_names.append(
            max(remaining_names, key=lambda name: call_counts[frozenset((ordered_names[-1], name))])
        )
        remaining_names.remove(ordered_names[-1])
    left_count = math.ceil(len(ordered_names) / 2)
    left_names, right_names = ordered_names[:left_count], ordered_names[left_count:][::-1]
    points = {
        name: (x, GRAPH_SIZE * (row + 0.5) / len(names))
        for x, names in [(0, left_names), (GRAPH_SIZE, right_names)]
        for row, name in enumerate(names)
    }
    return GraphLayout(
        ([parties[name] for name in left_names], [parties[name] for name in right_names]),
        kept_edges,
        [
            _build_edge_path(points[edge.first.name], points[edge.second.name])
            for edge in kept_edges
        ],
    )


def _build_edge_path(start: tuple[int, float], end: tuple[int, float]) -> str:
    """Return a curve that crosses the graph, or returns to the column in which it starts."""
    (start_x, start_y), (end_x, end_y) = start, end
    depth = GRAPH_SIZE / 2 if start_x != end_x else GRAPH_SIZE / 10 + abs(end_y - start_y) / 2
    x = abs(start_x - depth)
    return f"M{start_x} {start_y:.1f}C{x:.1f} {start_y:.1f} {x:.1f} {end_y:.1f} {end_x} {end_y:.1f}"
