"""Building a `Voiceprint` from one speaker's frames."""

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.components import SpeakerEmbedder
from voxskim.speech.dsp.spectrum import FRAME_RATE
from voxskim.speech.voice import Voiceprint

_SNR_BINS = slice(8, 110)  # 250 to 3400 Hz


def compute_voiceprint(spectra: Floats, embedder: SpeakerEmbedder) -> Voiceprint:
    return build_voiceprint(spectra, embedder.embed_speaker(spectra))


def build_voiceprint(spectra: Floats, embedding: Floats) -> Voiceprint:
    """Combine the `embedding` of `spectra` with their duration and estimated SNR."""
    # Between syllables the power falls to the noise floor, so a low percentile estimates it.
    frame_powers = spectra[:, _SNR_BINS].sum(axis=1) + 1e-12
    snr_db = 10 * np.log10(frame_powers.mean() / np.percentile(frame_powers, 5))
    return Voiceprint(embedding, len(spectra) / FRAME_RATE, float(snr_db))
