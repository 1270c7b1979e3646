"""The job handlers for the `analyze` stage."""

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio
from voxskim.speech.serialization import serialize_voices
from voxskim.speech.stages import analyze
from voxskim.speech.stages.rediarize import rediarize_voices
from voxskim.speech.stages.selection import analyze_selection
from voxskim.speech.voice import Turn, Voice
from voxskim.workers.case_store import CaseObjectStore
from voxskim.workers.job_context import JobContext


def handle_analyze_job(job: v1.Job, context: JobContext) -> v1.JobResult:
    case_store = CaseObjectStore(context.store, job.engine, job.case_uid)
    case_store.engine.prepare_models()
    task, engine = job.analyze, case_store.engine
    samples = deserialize_audio(case_store.get(task.audio_key))
    if task.previous_key:
        previous = case_store.read_voices(task.previous_key)
        voices = rediarize_voices(samples, previous, task.positions, task.speaker_count, engine)
    elif task.enrollment:
        voices = analyze.analyze_enrollment(samples, engine, context.core_count)
    else:
        voices = analyze.analyze_recording(samples, engine, context.core_count)
    case_store.put(task.voices_key, serialize_voices(voices))
    return v1.JobResult(job=job)


def handle_describe_job(job: v1.Job, context: JobContext) -> v1.JobResult:
    case_store = CaseObjectStore(context.store, job.engine, job.case_uid)
    case_store.engine.prepare_models()
    voices = _analyze_given_turns(job.describe, case_store)
    case_store.put(job.describe.voices_key, serialize_voices(voices))
    return v1.JobResult(job=job)


def _analyze_given_turns(task: v1.DescribeTask, case_store: CaseObjectStore) -> list[Voice]:
    samples, engine = deserialize_audio(case_store.get(task.audio_key)), case_store.engine
    if task.previous_key:
        return [
            analyze.analyze_turns(samples, voice.turns, voice.channel, engine)
            if voice.turns
            else voice
            for voice in case_store.read_voices(task.previous_key)
        ]
    turns = [Turn(turn.start_seconds, turn.end_seconds) for turn in task.turns]
    channel = task.channel if task.HasField("channel") else None
    return analyze_selection(samples, turns, channel, engine)
