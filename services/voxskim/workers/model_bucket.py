"""Model files in the bucket, for clusters that cannot reach the model hub."""

import os
from collections.abc import Iterable

from platformdirs import user_cache_path

from voxskim.engines.model_store import ModelFile, locate_model
from voxskim.engines.registry import MODEL_FILES
from voxskim.errors import ModelsUnavailableError
from voxskim.infra.settings import Settings
from voxskim.infra.storage.object_store import FileSystemStore, ObjectStore

_KEY_PREFIX = "models/"


def upload_models(store: ObjectStore, models: Iterable[ModelFile]) -> None:
    """Copy the verified model files that `store` lacks, downloading them first if necessary."""
    for model in models:
        if store.get_size(key := _KEY_PREFIX + model.sha256) != model.size_bytes:
            with locate_model(model).open("rb") as file:
                store.put(key, file)


def download_models(store: ObjectStore, models: Iterable[ModelFile] = MODEL_FILES) -> None:
    """Copy the model files to the cache, and set VOXSKIM_MODELS for later child processes."""
    cache = FileSystemStore(user_cache_path("voxskim") / "bucket")
    # Set before anything can fail, so that no child process falls back to the hub.
    os.environ["VOXSKIM_MODELS"] = str(cache.root)
    # An operator may copy the files under any name. `locate_model` verifies their digests.
    size_by_key = {key: store.get_size(key) for key in store.list_keys(_KEY_PREFIX)}
    for model in models:
        if not (keys := [key for key, size in size_by_key.items() if size == model.size_bytes]):
            raise ModelsUnavailableError(
                f"The bucket has no model {model.name}: run `voxskim cluster init --models`."
            )
        for key in keys:
            if cache.get_size(key) != model.size_bytes:
                with store.open(key) as file:
                    cache.put(key, file)


def download_bucket_models(settings: Settings, models: Iterable[ModelFile]) -> None:
    """Apply `download_models` to the cluster's bucket, if `settings.models_from_bucket` is set."""
    if settings.models_from_bucket:
        from voxskim.infra.storage.s3 import S3Store

        download_models(S3Store(settings), models)
