"""Adapts a `Classifier` to `Method`: feature scaling, cohort normalization and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxskim.errors import TooLittleSpeechError, UsageError
from voxskim.methods.classifier import Classifier, Extractor, stack_models
from voxskim.methods.features.preprocessing import PreprocessingOptions
from voxskim.speech.arrays import Arrays, Floats, Mask, add_key_prefix, select_by_prefix
from voxskim.speech.dsp.spectrum import FRAME_RATE, compute_power_spectra
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.scoring.calibration import fit_calibration
from voxskim.speech.voice import SAMPLE_RATE, SpeakerModel, Voice

MIN_TRAINING_FRAMES = 64
MIN_SCORING_FRAMES = 12

_MIN_VOICE_SAMPLES = SAMPLE_RATE // 4
_CHUNK_SAMPLES = 5 * SAMPLE_RATE
_MAX_CHUNKS_PER_VOICE = 24  # these methods do not improve beyond two minutes of speech
_MAX_TRAINING_FRAMES = 24_000
_SPEAKER_BATCH_SIZE = 128
_MAX_ABSOLUTE_LLR = 15.0  # a few thousand calibration trials cannot support a larger LLR


@dataclass(frozen=True, eq=False)
class SpeechFeatures:
    """A classifier's input for one voice."""

    frames: Floats  # (frames, dimensions)
    quality: Floats  # the seconds of detected speech, and the SNR in dB


class CalibratedMethod:
    """Features and models are keyed by `spec`, so those of two methods are never mixed."""

    needs_features = True
    backend_weight = 0.0

    def __init__(self, spec: str, classifier: Classifier, parameters: Arrays) -> None:
        self.spec = spec
        self._parameters = parameters
        self._detectors = select_by_prefix("detectors", parameters)
        self._cohort = select_by_prefix("cohort", parameters)
        self.classifier = replace(
            classifier,
            shared_parameters={**select_by_prefix("shared", parameters), **self._detectors},
        )

    def replace_backend(self, backend: Backend) -> CalibratedMethod:
        return self

    def extract_features(self, speech: Floats) -> Arrays:
        return self.encode_features(self.extract_unscaled_features(speech))

    def train_speaker(self, voices: Sequence[Voice]) -> Arrays:
        voice_features = [
            self._decode_features(voice) for voice in voices if voice.voiceprint.speech_seconds
        ]
        return add_key_prefix(self.spec, self.build_speaker_model(voice_features))

    def score_voices(self, voices: Sequence[Voice], speakers: Sequence[SpeakerModel]) -> Floats:
        """A voice without usable frames, such as a whisper for `pdm`, gets LLRs of zero."""
        voice_features = [self._decode_features(voice) for voice in voices]
        llrs = np.zeros((len(voices), len(speakers)), dtype=np.float32)
        for start in range(0, len(speakers), _SPEAKER_BATCH_SIZE):
            batch = slice(start, start + _SPEAKER_BATCH_SIZE)
            models = stack_models(
                [self._select_method_arrays(speaker.parameters) for speaker in speakers[batch]]
            )
            for row, features in zip(llrs, voice_features, strict=True):
                if len(features.frames) >= MIN_SCORING_FRAMES:
                    evidence = self.compute_evidence(features.frames, models)
                    row[batch] = self.compute_llrs(evidence, features.quality, models["quality"])
        return llrs

    def extract_unscaled_features(self, samples: Floats) -> SpeechFeatures:
        return extract_unscaled_features(
            samples, self.classifier, self.classifier.extractor, self._detectors
        )

    def encode_features(self, unscaled: SpeechFeatures) -> Arrays:
        """Return the arrays that are stored as `Voice.features`."""
        frames = self.scale_features(unscaled).frames.astype(np.float16)
        return add_key_prefix(self.spec, {"frames": frames, "quality": unscaled.quality})

    def scale_features(self, unscaled: SpeechFeatures) -> SpeechFeatures:
        """Each preprocessing variant has its own scale, so that one cohort serves all of them."""
        mean, standard_deviation = self._parameters["scale"]
        frames = (unscaled.frames - mean) / standard_deviation
        if len(frames):
            frames = self.classifier.compensate(frames)
        return replace(unscaled, frames=frames)

    def build_speaker_model(self, voice_features: Sequence[SpeechFeatures]) -> Arrays:
        """Return the classifier's model, with its inputs to normalization and calibration."""
        usable = [
            features for features in voice_features if len(features.frames) >= MIN_SCORING_FRAMES
        ]
        frame_count = sum(len(features.frames) for features in usable)
        if frame_count < MIN_TRAINING_FRAMES:
            raise TooLittleSpeechError(
                f"{self.spec} finds {frame_count} usable frames, and needs {MIN_TRAINING_FRAMES}"
            )
        kept_fraction = _MAX_TRAINING_FRAMES / frame_count
        voices = [
            features.frames[: max(round(kept_fraction * len(features.frames)), MIN_SCORING_FRAMES)]
            for features in usable
        ]
        reverse_scores = (
            self.compute_raw_scores(np.vstack(voices), self._cohort)
            if self.classifier.is_symmetric
            else np.zeros(0)
        )
        return {
            **add_key_prefix("model", self.classifier.train(voices)),
            "reverse": reverse_scores,
            "quality": combine_qualities([features.quality for features in usable]),
        }

    def compute_raw_scores(self, frames: Floats, models: Arrays) -> Floats:
        """Return (models, parts), for stacked results of `Classifier.train`."""
        scores = self.classifier.compare(frames, models)
        return scores.reshape(len(scores), -1)

    def compute_evidence(self, frames: Floats, models: Arrays) -> Floats:
        """Return (speakers, values), for stacked results of `build_speaker_model`."""
        scores = self.compute_raw_scores(frames, select_by_prefix("model", models))
        cohort_scores = self.compute_raw_scores(frames, self._cohort)
        return self.classifier.compute_evidence(scores, cohort_scores, models["reverse"])

    def fit_calibration_weights(
        self, target_mask: Mask, evidence: Floats, probe_quality: Floats, enrollment_quality: Floats
    ) -> Floats:
        """Return (scores + 1, quality terms): how each slope, and the offset, vary with quality."""
        scores, quality_terms = self._compute_factors(evidence, probe_quality, enrollment_quality)
        terms = (scores[:, :, None] * quality_terms[:, None]).reshape(len(scores), -1)
        return fit_calibration(terms[:, :-1], target_mask).reshape(scores.shape[1], -1)

    def compute_llrs(
        self, evidence: Floats, probe_quality: Floats, enrollment_quality: Floats
    ) -> Floats:
        scores, quality_terms = self._compute_factors(evidence, probe_quality, enrollment_quality)
        slopes = quality_terms @ self._parameters["calibration"].T
        # At any quality, a higher similarity must not lower the LLR.
        slopes[:, :-1] = np.maximum(slopes[:, :-1], 0)
        unbounded_llrs = (scores * slopes).sum(axis=1)
        llrs: Floats = _MAX_ABSOLUTE_LLR * np.tanh(unbounded_llrs / _MAX_ABSOLUTE_LLR)
        return llrs

    def _compute_factors(
        self, evidence: Floats, probe_quality: Floats, enrollment_quality: Floats
    ) -> tuple[Floats, Floats]:
        """Return the scores and the quality terms, each with a final column of ones.

        Qualities are clipped to the range of the calibration trials.
        """
        qualities = np.hstack(np.broadcast_arrays(probe_quality, enrollment_quality))
        qualities = np.clip(qualities, *self._parameters["limits"])
        ones = np.ones((len(evidence), 1))
        scores = self.classifier.combine_evidence(evidence)
        return np.hstack([scores, ones]), np.hstack([qualities**-0.5, ones])

    def _decode_features(self, voice: Voice) -> SpeechFeatures:
        arrays = self._select_method_arrays(voice.features)
        return SpeechFeatures(arrays["frames"].astype(np.float32), arrays["quality"])

    def _select_method_arrays(self, arrays: Arrays) -> Arrays:
        if selected := select_by_prefix(self.spec, arrays):
            return selected
        raise UsageError(f"A voice or a speaker was made with another method than {self.spec}.")


