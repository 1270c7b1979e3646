"""The callbacks of the job that transcribes a recording."""

from collections import defaultdict

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.db.tables import JobRow, recordings, transcripts, voice_transcripts, voices
from voxskim.catalog.jobs.callbacks import EMPTY_PLAN, JobCallbacks, JobPlan
from voxskim.catalog.jobs.kind_names import TRANSCRIBE
from voxskim.catalog.jobs.stages import complete_stages
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.transcripts.storage import refresh_transcript, replace_voice_words
from voxskim.catalog.transcripts.words import (
    StoredWord,
    load_stored_words,
    merge_corrected_words,
    parse_stored_words,
)
from voxskim.speech.transcript import Transcript, deserialize_transcript


def _build_transcript_key(repository: CaseRepository, lease: str) -> str:
    """The worker's output is a scratch object: only rows keep words, so only rows need erasing."""
    return repository.build_object_key(f"{keys.build_scratch_prefix(lease)}transcript")


def _prepare_transcribe_task(repository: CaseRepository, job: JobRow, message: v1.Job) -> JobPlan:
    recording, task = repository.get_row(recordings, job.recording_id), message.transcribe
    if recording.voices_key is None:
        raise ValueError(f"recording {recording.id} is analyzed, but has no voices_key")
    task.audio_key = repository.build_object_key(keys.build_audio_key(recording.id))
    task.voices_key = repository.build_object_key(recording.voices_key)
    task.transcript_key = _build_transcript_key(repository, message.lease)
    if row := repository.find_row(transcripts, transcripts.c.recording_id == recording.id):
        task.language = row.requested_language
    return EMPTY_PLAN


def _apply_transcribe_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    recording_id = job.recording_id
    content = repository.store.get(_build_transcript_key(repository, job.lease))
    transcript = deserialize_transcript(content)
    words_by_position = _group_words_by_voice(transcript)
    previous_words = {
        row.voice_id: load_stored_words(row.words)
        for row in repository.list_rows(
            voice_transcripts, voice_transcripts.c.recording_id == recording_id
        )
    }
    for voice in repository.list_rows(
        voices, voices.c.recording_id == recording_id, voices.c.state != v1.Voice.STATE_ERASED
    ):
        words = merge_corrected_words(
            words_by_position.get(voice.position, ()), previous_words.get(voice.id, ())
        )
        language = transcript.languages[voice.position]
        replace_voice_words(repository, recording_id, voice.id, language, words)
    refresh_transcript(
        repository,
        recording_id,
        model=transcript.model,
        model_digest=transcript.model_digest,
        transcribed_at=clock.get_current_time_us(),
    )
    complete_stages(repository, recording_id, [TRANSCRIBE], transcribed=True)
    repository.schedule_deletion(keys.build_scratch_prefix(job.lease))


def _group_words_by_voice(transcript: Transcript) -> dict[int, list[StoredWord]]:
    rows_by_position = defaultdict[int, list[tuple[float, float, str, float]]](list)
    for word in transcript.words:
        start, end, probability = (round(x, 3) for x in (word.start, word.end, word.probability))
        text = word.text.replace("\0", "")
        rows_by_position[word.voice_index].append((start, end, text, probability))
    return {position: parse_stored_words(rows) for position, rows in rows_by_position.items()}


TRANSCRIBE_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_transcribe_task,
    apply_result=_apply_transcribe_result,
    is_automatic=lambda case: case.transcribe,
)
