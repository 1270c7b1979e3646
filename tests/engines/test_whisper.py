import json
import subprocess
import sys

import numpy as np
import pytest
import soxr

from voxskim import v1
from voxskim.audio.decode import decode_audio
from voxskim.engines.model_store import locate_model
from voxskim.engines.whisper import models
from voxskim.engines.whisper.features import compute_log_mel
from voxskim.engines.whisper.files import WHISPER_FILES
from voxskim.engines.whisper.words import group_words
from voxskim.errors import ModelsUnavailableError, UsageError
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.workers import model_bucket
from voxskim.workers.dispatch import run_job
from voxskim.workers.failures import build_failure_result


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_features_equal_those_of_upsampled_audio(sample):
    from librosa.filters import mel

    path = sample / "probes" / "core-en.wav"
    waveform = decode_audio(path, path.name).samples[0, :16_000] / np.float32(32768)
    upsampled = np.pad(soxr.resample(waveform, 8000, 16_000), (200, 16_200))
    frames = np.lib.stride_tricks.sliding_window_view(upsampled, 400)[::160][:300]
    powers = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    log_mel = np.log10(np.maximum(mel(sr=16_000, n_fft=400, n_mels=80) @ powers.T, 1e-10))
    expected = (np.maximum(log_mel, log_mel.max() - 8) + 4) / 4
    errors = np.abs(compute_log_mel(waveform, 300, 80) - expected)
    assert errors[:58].mean() < 0.003  # the resampler attenuates the bands above 3.5 kHz


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([" It", "'s", " 3", ".", "5", ",", ' "', "ok", '"'], ["It's", "3.5,", '"ok"']),
        ([" \u00bf", "S", b"\xc3", b"\xad", "?", " -", " No"], ["\u00bfSí?", "- No"]),
        (["我们", b"\xe6\x98", b"\x8e", "天", "。", "OK"], ["我们", "明", "天。", "OK"]),
        ([" ...", b"\xe6"], []),
    ],
)
def test_tokens_are_grouped_into_words(tokens, expected):
    pieces = [token if isinstance(token, bytes) else token.encode() for token in tokens]
    words = group_words(
        range(len(pieces)),
        range(len(pieces) + 1),
        [0.5] * len(pieces),
        lambda ids: b"".join(pieces[index] for index in ids).decode(errors="replace"),
    )
    assert [word.text for word in words] == expected


def test_user_directory_is_converted_once_without_torch(empty_cache, tmp_path):
    (directory := tmp_path / "tuned").mkdir()
    for file in WHISPER_FILES["tiny"]:
        (directory / file.repository_path).symlink_to(locate_model(file))
    script = (
        "import sys; sys.modules['torch'] = None; from voxskim.engines.whisper import models;"
        " print(models.prepare_model(sys.argv[1]).directory)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, directory], text=True)
    model = models.prepare_model(str(directory))
    assert (model.name, model.digest) == ("tuned", WHISPER_FILES["tiny"][-1].sha256)
    assert str(model.directory) == output.strip()
    assert len(json.loads((model.directory / "vocabulary.json").read_bytes())) == 51_865
    assert models.prepare_model(str(model.directory)).directory == model.directory


def test_invalid_model_error_names_cause(empty_cache, tmp_path):
    with pytest.raises(UsageError, match="'smal' is neither a directory nor one of tiny"):
        models.prepare_model("smal")
    with pytest.raises(UsageError, match=r"has no config\.json"):
        models.prepare_model(str(tmp_path))
    for file in WHISPER_FILES["tiny"]:
        (tmp_path / file.repository_path).write_text("{}")
    with pytest.raises(UsageError, match="is not a Whisper checkpoint"):
        models.prepare_model(str(tmp_path))


def test_missing_model_fails_only_the_job(empty_cache, monkeypatch, tmp_path):
    monkeypatch.setenv("VOXSKIM_MODELS", str(tmp_path))
    monkeypatch.setenv("VOXSKIM_TRANSCRIPTION_MODEL", "base")
    job = v1.Job(case_uid="c", transcribe=v1.TranscribeTask(audio_key="cases/c/audio"))
    with pytest.raises(UsageError, match="models fetch DIR --whisper base") as error:
        run_job(job, FileSystemStore(tmp_path))
    assert not build_failure_result(job, error.value).failure.retryable


def test_bucket_supplies_only_requested_files(empty_cache, monkeypatch, tmp_path):
    config, generation_config, tokenizer, _ = WHISPER_FILES["tiny"]
    store = FileSystemStore(tmp_path / "bucket")
    model_bucket.upload_models(store, [generation_config])
    store.put("models/any-name", locate_model(config).read_bytes())
    monkeypatch.setenv("VOXSKIM_MODELS", "restored after the test")
    model_bucket.download_models(store, [config])
    assert locate_model(config).is_relative_to(tmp_path / "cache")
    with pytest.raises(ModelsUnavailableError, match="No file in VOXSKIM_MODELS"):
        locate_model(generation_config)
    with pytest.raises(ModelsUnavailableError, match="cluster init --models"):
        model_bucket.download_models(store, [tokenizer])
