"""Dividing known speech among a stated number of people."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from voxskim.speech.diarization.channels import SpeechTrack, detect_speech_tracks
from voxskim.speech.diarization.merge import merge_tracks
from voxskim.speech.diarization.track_voices import TrackDiarization
from voxskim.speech.dsp.spectrum import FRAME_RATE
from voxskim.speech.engine import Engine
from voxskim.speech.stages.analyze import split_into_blocks
from voxskim.speech.turn_ranges import Turns, subtract_turns, unite_turns
from voxskim.speech.voice import Pcm, Seconds, Voice

_FORCED_MERGE_LOG_ODDS = 1000.0  # outweighs any evidence, so that only the count stops merging
# A higher weight of the segments' evidence gives more clusters. The next is tried for too few.
_EVIDENCE_FACTORS = (1, 4, 16)


def rediarize_voices(
    samples: Pcm,
    voices: Sequence[Voice],
    positions: Collection[int],
    speaker_count: int,
    engine: Engine,
) -> list[Voice]:
    """Return up to `speaker_count` voices for the speech of the `voices` at `positions`.

    There are fewer only if that speech is too short or too uniform to divide.
    """
    selected_turns = unite_turns(*(voices[position].turns for position in positions))
    others = [voice for position, voice in enumerate(voices) if position not in positions]
    turns_by_channel = [
        subtract_turns(
            selected_turns,
            unite_turns(*(voice.turns for voice in others if voice.channel == channel)),
        )
        for channel in range(len(samples))
    ]
    clusters: list[Voice] = []
    for factor in _EVIDENCE_FACTORS:
        diarizer = replace(engine.diarizer, evidence=factor * engine.diarizer.evidence)
        clusters = [
            voice
            for offset_seconds, track in _iter_tracks(samples, turns_by_channel, engine)
            for voice in TrackDiarization(
                track, offset_seconds, replace(engine, diarizer=diarizer)
            ).compute_voices(_FORCED_MERGE_LOG_ODDS, speaker_count)
        ]
        if sum(voice.voiceprint.is_scorable for voice in clusters) >= speaker_count:
            break
    # A track may have fewer people than the recording, so its clusters get no penalty for merging.
    return merge_tracks(
        [[voice] for voice in clusters], engine.merge_backend, _FORCED_MERGE_LOG_ODDS, speaker_count
    )


def _iter_tracks(
    samples: Pcm, turns_by_channel: Sequence[Turns], engine: Engine
) -> Iterator[tuple[Seconds, SpeechTrack]]:
    """Yield the offset of each track that has speech in its channel's turns, limited to those."""
    for offset_seconds, block in split_into_blocks(samples):
        for track in detect_speech_tracks(block, engine):
            frame_times = offset_seconds + (np.arange(len(track.speech_mask)) + 0.5) / FRAME_RATE
            turns = turns_by_channel[track.channel]
            bounds = [time for turn in turns for time in (turn.start, turn.end)]
            speech_mask = track.speech_mask & (np.searchsorted(bounds, frame_times) % 2 == 1)
            if speech_mask.any():
                yield offset_seconds, replace(track, speech_mask=speech_mask)
