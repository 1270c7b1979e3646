"""Builders of test inputs, based on the bundled sample data."""

import functools

import numpy as np
import soundfile

from voxskim.audio.decode import decode_audio
from voxskim.sample import SAMPLE
from voxskim.speech.voice import SAMPLE_RATE, Turn

ENROLLED_SPEAKERS = ["core-en", "core-fr", "core-it"]
SPEAKERS_BY_CALL = {
    "call1.wav": ["core-en", "core-fr"],  # opens with ringing
    "call2.mp3": ["core-it", "core-ru"],  # stereo, with crosstalk
    "call3.gsm": ["core-ru", "core-en"],  # opens with ringing
    "call4.mp3": ["core-fr", "menardi-it"],
    "call5.gsm": ["core-en", "core-it", "core-fr"],
}


@functools.cache
def load_sample_audio(path):
    """Decode a sample file, such as "calls/call1.wav", to read-only int16 (channels, samples)."""
    samples = decode_audio(SAMPLE / path, path).samples
    samples.flags.writeable = False
    return samples


def make_speech(speaker, seconds=None):
    """Return up to 8 s of the probe of one of the five sample speakers, as int16 (1, samples)."""
    samples = load_sample_audio(f"probes/{speaker}.wav")
    if seconds is None:
        return samples
    start = int(np.argmax(np.abs(samples[0]) > 1000))
    return samples[:, start : start + round(seconds * SAMPLE_RATE)]


def make_silence(seconds):
    return np.zeros((1, round(seconds * SAMPLE_RATE)), np.int16)


def make_tone(seconds, *frequencies_hz):
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    samples = sum(3000 * np.sin(2 * np.pi * frequency * time) for frequency in frequencies_hz)
    return samples[None].astype(np.int16)


def make_conversation(*speakers):
    return np.hstack([make_speech(speaker) for speaker in speakers])


def write_audio(path, samples, sample_rate=SAMPLE_RATE, **options):
    """Write (channels, n) samples in the format that the extension names, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.T, sample_rate, **options)
    return path


def read_reference_turns(call):
    """Return the reference turns by speaker for the sample call whose stem is `call`."""
    turns = {}
    for line in (SAMPLE / "reference.rttm").read_text().splitlines():
        _, file, _, start, duration, _, _, speaker, *_ = line.split()
        if file == call:
            turns.setdefault(speaker, []).append(Turn(float(start), float(start) + float(duration)))
    return turns
