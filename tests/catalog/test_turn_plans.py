"""The turns after a correction, without a database."""

from voxskim.catalog.review.turns.plans import VoiceTurns, plan_assignment, plan_reanalysis
from voxskim.speech.turn_ranges import intersect_turns, subtract_turns, unite_turns
from voxskim.speech.voice import Turn


def make_turns(*bounds):
    return tuple(Turn(start, end) for start, end in bounds)


def make_voice(*bounds, channel=0):
    return VoiceTurns(make_turns(*bounds), channel)


def test_set_operations_on_turns():
    first, second = make_turns((5, 9), (0, 2), (2, 3)), make_turns((1, 2), (3, 6), (7, 8))
    assert unite_turns(first) == make_turns((0, 3), (5, 9))
    assert subtract_turns(first, second) == make_turns((0, 1), (2, 3), (6, 7), (8, 9))
    assert intersect_turns(first, second) == make_turns((1, 2), (5, 6), (7, 8))


def test_words_in_overlapped_speech_go_to_the_assigned_voice():
    before = {1: make_voice((0, 6)), 2: make_voice((4, 10), channel=1), 3: make_voice((4, 6))}
    plan = plan_assignment(before, make_turns((4, 8)), [2], target_id=4, channel=0)
    assert plan.after == before | {
        2: make_voice((8, 10), channel=1),
        4: make_voice((4, 8), channel=1),
    }
    assert [plan.find_new_owner(2, time) for time in (3.9, 5, 9, 11)] == [4, 4, 2, 2]
    assert plan.find_new_owner(1, 5) == 1


def test_reanalysis_keeps_locked_turns_against_the_clusters():
    before = {1: make_voice((0, 10)), 2: make_voice((10, 30)), 3: make_voice((40, 44))}
    locked_turns = {1: before[1].turns, 2: (), 3: ()}
    clusters = [make_voice((0, 7), (40, 44)), make_voice((7, 22)), make_voice((23, 29))]
    plan = plan_reanalysis(before, locked_turns, clusters, allocate_id=lambda: 9)
    assert plan.after == {
        1: make_voice((0, 10), (40, 44)),
        2: make_voice((10, 23)),
        9: make_voice((23, 30)),
    }
    assert plan.successor_ids == {3: 1}
