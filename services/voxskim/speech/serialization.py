"""Serialization of voices and speaker models for the object store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxskim.speech.arrays import (
    Arrays,
    add_key_prefix,
    pack_arrays,
    select_by_prefix,
    unpack_arrays,
)
from voxskim.speech.voice import SpeakerModel, Turn, Voice, Voiceprint


def serialize_voices(voices: Sequence[Voice]) -> bytes:
    arrays: dict[str, NDArray[Any]] = {"count": np.array(len(voices))}
    for index, voice in enumerate(voices):
        fields = {
            "turns": np.array([(turn.start, turn.end) for turn in voice.turns]),
            "channel": np.array(voice.channel),
            "voiceprint": voice.voiceprint.to_array(),
            **add_key_prefix("features", voice.features),
        }
        arrays.update(add_key_prefix(str(index), fields))
    return pack_arrays(arrays)


def deserialize_voices(data: bytes) -> list[Voice]:
    arrays = unpack_arrays(data)
    return [
        _deserialize_voice(select_by_prefix(str(index), arrays))
        for index in range(int(arrays["count"]))
    ]


def serialize_speaker_model(model: SpeakerModel) -> bytes:
    return pack_arrays(
        {
            "voiceprint": model.voiceprint.to_array(),
            **add_key_prefix("parameters", model.parameters),
        }
    )


def deserialize_speaker_model(data: bytes) -> SpeakerModel:
    arrays = unpack_arrays(data)
    return SpeakerModel(
        Voiceprint.from_array(arrays["voiceprint"]), select_by_prefix("parameters", arrays)
    )


def _deserialize_voice(fields: Arrays) -> Voice:
    return Voice(
        tuple(Turn(start, end) for start, end in fields["turns"].tolist()),
        int(fields["channel"]),
        Voiceprint.from_array(fields["voiceprint"]),
        select_by_prefix("features", fields),
    )
