"""Set operations on time ranges. Every result is sorted and has no overlaps."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter

from voxskim.speech.voice import Seconds, Turn

type Turns = tuple[Turn, ...]


def unite_turns(*turn_groups: Iterable[Turn]) -> Turns:
    united: list[Turn] = []
    for turn in sorted(turn for turns in turn_groups for turn in turns):
        if united and turn.start <= united[-1].end:
            united[-1] = Turn(united[-1].start, max(united[-1].end, turn.end))
        else:
            united.append(turn)
    return tuple(united)


def subtract_turns(turns: Iterable[Turn], removed: Iterable[Turn]) -> Turns:
    gaps, remaining = unite_turns(removed), []
    for turn in unite_turns(turns):
        start, index = turn.start, bisect_right(gaps, turn.start, key=attrgetter("end"))
        while index < len(gaps) and gaps[index].start < turn.end:
            remaining.append(Turn(start, gaps[index].start))
            start, index = gaps[index].end, index + 1
        remaining.append(Turn(start, turn.end))
    return tuple(turn for turn in remaining if turn.duration > 0)


def intersect_turns(first: Sequence[Turn], second: Iterable[Turn]) -> Turns:
    return subtract_turns(first, subtract_turns(first, second))


def sum_durations(turns: Iterable[Turn]) -> Seconds:
    return sum(turn.duration for turn in turns)


def compute_overlap_seconds(first: Sequence[Turn], second: Iterable[Turn]) -> Seconds:
    return sum_durations(intersect_turns(first, second))


def contains_time(turns: Turns, time: Seconds) -> bool:
    """`turns` must be sorted and have no overlaps. A turn includes both of its ends."""
    index = bisect_right(turns, time, key=attrgetter("start"))
    return index > 0 and time <= turns[index - 1].end
