"""Fitting the parameters that `EngineSpec.build_components` takes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from voxskim.engines import resnet
from voxskim.engines.classic import CLASSIC_ENGINE, SupervectorEncoder, extract_cepstral_features
from voxskim.engines.neural import NEURAL_ENGINE, compute_log_mels, split_into_chunks
from voxskim.engines.registry import load_bundled_parameters
from voxskim.engines.spec import COMPONENTS_SECTION, EngineSpec
from voxskim.fitting.simulation.clips import sample_clip_spectra
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Arrays, Floats, add_key_prefix, select_by_prefix
from voxskim.speech.dsp.gaussian_mixture import DiagonalGmm

# Fine-tuning needs a GPU, so every fit reuses this section of the bundled file.
FINE_TUNING_SECTION = f"{COMPONENTS_SECTION}/tuning"
TUNING_SPEAKERS_KEY = "tuning_speakers"  # the names of the speakers that it was trained on

_MAX_QUANTIZATION_SPEAKERS = 64
_UBM_COMPONENT_COUNT = 128
_MAX_UBM_FRAMES = 120_000
_NUISANCE_DIMENSIONS = 50
_SPEAKER_DIMENSIONS = 416
# 1 is excluded: calibration would be optimistic on the voices that the projection was fitted on.
_SPEED_FACTORS = (0.86, 0.93, 1.07, 1.15)
_MAX_PROJECTION_SPEAKERS = 1000  # Their supervectors are held in memory.


def fit_component_parameters(
    spec: EngineSpec, corpus: BackgroundCorpus, map_function: MapFunction
) -> Arrays:
    """Run the fitter of `spec`. An engine without one has no component parameters."""
    fitter = _COMPONENT_FITTERS.get(spec)
    return fitter(corpus, map_function) if fitter else {}


def load_tuning_speakers(spec: EngineSpec) -> NDArray[np.str_]:
    """Return the names of the speakers that the network of `spec` was fine-tuned on."""
    if spec is not NEURAL_ENGINE:
        return np.array([], str)
    return load_bundled_parameters(spec)[TUNING_SPEAKERS_KEY]


def _fit_resnet_encoder(corpus: BackgroundCorpus, map_function: MapFunction) -> Arrays:
    """Measure the fine-tuned network's activation ranges on telephone speech, for int8."""
    tuning = select_by_prefix(FINE_TUNING_SECTION, load_bundled_parameters(NEURAL_ENGINE))
    features_by_speaker = map_function(
        partial(_sample_clip_features, compute_log_mels, corpus),
        _subsample_speakers(corpus, _MAX_QUANTIZATION_SPEAKERS),
    )
    chunks = [split_into_chunks(clips[0])[0] for clips in features_by_speaker if clips]
    return {
        **add_key_prefix("tuning", tuning),
        "ceilings": resnet.measure_activation_ranges(tuning, np.array(chunks)),
    }


def _fit_supervector_encoder(corpus: BackgroundCorpus, map_function: MapFunction) -> Arrays:
    """Fit the UBM, then a projection that keeps speaker variation and drops channel variation."""
    speaker_indices = _subsample_speakers(corpus, _MAX_PROJECTION_SPEAKERS)
    features_by_speaker = map_function(
        partial(_sample_clip_features, extract_cepstral_features, corpus), speaker_indices
    )
    frames = np.concatenate([clip for clips in features_by_speaker for clip in clips])
    frames = np.random.default_rng(0).permutation(frames)[:_MAX_UBM_FRAMES]
    ubm = add_key_prefix("mixture", DiagonalGmm.fit(frames, _UBM_COMPONENT_COUNT).to_arrays())

    batches = map_function(
        partial(_sample_supervectors, SupervectorEncoder(ubm), corpus), speaker_indices
    )
    classes = [supervectors for batch in batches for supervectors in batch]
    means = np.array([supervectors.mean(axis=0) for supervectors in classes])
    residuals = np.concatenate(
        [(supervectors - supervectors.mean(axis=0))[1:] for supervectors in classes]
    )
    nuisance = _compute_principal_axes(residuals, _NUISANCE_DIMENSIONS)
    means -= means.mean(axis=0)
    projection = _compute_principal_axes(means - means @ nuisance @ nuisance.T, _SPEAKER_DIMENSIONS)
    scale = np.abs(projection).max(axis=1, keepdims=True) / 127
    return {
        **ubm,
        "projection": np.rint(projection / scale).astype(np.int8),
        "projection_scale": scale,
    }


_COMPONENT_FITTERS: dict[EngineSpec, Callable[[BackgroundCorpus, MapFunction], Arrays]] = {
    NEURAL_ENGINE: _fit_resnet_encoder,
    CLASSIC_ENGINE: _fit_supervector_encoder,
}


def _subsample_speakers(corpus: BackgroundCorpus, max_count: int) -> range:
    return range(0, len(corpus.speakers), -(-len(corpus.speakers) // max_count))


def _compute_principal_axes(rows: Floats, max_count: int) -> Floats:
    count = min(max_count, len(rows) - 1)
    axes: Floats = randomized_svd(rows, count, n_iter=3, random_state=0)[2].T
    return axes


def _sample_clip_features(
    extract_features: Callable[[Floats], Floats], corpus: BackgroundCorpus, speaker_index: int
) -> list[Floats]:
    clips = sample_clip_spectra(corpus, speaker_index, 0, 2, (4, 6))
    return [extract_features(spectra) for spectra in clips]


def _sample_supervectors(
    encoder: SupervectorEncoder, corpus: BackgroundCorpus, speaker_index: int
) -> list[Floats]:
    """Return (clips, dimensions) for each speed factor, which counts as a separate speaker."""
    statistics_by_speed = [
        [
            encoder.encode_cells(spectra).sum(axis=0)
            for session in range(len(corpus.speakers[speaker_index]))
            for spectra in sample_clip_spectra(corpus, speaker_index, session, 3, (8, 20), speed)
        ]
        for speed in _SPEED_FACTORS
    ]
    return [encoder.compute_supervectors(np.array(rows)) for rows in statistics_by_speed if rows]
