"""Merging the voices of one recording that have the same speaker."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.voice import Seconds, Turn, Voice, Voiceprint, pool_voiceprints

_MAX_TURN_PAUSE_SECONDS: Seconds = 0.5
MIN_MERGE_LOG_ODDS = 0.3  # above 0, because a false merge misleads more than a false split
# Below this duration, the log odds that a voice is a fragment of another rise linearly.
_FRAGMENT_SECONDS: Seconds = 3.0
MAX_FRAGMENT_LOG_ODDS = 3.0
_CROSS_CHANNEL_PENALTY = 4.0  # log odds against one speaker on two channels
_SAME_TRACK_PENALTY = 4.0  # log odds against merging voices that a track has separated


def merge_tracks(
    voices_by_track: Sequence[Sequence[Voice]],
    merge_backend: Backend,
    prior_log_odds: float = 0,
    min_count: int = 1,
) -> list[Voice]:
    """Greedily merge the pair with the highest log odds, while those exceed the threshold.

    `merge_backend` is calibrated within recordings. `prior_log_odds` is added to every pair.
    Merging stops at `min_count` voices.
    """
    voices = [voice for track_voices in voices_by_track for voice in track_voices]
    voice_counts = [len(track_voices) for track_voices in voices_by_track]
    track_indices = np.repeat(np.arange(len(voice_counts)), voice_counts)
    shares_track = track_indices[:, None] == track_indices
    # The more people a track has, the less likely a voice is any given one of them.
    prior_log_odds -= np.log(max([2, *voice_counts]) / 2)
    merged = dict(enumerate(voices))
    rows = merge_backend.project_voiceprints([voice.voiceprint for voice in voices])
    channels = np.array([voice.channel for voice in voices])
    seconds = np.array([voice.voiceprint.speech_seconds for voice in voices])

    def compute_log_odds(indices: list[int]) -> Floats:
        fragment_bonus = MAX_FRAGMENT_LOG_ODDS * compute_fragment_scores(seconds[indices], seconds)
        channel_penalty = _CROSS_CHANNEL_PENALTY * (channels[indices, None] != channels)
        llrs = merge_backend.compute_llrs(rows[indices], rows)
        penalty = channel_penalty + _SAME_TRACK_PENALTY * shares_track[indices]
        log_odds: Floats = llrs + prior_log_odds + fragment_bonus - penalty
        return log_odds

    pair_log_odds = compute_log_odds(list(merged))
    np.fill_diagonal(pair_log_odds, -np.inf)
    while len(merged) > min_count and pair_log_odds.max(initial=-np.inf) > MIN_MERGE_LOG_ODDS:
        pair = divmod(int(pair_log_odds.argmax()), len(pair_log_odds))
        source, target = sorted(pair, key=seconds.__getitem__)
        merged[target] = _merge_pair(merged[target], merged.pop(source))
        pair_log_odds[source] = pair_log_odds[:, source] = -np.inf
        rows[target] = merge_backend.project_voiceprints([merged[target].voiceprint])[0]
        seconds[target] += seconds[source]
        shares_track[target] = shares_track[:, target] = shares_track[target] | shares_track[source]
        pair_log_odds[target] = pair_log_odds[:, target] = np.where(
            np.isinf(pair_log_odds[target]), -np.inf, compute_log_odds([target])[0]
        )
    return list(merged.values())


def compute_fragment_scores(first_seconds: Floats, second_seconds: Floats) -> Floats:
    """Return, from 0 to 1, how short the shorter voice of each pair is. Shaped (first, second)."""
    shorter_seconds = np.minimum(first_seconds[:, None], second_seconds)
    scores: Floats = (1 - shorter_seconds / _FRAGMENT_SECONDS).clip(0)
    return scores


def pool_voice_parts(first: Voiceprint, second: Voiceprint) -> Voiceprint:
    """Pool two parts of one voice, which count as one voice in calibration."""
    return replace(pool_voiceprints([first, second]), voice_count=1)


def join_turns(turns: Iterable[Turn]) -> tuple[Turn, ...]:
    """Sort `turns`, and join those separated by less than `_MAX_TURN_PAUSE_SECONDS`."""
    joined: list[Turn] = []
    for turn in sorted(turns):
        if joined and turn.start - joined[-1].end < _MAX_TURN_PAUSE_SECONDS:
            joined[-1] = Turn(joined[-1].start, max(joined[-1].end, turn.end))
        else:
            joined.append(turn)
    return tuple(joined)


def _merge_pair(primary: Voice, other: Voice) -> Voice:
    voiceprint = pool_voice_parts(primary.voiceprint, other.voiceprint)
    return Voice(join_turns(primary.turns + other.turns), primary.channel, voiceprint)
