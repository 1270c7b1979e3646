"""Readiness and `doctor` run the models. The stack's tests break the runtime of a real service."""

import numpy as np
import pytest

from voxskim.engines import neural
from voxskim.engines.whisper.recognizer import WhisperRecognizer
from voxskim.errors import VoxskimError
from voxskim.infra.settings import Settings
from voxskim.workers.features.hooks import check_engines
from voxskim.workers.service_hooks import load_service_hooks


def test_engine_check_passes_for_every_engine():
    check_engines(Settings(engines="classic,neural"))


def test_engine_check_fails_if_network_detects_no_speech(monkeypatch):
    run_segmentation = neural.PyannoteSegmenter.run_segmentation

    def detect_no_speech(segmenter, samples):
        output = run_segmentation(segmenter, samples)
        output.speech_probability[:] = np.nan
        return output

    monkeypatch.setattr(neural.PyannoteSegmenter, "run_segmentation", detect_no_speech)
    with pytest.raises(VoxskimError, match="neural engine computes no valid voiceprint"):
        check_engines(Settings(engines="neural"))


def test_transcription_check_runs_decoder(monkeypatch):
    def raise_runtime_error(*_):
        raise RuntimeError("unsupported instruction set")

    monkeypatch.setattr(WhisperRecognizer, "decode_batch", raise_runtime_error)
    (check,) = load_service_hooks("transcription").build_diagnostics(Settings()).values()
    with pytest.raises(RuntimeError, match="instruction set"):
        check()
