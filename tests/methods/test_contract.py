"""The behaviour that every method must have, on the sample's voices."""

import functools

import numpy as np
import pytest
from tests.builders import ENROLLED_SPEAKERS, load_sample_audio, make_speech

from voxskim.errors import TooLittleSpeechError, UsageError
from voxskim.methods.loading import load_method_parameters
from voxskim.methods.options import iter_option_variants
from voxskim.methods.parameter_files import BUNDLED_PARAMETERS_DIRECTORY, get_parameter_file_stem
from voxskim.methods.registry import CLASSIFIERS, MethodConfig, build_method, load_classifier_class
from voxskim.speech.arrays import pack_arrays, unpack_arrays
from voxskim.speech.serialization import (
    deserialize_speaker_model,
    deserialize_voices,
    serialize_speaker_model,
    serialize_voices,
)
from voxskim.speech.voice import SpeakerModel, Voice, Voiceprint

PASSPHRASE_SPECS = ["dtw", "hmm"]
TEXT_INDEPENDENT_SPECS = [
    *(name for name in CLASSIFIERS if name not in PASSPHRASE_SPECS),
    "gmm:components=64,features=asterisk,band-limit,clip,normalize,vad=extrema",
    "phonetic-broad:weights=2/1/0,vad=energy",
    "fusion:svm+vq:codewords=16",
]
ALL_SPECS = TEXT_INDEPENDENT_SPECS + PASSPHRASE_SPECS
NOISE = np.random.default_rng(0).normal(0, 300, (1, 24_000))


@functools.cache
def load_method(spec):
    """Build the method as a case does: from a packed copy of the parameters."""
    parameters = unpack_arrays(pack_arrays(load_method_parameters(spec, "classic")))
    return build_method(spec, parameters, None)


def make_voice(spec, samples):
    features = load_method(spec).extract_features(samples[0].astype(np.float32) / 32768)
    return Voice((), 0, Voiceprint(np.zeros(1), samples.shape[1] / 8000, 20), features)


def train_speaker(spec, *recordings):
    voices = [make_voice(spec, samples) for samples in recordings]
    return SpeakerModel(voices[0].voiceprint, load_method(spec).train_speaker(voices))


@functools.cache
def get_speakers(spec):
    return [
        train_speaker(
            spec,
            load_sample_audio(f"speakers/{name}/first.mp3"),
            load_sample_audio(f"speakers/{name}/second.gsm"),
        )
        for name in ENROLLED_SPEAKERS
    ]


@functools.cache
def get_probes(spec):
    return [make_voice(spec, make_speech(name)) for name in ENROLLED_SPEAKERS]


@functools.cache
def get_probe_llrs(spec):
    return load_method(spec).score_voices(get_probes(spec), get_speakers(spec))


@pytest.mark.parametrize("spec", TEXT_INDEPENDENT_SPECS)
def test_probe_scores_highest_against_its_speaker(spec):
    llrs = get_probe_llrs(spec)
    assert (llrs.diagonal() > llrs.mean(axis=1)).all()
    assert (llrs.argmax(axis=1) == [0, 1, 2]).sum() >= (2 if spec == "pdm-mlp" else 3)
    assert llrs.diagonal().min() > 0


@pytest.mark.parametrize("spec", PASSPHRASE_SPECS)
def test_passphrase_method_accepts_only_the_enrolled_words(spec):
    phrase = make_speech("core-en", 2)
    slower_phrase = np.hstack([phrase[:, :6000], phrase[:, 4800:]]) + NOISE[:, :17_200] / 3
    other_words = make_speech("core-en")[:, -24_000:-8000], make_speech("core-fr", 2)
    voices = [make_voice(spec, samples) for samples in (slower_phrase, *other_words)]
    llrs = load_method(spec).score_voices(voices, [train_speaker(spec, phrase)])
    assert llrs[0] > 0 > llrs[1:].max()


@pytest.mark.parametrize("spec", ALL_SPECS)
def test_deserialized_pair_scores_the_same_alone_as_in_a_batch(spec):
    voices = deserialize_voices(serialize_voices(get_probes(spec)[1:2]))
    speaker = deserialize_speaker_model(serialize_speaker_model(get_speakers(spec)[2]))
    llrs = load_method(spec).score_voices(voices, [speaker])
    assert llrs[0, 0] == pytest.approx(get_probe_llrs(spec)[1, 2], abs=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", ALL_SPECS)
def test_degenerate_audio_scores_finite_and_silence_cannot_enroll(spec):
    beeps = 9000 * np.sin(np.arange(16_000) * 0.4) * (np.arange(16_000) % 4000 < 2000)
    clips = [np.zeros((1, 8000)), np.ones((1, 1)), NOISE, beeps[None], make_speech("core-ru", 0.3)]
    voices = [make_voice(spec, samples) for samples in clips]
    llrs = load_method(spec).score_voices(voices, get_speakers(spec))
    assert np.isfinite(llrs).all()
    assert np.abs(llrs[0]).max() < 0.3
    with pytest.raises(TooLittleSpeechError, match="usable frames"):
        train_speaker(spec, np.zeros((1, 40_000)))


@pytest.mark.parametrize("spec", ["gmm-ubm", "sphericity"])
def test_one_second_probe_gives_lower_llr_than_eight_seconds(spec):
    chunks = np.array_split(make_speech("core-it"), 8, axis=1)
    voices = [make_voice(spec, chunk) for chunk in chunks]
    short_llrs = load_method(spec).score_voices(voices, get_speakers(spec))[:, 2]
    assert 0 < np.mean(short_llrs) < get_probe_llrs(spec)[2, 2] - 0.5


def test_scores_are_equal_across_speaker_batches():
    spec = "vq:codewords=16"
    llrs = load_method(spec).score_voices(get_probes(spec), get_speakers(spec) * 50)
    assert llrs == pytest.approx(np.tile(llrs[:, :3], 50), abs=1e-4)


def test_training_ignores_voice_without_speech():
    method, voice = load_method("knn"), get_probes("knn")[0]
    silent_voice = Voice((), 0, Voiceprint(np.zeros(1), 0, 0))
    expected = pack_arrays(method.train_speaker([voice]))
    assert pack_arrays(method.train_speaker([silent_voice, voice])) == expected


def test_scoring_rejects_features_of_another_method():
    with pytest.raises(UsageError, match="another method"):
        load_method("gmm").score_voices(get_probes("gmm:no-cms"), get_speakers("gmm"))


def test_bundled_files_cover_every_option_variant_within_size_limit():
    expected = {
        get_parameter_file_stem(MethodConfig(name, classifier))
        for name in CLASSIFIERS
        for classifier in iter_option_variants(load_classifier_class(name))
    }
    expected |= {"detectors", "trials", "trials.phrases", "embedding.classic", "embedding.neural"}
    paths = list(BUNDLED_PARAMETERS_DIRECTORY.iterdir())
    assert {path.stem for path in paths} == expected
    assert sum(path.stat().st_size for path in paths) < 2_500_000
