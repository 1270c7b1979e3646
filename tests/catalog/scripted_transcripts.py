"""A transcription worker that returns scripted words, so that tests need no model."""

from voxskim import v1
from voxskim.speech.serialization import deserialize_voices
from voxskim.speech.transcript import Transcript, Word, serialize_transcript

WORD_SECONDS = 0.4
LABELLING_SERVICES = ["ingest", "features", "training", "scoring"]

# By recording id, the text of each voice. A word that starts with ~ is doubtful.
SCRIPTS = {
    1: ["Bring the ~Money to the old harbour tonight.", "Le café de l'hôtel ferme à minuit."],
    2: ["The harbour is closed, bring money tomorrow.", "Привет, Ёжик! Straße Łódź"],
    3: ["我们 明天 在 北京 见面。", "Don't say NEAR or AND near 100% zanzibarquux"],
}


def execute_scripted_job(store, job, scripts=SCRIPTS):
    """Store the script of the job's recording. Each voice's words start at its first turn."""
    voices = deserialize_voices(store.get(job.transcribe.voices_key))
    words = []
    for voice_index, text in enumerate(scripts.get(job.recording_id, [])):
        for index, token in enumerate(text.split() if voices[voice_index].turns else []):
            start = voices[voice_index].turns[0].start + index * WORD_SECONDS
            probability = 0.2 if token.startswith("~") else 0.9
            words.append(
                Word(start, start + WORD_SECONDS, token.lstrip("~"), probability, voice_index)
            )
    languages = (job.transcribe.language or "en",) * len(voices)
    transcript = Transcript(tuple(sorted(words)), languages, "scripted", "d" * 64)
    store.put(job.transcribe.transcript_key, serialize_transcript(transcript))
    return v1.JobResult(job=job)


def run_scripted_transcription(catalog, scripts=SCRIPTS):
    """Run every pending transcription job of `catalog`, and return their recording ids."""
    jobs = catalog.job_queue.lease_jobs("transcription", 100)
    for job in jobs:
        catalog.job_queue.complete_job(execute_scripted_job(catalog.resources.store, job, scripts))
    return sorted(job.recording_id for job in jobs)


def transcribe_scripted_calls(harness, case="cases/harbor"):
    names = [f"{case}/recordings/{recording_id}" for recording_id in SCRIPTS]
    harness.analyst.TranscribeRecordings(parent=case, names=names)
    run_scripted_transcription(harness.catalog)
    return harness
