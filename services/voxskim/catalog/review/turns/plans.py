"""The turns that each voice has after a correction. Nothing here reads or writes the database."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from voxskim.speech.turn_ranges import (
    Turns,
    compute_overlap_seconds,
    contains_time,
    intersect_turns,
    subtract_turns,
    sum_durations,
    unite_turns,
)
from voxskim.speech.voice import Seconds, Turn


@dataclass(frozen=True)
class VoiceTurns:
    turns: Turns
    channel: int


type Layout = Mapping[int, VoiceTurns]
"""The voices of one recording that are not erased, by id."""


@dataclass(frozen=True)
class TurnPlan:
    before: Layout
    after: Layout
    # By the id of a deleted voice, the voice that inherits its decisions and samples.
    successor_ids: Mapping[int, int] = field(default_factory=dict)
    target_id: int = 0  # the voice to which an analyst assigned turns
    locked_turns: Turns = ()  # of `target_id`; no reanalysis moves them
    removes_speech: bool = False

    def has_changed(self, voice_id: int) -> bool:
        return self.before.get(voice_id) != self.after.get(voice_id)

    def list_affected_ids(self) -> list[int]:
        """Return the voices that change or that inherit, with `target_id` first."""
        voice_ids = set(filter(self.has_changed, {*self.before, *self.after}))
        voice_ids.update(self.successor_ids.values(), filter(None, [self.target_id]))
        return sorted(voice_ids, key=lambda voice_id: (voice_id != self.target_id, voice_id))

    def find_new_owner(self, voice_id: int, time: Seconds) -> int | None:
        """Return the voice for a word of `voice_id` at `time`, or None if the word is removed."""
        turns = self.before[voice_id].turns
        if not contains_time(turns, time):  # the word follows the nearest turn
            turn = min(turns, key=lambda turn: max(turn.start - time, time - turn.end))
            margin = min(turn.duration / 2, 0.001)
            time = min(max(time, turn.start + margin), turn.end - margin)
        owner_ids = [key for key, voice in self.after.items() if contains_time(voice.turns, time)]
        if voice_id in owner_ids:
            return voice_id
        if self.removes_speech:
            return None
        if self.target_id in owner_ids:
            return self.target_id
        gaining_ids = [
            key
            for key in owner_ids
            if key not in self.before or not contains_time(self.before[key].turns, time)
        ]
        if gaining_ids:
            return gaining_ids[0]
        return voice_id if voice_id in self.after else self.successor_ids.get(voice_id)


def plan_assignment(
    before: Layout, ranges: Turns, source_ids: Collection[int], target_id: int, channel: int
) -> TurnPlan:
    """Give `ranges` to `target_id`, which may be new, and take them from `source_ids`.

    The target gets the channel of most of its speech, or `channel` if no voice had that speech.
    """
    after = _subtract_ranges(before, ranges, set(source_ids) - {target_id})
    target = before.get(target_id, VoiceTurns((), channel))
    milliseconds_by_channel = Counter({target.channel: round(sum_durations(target.turns) * 1000)})
    for voice_id in set(source_ids) - {target_id}:
        moved_seconds = compute_overlap_seconds(before[voice_id].turns, ranges)
        milliseconds_by_channel[before[voice_id].channel] += round(moved_seconds * 1000)
    [(main_channel, _)] = milliseconds_by_channel.most_common(1)
    after[target_id] = VoiceTurns(unite_turns(target.turns, ranges), main_channel)
    successor_ids = dict.fromkeys(before.keys() - after.keys(), target_id)
    return TurnPlan(before, after, successor_ids, target_id, ranges)


def plan_removal(before: Layout, ranges: Turns, source_ids: Collection[int]) -> TurnPlan:
    return TurnPlan(before, _subtract_ranges(before, ranges, source_ids), removes_speech=True)


def plan_merge(before: Layout, target_id: int, source_id: int) -> TurnPlan:
    source = before[source_id]
    plan = plan_assignment(before, source.turns, [source_id], target_id, source.channel)
    return replace(plan, locked_turns=plan.after[target_id].turns)


def plan_reanalysis(
    before: Layout,
    locked_turns: Mapping[int, Turns],
    clusters: Sequence[VoiceTurns],
    allocate_id: Callable[[], int],
) -> TurnPlan:
    """Divide the speech of the voices in `locked_turns` as in `clusters`, except locked turns.

    A voice continues as the cluster that has most of its locked turns, or else of its turns.
    Speech that no cluster has goes to an adjacent one, or else to the cluster of its voice.
    """
    all_locked = unite_turns(*locked_turns.values())
    unlocked = {key: subtract_turns(before[key].turns, locked_turns[key]) for key in locked_turns}
    all_unlocked = unite_turns(*unlocked.values())
    clustered = unite_turns(*(cluster.turns for cluster in clusters))
    cluster_turns = [list(intersect_turns(cluster.turns, all_unlocked)) for cluster in clusters]

    matches = []  # priority, voice id, cluster index
    after = {key: voice for key, voice in before.items() if key not in locked_turns}
    for voice_id, locked in locked_turns.items():
        voice = before[voice_id]
        index, seconds = _find_best_cluster(replace(voice, turns=locked or voice.turns), clusters)
        if not seconds:  # nothing shows where it belongs
            after[voice_id] = voice
            cluster_turns = [
                list(subtract_turns(turns, unlocked[voice_id])) for turns in cluster_turns
            ]
            continue
        matches.append(((bool(locked), seconds), voice_id, index))
        for turn in subtract_turns(unlocked[voice_id], clustered):
            cluster_turns[_find_adjacent_cluster(turn, voice.channel, clusters, index)].append(turn)
        if locked:
            after[voice_id] = replace(voice, turns=locked)

    ids_by_index = {index: voice_id for _, voice_id, index in sorted(matches)}
    for index, turns in enumerate(cluster_turns):
        if voice_id := ids_by_index.get(index, 0):
            after[voice_id] = VoiceTurns(
                unite_turns(turns, locked_turns[voice_id]), clusters[index].channel
            )
        elif subtract_turns(turns, all_locked):
            after[allocate_id()] = VoiceTurns(unite_turns(turns), clusters[index].channel)
    after = {key: voice for key, voice in after.items() if voice.turns}
    successor_ids = {
        voice_id: ids_by_index[index]
        for _, voice_id, index in matches
        if voice_id not in after and ids_by_index[index] in after
    }
    return TurnPlan(before, after, successor_ids)


def _find_best_cluster(voice: VoiceTurns, clusters: Sequence[VoiceTurns]) -> tuple[int, Seconds]:
    """Return the index of the cluster that overlaps `voice` most, and that overlap."""
    overlaps = (compute_overlap_seconds(voice.turns, cluster.turns) for cluster in clusters)
    return max(enumerate(overlaps), key=lambda item: item[1], default=(0, 0))


def _find_adjacent_cluster(
    turn: Turn, channel: int, clusters: Sequence[VoiceTurns], default_index: int
) -> int:
    for time in (turn.start, turn.end):
        for index, cluster in enumerate(clusters):
            if cluster.channel == channel and contains_time(cluster.turns, time):
                return index
    return default_index


def _subtract_ranges(
    layout: Layout, ranges: Turns, voice_ids: Collection[int]
) -> dict[int, VoiceTurns]:
    """Return `layout` without `ranges` in the voices `voice_ids`, and without emptied voices."""
    result = dict(layout)
    for voice_id in voice_ids:
        if turns := subtract_turns(layout[voice_id].turns, ranges):
            result[voice_id] = replace(layout[voice_id], turns=turns)
        else:
            del result[voice_id]
    return result
