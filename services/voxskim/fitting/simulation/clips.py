"""Clips of background speakers, each degraded by a random telephone line."""

from collections.abc import Iterator

import numpy as np
import soxr

from voxskim.audio.degradation import apply_random_codec, simulate_telephone_line
from voxskim.fitting.simulation.corpus import BackgroundCorpus, read_clean_recording, sample_clip
from voxskim.speech.arrays import Floats
from voxskim.speech.dsp.spectrum import HOP_SAMPLES, compute_power_spectra
from voxskim.speech.voice import SAMPLE_RATE, Seconds


def sample_clip_spectra(
    corpus: BackgroundCorpus,
    speaker_index: int,
    session_index: int,
    clip_count: int,
    duration_range: tuple[Seconds, Seconds],
    speed: float = 1,
    apply_recoding: bool = False,
    alternate_halves: bool = False,
) -> Iterator[Floats]:
    """Yield the power spectra of each clip's speech frames. `duration_range` is in seconds.

    A `speed` other than 1 simulates a different speaker. With `alternate_halves`, clips with an
    even index share no audio with those with an odd index.
    """
    path = corpus.speakers[speaker_index][session_index]
    rng = np.random.default_rng([2, speaker_index, session_index, clip_count, round(100 * speed)])
    for index in range(clip_count if read_clean_recording(path)[1].any() else 0):
        seconds = np.exp(rng.uniform(*np.log(duration_range)))
        half_index = index % 2 if alternate_halves else None
        samples, speech_mask = sample_clip(path, seconds, rng, half_index)
        if speed != 1:
            samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)
            speech_mask = speech_mask.take(
                (np.arange(len(samples) // HOP_SAMPLES) * speed).astype(int), mode="clip"
            )
        degraded = simulate_telephone_line(samples, rng, corpus.load_noises())
        if apply_recoding:
            degraded = apply_random_codec(degraded, rng)
        yield compute_power_spectra(degraded)[speech_mask]
