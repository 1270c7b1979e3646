"""Simulated rooms, noise, handsets and codecs, applied to clean 8 kHz speech."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np
import soundfile
from numpy.random import Generator
from scipy import fft, signal

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.decode import decode_audio
from voxskim.speech.arrays import Floats


class Codec(NamedTuple):
    encoder: str
    container: str
    bit_rates: tuple[int, ...]
    probability: float
    delay_samples: int = 0  # encoder delay that the container does not signal


_WAV_CODEC_PROBABILITIES = {"GSM610": 0.7, "ULAW": 0.2, "IMA_ADPCM": 0.1}
LOSSY_CODECS = [
    Codec("libmp3lame", "mp3", (16_000, 16_000, 24_000, 32_000), 0.5, delay_samples=529),
    Codec("libopus", "ogg", (6000, 8000, 12_000, 16_000), 0.2),
    # A substitute for AMR and G.729, which are also CELP codecs and which PyAV cannot encode.
    Codec("g723_1", "wav", (6300,), 0.2, delay_samples=60),
    Codec("aac", "adts", (12_000, 16_000, 24_000), 0.1, delay_samples=1024),
]


def simulate_telephone_line(
    samples: Floats, rng: Generator, noises: Sequence[Floats], snr_db: float | None = None
) -> Floats:
    """Apply a random room, noise, handset, gain and codec. If `snr_db` is None, it is random."""
    if rng.random() < 0.2:
        samples = add_reverberation(samples, rng, rng.uniform(0.15, 0.7), rng.uniform(0, 15))
    snr_db = rng.uniform(4, 30) if snr_db is None else snr_db
    noisy = add_noise(samples, sample_noise(len(samples), rng, noises), snr_db)
    filtered = apply_handset_filter(noisy, rng)
    gain = 10 ** (rng.uniform(-32, -18) / 20) / compute_active_rms(filtered)
    codec = rng.choice(list(_WAV_CODEC_PROBABILITIES), p=list(_WAV_CODEC_PROBABILITIES.values()))
    return apply_wav_codec(filtered * gain, str(codec))


def apply_random_codec(samples: Floats, rng: Generator) -> Floats:
    """With probability 0.5, apply a lossy codec, as a mobile network or a recorder would.

    A back end that was not fitted on a codec's artifacts mistakes them for speaker traits.
    """
    if rng.random() > 0.5:
        return samples
    codec = LOSSY_CODECS[
        rng.choice(len(LOSSY_CODECS), p=[codec.probability for codec in LOSSY_CODECS])
    ]
    return apply_lossy_codec(samples, codec, int(rng.choice(codec.bit_rates)))


def apply_lossy_codec(samples: Floats, codec: Codec, bit_rate: int) -> Floats:
    """Encode and decode `samples`. The result is time-aligned with them."""
    file = io.BytesIO()
    with av.open(file, "w", codec.container) as container:
        stream = container.add_stream(codec.encoder, SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = bit_rate
        padded = np.pad(samples, (0, SAMPLE_RATE // 4)).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(padded[None], "fltp", "mono")
        frame.rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    decoded: Floats = decode_audio(file, f"call.{codec.container}").samples[0] / np.float32(32768)
    return decoded[codec.delay_samples : codec.delay_samples + len(samples)]


def compute_active_rms(samples: Floats) -> float:
    """Return the RMS of the 20 ms frames that are not pauses."""
    powers = np.mean(np.pad(samples, (0, -len(samples) % 160)).reshape(-1, 160) ** 2, axis=1)
    return float(np.sqrt(powers[powers >= 0.01 * powers.mean()].mean())) + 1e-9


def add_noise(samples: Floats, noise: Floats, snr_db: float) -> Floats:
    return samples + noise * (
        compute_active_rms(samples) / compute_active_rms(noise) / 10 ** (snr_db / 20)
    )


def sample_noise(length: int, rng: Generator, noises: Sequence[Floats]) -> Floats:
    """Return an excerpt of one of `noises`, or synthetic noise between white and brown."""
    if len(noises) and rng.random() < 0.75:
        return sample_excerpt(noises[int(rng.integers(len(noises)))], length, rng)
    pole = rng.choice([0, 0, 0.6, 0.9, 0.98])
    colored: Floats = signal.lfilter([1], [1, -pole], rng.standard_normal(length))
    return colored.astype(np.float32)


def sample_excerpt(sound: Floats, length: int, rng: Generator) -> Floats:
    """Return `length` samples from a random offset of `sound`, with wrap-around."""
    start = rng.integers(len(sound))
    return np.resize(
        np.concatenate([sound[start : start + length], sound[:start][:length]]), length
    )


def add_reverberation(
    samples: Floats, rng: Generator, rt60_seconds: float, direct_to_reverberant_db: float
) -> Floats:
    """Convolve with a random impulse response that decays by 60 dB in `rt60_seconds`."""
    time = np.arange(int(rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    impulse_response = (
        rng.standard_normal(len(time)) * 10 ** (-3 * time / rt60_seconds) * (time > 0.003)
    )
    impulse_response *= 10 ** (-direct_to_reverberant_db / 20) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    reverberant: Floats = signal.oaconvolve(samples, impulse_response.astype(np.float32))
    return reverberant[: len(samples)]


def apply_handset_filter(samples: Floats, rng: Generator) -> Floats:
    """Apply a random pass band with a few broad peaks and dips."""
    frequencies_hz = np.linspace(1, SAMPLE_RATE / 2, 129)
    ripple_db = np.interp(frequencies_hz, np.linspace(0, SAMPLE_RATE / 2, 7), rng.normal(0, 3, 7))
    high_pass_term = (rng.uniform(100, 400) / frequencies_hz) ** rng.choice([4, 8])
    low_pass_term = (frequencies_hz / rng.uniform(3000, 3900)) ** rng.choice([12, 24, 48])
    gains = 10 ** (ripple_db / 20) / np.sqrt((1 + high_pass_term) * (1 + low_pass_term))
    taps = (fft.fftshift(fft.irfft(gains))[1:] * np.hanning(255)).astype(np.float32)
    filtered: Floats = signal.oaconvolve(samples, taps, mode="same")
    return filtered


def apply_wav_codec(samples: Floats, codec: str = "GSM610") -> Floats:
    """Encode and decode with one of libsndfile's WAV subtypes."""
    file = io.BytesIO()
    soundfile.write(file, np.clip(samples, -1, 0.999), SAMPLE_RATE, subtype=codec, format="WAV")
    file.seek(0)
    decoded: Floats = soundfile.read(file, frames=len(samples), dtype="float32")[0]
    return decoded
