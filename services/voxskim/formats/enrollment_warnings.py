"""The warnings about speech in an enrollment file that is not in the speaker's model."""

from collections.abc import Container, Sequence

from voxskim.formats.exports import format_duration
from voxskim.speech.voice import Voice


def list_enrollment_warnings(
    voices: Sequence[Voice], selected_indices: Container[int]
) -> list[str]:
    """Return the warnings for one file with `voices`, of which `selected_indices` were used.

    Each warning follows the file's name. It names no speaker, so it can be stored with a sample.
    """
    if not voices:
        return ["has no speech, so it adds nothing to the model"]
    return [
        f"has a second voice, which was left out of the model ({voice.duration_seconds:.1f} s,"
        f" first heard at {format_duration(voice.turns[0].start)})"
        for index, voice in enumerate(voices)
        if index not in selected_indices and voice.turns
    ]
