"""Assigning overlapped speech on one channel to both of its voices."""

from collections.abc import Sequence
from dataclasses import replace

from voxskim.speech.arrays import Mask
from voxskim.speech.diarization.channels import SpeechTrack
from voxskim.speech.diarization.merge import join_turns
from voxskim.speech.dsp.runs import drop_short_runs
from voxskim.speech.voice import Turn, Voice

# Below this probability, background babble gives more false overlaps than true ones.
_MIN_OVERLAP_PROBABILITY = 0.85
_MIN_OVERLAP_FRAMES = 20


def detect_overlap(track: SpeechTrack) -> Mask:
    return drop_short_runs(
        track.speech_mask & (track.segmentation.overlap_probability > _MIN_OVERLAP_PROBABILITY),
        _MIN_OVERLAP_FRAMES,
    )


def assign_overlaps(voices: Sequence[Voice], overlaps: Sequence[Turn]) -> list[Voice]:
    """Add each overlap to the two voices whose turns are nearest to it in time."""
    overlaps_by_voice: dict[Voice, list[Turn]] = {voice: [] for voice in voices}
    for overlap in overlaps:
        gaps = {
            voice: min(_compute_gap_seconds(overlap, turn) for turn in voice.turns)
            for voice in voices
        }
        for voice in sorted(voices, key=gaps.__getitem__)[:2]:
            overlaps_by_voice[voice].append(overlap)
    return [
        replace(voice, turns=join_turns([*voice.turns, *turns]))
        for voice, turns in overlaps_by_voice.items()
    ]


def _compute_gap_seconds(first: Turn, second: Turn) -> float:
    return max(first.start, second.start) - min(first.end, second.end)
