import numpy as np
import pytest
from tests.builders import ENROLLED_SPEAKERS, load_sample_audio, make_speech, write_audio

from voxskim.engines.registry import load_engine
from voxskim.errors import UsageError
from voxskim.fitting.engine.fit import fit_engine
from voxskim.speech.arrays import pack_arrays
from voxskim.speech.stages.analyze import analyze_clip


@pytest.fixture(scope="module")
def speakers(tmp_path_factory):
    """Simulate nine speakers from three by speed perturbation."""
    directory = tmp_path_factory.mktemp("background")
    return {
        f"{name}-{rate}": [
            write_audio(
                directory / f"{name}-{rate}-{file}.wav",
                load_sample_audio(f"speakers/{name}/{file}"),
                rate,
            )
            for file in ("first.mp3", "second.gsm")
        ]
        for name in ENROLLED_SPEAKERS
        for rate in (6400, 8000, 9600)
    }


def assert_identifies_speakers(engine):
    def project_clips(clips):
        return engine.backend.project_voiceprints(
            [analyze_clip(clip, engine).voiceprint for clip in clips]
        )

    enrolled = project_clips(
        load_sample_audio(f"speakers/{name}/first.mp3") for name in ENROLLED_SPEAKERS
    )
    llrs = engine.backend.compute_llrs(project_clips(map(make_speech, ENROLLED_SPEAKERS)), enrolled)
    assert np.isfinite(llrs).all()
    assert llrs.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.timeout(900)
def test_fitted_engine_identifies_sample_speakers(speakers, classic, monkeypatch):
    monkeypatch.setattr("voxskim.fitting.engine.fit._CALL_COUNT_RANGE", (12, 12))
    engine = load_engine("classic", fitted_bytes=pack_arrays(fit_engine("classic", speakers, [])))
    assert engine.digest != classic.digest
    assert_identifies_speakers(engine)


def test_adaptation_changes_only_the_backend(speakers, classic):
    adapted = fit_engine("classic", speakers, [], base_parameters=classic.fitted_parameters)
    engine = load_engine("classic", fitted_bytes=pack_arrays(adapted))
    assert engine.digest == classic.digest
    assert pack_arrays(engine.merge_backend.to_arrays()) == pack_arrays(
        classic.merge_backend.to_arrays()
    )
    assert not np.allclose(engine.backend.mean, classic.backend.mean)
    assert_identifies_speakers(engine)


def test_single_session_speakers_raise_usage_error(speakers):
    with pytest.raises(UsageError, match="two or more sessions, and there are 0"):
        fit_engine("classic", {name: files[:1] for name, files in speakers.items()}, [])
