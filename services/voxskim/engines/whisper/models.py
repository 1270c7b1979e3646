"""Resolving a Whisper model's name or directory to a converted model in the user's cache."""

import fcntl
import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from voxskim.engines.model_store import ModelFile, locate_model
from voxskim.engines.whisper.conversion import TOKENIZER_FILENAME, Checkpoint, convert_checkpoint
from voxskim.engines.whisper.files import WHISPER_FILES
from voxskim.errors import ModelsUnavailableError, UsageError

_CONVERSION_VERSION = 1  # increment it when `convert_checkpoint` writes something else
_REPOSITORY_PREFIX = "openai/whisper-"


@dataclass(frozen=True)
class PreparedModel:
    name: str
    digest: str  # the SHA-256 of the original weights
    directory: Path  # in CTranslate2's format, with the tokenizer


def get_model_files(model: str) -> tuple[ModelFile, ...]:
    """Return the pinned files of the name `model`, or none if it is a directory."""
    if files := WHISPER_FILES.get(model.removeprefix(_REPOSITORY_PREFIX)):
        return files
    if model and Path(model).expanduser().is_dir():
        return ()
    raise UsageError(
        f"The model {model!r} is neither a directory nor one of {', '.join(WHISPER_FILES)}."
    )


def prepare_model(model: str) -> PreparedModel:
    """Download, verify and convert `model`, unless the cache has it."""
    if not (files := get_model_files(model)):
        return _prepare_directory(Path(model).expanduser().resolve())

    def locate_checkpoint() -> Checkpoint:
        config, generation_config, tokenizer, weights = map(locate_model, files)
        return Checkpoint(config, generation_config, tokenizer, [weights])

    directory = _convert_once([file.sha256 for file in files], locate_checkpoint)
    return PreparedModel(files[-1].repository, files[-1].sha256, directory)


def _prepare_directory(directory: Path) -> PreparedModel:
    converted_weights, tokenizer = directory / "model.bin", directory / TOKENIZER_FILENAME
    if converted_weights.is_file() and tokenizer.is_file():
        return PreparedModel(directory.name, _hash_files(converted_weights), directory)
    config, generation_config = directory / "config.json", directory / "generation_config.json"
    metadata = config, generation_config, tokenizer
    weights = sorted(directory.glob("model-*.safetensors")) or [directory / "model.safetensors"]
    if missing_names := [path.name for path in (*metadata, *weights) if not path.is_file()]:
        raise UsageError(f"The model directory {directory} has no {', '.join(missing_names)}.")
    checkpoint = Checkpoint(config, generation_config, tokenizer, weights)
    digest = _hash_files(*weights)
    converted_directory = _convert_once([*map(_hash_files, metadata), digest], lambda: checkpoint)
    return PreparedModel(directory.name, digest, converted_directory)


def _convert_once(digests: list[str], locate_checkpoint: Callable[[], Checkpoint]) -> Path:
    key = hashlib.sha256(repr([_CONVERSION_VERSION, *digests]).encode()).hexdigest()[:32]
    cache_directory = user_cache_path("voxskim") / "converted"
    if (output_directory := cache_directory / key).is_dir():
        return output_directory
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with output_directory.with_suffix(".lock").open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)  # parallel workers download and convert once
            if not output_directory.is_dir():
                _convert_atomically(locate_checkpoint(), output_directory)
    except OSError as error:
        raise ModelsUnavailableError(
            f"The converted model cannot be written to {cache_directory}: {error.strerror}."
        ) from error
    return output_directory


def _convert_atomically(checkpoint: Checkpoint, output_directory: Path) -> None:
    from safetensors import SafetensorError

    with tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory:
        (staging_directory := Path(temporary_directory, "model")).mkdir()
        try:
            convert_checkpoint(checkpoint, staging_directory)
        except (KeyError, TypeError, ValueError, SafetensorError) as error:
            raise UsageError(
                f"{checkpoint.config.parent} is not a Whisper checkpoint in float32 or float16"
                f" ({type(error).__name__}: {error})."
            ) from error
        staging_directory.rename(output_directory)


def _hash_files(*paths: Path) -> str:
    """Return the SHA-256 of the concatenated contents of `paths`."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
