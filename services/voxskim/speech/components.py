"""The three components that differ between engines.

All load their networks at first use, so an engine that only scores needs no model files. `spectra`
is always the output of `compute_power_spectra`, shaped (frames, 129).
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from voxskim.speech.arrays import Floats, Ints

FRAMES_PER_CELL = 8  # A cell is the time resolution of a `SegmentEncoder`.


@dataclass(frozen=True, eq=False)
class SegmentationOutput:
    """A segmenter's predictions. Every field is shaped (frames,)."""

    speech_probability: Floats
    overlap_probability: Floats  # of two simultaneous speakers
    window_index: Ints  # the inference window that covers the frame
    local_speaker_index: Ints  # the dominant speaker; comparable only within one window

    @classmethod
    def zeros(cls, frame_count: int) -> Self:
        probabilities, indices = np.zeros(frame_count, np.float32), np.zeros(frame_count, int)
        return cls(probabilities, probabilities, indices, indices)


class Segmenter(Protocol):
    """Predicts speech, overlap and speaker changes, as input to the VAD and the diarizer."""

    def run_segmentation(self, samples: Floats) -> SegmentationOutput:
        """Return predictions for each 10 ms frame of mono 8 kHz `samples`."""


class SegmentEncoder(Protocol):
    """Embeds short segments, to discriminate between the voices of one recording."""

    def encode_cells(self, spectra: Floats) -> Floats:
        """Return additive statistics, shaped (ceil(frames / FRAMES_PER_CELL), statistics)."""

    def compute_embeddings(self, statistics: Floats) -> Floats:
        """Return one embedding for each row of `statistics`, which is a sum over cells."""


class SpeakerEmbedder(Protocol):
    """Computes voiceprint vectors, which are stored and compared across recordings."""

    def embed_speaker(self, spectra: Floats) -> Floats:
        """Return one float32 vector for the speech frames of one speaker."""


@dataclass(frozen=True)
class EngineComponents:
    """One object may be both `segment_encoder` and `speaker_embedder`.

    Its `embed_speaker(spectra)` must then equal `pool_cells(self, self.encode_cells(spectra))`,
    because the pipeline reuses the encoder's cells for voiceprints.
    """

    segmenter: Segmenter
    segment_encoder: SegmentEncoder
    speaker_embedder: SpeakerEmbedder

    @property
    def shares_encoder(self) -> bool:
        return id(self.segment_encoder) == id(self.speaker_embedder)


def pool_cells(encoder: SegmentEncoder, cell_statistics: Floats) -> Floats:
    """Return one embedding for all rows of `cell_statistics`."""
    embedding: Floats = encoder.compute_embeddings(cell_statistics.sum(axis=0, keepdims=True))[0]
    return embedding
