"""Simulated cases, drawn from labelled voiceprints, on which calibration is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from voxskim.fitting.engine.backend import LabeledVoiceprint
from voxskim.speech.arrays import Floats, Ints, Mask, l2_normalize
from voxskim.speech.voice import Voiceprint, pool_voiceprints

type Sessions = list[list[Voiceprint]]
"""One speaker's clips, by session."""

_MAX_ENROLLMENT_CLIPS = 5
_SINGLE_ENROLLMENT_PROBABILITY = 0.6
_MONITORED_LINE_PROBABILITY = 0.3
_MIN_DUPLICATE_COSINE = 0.7
_MAX_VOICE_COUNT = 200
_MIN_TRIAL_VOICE_COUNT = 24


@dataclass(frozen=True, eq=False)
class PseudoCase:
    speakers: Floats  # rows from `Voiceprint.to_array`
    voices: Floats
    voice_people: Ints  # each voice's row in `speakers`; a higher index is a stranger
    adaptation_voice_count: int  # the first voices, which the case's statistics include

    @property
    def target_mask(self) -> Mask:
        mask: Mask = self.voice_people[:, None] == np.arange(len(self.speakers))
        return mask


def group_by_speaker(examples: Sequence[LabeledVoiceprint]) -> dict[int, Sessions]:
    clips: dict[int, dict[int, list[Voiceprint]]] = {}
    for example in examples:
        sessions = clips.setdefault(example.speaker, {})
        sessions.setdefault(example.session, []).append(example.voiceprint)
    return {speaker: list(sessions.values()) for speaker, sessions in clips.items()}


def drop_duplicate_people(people: Sequence[Sessions]) -> list[Sessions]:
    """Drop each single-session person whose mean voiceprint is nearly that of an earlier one.

    Crowdsourced corpora have people under two names, who would be counted as impostors.
    """
    means = np.array([pool_voiceprints(sessions[0]).vector for sessions in people])
    directions = l2_normalize(means - means.mean(axis=0))
    is_duplicate = np.tril(directions @ directions.T > _MIN_DUPLICATE_COSINE, -1).any(axis=1)
    return [
        sessions
        for sessions, is_dropped in zip(people, is_duplicate, strict=True)
        if len(sessions) > 1 or not is_dropped
    ]


def compute_session_offsets(people: Sequence[Sessions]) -> Floats:
    """Return how each session's mean differs from its speaker's, corrected for the sample size."""
    offsets = []
    for sessions in people:
        if (count := len(sessions)) > 1:
            means = np.array([pool_voiceprints(clips).vector for clips in sessions])
            offsets.append((means - means.mean(axis=0)) * np.sqrt(count / (count - 1)))
    return np.concatenate(offsets)


def sample_pseudo_case(
    people: Sequence[Sessions],
    session_offsets: Floats,
    rng: Generator,
) -> PseudoCase:
    """Enroll some of two or more `people`, and draw voices of them and of strangers.

    Both counts are random. A speaker's voices come from other sessions than their
    enrollment. A person with one session gets a random offset that is distributed like
    `session_offsets` instead, because clips of one session are unrealistically alike.
    """
    max_speaker_count = max(3 * len(people) // 4, 1)
    speaker_count = round(max_speaker_count ** min(rng.uniform(0, 1.5), 1))
    voice_count = round(_MAX_VOICE_COUNT ** rng.uniform(0.1, 1))
    person_count = min(len(people), 4 * speaker_count // 3 + int(rng.integers(1, 16)))
    people = [people[index] for index in rng.permutation(len(people))[:person_count]]
    has_one_session = [len(sessions) == 1 for sessions in people]
    people = [_split_single_session(sessions) for sessions in people]
    enrolled_sessions = [int(rng.integers(len(sessions))) for sessions in people]

    def simulate_session(voiceprint: Voiceprint, person: int) -> Floats:
        row = voiceprint.to_array()
        if has_one_session[person]:
            weights = rng.standard_normal(len(session_offsets)) / np.sqrt(len(session_offsets))
            shifted = l2_normalize(row[:-3] + weights @ session_offsets)
            row[:-3] = np.linalg.norm(row[:-3]) * shifted
        return row

    speakers = [
        simulate_session(_sample_enrollment(people[person][session], rng), person)
        for person, session in enumerate(enrolled_sessions[:speaker_count])
    ]
    # Further voices give a small case enough trials, and stand for those after the statistics.
    voice_people = rng.integers(person_count, size=max(voice_count, _MIN_TRIAL_VOICE_COUNT))
    if rng.random() < _MONITORED_LINE_PROBABILITY:
        voice_people[:voice_count:2] = 0
    voices = []
    for person in voice_people.tolist():
        sessions = people[person]
        step = int(rng.integers(1, max(len(sessions), 2)))
        clips = sessions[(enrolled_sessions[person] + step) % len(sessions)]
        voices.append(simulate_session(clips[rng.integers(len(clips))], person))
    return PseudoCase(np.array(speakers), np.array(voices), voice_people, voice_count)


def _split_single_session(sessions: Sessions) -> Sessions:
    """Separate a single session's even and odd clips, which come from different halves of it."""
    clips = sessions[0]
    return [clips[::2], clips[1::2]] if len(sessions) == 1 < len(clips) else sessions


def _sample_enrollment(clips: Sequence[Voiceprint], rng: Generator) -> Voiceprint:
    """Return one long clip, or the pool of several."""
    indices = rng.permutation(len(clips))[:_MAX_ENROLLMENT_CLIPS]
    sample: list[Voiceprint] = [clips[index] for index in indices]
    if rng.random() < _SINGLE_ENROLLMENT_PROBABILITY:
        return max(sample, key=lambda clip: clip.speech_seconds)
    return pool_voiceprints(sample[: rng.integers(2, _MAX_ENROLLMENT_CLIPS + 1)])
