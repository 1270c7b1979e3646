"""The features service runs its engines' models before it is ready."""

from functools import partial

import numpy as np

from voxskim.engines.registry import ENGINE_NAMES, MODEL_FILES, load_engine
from voxskim.errors import UsageError, VoxskimError
from voxskim.infra.settings import Settings
from voxskim.speech.stages.analyze import analyze_clip
from voxskim.workers.model_bucket import download_bucket_models
from voxskim.workers.service_hooks import ServiceHooks
from voxskim.workers.warm_up_clip import load_warm_up_clip


def prepare_engines(settings: Settings) -> None:
    """Run each engine on a clip of speech, which compiles its networks and tests the runtime."""
    samples = load_warm_up_clip()
    for name in settings.engines:
        (engine := load_engine(name)).prepare_models()
        voice = analyze_clip(samples, engine)
        if voice is None or not np.isfinite(voice.voiceprint.to_array()).all():
            raise VoxskimError(f"The {name} engine computes no valid voiceprint for a test clip.")


def check_engines(settings: Settings) -> None:
    _download_bucket_models(settings)
    prepare_engines(settings)


def _validate_settings(settings: Settings) -> None:
    for name in settings.engines:
        if name not in ENGINE_NAMES:
            raise UsageError(f"VOXSKIM_ENGINES: {name!r} is not one of {', '.join(ENGINE_NAMES)}.")


def _download_bucket_models(settings: Settings) -> None:
    download_bucket_models(settings, MODEL_FILES)


HOOKS = ServiceHooks(
    validate_settings=_validate_settings,
    initialize=_download_bucket_models,
    build_diagnostics=lambda settings: {"engines": partial(check_engines, settings)},
)
