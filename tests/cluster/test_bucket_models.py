"""`cluster init --models` and the features service agree on the models in the bucket."""

import time

import pytest

from voxskim.cluster import initialization
from voxskim.engines.registry import MODEL_FILES
from voxskim.engines.whisper.files import DIGIT_MODEL, WHISPER_FILES
from voxskim.errors import ModelsUnavailableError
from voxskim.infra.settings import Settings
from voxskim.infra.storage import s3
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.workers import model_bucket
from voxskim.workers.features.hooks import HOOKS


@pytest.mark.parametrize("has_digit_model", [True, False])
def test_features_gets_uploaded_models_and_digit_model_is_optional(
    tmp_path, monkeypatch, has_digit_model
):
    available_models = {*MODEL_FILES, *(WHISPER_FILES[DIGIT_MODEL] if has_digit_model else ())}
    locate_model, store = model_bucket.locate_model, FileSystemStore(tmp_path / "store")

    def locate_available_model(model):
        if model not in available_models:
            raise ModelsUnavailableError("offline")
        return locate_model(model)

    monkeypatch.setattr(model_bucket, "locate_model", locate_available_model)
    for module in initialization, s3:
        monkeypatch.setattr(module, "S3Store", lambda _: store)
    settings = Settings(models_from_bucket=True)
    uploaded_keys = {f"models/{model.sha256}" for model in available_models}
    for _ in range(2):
        message = initialization._upload_cluster_models(settings, time.monotonic())
        assert ("offline" in message) != has_digit_model
        available_models.clear()  # the second run must not need the files again

    assert set(store.list_keys("models/")) == uploaded_keys

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("VOXSKIM_MODELS", "")  # restored after the test
    HOOKS.initialize(settings)
    cached_paths = (tmp_path / "cache/voxskim/bucket/models").iterdir()
    assert {path.name for path in cached_paths} == {model.sha256 for model in MODEL_FILES}
