"""The transcription service runs its model before it is ready."""

from functools import partial
from types import SimpleNamespace

from voxskim.engines.whisper.models import get_model_files, prepare_model
from voxskim.infra.settings import Settings
from voxskim.speech.stages.transcribe import transcribe_recording
from voxskim.speech.voice import Turn
from voxskim.workers.model_bucket import download_bucket_models
from voxskim.workers.service_hooks import ServiceHooks
from voxskim.workers.warm_up_clip import load_warm_up_clip

_WARM_UP_SECONDS = 3


def prepare_transcription_model(settings: Settings) -> None:
    """Convert, load and run the model on one thread, as short jobs do."""
    from voxskim.engines.whisper.recognizer import load_recognizer

    model, samples = prepare_model(settings.transcription_model), load_warm_up_clip()
    voice = SimpleNamespace(turns=[Turn(0, _WARM_UP_SECONDS)], channel=0)
    recognizer = load_recognizer(model, settings.transcription_device, 1)
    transcribe_recording(samples, [voice], recognizer)


def _check_model(settings: Settings) -> None:
    _download_model(settings)
    prepare_transcription_model(settings)


def _validate_settings(settings: Settings) -> None:
    from voxskim.engines.whisper.recognizer import validate_device

    get_model_files(settings.transcription_model)
    validate_device(settings.transcription_device)


def _download_model(settings: Settings) -> None:
    download_bucket_models(settings, get_model_files(settings.transcription_model))


HOOKS = ServiceHooks(
    validate_settings=_validate_settings,
    initialize=_download_model,
    build_diagnostics=lambda settings: {"transcription model": partial(_check_model, settings)},
)
