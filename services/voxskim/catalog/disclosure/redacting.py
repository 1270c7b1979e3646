"""Removing redacted time ranges from a recording's turns and words."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from voxskim import v1
from voxskim.speech.transcript import join_words

type TimeRange = tuple[float, float]  # start and end, in seconds

REDACTED_TEXT = "[redacted]"

# A recognizer's word times are approximate, so a word this close to a range may be spoken in it.
_WORD_MARGIN_SECONDS = 0.2
_MIN_TURN_SECONDS = 0.01  # a shorter remainder of a turn is a rounding error of the range


def merge_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the union of `ranges` as sorted, disjoint ranges."""
    merged: list[TimeRange] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def redact_voices(recording: v1.Recording, ranges: Sequence[TimeRange]) -> None:
    """Subtract the merged `ranges` from all turns. A voice that has no turn left is deleted."""
    for index in reversed(range(len(recording.voices))):
        voice = recording.voices[index]
        turns = [part for turn in voice.turns for part in _subtract_ranges(turn, ranges)]
        del voice.turns[:]
        voice.turns.extend(turns)
        durations = [turn.end_seconds - turn.start_seconds for turn in turns]
        voice.speech_seconds, voice.longest_turn_seconds = sum(durations), max(durations, default=0)
        if not turns:
            del recording.voices[index]


def redact_transcript(transcript: v1.Transcript, ranges: Sequence[TimeRange]) -> None:
    """Delete the words and corrections in or near `ranges`, and split the segments around them."""
    segments = [part for segment in transcript.segments for part in _split_segment(segment, ranges)]
    del transcript.segments[:]
    transcript.segments.extend(sorted(segments, key=lambda segment: segment.turn.start_seconds))
    for index in reversed(range(len(transcript.corrections))):
        if _is_near_range(transcript.corrections[index].turn, ranges):
            del transcript.corrections[index]


def _subtract_ranges(turn: v1.Turn, ranges: Sequence[TimeRange]) -> Iterator[v1.Turn]:
    position = turn.start_seconds
    for start, end in [*ranges, (turn.end_seconds, turn.end_seconds)]:
        part_end = min(start, turn.end_seconds)
        if part_end - position >= _MIN_TURN_SECONDS:
            yield v1.Turn(start_seconds=position, end_seconds=part_end)
        position = max(position, end)


def _split_segment(
    segment: v1.Transcript.Segment, ranges: Sequence[TimeRange]
) -> Iterator[v1.Transcript.Segment]:
    for is_redacted, run in groupby(segment.words, lambda word: _is_near_range(word.turn, ranges)):
        if not is_redacted:
            words = list(run)
            yield v1.Transcript.Segment(
                voice=segment.voice,
                party=segment.party,
                confirmed=segment.confirmed,
                language=segment.language,
                turn=v1.Turn(
                    start_seconds=words[0].turn.start_seconds,
                    end_seconds=words[-1].turn.end_seconds,
                ),
                text=join_words(word.text for word in words if word.text),
                words=words,
            )


def _is_near_range(turn: v1.Turn, ranges: Sequence[TimeRange]) -> bool:
    return any(
        turn.start_seconds < end + _WORD_MARGIN_SECONDS
        and turn.end_seconds > start - _WORD_MARGIN_SECONDS
        for start, end in ranges
    )
