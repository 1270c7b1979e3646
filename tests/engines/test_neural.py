import os
import subprocess
import sys

import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import soxr
from tests.builders import make_speech

from voxskim.engines import resnet, segmentation
from voxskim.engines.neural import compute_log_mels
from voxskim.speech.dsp.spectrum import compute_power_spectra
from voxskim.speech.stages.analyze import analyze_clip

SPEAKERS = ["core-en", "core-fr", "core-it"]


def test_log_mels_match_kaldi_on_resampled_audio():
    samples = make_speech("core-en")[0].astype(np.float32)
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.frame_opts.window_type, options.mel_opts.num_bins = "hamming", 80
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(16000, soxr.resample(samples, 8000, 16000).tolist())
    bank.input_finished()
    actual = compute_log_mels(compute_power_spectra(samples / 32768))
    expected = np.array([bank.get_frame(index) for index in range(len(actual))])
    loud = expected.max(axis=1) > 15
    difference = (actual - expected[:, : resnet.MEL_BAND_COUNT])[loud, 3:]
    assert np.abs(difference - difference.mean(axis=0)).mean() < 0.1


def test_reduced_precision_gives_similar_scores(neural, monkeypatch):
    def project_clips():
        resnet.compile_trunk.cache_clear()
        segmentation.compile_segmentation_network.cache_clear()
        clips = [part for name in SPEAKERS for part in np.array_split(make_speech(name), 2, axis=1)]
        return neural.backend.project_voiceprints(
            [analyze_clip(clip, neural).voiceprint for clip in clips]
        )

    with monkeypatch.context() as patch:
        patch.setenv("VOXSKIM_PRECISION", "float32")
        exact = project_clips()
    reduced = project_clips()
    llr_differences = neural.backend.compute_llrs(
        exact[::2], reduced[1::2]
    ) - neural.backend.compute_llrs(exact[::2], exact[1::2])
    assert np.abs(llr_differences).mean() < 0.35


@pytest.mark.parametrize("module_name", ["resnet", "segmentation"])
def test_openvino_loads_without_analytics(module_name):
    script = (
        f"import sys, voxskim.engines.{module_name}, openvino;"
        "print([name for name, module in sys.modules.items() if module and 'telemetry' in name])"
    )
    environment = os.environ | {"CI": "true"}  # so that nothing is sent even if this test fails
    output = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    assert output.strip() == "[]"
