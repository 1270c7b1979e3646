"""The job handler for the `transcribe` stage."""

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio
from voxskim.engines.whisper.models import prepare_model
from voxskim.engines.whisper.recognizer import load_recognizer
from voxskim.errors import ModelsUnavailableError, UsageError
from voxskim.infra.settings import load_settings
from voxskim.speech.stages.transcribe import transcribe_recording
from voxskim.speech.transcript import serialize_transcript
from voxskim.workers.case_store import CaseObjectStore
from voxskim.workers.job_context import JobContext


def handle_transcribe_job(job: v1.Job, context: JobContext) -> v1.JobResult:
    task, case_store = job.transcribe, CaseObjectStore(context.store, job.engine, job.case_uid)
    settings = load_settings()
    try:
        model = prepare_model(settings.transcription_model)
    except ModelsUnavailableError as error:
        # That error suspends all of a case's jobs, and labels must not wait for this model.
        raise UsageError(str(error)) from error
    transcript = transcribe_recording(
        deserialize_audio(case_store.get(task.audio_key)),
        case_store.read_voices(task.voices_key),
        load_recognizer(model, settings.transcription_device, context.core_count),
        task.language or None,
    )
    case_store.put(task.transcript_key, serialize_transcript(transcript))
    return v1.JobResult(job=job)
