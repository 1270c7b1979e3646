"""Training pairs: features of the same speech, clean and degraded."""

import numpy as np
import soxr
from numpy.random import Generator

from voxskim.audio.degradation import (
    add_noise,
    add_reverberation,
    apply_handset_filter,
    apply_random_codec,
    compute_active_rms,
    sample_excerpt,
    sample_noise,
    simulate_telephone_line,
)
from voxskim.engines import resnet
from voxskim.engines.neural import compute_log_mels, split_into_chunks
from voxskim.fitting.simulation.corpus import BackgroundCorpus, sample_clip
from voxskim.speech.arrays import Floats
from voxskim.speech.dsp.spectrum import FRAME_RATE, HOP_SAMPLES, compute_power_spectra
from voxskim.speech.voice import SAMPLE_RATE

CHUNKS_PER_CLIP = 2
_MEL_BAND_COUNT = 60  # all bands below 4 kHz


def sample_training_pair(corpus: BackgroundCorpus, seed: int) -> Floats:
    """Return clean and degraded inputs, shaped (2, CHUNKS_PER_CLIP, frames, bands).

    Speed perturbation simulates many speakers from a few hundred.
    """
    rng = np.random.default_rng([5, seed])
    speed, frame_count = np.exp(rng.uniform(-0.13, 0.18)), CHUNKS_PER_CLIP * resnet.CHUNK_FRAMES
    path = corpus.speakers[rng.integers(len(corpus.speakers))][0]
    samples, speech_mask = sample_clip(path, 1.02 * speed * frame_count / FRAME_RATE, rng)
    samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)
    speech_mask = speech_mask.take(
        (np.arange(len(samples) // HOP_SAMPLES) * speed).astype(int), mode="clip"
    )
    # Slowing leaves the highest bands empty, which the pretrained network has never seen.
    clean = add_noise(samples, rng.standard_normal(len(samples), np.float32), 50)
    speech_frames = np.resize(np.flatnonzero(speech_mask), frame_count)
    spectra = (
        compute_power_spectra(waveform)[speech_frames]
        for waveform in (clean, _degrade_speech(clean, corpus, rng))
    )
    return np.array(
        [split_into_chunks(compute_log_mels(version, _MEL_BAND_COUNT)) for version in spectra],
        np.float16,
    )


def _degrade_speech(clean: Floats, corpus: BackgroundCorpus, rng: Generator) -> Floats:
    if rng.random() < 0.06:  # a good microphone, without a telephone line
        return apply_random_codec(0.05 * clean, rng)
    if rng.random() < 0.08:  # a speakerphone across the room
        clean = add_reverberation(clean, rng, rng.uniform(0.2, 0.8), rng.uniform(-4, 6))
    if rng.random() < 0.05:
        clean = clean.clip(*np.array([-1, 1], np.float32) * rng.uniform(1, 4))
    noise = sum(_sample_varied_noise(len(clean), corpus, rng) for _ in range(rng.integers(1, 3)))
    snr_db = rng.uniform(3, 30) if rng.random() < 0.92 else 50
    return apply_random_codec(simulate_telephone_line(clean, rng, [np.asarray(noise)], snr_db), rng)


def _sample_varied_noise(length: int, corpus: BackgroundCorpus, rng: Generator) -> Floats:
    """Return a randomly perturbed noise, so that the network cannot memorize the noise files."""
    kind = rng.random()
    if kind < 0.25:
        speaker_indices = rng.integers(len(corpus.speakers), size=rng.integers(3, 9))
        clips = [sample_clip(corpus.speakers[index][0], 10, rng)[0] for index in speaker_indices]
        noise = np.sum([sample_excerpt(clip, length, rng) for clip in clips], axis=0)
    elif kind < 0.4:
        log_gains = rng.normal(0, 0.6, rng.integers(2, 60))
        envelope = np.interp(
            np.linspace(0, len(log_gains), length), range(len(log_gains)), log_gains
        )
        noise = sample_noise(length, rng, []) * np.exp(envelope, dtype=np.float32)
    else:
        sounds, speed = corpus.load_non_speech(), np.exp(rng.uniform(-0.5, 0.7))
        sound = sample_excerpt(
            sounds[rng.integers(len(sounds))], int(length * speed) + HOP_SAMPLES, rng
        )
        noise = soxr.resample(sound, SAMPLE_RATE * speed, SAMPLE_RATE)[:length][
            :: rng.choice([1, -1])
        ]
    if rng.random() < 0.5:
        noise = apply_handset_filter(noise, rng)
    return noise / compute_active_rms(noise) * np.float32(rng.uniform(0.3, 1))
