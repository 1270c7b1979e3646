from dataclasses import dataclass, replace

import numpy as np
import pytest
from tests.builders import make_conversation, make_speech

from voxskim.engines.classic import CLASSIC_ENGINE, SupervectorEncoder
from voxskim.engines.defaults import DEFAULT_ENGINE, OFFLINE_ENGINE
from voxskim.engines.neural import NEURAL_ENGINE
from voxskim.engines.registry import ENGINE_SPECS, build_engine, load_engine
from voxskim.errors import ModelsUnavailableError, UsageError
from voxskim.speech.arrays import pack_arrays
from voxskim.speech.components import SpeakerEmbedder
from voxskim.speech.stages.analyze import analyze_clip, analyze_recording


@dataclass
class CountingEmbedder:
    """A speaker embedder that is not a segment encoder."""

    delegate: SpeakerEmbedder
    call_count: int = 0

    def embed_speaker(self, spectra):
        self.call_count += 1
        return self.delegate.embed_speaker(spectra)


def test_copy_of_parameters_gives_same_engine(classic, neural):
    copy = load_engine("classic", fitted_bytes=pack_arrays(classic.fitted_parameters))
    assert copy.digest == classic.digest != neural.digest
    assert pack_arrays(copy.fitted_parameters) == pack_arrays(classic.fitted_parameters)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda fitted: b"", "damaged"),
        (lambda fitted: pack_arrays(fitted)[:-999], "damaged"),
        (lambda fitted: pack_arrays({"other": np.zeros(3)}), "damaged"),
        (lambda fitted: pack_arrays({**fitted, "backend/mean": np.array([np.nan])}), "damaged"),
        (lambda fitted: pack_arrays({**fitted, "format": np.array(99)}), "later voxskim"),
        (
            lambda fitted: pack_arrays({**fitted, "engine": np.array("neural")}),
            "for the neural engine",
        ),
    ],
)
def test_invalid_fitted_file_is_rejected(classic, corrupt, message):
    with pytest.raises(UsageError, match=message):
        load_engine("classic", fitted_bytes=corrupt(classic.fitted_parameters))


def test_default_engine_names_are_registered():
    assert DEFAULT_ENGINE in ENGINE_SPECS
    assert ENGINE_SPECS[OFFLINE_ENGINE].model_files == ()


def test_digest_covers_only_embedder_models():
    digest = NEURAL_ENGINE.compute_digest({})
    assert replace(NEURAL_ENGINE, diarization_models=()).compute_digest({}) == digest
    assert replace(NEURAL_ENGINE, embedder_models=()).compute_digest({}) != digest


def test_prepare_models_requires_only_the_engines_files(monkeypatch, tmp_path):
    monkeypatch.setenv("VOXSKIM_MODELS", str(tmp_path))
    load_engine("classic").prepare_models()
    neural = load_engine("neural")
    with pytest.raises(ModelsUnavailableError):
        neural.prepare_models()


def test_registered_engine_can_have_separate_embedder(classic, monkeypatch):
    embedder = CountingEmbedder(classic.components.speaker_embedder)
    components = replace(classic.components, speaker_embedder=embedder)
    spec = replace(CLASSIC_ENGINE, name="separate", build_components=lambda _: components)
    monkeypatch.setitem(ENGINE_SPECS, spec.name, spec)
    engine = build_engine(spec.name, classic.fitted_parameters)

    assert analyze_clip(make_speech("core-en", 2), engine).voiceprint.is_scorable
    assert embedder.call_count == 1
    conversation = make_conversation("core-en", "core-it")
    assert [voice.turns for voice in analyze_recording(conversation, engine)] == [
        voice.turns for voice in analyze_recording(conversation, classic)
    ]


def test_shared_encoder_runs_once_on_single_speaker_clip(classic, monkeypatch):
    frame_counts, encode_cells = [], SupervectorEncoder.encode_cells

    def record_call(encoder, spectra):
        frame_counts.append(len(spectra))
        return encode_cells(encoder, spectra)

    monkeypatch.setattr(SupervectorEncoder, "encode_cells", record_call)
    analyze_clip(make_speech("core-en"), classic)
    assert len(frame_counts) == 1


@pytest.mark.parametrize("name", ["classic", "neural"])
def test_bundled_engine_has_calibrated_reference_trials(name):
    llrs, is_target = load_engine(name).fitted_parameters["reference/trials"].T[:2].astype(float)
    assert is_target.sum() == 2000 == len(is_target) / 2
    assert is_target[llrs > 3].mean() > 0.9 > 0.1 > is_target[llrs < -3].mean()
