"""Synchronous worker calls on clips, which are never stored."""

from collections.abc import Sequence

from voxskim import v1
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.worker_client import WorkerClient
from voxskim.speech.serialization import deserialize_voices, serialize_voices
from voxskim.speech.voice import Voice

MAX_CLIP_BYTES = 16 << 20


def request_clip_decoding(workers: WorkerClient, clip: v1.Clip) -> bytes:
    """Return a clip's audio, in the format of `serialize_audio`."""
    if not 0 < len(clip.content) <= MAX_CLIP_BYTES:
        raise InvalidArgumentError(f"A clip is required, of at most {MAX_CLIP_BYTES >> 20} MiB.")
    return workers.decode_clip(v1.DecodeClipRequest(clip=clip)).audio


def request_clip_voices(workers: WorkerClient, engine: v1.EngineRef, audio: bytes) -> list[Voice]:
    """Return the voices that have enough speech to score, longest first."""
    return select_scorable_voices(request_all_clip_voices(workers, engine, audio))


def request_all_clip_voices(
    workers: WorkerClient, engine: v1.EngineRef, audio: bytes
) -> list[Voice]:
    request = v1.AnalyzeClipRequest(engine=engine, audio=audio)
    request.engine.ClearField("statistics_key")  # analysis does not depend on them
    return deserialize_voices(workers.analyze_clip(request).voices)


def select_scorable_voices(voices: Sequence[Voice]) -> list[Voice]:
    return [voice for voice in voices if voice.voiceprint.is_scorable]


def build_scoring_engine_ref(repository: CaseRepository) -> v1.EngineRef:
    """Return the case's engine with its statistics, which only scoring needs."""
    engine_ref = repository.engine_ref
    if repository.statistics_key:
        engine_ref.statistics_key = repository.build_object_key(repository.statistics_key)
    return engine_ref


def request_voice_scores(
    workers: WorkerClient, engine: v1.EngineRef, voices: Sequence[Voice], model_keys: Sequence[str]
) -> list[Sequence[float]]:
    """Return each voice's LLRs, one per model key, or none if it has too little speech."""
    request = v1.ScoreVoicesRequest(
        engine=engine, voices=serialize_voices(voices), model_keys=model_keys
    )
    return [row.llrs for row in workers.score_voices(request).rows]
