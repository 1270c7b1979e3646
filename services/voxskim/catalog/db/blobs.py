"""Serialization of voiceprints and turns for binary columns."""

from collections.abc import Sequence

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.voice import Turn, Voiceprint


def serialize_voiceprint(voiceprint: Voiceprint) -> bytes:
    return voiceprint.to_array().tobytes()


def deserialize_voiceprint(blob: bytes) -> Voiceprint:
    return Voiceprint.from_array(np.frombuffer(blob, "<f4"))


def deserialize_voiceprint_matrix(blobs: Sequence[bytes]) -> Floats:
    """Return the matrix for `Backend.project_arrays`, one row for each of at least one blob."""
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(blobs), -1)


def serialize_turns(turns: Sequence[Turn]) -> bytes:
    return np.array([(turn.start, turn.end) for turn in turns], "<f8").tobytes()


def deserialize_turns(blob: bytes) -> list[list[float]]:
    """Return [start, end] in seconds for each turn."""
    turns: list[list[float]] = np.frombuffer(blob, "<f8").reshape(-1, 2).tolist()
    return turns
