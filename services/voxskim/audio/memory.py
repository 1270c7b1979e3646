"""Audio that a Python caller holds in memory: bytes, file objects and arrays of samples."""

import io
import os
from collections.abc import Buffer, Mapping
from numbers import Real
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, BinaryIO

from voxskim.audio.limits import MAX_CHANNELS, SUPPORTED_SAMPLE_RATES
from voxskim.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type MemoryAudio = Buffer | BinaryIO | tuple[ArrayLike, float] | tuple[float, ArrayLike]
"""A file's content, a binary file object, or samples paired with their rate in either order."""

# The dictionaries of pyannote.audio and of Hugging Face's datasets.
_WAVEFORM_KEYS = ("waveform", "sample_rate"), ("array", "sampling_rate")
_PCM_DTYPES = "uint8", "int16", "int32"
_MAX_FLOAT_AMPLITUDE = 16  # mixing and filters overshoot 1, but not by this much


def is_memory_audio(value: object) -> bool:
    """Also true for samples without a rate, for which `read_memory_audio` has an error."""
    return (
        isinstance(value, Buffer)
        or hasattr(value, "read")
        or hasattr(value, "__array__")
        or _split_samples_and_rate(value) is not None
    )


def read_memory_audio(audio: Any) -> tuple[str, bytes]:
    """Return the file name of `audio`, which may be empty, and its content as a file.

    A seekable file object is read from its start, and is left open. Samples become a WAV file.
    """
    if samples_and_rate := _split_samples_and_rate(audio):
        return "", _encode_wav(*samples_and_rate)
    if hasattr(audio, "__array__"):
        raise UsageError("An array needs its sample rate: pass the pair (samples, sample_rate).")
    if isinstance(audio, Buffer):
        return "", bytes(audio)
    if isinstance(audio, io.TextIOBase):
        raise UsageError(f"{audio!r} is open in text mode. Open it with mode 'rb'.")
    if not hasattr(audio, "read"):
        raise UsageError(
            "Audio is a path, bytes, a binary file object or the pair (samples, sample_rate),"
            f" not {type(audio).__name__}."
        )
    if is_seekable_file(audio):
        audio.seek(0)
    return get_file_object_name(audio), audio.read()


def is_seekable_file(value: object) -> bool:
    return bool(getattr(value, "seekable", bool)()) and not isinstance(value, io.TextIOBase)


def get_file_object_name(file: object) -> str:
    """Return the base name, whose extension identifies a headerless format, or else ""."""
    name = getattr(file, "name", None)
    return PurePath(name).name if isinstance(name, str | os.PathLike) else ""


def _split_samples_and_rate(value: object) -> tuple[Any, Any] | None:
    if isinstance(value, Mapping):
        keys = next((keys for keys in _WAVEFORM_KEYS if value.keys() >= set(keys)), None)
        return (value[keys[0]], value[keys[1]]) if keys else None
    if not (isinstance(value, tuple) and len(value) == 2):
        return None
    if isinstance(value[1], Real):
        return value[0], value[1]
    return (value[1], value[0]) if isinstance(value[0], Real) else None


def _encode_wav(samples: ArrayLike, sample_rate: Any) -> bytes:
    """Equal samples give equal bytes, which libsndfile's timestamp in a float WAV would prevent."""
    import numpy as np
    from scipy.io import wavfile

    if sample_rate not in SUPPORTED_SAMPLE_RATES:
        raise UsageError(
            f"sample_rate is {sample_rate!r}, not a whole number of Hz from"
            f" {SUPPORTED_SAMPLE_RATES[0]} to {SUPPORTED_SAMPLE_RATES[-1]}."
        )
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise UsageError(
            f"samples has the shape {array.shape}, not (samples,), (channels, samples) or"
            f" (samples, channels) with at most {MAX_CHANNELS} channels."
        )
    if array.dtype.kind == "f":
        if not (peak := np.abs(array).max(initial=0)) <= _MAX_FLOAT_AMPLITUDE:
            raise UsageError(f"samples has the value {peak:g}. Float samples lie in [-1, 1].")
        array = array.astype(np.float32, copy=False)
    elif array.dtype.name not in _PCM_DTYPES:
        raise UsageError(
            f"samples has the dtype {array.dtype}, not a float type or {', '.join(_PCM_DTYPES)}."
        )
    if array.ndim == 2 and array.shape[0] < array.shape[1]:
        array = array.T
    file = io.BytesIO()
    wavfile.write(file, int(sample_rate), array if array.size else array.ravel())
    return file.getvalue()
