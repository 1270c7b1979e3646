"""Preprocessing of speech before feature extraction (Tashev et al.)."""

from dataclasses import dataclass, fields

import numpy as np

from voxskim.methods.features.vad import VAD_DETECTORS
from voxskim.methods.options import declare_option, iter_option_variants
from voxskim.speech.arrays import Floats, Mask
from voxskim.speech.dsp.spectrum import split_into_frames
from voxskim.speech.voice import SAMPLE_RATE

_PASSBAND_HZ = (300, 3400)
_CLIPPING_FACTOR = 2.0  # times the 90th percentile of the peaks of 100 ms blocks


@dataclass(frozen=True, kw_only=True)
class PreprocessingOptions:
    band_limit: bool = declare_option(
        False, "Keep 300 to 3400 Hz, with an elliptic filter.", requires_fitting=False
    )
    clip: bool = declare_option(
        False, "Clip bursts that stand far above the speech.", requires_fitting=False
    )
    normalize: bool = declare_option(False, "Scale the amplitude to ±1.", requires_fitting=False)
    vad: str = declare_option(
        "floor", "The speech activity detector.", tuple(VAD_DETECTORS), requires_fitting=False
    )

    @property
    def preprocessing_options(self) -> PreprocessingOptions:
        """The fields of this class, without those of a subclass."""
        return PreprocessingOptions(
            **{field.name: getattr(self, field.name) for field in fields(PreprocessingOptions)}
        )

    def preprocess_samples(self, speech: Floats) -> tuple[Floats, Mask]:
        """Return the preprocessed samples, and their speech mask with one value per 10 ms."""
        samples = (speech - speech.mean()).astype(np.float32)
        if self.band_limit:
            samples = apply_bandpass_filter(samples)
        if self.clip:
            samples = clip_bursts(samples)
        if self.normalize:
            samples = normalize_amplitude(samples)
        return samples, VAD_DETECTORS[self.vad](samples)


# The stored array "scales" is in this order. The default is first.
PREPROCESSING_VARIANTS = tuple(iter_option_variants(PreprocessingOptions, only_fitted=False))


def apply_bandpass_filter(samples: Floats) -> Floats:
    from scipy import signal

    # A steeper filter would make all voices more similar, and impostors outscore the cohort.
    sections = signal.ellip(2, 0.5, 30, _PASSBAND_HZ, "bandpass", fs=SAMPLE_RATE, output="sos")
    return np.asarray(signal.sosfilt(sections, samples), dtype=np.float32)


def clip_bursts(samples: Floats) -> Floats:
    peaks = np.abs(split_into_frames(samples, SAMPLE_RATE // 10, SAMPLE_RATE // 10)).max(axis=1)
    limit = _CLIPPING_FACTOR * float(np.quantile(peaks, 0.9))
    return np.clip(samples, -limit, limit)


def normalize_amplitude(samples: Floats) -> Floats:
    return samples / max(float(np.abs(samples).max()), 1e-9)
