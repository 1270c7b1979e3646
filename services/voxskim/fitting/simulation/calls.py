"""Simulated calls with reference speaker activity."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from voxskim.audio.degradation import (
    add_noise,
    add_reverberation,
    apply_handset_filter,
    apply_random_codec,
    apply_wav_codec,
    compute_active_rms,
    sample_excerpt,
    sample_noise,
)
from voxskim.audio.signalling import synthesize_line_signal
from voxskim.fitting.simulation.conversation import simulate_conversation
from voxskim.fitting.simulation.corpus import BackgroundCorpus, sample_clip
from voxskim.speech.arrays import Floats, Mask
from voxskim.speech.dsp.runs import compute_moving_average, fill_short_gaps
from voxskim.speech.dsp.spectrum import FRAME_RATE, HOP_SAMPLES
from voxskim.speech.voice import SAMPLE_RATE

CALL_FOLD_COUNT = 3  # calls whose seeds differ modulo this have no speaker in common

_NEIGHBOR_COUNT = 6
_PACKET_SAMPLES = 160


@dataclass(frozen=True, eq=False)
class SimulatedCall:
    samples: Floats  # the mono recording
    speaker_activity: Mask  # (speakers, frames)
    side_samples: Floats  # the first speaker's end of the line alone
    side_activity: Mask  # (frames,)


@dataclass(frozen=True)
class CallPlan:
    """The calls that `simulate_call` gives for `corpus` and the seeds below `call_count`."""

    corpus: BackgroundCorpus
    call_count: int


def simulate_call(corpus: BackgroundCorpus, seed: int) -> SimulatedCall:
    """Return a call of one to four speakers from fold `seed % CALL_FOLD_COUNT` of `corpus`."""
    rng = np.random.default_rng([3, seed])
    speakers = _sample_speakers(corpus.speakers[seed % CALL_FOLD_COUNT :: CALL_FOLD_COUNT], rng)
    intro_frames = int(rng.uniform(2, 10) * FRAME_RATE) if rng.random() < 0.35 else 0
    duration_seconds = rng.uniform(4, 30) if len(speakers) == 1 else rng.uniform(20, 80)
    waveforms, activity = simulate_conversation(speakers, intro_frames, duration_seconds, rng)
    # Sometimes everybody shares one line, as in a meeting or on a speakerphone.
    is_near = np.arange(len(speakers)) % (1 if rng.random() < 0.2 else 2) == 0
    sides = np.array([_simulate_side(waveforms[side], corpus, rng) for side in (is_near, ~is_near)])
    if not is_near.all() and rng.random() < 0.2:
        sides[0] *= _compute_suppression_gains(activity[is_near].any(axis=0), rng)
        sides[1] *= _compute_suppression_gains(activity[~is_near].any(axis=0), rng)
        sides[rng.integers(2)] *= 10 ** (rng.uniform(-32, 0) / 20)
    if rng.random() < 0.08:
        sides *= _sample_received_samples(sides.shape[1], rng)
    if intro_frames:
        intro_length = intro_frames * HOP_SAMPLES
        sides[1, :intro_length] = generate_non_speech(intro_length, corpus, rng)
    samples = apply_random_codec(sides.sum(axis=0), rng)
    return SimulatedCall(samples, activity, sides[0], activity[is_near].any(axis=0))


def generate_non_speech(length: int, corpus: BackgroundCorpus, rng: Generator) -> Floats:
    """Return `length` samples of noise, music or line signals at a typical speech level."""
    sounds = corpus.load_non_speech()
    if sounds and rng.random() < 0.7:
        # Speed perturbation adds variety to the few noise and music recordings.
        speed = np.exp(rng.uniform(-0.4, 0.4))
        lengths = np.array([len(sound) for sound in sounds])
        sound = sounds[rng.choice(len(sounds), p=lengths / lengths.sum())]
        sound = sample_excerpt(sound, int(length * speed) + HOP_SAMPLES, rng)
        sound = soxr.resample(sound, SAMPLE_RATE * speed, SAMPLE_RATE)[:length]
    else:
        sound = synthesize_line_signal(length, rng)
    if rng.random() < 0.6:
        sound = apply_handset_filter(sound, rng)
    sound = sound / compute_active_rms(sound) * 10 ** (rng.uniform(-36, -18) / 20)
    return apply_wav_codec(sound, str(rng.choice(["GSM610", "ULAW", "PCM_16"])))


def _sample_speakers(speakers: Sequence[Sequence[Path]], rng: Generator) -> list[Sequence[Path]]:
    """Return neighbors in sort order, who often share a language and a recording setup."""
    # Only multi-session speakers show how much one person's voice varies, so they are favored.
    weights = np.array([len(sessions) for sessions in speakers])
    center = rng.choice(len(speakers), p=weights / weights.sum())
    neighbor_count = min(_NEIGHBOR_COUNT, len(speakers))
    first = np.clip(center - neighbor_count // 2, 0, len(speakers) - neighbor_count)
    speaker_count = rng.choice([1, 2, 3, 4], p=[0.22, 0.5, 0.21, 0.07])
    return [speakers[first + offset] for offset in rng.permutation(neighbor_count)[:speaker_count]]


def _compute_suppression_gains(speech_mask: Mask, rng: Generator) -> Floats:
    """Return per-sample gains that mute a side, noise included, between its turns."""
    in_turn = fill_short_gaps(speech_mask, FRAME_RATE).astype(np.float32)
    is_open = compute_moving_average(in_turn, int(rng.integers(5, 70))) > 1e-4
    return np.repeat(np.where(is_open, 1, 10 ** rng.uniform(-4, -2)), HOP_SAMPLES)


def _sample_received_samples(length: int, rng: Generator) -> Mask:
    """Return a mask of the samples that remain after bursts of packet loss."""
    burst_length = _PACKET_SAMPLES * int(rng.integers(1, 4))
    is_received = rng.random(length // burst_length + 1) > rng.uniform(0.03, 0.25)
    return np.repeat(is_received, burst_length)[:length]


def _simulate_distant_talk(length: int, corpus: BackgroundCorpus, rng: Generator) -> Floats:
    """Return a few phrases of somebody elsewhere in the room, who is not a party to the call."""
    path = corpus.speakers[rng.integers(len(corpus.speakers))][0]
    talk = np.zeros(length, np.float32)
    for start in rng.integers(length, size=1 + length // (8 * SAMPLE_RATE)):
        phrase = sample_clip(path, rng.uniform(0.4, 3), rng)[0][: length - start]
        talk[start : start + len(phrase)] = phrase
    return add_reverberation(talk, rng, rng.uniform(0.15, 0.7), rng.uniform(-6, 8))


def _simulate_side(waveforms: Floats, corpus: BackgroundCorpus, rng: Generator) -> Floats:
    """Mix `waveforms`, shaped (speakers, samples), and apply one room and telephone line."""
    samples: Floats = (10 ** rng.uniform(-0.2, 0.2, len(waveforms))).astype(np.float32) @ waveforms
    if rng.random() < 0.15:
        samples = add_reverberation(samples, rng, rng.uniform(0.15, 0.6), rng.uniform(3, 15))
    noise = sample_noise(len(samples), rng, corpus.load_noises())
    if not samples.any():
        return noise / compute_active_rms(noise) * np.float32(10 ** (rng.uniform(-90, -45) / 20))
    snr_db = rng.uniform(7, 30) if rng.random() < 0.75 else rng.uniform(30, 60)
    if snr_db > 20 and rng.random() < 0.35:
        talk = _simulate_distant_talk(len(samples), corpus, rng)
        samples = add_noise(samples, talk, rng.uniform(22, 45))
    filtered = apply_handset_filter(add_noise(samples, noise, snr_db), rng)
    gain = 10 ** (rng.uniform(-29, -21) / 20) / compute_active_rms(filtered)
    return apply_wav_codec(filtered * gain, "GSM610" if rng.random() < 0.8 else "ULAW")
