"""Locating, downloading and verifying model files."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from voxskim.errors import ModelsUnavailableError

MAX_HUB_TIMEOUT_SECONDS = 86_400

_ENGINE_MODEL_HINT = (
    "Either run `voxskim models fetch` where huggingface.co can be reached, and set VOXSKIM_MODELS"
    " to a directory that holds the files; or use `--engine classic`, which needs no download."
)


@dataclass(frozen=True)
class ModelFile:
    name: str
    sha256: str
    size_bytes: int
    repository: str  # on the Hugging Face hub
    revision: str  # a commit hash, because a branch can move away from `sha256`
    repository_path: str
    missing_hint: str = _ENGINE_MODEL_HINT  # the remedy, for error messages

    def matches_file(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size_bytes:
            return False
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256


SEGMENTATION_MODEL = ModelFile(
    name="segmentation-3.0.onnx",
    sha256="057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    size_bytes=5986908,
    repository="onnx-community/pyannote-segmentation-3.0",
    revision="733a93b6473d019a773298e08cefa686894b1854",
    repository_path="onnx/model.onnx",
)
EMBEDDING_MODEL = ModelFile(
    name="wespeaker-resnet34.onnx",
    sha256="5ef208a9da1453335308a6b6f4e6dfbd7e183a38b604de0a57664f45d257fe94",
    size_bytes=26534365,
    repository="csukuangfj/speaker-embedding-models",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    repository_path="wespeaker_en_voxceleb_resnet34.onnx",
)


def locate_model(model: ModelFile) -> Path:
    """Return the path of a verified file. If VOXSKIM_MODELS is set, never download."""
    return _locate_model_cached(model, _get_configured_directory())


def fetch_model_files(
    models: Iterable[ModelFile], output_directory: Path | None = None
) -> list[Path]:
    """Copy or download `models` to `output_directory`, by default where `locate_model` searches."""
    search_directory = _get_configured_directory() or _get_cache_directory()
    return [
        _fetch_model(model, search_directory, output_directory or search_directory)
        for model in models
    ]


@cache
def _locate_model_cached(model: ModelFile, configured_directory: Path | None) -> Path:
    if configured_directory is None:
        cache_directory = _get_cache_directory()
        return _find_model(model, cache_directory) or _download_model(model, cache_directory)
    if path := _find_model(model, configured_directory):
        return path
    raise ModelsUnavailableError(
        f"No file in VOXSKIM_MODELS ({configured_directory}) is the model {model.name}, whose"
        f" SHA-256 is {model.sha256}. {model.missing_hint}"
    )


def _fetch_model(model: ModelFile, search_directory: Path, output_directory: Path) -> Path:
    if path := _find_model(model, output_directory):
        return path
    if local_copy := _find_model(model, search_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copyfile(local_copy, output_directory / model.name))
    return _download_model(model, output_directory)


def _get_configured_directory() -> Path | None:
    value = os.environ.get("VOXSKIM_MODELS")
    return Path(value).expanduser() if value else None


def _get_cache_directory() -> Path:
    return user_cache_path("voxskim") / "models"


def _find_model(model: ModelFile, directory: Path) -> Path | None:
    return next(filter(model.matches_file, directory.rglob("*")), None)


def _download_model(model: ModelFile, output_directory: Path) -> Path:
    import tempfile

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    _cap_hub_timeouts()
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
            download = hf_hub_download(
                model.repository,
                model.repository_path,
                revision=model.revision,
                local_dir=temporary_directory,
                token=False,
            )
            if not model.matches_file(Path(download)):
                raise ValueError(f"the download's SHA-256 is not {model.sha256}")
            return Path(download).replace(output_directory / model.name)
    except Exception as error:  # The hub client also raises the errors of its HTTP library.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise ModelsUnavailableError(
            f"The model {model.name} could not be downloaded from {model.repository} ({cause})."
            f" {model.missing_hint}"
        ) from error


def _cap_hub_timeouts() -> None:
    """Prevent the `OverflowError` that the HTTP client raises for a very large timeout.

    huggingface_hub copies these environment variables to constants at import, and the constants
    override the `etag_timeout` argument.
    """
    from huggingface_hub import constants

    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), MAX_HUB_TIMEOUT_SECONDS))
