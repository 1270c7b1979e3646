"""Synthetic non-speech telephone signals."""

import numpy as np
from numpy.random import Generator

from voxskim.audio import SAMPLE_RATE
from voxskim.speech.arrays import Floats

_CALL_PROGRESS_TONES_HZ = [(440, 480), (480, 620), (350, 440), (400, 450), (425,), (1100,), (2100,)]
_DTMF_TONES_HZ = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)]


def synthesize_line_signal(length: int, rng: Generator) -> Floats:
    """Return `length` samples of a call progress tone, DTMF digits, mains hum or a melody."""
    samples = np.zeros(length, np.float32)
    kind = rng.choice(["progress", "dtmf", "hum", "melody"], p=[0.3, 0.15, 0.1, 0.45])
    if kind == "hum":
        return _synthesize_note(length, int(rng.choice([50, 60])), rng.uniform(0.5, 2), 0, rng)
    tones_hz = _CALL_PROGRESS_TONES_HZ[rng.integers(len(_CALL_PROGRESS_TONES_HZ))]
    on_samples, off_samples = (rng.uniform(0.2, 2, 2) * SAMPLE_RATE).astype(int)
    start, rolloff, root_hz = 0, rng.uniform(0.5, 2.5), rng.uniform(80, 400)
    while start < length:
        if kind == "melody":
            on_samples, off_samples = int(rng.choice([1, 2, 2, 4]) * 1300), 0
            note_samples = min(2 * on_samples, length - start)
            for semitones in rng.integers(0, 20, rng.integers(1, 4)):
                pitch_hz = root_hz * 2 ** (semitones / 12)
                samples[start : start + note_samples] += _synthesize_note(
                    note_samples, pitch_hz, rolloff, 3 / on_samples, rng
                )
        else:
            if kind == "dtmf":
                tones_hz = _DTMF_TONES_HZ[rng.integers(len(_DTMF_TONES_HZ))]
                on_samples, off_samples = (rng.uniform(0.05, 0.3, 2) * SAMPLE_RATE).astype(int)
            time = np.arange(min(on_samples, length - start)) / SAMPLE_RATE
            samples[start : start + on_samples] = np.sin(2 * np.pi * np.outer(tones_hz, time)).sum(
                axis=0
            )
        start += on_samples + off_samples
    return samples


def _synthesize_note(
    length: int, pitch_hz: float, rolloff: float, decay: float, rng: Generator
) -> Floats:
    harmonics = np.arange(1, min(3800 // pitch_hz, 12) + 1, dtype=np.float32)
    sample_indices = np.arange(length, dtype=np.float32)
    waves = np.sin(
        np.outer(harmonics * np.float32(2 * np.pi * pitch_hz / SAMPLE_RATE), sample_indices)
    )
    amplitudes = harmonics**-rolloff * rng.uniform(0.3, 1, len(harmonics))
    note: Floats = amplitudes @ waves * np.exp(-decay * sample_indices)
    return note.astype(np.float32)
