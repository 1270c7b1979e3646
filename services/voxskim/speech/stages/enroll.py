"""The `enroll` stage: select a speaker's voices, and build their model."""

from collections.abc import Sequence

import numpy as np

from voxskim.errors import TooLittleSpeechError
from voxskim.speech.engine import Engine
from voxskim.speech.voice import Seconds, SpeakerModel, Voice, pool_voiceprints

MIN_ENROLLMENT_SECONDS: Seconds = 3.0

# The user states that the speaker is in every recording, so a recording's best-scoring voice is
# excluded only on strong evidence. Its other voices need evidence to be included.
_MIN_BEST_VOICE_LLR = -4.0
_MIN_OTHER_VOICE_LLR = 2.0


def build_speaker_model(voices: Sequence[Voice], engine: Engine) -> SpeakerModel:
    """Build one speaker's model from `voices`, or raise `TooLittleSpeechError`."""
    speech_seconds = sum(voice.voiceprint.speech_seconds for voice in voices)
    if speech_seconds < MIN_ENROLLMENT_SECONDS:
        raise TooLittleSpeechError(
            f"there is {np.floor(speech_seconds * 10) / 10:.1f} s of speech,"
            f" and enrollment needs {MIN_ENROLLMENT_SECONDS:.0f} s"
        )
    return SpeakerModel(
        pool_voiceprints([voice.voiceprint for voice in voices]),
        engine.method.train_speaker(voices),
    )


def select_enrollment_voices(
    recordings: Sequence[Sequence[Voice]], engine: Engine
) -> list[list[bool]]:
    """Return, for each voice of each of `recordings`, whether it belongs to the speaker.

    The speaker is the person who occurs in the most recordings. Speech duration breaks ties.
    """
    voiceprints = [voice.voiceprint for voices in recordings for voice in voices]
    if not voiceprints:
        return [[] for _ in recordings]
    backend = engine.backend.adapt_to_people(np.zeros((0, 0)))  # a model is the same in any case
    recording_indices = np.repeat(np.arange(len(recordings)), list(map(len, recordings)))
    speech_seconds = np.array([voiceprint.speech_seconds for voiceprint in voiceprints])
    rows = backend.project_voiceprints(voiceprints)
    is_similar = backend.compute_llrs(rows, rows) >= _MIN_OTHER_VOICE_LLR
    np.fill_diagonal(is_similar, True)
    core_mask = max(
        is_similar, key=lambda mask: (len(set(recording_indices[mask])), speech_seconds[mask].sum())
    )
    core_voiceprint = pool_voiceprints([voiceprints[i] for i in np.flatnonzero(core_mask)])
    core_llrs = backend.compute_llrs(rows, backend.project_voiceprints([core_voiceprint]))[:, 0]

    selection = []
    for index in range(len(recordings)):
        in_recording = recording_indices == index
        llrs = core_llrs[in_recording]
        is_best = (llrs == llrs.max(initial=-np.inf)) & (llrs >= _MIN_BEST_VOICE_LLR)
        selection.append(
            (core_mask[in_recording] | is_best | (llrs >= _MIN_OTHER_VOICE_LLR)).tolist()
        )
    return selection
