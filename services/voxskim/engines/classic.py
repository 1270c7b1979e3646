"""The `classic` engine: MFCC, a universal background model (UBM) and a projected supervector.

An embedding also has a pitch histogram and the mean cepstrum. That mean is zero for a whole voice.
For a segment of a call it discriminates between the two ends of the line.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxskim.engines.spec import EngineSpec
from voxskim.speech.arrays import Arrays, Floats, l2_normalize, select_by_prefix
from voxskim.speech.components import (
    FRAMES_PER_CELL,
    EngineComponents,
    SegmentationOutput,
    pool_cells,
)
from voxskim.speech.dsp.gaussian_mixture import DiagonalGmm, softmax
from voxskim.speech.dsp.harmonics import PITCH_BIN_COUNT, compute_pitch_histograms
from voxskim.speech.dsp.spectrum import (
    HOP_SAMPLES,
    build_mel_filterbank,
    compute_cepstra,
    compute_deltas,
)

_STATIC_CEPSTRUM_COUNT = 24
_DELTA_COUNT = 12
_CEPSTRAL_FEATURE_COUNT = _STATIC_CEPSTRUM_COUNT + _DELTA_COUNT

_MEL_FILTERBANK = build_mel_filterbank(30, 120, 3700)
_MAP_RELEVANCE_FACTOR = 8
# Flatter posteriors give more stable statistics on short and noisy speech.
_POSTERIOR_INVERSE_TEMPERATURE = 0.5
# These weights give each part of an embedding about the same variance between segments.
_PITCH_WEIGHT = 0.45
_MEAN_CEPSTRUM_WEIGHT = 0.12


class NullSegmenter:
    """A `Segmenter` that predicts nothing, so the VAD uses only its spectral features."""

    def run_segmentation(self, samples: Floats) -> SegmentationOutput:
        return SegmentationOutput.zeros(len(samples) // HOP_SAMPLES)


@dataclass(frozen=True)
class SupervectorEncoder:
    """A `SegmentEncoder` and `SpeakerEmbedder`."""

    parameters: Arrays

    @cached_property
    def _ubm(self) -> DiagonalGmm:
        return DiagonalGmm.from_arrays(select_by_prefix("mixture", self.parameters))

    @cached_property
    def _projection(self) -> Floats:
        return self.parameters["projection"] * self.parameters["projection_scale"]

    def encode_cells(self, spectra: Floats) -> Floats:
        """Return each UBM component's first- and zeroth-order statistics, then the pitch bins."""
        cepstra = extract_cepstral_features(spectra)
        log_joint = self._ubm.compute_log_joint(cepstra)
        posteriors = _group_into_cells(softmax(_POSTERIOR_INVERSE_TEMPERATURE * log_joint))
        augmented = _group_into_cells(np.pad(cepstra, ((0, 0), (0, 1)), constant_values=1))
        ubm_statistics = posteriors.swapaxes(1, 2) @ augmented
        pitch_histograms = _group_into_cells(compute_pitch_histograms(spectra)).sum(axis=1)
        return np.hstack([ubm_statistics.reshape(len(ubm_statistics), -1), pitch_histograms])

    def compute_embeddings(self, statistics: Floats) -> Floats:
        totals = _get_ubm_statistics(statistics).sum(axis=1)
        return np.hstack(
            [
                l2_normalize(self.compute_supervectors(statistics) @ self._projection),
                _PITCH_WEIGHT * l2_normalize(np.sqrt(statistics[:, -PITCH_BIN_COUNT:])),
                _MEAN_CEPSTRUM_WEIGHT * totals[:, :_STATIC_CEPSTRUM_COUNT] / totals[:, -1:],
            ]
        )

    def embed_speaker(self, spectra: Floats) -> Floats:
        return pool_cells(self, self.encode_cells(spectra))

    def compute_supervectors(self, statistics: Floats) -> Floats:
        """Return the MAP offsets of the UBM means, weighted as in the KL divergence."""
        ubm = self._ubm
        sums, counts = np.dsplit(_get_ubm_statistics(statistics), [_CEPSTRAL_FEATURE_COUNT])
        offsets = (sums - counts * ubm.means) / (counts + _MAP_RELEVANCE_FACTOR)
        offsets *= np.sqrt(ubm.weights[:, None] / ubm.variances)
        return l2_normalize(offsets.reshape(len(statistics), -1))


def extract_cepstral_features(spectra: Floats) -> Floats:
    """Return MFCCs and deltas, normalized to zero mean and unit variance over `spectra`."""
    energies = spectra @ _MEL_FILTERBANK + 1e-11
    # The floor masks spectral valleys, which carry more noise than speaker information.
    log_energies = np.log(energies / energies.mean(axis=0) + 0.01)
    static = compute_cepstra(log_energies, _STATIC_CEPSTRUM_COUNT)
    features = np.hstack([static, compute_deltas(static[:, :_DELTA_COUNT])])
    normalized: Floats = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3)
    return normalized


def _get_ubm_statistics(statistics: Floats) -> Floats:
    """Return a view shaped (rows, UBM components, cepstral features + 1)."""
    shape = len(statistics), -1, _CEPSTRAL_FEATURE_COUNT + 1
    return statistics[:, :-PITCH_BIN_COUNT].reshape(shape)


def _group_into_cells(frames: Floats) -> Floats:
    """Zero-pad (frames, features) and reshape it to (cells, FRAMES_PER_CELL, features)."""
    padded = np.pad(frames, ((0, -len(frames) % FRAMES_PER_CELL), (0, 0)))
    return padded.reshape(-1, FRAMES_PER_CELL, frames.shape[1])


def _build_components(parameters: Arrays) -> EngineComponents:
    encoder = SupervectorEncoder(parameters)
    return EngineComponents(NullSegmenter(), segment_encoder=encoder, speaker_embedder=encoder)


CLASSIC_ENGINE = EngineSpec(
    name="classic", build_components=_build_components, segment_evidence_weight=0.6
)
