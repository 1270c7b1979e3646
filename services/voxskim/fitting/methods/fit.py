"""Fits classifiers on a corpus, and writes their parameter files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from voxskim.errors import TooLittleSpeechError
from voxskim.fitting.methods.corpus import CalibrationTrials, MethodCorpus
from voxskim.methods.calibrated import (
    MIN_SCORING_FRAMES,
    MIN_TRAINING_FRAMES,
    CalibratedMethod,
    SpeechFeatures,
    combine_qualities,
    extract_unscaled_features,
)
from voxskim.methods.classifier import Classifier, Extractor, stack_models
from voxskim.methods.features import mfcc
from voxskim.methods.features.preprocessing import PREPROCESSING_VARIANTS, PreprocessingOptions
from voxskim.methods.options import iter_option_variants
from voxskim.methods.parameter_files import (
    DETECTORS_FILE_STEM,
    dequantize_arrays,
    get_parameter_file_stem,
    quantize_arrays,
    read_parameter_file,
    write_parameter_file,
)
from voxskim.methods.registry import MethodConfig, load_classifier_class
from voxskim.speech.arrays import Arrays, Floats, add_key_prefix
from voxskim.speech.voice import SAMPLE_RATE

_SCALE_SPEAKER_COUNT = 48
_SCALE_CLIP_SAMPLES = 5 * SAMPLE_RATE


class FeatureCache:
    """One extractor's features of a corpus, computed once for all the classifiers that use it."""

    def __init__(self, corpus: MethodCorpus, extractor: Extractor, detectors: Arrays) -> None:
        self.corpus, self.extractor, self.detectors = corpus, extractor, detectors
        self._features_by_array_id: dict[int, SpeechFeatures] = {}

    def get_features(self, samples: Floats) -> SpeechFeatures:
        """`samples` are identified by `id`, so they must outlive the cache."""
        key = id(samples)
        if key not in self._features_by_array_id:
            self._features_by_array_id[key] = self._extract_features(
                samples, PreprocessingOptions()
            )
        return self._features_by_array_id[key]

    @cached_property
    def scales(self) -> Floats:
        """(preprocessing variants, 2, dimensions): the mean and the within-voice deviation."""
        speakers = self.corpus.background[:_SCALE_SPEAKER_COUNT]
        clips = [recordings[0][:_SCALE_CLIP_SAMPLES] for recordings in speakers]
        scales = []
        for preprocessing in PREPROCESSING_VARIANTS:
            voices = [self._extract_features(clip, preprocessing).frames for clip in clips]
            centred = np.vstack([frames - frames.mean(axis=0) for frames in voices if len(frames)])
            scales.append([np.vstack(voices).mean(axis=0), centred.std(axis=0)])
        return np.array(scales)

    def _extract_features(
        self, samples: Floats, preprocessing: PreprocessingOptions
    ) -> SpeechFeatures:
        return extract_unscaled_features(samples, preprocessing, self.extractor, self.detectors)


def fit_methods(
    names: Sequence[str],
    corpus: MethodCorpus,
    phrase_trials: CalibrationTrials | None,
    output_directory: Path,
) -> Iterator[str]:
    """Fit every option variant of the classifiers in `names`, and yield each one's spec."""
    detectors = read_parameter_file(output_directory, DETECTORS_FILE_STEM)
    variants = [
        (name, classifier)
        for name in names
        for classifier in iter_option_variants(load_classifier_class(name))
    ]
    variants.sort(key=lambda variant: variant[1].extractor.__qualname__)
    for extractor, group in groupby(variants, key=lambda variant: variant[1].extractor):
        cache = FeatureCache(corpus, extractor, detectors)
        for name, classifier in group:
            config = MethodConfig(name, classifier)
            trials = phrase_trials if classifier.is_text_dependent else corpus.trials
            assert trials is not None
            arrays = fit_classifier(classifier, cache, trials)
            write_parameter_file(output_directory, get_parameter_file_stem(config), arrays)
            yield config.format_spec()


