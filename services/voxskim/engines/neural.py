"""The `neural` engine: segmentation-3.0, and one ResNet34 for both segments and voiceprints."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxskim.engines import resnet
from voxskim.engines.model_store import EMBEDDING_MODEL, SEGMENTATION_MODEL
from voxskim.engines.segmentation import PyannoteSegmenter
from voxskim.engines.spec import EngineSpec
from voxskim.speech.arrays import Arrays, Floats, l2_normalize, pack_arrays
from voxskim.speech.components import FRAMES_PER_CELL, EngineComponents, pool_cells
from voxskim.speech.dsp.spectrum import build_mel_filterbank

# Kaldi's mel bands for 16 kHz audio. Frames of 8 kHz audio have the same FFT bin spacing, so no
# resampling is needed.
_MEL_FILTERBANK = build_mel_filterbank(80, 20, 8000)


@dataclass(frozen=True)
class ResNetEncoder:
    """A `SegmentEncoder` and `SpeakerEmbedder`."""

    parameters: Arrays

    @cached_property
    def _packed_parameters(self) -> bytes:
        return pack_arrays(self.parameters)

    def encode_cells(self, spectra: Floats) -> Floats:
        """Return each cell's trunk activations, their squares, and a count of 1."""
        run_trunk = resnet.compile_trunk(self._packed_parameters)
        cells_per_chunk = resnet.CHUNK_FRAMES // FRAMES_PER_CELL
        activations = np.concatenate(
            [
                run_trunk(chunk[None])[0].reshape(-1, cells_per_chunk).T.copy()
                for chunk in split_into_chunks(compute_log_mels(spectra))
            ]
        )
        activations = activations[: -(-len(spectra) // FRAMES_PER_CELL)]
        return np.hstack([activations, activations**2, np.ones((len(activations), 1), np.float32)])

    def compute_embeddings(self, statistics: Floats) -> Floats:
        means, mean_squares = np.hsplit(statistics[:, :-1] / statistics[:, -1:], 2)
        deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
        return l2_normalize(np.hstack([means, deviations]) @ resnet.load_head_weights())

    def embed_speaker(self, spectra: Floats) -> Floats:
        return pool_cells(self, self.encode_cells(spectra))


def compute_log_mels(spectra: Floats, band_count: int = resnet.MEL_BAND_COUNT) -> Floats:
    """Return the lowest `band_count` log mel energies, shaped (frames, band_count)."""
    return np.log(spectra @ _MEL_FILTERBANK[:, :band_count] + 1e-11)


def split_into_chunks(features: Floats) -> Floats:
    """Subtract the mean, and reshape to (chunks, CHUNK_FRAMES, bands) with wrap-around padding."""
    shape = -(-len(features) // resnet.CHUNK_FRAMES), resnet.CHUNK_FRAMES, features.shape[1]
    return np.resize(features - features.mean(axis=0), shape)


def _build_components(parameters: Arrays) -> EngineComponents:
    encoder = ResNetEncoder(parameters)
    return EngineComponents(PyannoteSegmenter(), segment_encoder=encoder, speaker_embedder=encoder)


NEURAL_ENGINE = EngineSpec(
    name="neural",
    build_components=_build_components,
    segment_evidence_weight=0.45,
    coarse_evidence_weight=0.3,
    diarization_models=(SEGMENTATION_MODEL,),
    embedder_models=(EMBEDDING_MODEL,),
)
