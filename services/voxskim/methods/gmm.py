"""The baseline of Marchetto et al., and the verifier of Maciel et al."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from voxskim.methods.classifier import CMS_HELP, Classifier, Extractor
from voxskim.methods.features import mfcc
from voxskim.methods.options import declare_option
from voxskim.speech.arrays import Arrays, Floats
from voxskim.speech.dsp.gaussian_mixture import DiagonalGmm, expand_quadratic

# Relative to the background's variance. A few seconds of speech leave components far too narrow.
_VARIANCE_REGULARIZATION = 0.1
_BLOCK_ELEMENT_COUNT = 2**17  # of (components, models, frames): 512 KiB, which fits the CPU cache
_MAX_ABSOLUTE_EXPONENT = 84  # exp(x) is a normal float32 number for |x| up to this
_LOG_LIKELIHOOD_OFFSET = 75  # shifts the log-likelihoods of speech into that range


@dataclass(frozen=True, kw_only=True)
class GmmClassifier(Classifier):
    """A Gaussian mixture of MFCCs for each speaker."""

    quantization_steps: ClassVar = {"means": 0.5, "variances": 0.4}

    components: int = declare_option(32, "Gaussians in a speaker's mixture.", (4, 8, 16, 32, 64))
    cms: bool = declare_option(True, CMS_HELP)
    features: str = declare_option(
        "etsi",
        "etsi: energy, 12 MFCC and deltas. asterisk: C0, 12 MFCC, deltas and accelerations.",
        ("etsi", "asterisk"),
    )

    @property
    def extractor(self) -> Extractor:
        return mfcc.extract_etsi_mfcc if self.features == "etsi" else mfcc.extract_asterisk_mfcc

    def compensate(self, frames: Floats) -> Floats:
        return super().compensate(frames) if self.cms else frames

    def train(self, voices: Sequence[Floats]) -> Arrays:
        return fit_mixture(np.vstack(voices), self.components)

    def compare(self, frames: Floats, models: Arrays) -> Floats:
        return compute_mean_log_likelihoods(frames, models)


def fit_mixture(frames: Floats, component_count: int) -> Arrays:
    mixture = DiagonalGmm.fit(frames, component_count, max_iterations=8)
    return replace(mixture, variances=mixture.variances + _VARIANCE_REGULARIZATION).to_arrays()


def compute_mean_log_likelihoods(frames: Floats, models: Arrays) -> Floats:
    """Return the mean log-likelihood of `frames` under each of the stacked mixtures `models`.

    The components of all mixtures are evaluated together, as blocks of one matrix product.
    """
    model_count, component_count = models["weights"].shape
    merged = DiagonalGmm.from_arrays(
        {name: array.reshape(-1, *array.shape[2:]) for name, array in models.items()}
    )
    coefficients = np.ascontiguousarray(merged.coefficients.T)
    coefficients[:, -1] += _LOG_LIKELIHOOD_OFFSET
    expanded_frames = np.ascontiguousarray(expand_quadratic(frames).T)
    block_size = max(_BLOCK_ELEMENT_COUNT // (component_count * len(frames)), 1)
    likelihoods = np.empty((model_count, len(frames)), dtype=np.float32)
    for start in range(0, model_count, block_size):
        stop = start + block_size
        joint = coefficients[start * component_count : stop * component_count] @ expanded_frames
        np.exp(joint.clip(-_MAX_ABSOLUTE_EXPONENT, _MAX_ABSOLUTE_EXPONENT, out=joint), out=joint)
        joint.reshape(-1, component_count, len(frames)).sum(axis=1, out=likelihoods[start:stop])
    scores = np.log(likelihoods)
    # Only the rare frames that clipping may have affected need the slower log-sum-exp.
    model_indices, frame_indices = np.nonzero(
        (scores < 15 - _MAX_ABSOLUTE_EXPONENT) | (scores >= _MAX_ABSOLUTE_EXPONENT - 1)
    )
    for index in np.unique(model_indices):
        outliers = frame_indices[model_indices == index]
        components = coefficients[index * component_count : (index + 1) * component_count]
        log_joint = components @ expanded_frames[:, outliers]
        scores[index, outliers] = np.logaddexp.reduce(log_joint, axis=0)
    mean_scores: Floats = scores.mean(axis=1) - _LOG_LIKELIHOOD_OFFSET
    return mean_scores
