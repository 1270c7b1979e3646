"""The voices in time ranges that an analyst selected as one person's."""

from collections.abc import Sequence
from dataclasses import replace

from voxskim.speech.engine import Engine
from voxskim.speech.stages.analyze import analyze_clip_voices, analyze_turns, concatenate_turns
from voxskim.speech.turn_ranges import Turns, intersect_turns
from voxskim.speech.voice import Pcm, Turn, Voice


def analyze_selection(
    samples: Pcm, ranges: Sequence[Turn], channel: int | None, engine: Engine
) -> list[Voice]:
    """Return a voice for each person in `ranges`, which are sorted and do not overlap.

    If `channel` is None, all channels are analyzed. With one person, their turns are `ranges`.
    """
    channels = samples if channel is None else samples[channel : channel + 1]
    voices = [
        replace(voice, turns=_locate_turns(voice.turns, ranges), channel=channel or voice.channel)
        for voice in analyze_clip_voices(concatenate_turns(channels, ranges), engine)
        if voice.voiceprint.is_scorable
    ]
    return voices if len(voices) > 1 else [analyze_turns(samples, ranges, channel, engine)]


def _locate_turns(clip_turns: Turns, ranges: Sequence[Turn]) -> Turns:
    """Convert times in the concatenation of `ranges` to times in the recording."""
    located, clip_start = [], 0.0
    for time_range in ranges:
        shift = time_range.start - clip_start
        clip_range = Turn(clip_start, clip_start + time_range.duration)
        located += [
            Turn(turn.start + shift, turn.end + shift)
            for turn in intersect_turns(clip_turns, [clip_range])
        ]
        clip_start = clip_range.end
    return tuple(located)