def extract_unscaled_features(
    samples: Floats, preprocessing: PreprocessingOptions, extractor: Extractor, detectors: Arrays
) -> SpeechFeatures:
    """Extract features from `samples`, or from evenly spaced chunks if there are too many."""
    if len(samples) > _MAX_CHUNKS_PER_VOICE * _CHUNK_SAMPLES:
        starts = np.linspace(0, len(samples) - _CHUNK_SAMPLES, _MAX_CHUNKS_PER_VOICE).astype(int)
        samples = np.concatenate([samples[start : start + _CHUNK_SAMPLES] for start in starts])
    samples = np.pad(samples, (0, max(_MIN_VOICE_SAMPLES - len(samples), 0)))
    preprocessed, speech_mask = preprocessing.preprocess_samples(samples)
    quality = np.array([speech_mask.sum() / FRAME_RATE, _estimate_snr_db(samples)], np.float32)
    return SpeechFeatures(extractor(preprocessed, speech_mask, detectors), quality)


def combine_qualities(qualities: Sequence[Floats]) -> Floats:
    """Return the total seconds and the duration-weighted mean SNR of several voices."""
    seconds, snr_db = np.transpose(qualities)
    return np.array([seconds.sum(), np.average(snr_db, weights=seconds + 1e-6)])


def _estimate_snr_db(samples: Floats) -> float:
    """Take each frequency bin's 10th percentile as its noise, which needs no pauses."""
    powers = compute_power_spectra(samples)[::3] + 1e-12
    return float(10 * np.log10(powers.mean() / np.quantile(powers, 0.1, axis=0).mean()))
