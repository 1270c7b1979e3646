"""The registry of engines, and building an `Engine` from a spec and fitted parameters."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from voxskim.engines.classic import CLASSIC_ENGINE
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.engines.model_store import fetch_model_files
from voxskim.engines.neural import NEURAL_ENGINE
from voxskim.engines.spec import COMPONENTS_SECTION, EngineSpec
from voxskim.errors import UsageError
from voxskim.methods.loading import load_method_parameters
from voxskim.methods.registry import DEFAULT_METHOD, EMBEDDING_METHOD, build_method
from voxskim.speech.arrays import Arrays, select_by_prefix, unpack_arrays
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.vad import VoiceActivityDetector
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.adaptive_backend import AdaptiveBackend
from voxskim.speech.scoring.backend import Backend

ENGINE_SPECS = {spec.name: spec for spec in (NEURAL_ENGINE, CLASSIC_ENGINE)}
ENGINE_NAMES = tuple(ENGINE_SPECS)
MODEL_FILES = tuple(
    dict.fromkeys(model for spec in ENGINE_SPECS.values() for model in spec.model_files)
)
FITTED_FORMAT_VERSION = 2
_MIN_ADAPTIVE_FORMAT = 2


def get_engine_spec(name: str) -> EngineSpec:
    if name not in ENGINE_SPECS:
        raise UsageError(f"There is no engine {name!r}. Choose {' or '.join(ENGINE_SPECS)}.")
    return ENGINE_SPECS[name]


def fetch_all_models(output_directory: Path | None = None) -> list[Path]:
    """Apply `fetch_model_files` to the model files of every engine."""
    return fetch_model_files(MODEL_FILES, output_directory)


def load_engine(
    name: str = DEFAULT_ENGINE, method: str | None = None, fitted_bytes: bytes | None = None
) -> Engine:
    """Build an engine from the fitted file `fitted_bytes`, by default the one in the wheel."""
    spec = get_engine_spec(name)
    if fitted_bytes is None:
        return build_engine(name, load_bundled_parameters(spec), method)
    try:
        parameters = unpack_arrays(fitted_bytes)
        _validate_parameters(spec, parameters)
        return build_engine(name, parameters, method)
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            "The fitted file is damaged, or was not made by `voxskim fit` or `voxskim adapt`."
        ) from error


def build_engine(name: str, parameters: Arrays, method: str | None = None) -> Engine:
    spec = get_engine_spec(name)
    method = method or DEFAULT_METHOD
    parameters = {**load_method_parameters(method, name, parameters), **parameters}
    component_parameters = select_by_prefix(COMPONENTS_SECTION, parameters)
    backend_class = AdaptiveBackend if parameters["format"] >= _MIN_ADAPTIVE_FORMAT else Backend
    backend = backend_class.from_arrays(select_by_prefix("backend", parameters))
    coarse_parameters = select_by_prefix("coarse_diarizer", parameters)
    return Engine(
        name=name,
        digest=spec.compute_digest(component_parameters),
        components=spec.build_components(component_parameters),
        model_locator=spec.locate_models,
        detector=VoiceActivityDetector(select_by_prefix("detector", parameters)),
        diarizer=Diarizer.from_arrays(select_by_prefix("diarizer", parameters)),
        coarse_diarizer=Diarizer.from_arrays(coarse_parameters) if coarse_parameters else None,
        merge_backend=Backend.from_arrays(
            {**backend.to_arrays(), **select_by_prefix("merger", parameters)}
        ),
        backend=backend,
        method_name=method,
        method=build_method(method, parameters, backend),
        uses_backend_scores=method == EMBEDDING_METHOD,
        fitted_parameters=parameters,
    )


@cache
def load_bundled_parameters(spec: EngineSpec) -> Arrays:
    return unpack_arrays((files(__package__) / "fitted" / f"{spec.name}.npz").read_bytes())


def _validate_parameters(spec: EngineSpec, parameters: Arrays) -> None:
    if parameters["format"] > FITTED_FORMAT_VERSION:
        raise UsageError(
            f"The fitted file was made by a later voxskim: its format is {parameters['format']},"
            f" and this version reads up to {FITTED_FORMAT_VERSION}. Upgrade to use it."
        )
    if parameters["engine"] != spec.name:
        raise UsageError(
            f"The fitted file is for the {parameters['engine']} engine, not for {spec.name}."
            f" Add `--engine {parameters['engine']}`."
        )
    for key, array in parameters.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"parameter {key!r} has a value that is not finite")