def build_trial_metadata(trials: CalibrationTrials) -> Arrays:
    """Return the arrays that calibration needs besides a method's evidence."""
    trial_counts = [len(indices) for indices in trials.enrollment_indices]
    probe_qualities = np.repeat([*map(_measure_quality, trials.probes)], trial_counts, axis=0)
    enrollment_qualities = np.array(
        [combine_qualities([*map(_measure_quality, voices)]) for voices in trials.enrollments]
    )[np.concatenate(trials.enrollment_indices)]
    return quantize_arrays(
        {
            "qualities": np.array([probe_qualities, enrollment_qualities]),
            "same": trials.target_mask,
            "digest": np.array(trials.digest),
        }
    )


def fit_classifier(
    classifier: Classifier, cache: FeatureCache, trials: CalibrationTrials
) -> Arrays:
    """Return the contents of the parameter file of `classifier`."""
    recording_count = classifier.background_recording_count
    speakers = [recordings[:recording_count] for recordings in cache.corpus.background]
    quantized = _fit_parameters(classifier, cache, speakers)
    evidence = _compute_trial_evidence(_build_method(classifier, cache, quantized), cache, trials)
    if classifier.models_session_variability:
        quantized = _fit_parameters(classifier, cache, [*cache.corpus.trial_sessions, *speakers])
    return {
        **quantized,
        **quantize_arrays({"evidence": evidence}),
        "trials": np.array(trials.digest),
    }


def _measure_quality(samples: Floats) -> Floats:
    return extract_unscaled_features(samples, PreprocessingOptions(), mfcc.thirteen, {}).quality


def _fit_parameters(
    classifier: Classifier, cache: FeatureCache, speakers: Sequence[Sequence[Floats]]
) -> Arrays:
    """Each step uses the quantized arrays of the last, so calibration includes their rounding."""
    quantized = dict(quantize_arrays({"scales": cache.scales}))
    method = _build_method(classifier, cache, quantized)
    background = []
    for recordings in speakers:
        voices = [method.scale_features(cache.get_features(clip)).frames for clip in recordings]
        if usable := [frames for frames in voices if len(frames) >= MIN_TRAINING_FRAMES]:
            background.append(usable)
    shared_parameters = add_key_prefix("shared", method.classifier.fit_background(background))
    quantized |= quantize_arrays(shared_parameters, classifier.quantization_steps)

    classifier = _build_method(classifier, cache, quantized).classifier
    cohort = [classifier.train(voices) for voices in background[: classifier.cohort_size]]
    cohort_parameters = add_key_prefix("cohort", stack_models(cohort))
    return {**quantized, **quantize_arrays(cohort_parameters, classifier.quantization_steps)}


def _build_method(
    classifier: Classifier, cache: FeatureCache, quantized: Arrays
) -> CalibratedMethod:
    parameters = {**dequantize_arrays(quantized), **add_key_prefix("detectors", cache.detectors)}
    return CalibratedMethod("", classifier, {**parameters, "scale": parameters["scales"][0]})


def _compute_trial_evidence(
    method: CalibratedMethod, cache: FeatureCache, trials: CalibrationTrials
) -> Floats:
    """Return (trials, values), with NaN where either side has too few usable frames."""
    models: dict[int, Arrays] = {}
    for index, voices in enumerate(trials.enrollments):
        with suppress(TooLittleSpeechError):
            models[index] = method.build_speaker_model(
                [method.scale_features(cache.get_features(samples)) for samples in voices]
            )
    rows: list[Floats | None] = []
    for samples, indices in zip(trials.probes, trials.enrollment_indices, strict=True):
        frames = method.scale_features(cache.get_features(samples)).frames
        scorable_indices = [index for index in indices if index in models]
        rows_by_index: dict[int, Floats] = {}
        if scorable_indices and len(frames) >= MIN_SCORING_FRAMES:
            stacked_models = stack_models([models[index] for index in scorable_indices])
            evidence = method.compute_evidence(frames, stacked_models)
            rows_by_index = dict(zip(scorable_indices, evidence, strict=True))
        rows += [rows_by_index.get(index) for index in indices]
    missing_row = next(np.full(len(row), np.nan) for row in rows if row is not None)
    return np.array([missing_row if row is None else row for row in rows])
