"""Fits the perceptrons that detect voicing and phonetic classes.

Both are trained on degraded speech, with labels that a model computed from the clean original.
"""

from collections.abc import Sequence

import numpy as np
import soxr

from voxskim.audio.degradation import simulate_telephone_line
from voxskim.errors import UsageError
from voxskim.methods.features.mfcc import extract_etsi_mfcc, resample_to_etsi_frames
from voxskim.methods.features.perceptron import fit_perceptron
from voxskim.methods.features.phones import NARROW_PHONE_CLASSES, stack_context_frames
from voxskim.methods.features.pitch import LOG_PERIOD_TOLERANCE, compute_periodicity
from voxskim.methods.features.preprocessing import PreprocessingOptions
from voxskim.speech.arrays import Arrays, Floats, Ints, add_key_prefix
from voxskim.speech.dsp.spectrum import HOP_SAMPLES
from voxskim.speech.voice import SAMPLE_RATE

_ARPABET_BY_CLASS = {
    "stops": "B D G P T K",
    "fricatives": "CH DH F HH JH S SH TH V Z ZH",
    "nasals": "M N NG",
    "vowels": "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW L R W Y",
}
_CLASS_INDEX_BY_PHONE = {
    phone: NARROW_PHONE_CLASSES.index(class_name)
    for class_name, phones in _ARPABET_BY_CLASS.items()
    for phone in phones.split()
}
_SILENCE_CLASS_INDEX = NARROW_PHONE_CLASSES.index("silences")
_CLIP_SAMPLES = 10 * SAMPLE_RATE
_VOICING_SPEAKER_COUNT = 40
_PHONE_SPEAKER_COUNT = 120


def fit_detectors(clean_recordings: Sequence[Floats], noises: Sequence[Floats]) -> Arrays:
    clips = [samples[:_CLIP_SAMPLES] for samples in clean_recordings]
    return {
        **add_key_prefix("phones", fit_phone_classifier(clips[:_PHONE_SPEAKER_COUNT], noises)),
        **add_key_prefix("voicing", fit_voicing_detector(clips[:_VOICING_SPEAKER_COUNT], noises)),
    }


def fit_voicing_detector(clean_clips: Sequence[Floats], noises: Sequence[Floats]) -> Arrays:
    """A frame is labelled voiced if the clean clip has a pitch and the degraded one retains it."""
    rng = np.random.default_rng(0)
    inputs, labels = [], []
    for samples in clean_clips:
        clean = compute_periodicity(samples)
        degraded = compute_periodicity(simulate_telephone_line(samples, rng, noises))
        ratios = degraded.compute_consensus_periods()[0] / clean.compute_consensus_periods()[0]
        has_pitch = np.ptp(np.log(clean.periods), axis=1) < LOG_PERIOD_TOLERANCE
        inputs.append(degraded.voicing_features)
        labels.append(has_pitch & (np.abs(np.log(ratios)) < LOG_PERIOD_TOLERANCE))
    options = {"max_iter": 15, "learning_rate_init": 0.01, "hidden_layer_sizes": (12,)}
    return fit_perceptron(np.vstack(inputs), np.concatenate(labels), **options)


def fit_phone_classifier(clean_clips: Sequence[Floats], noises: Sequence[Floats]) -> Arrays:
    rng = np.random.default_rng(0)
    inputs, labels = [], []
    for clean, classes in zip(clean_clips, recognize_phone_classes(clean_clips), strict=True):
        for clip in (clean, simulate_telephone_line(clean, rng, noises)):
            samples, speech_mask = PreprocessingOptions().preprocess_samples(clip)
            if speech_mask.sum() > 1:
                inputs.append(stack_context_frames(extract_etsi_mfcc(samples, speech_mask, {})))
                etsi_speech_mask = resample_to_etsi_frames(speech_mask, clip)
                labels.append(resample_to_etsi_frames(classes, clip)[etsi_speech_mask])
    options = {"max_iter": 8, "alpha": 0.01, "hidden_layer_sizes": (48,)}
    return fit_perceptron(np.vstack(inputs), np.concatenate(labels), **options)


def recognize_phone_classes(clean_clips: Sequence[Floats]) -> list[Ints]:
    """Return the class index of each 10 ms of English speech, by PocketSphinx's phone loop."""
    try:
        from pocketsphinx import Decoder, get_model_path
    except ImportError:
        raise UsageError(
            "Labelling phones requires PocketSphinx: pip install pocketsphinx"
        ) from None

    model = get_model_path("en-us/en-us-phone.lm.bin")
    decoder = Decoder(allphone=model, lm=None, beam=1e-20, pbeam=1e-20, lw=2.0, loglevel="FATAL")
    rng = np.random.default_rng(0)
    classes_by_clip = []
    for samples in clean_clips:
        # The recognizer expects 16 kHz. Dither gives the empty upper band a constant level.
        wideband = soxr.resample(samples, SAMPLE_RATE, 2 * SAMPLE_RATE)
        gain = 16000 / (np.abs(wideband).max() + 1e-9)
        wideband = wideband * gain + rng.normal(0, 3, len(wideband))
        decoder.start_utt()
        decoder.process_raw(wideband.astype("<i2").tobytes(), full_utt=True)
        decoder.end_utt()
        classes = np.full(len(samples) // HOP_SAMPLES, _SILENCE_CLASS_INDEX)
        for phone in decoder.seg() or ():
            # PocketSphinx's frames start where ours are centred, so they are one frame later.
            frames = slice(phone.start_frame + 1, phone.end_frame + 2)
            classes[frames] = _CLASS_INDEX_BY_PHONE.get(phone.word, _SILENCE_CLASS_INDEX)
        classes_by_clip.append(classes)
    return classes_by_clip
