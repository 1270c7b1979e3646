"""The speech on which a service runs its models before it is ready."""

import soundfile

from voxskim.sample import SAMPLE
from voxskim.speech.voice import Pcm


def load_warm_up_clip() -> Pcm:
    """Return ten seconds of one speaker, shaped (1, samples)."""
    samples: Pcm = soundfile.read(SAMPLE / "probes" / "core-en.wav", dtype="int16")[0]
    return samples[None]
