"""The RPC handler that analyzes a clip, and checks its digits if it answers a challenge."""

from functools import lru_cache

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio, serialize_audio
from voxskim.infra.settings import load_settings
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.speech.recognition.digits import DigitChecker, extract_digit_audio
from voxskim.speech.serialization import serialize_voices
from voxskim.speech.stages.analyze import analyze_clip_voices
from voxskim.workers.case_store import CaseObjectStore
from voxskim.workers.model_bucket import download_bucket_models


def analyze_clip(request: v1.AnalyzeClipRequest, store: ObjectStore) -> v1.AnalyzeClipResponse:
    samples, response = deserialize_audio(request.audio), v1.AnalyzeClipResponse()
    if request.digits:
        checker = _load_checker(request.language)
        if (digit_samples := extract_digit_audio(samples, request.digits, checker)) is not None:
            samples, response.digit_audio = digit_samples, serialize_audio(digit_samples)
    engine = CaseObjectStore(store, request.engine).engine
    response.voices = serialize_voices(analyze_clip_voices(samples, engine))
    return response


@lru_cache(maxsize=16)
def _load_checker(language: str) -> DigitChecker:
    """Fetch the model at the first challenge, as most deployments verify no callers."""
    from voxskim.engines.whisper.digits import get_digit_model, load_digit_checker
    from voxskim.engines.whisper.models import get_model_files

    settings = load_settings()
    model = get_digit_model(language, settings.transcription_model)
    download_bucket_models(settings, get_model_files(model))
    return load_digit_checker(language, model)
