"""The handlers of TranscriptService."""

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.requests import check_etag
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import (
    VoiceTranscriptRow,
    corrections,
    recordings,
    transcripts,
    voice_transcripts,
    voices,
)
from voxskim.catalog.errors import FailedPreconditionError, InvalidArgumentError, validate_text
from voxskim.catalog.transcripts.messages import build_transcript_message
from voxskim.catalog.transcripts.requests import get_transcription_progress, request_transcripts
from voxskim.catalog.transcripts.storage import refresh_transcript, replace_voice_words
from voxskim.catalog.transcripts.word_query import parse_word_query
from voxskim.catalog.transcripts.words import StoredWord, join_word_texts, load_stored_words

_MAX_CORRECTION_LENGTH = 2000  # characters

handlers = RpcHandlers()


@handlers.register("TranscribeRecordings")
@with_write_scope
def transcribe_recordings(
    scope: AccessScope, request: v1.TranscribeRecordingsRequest
) -> v1.TranscribeResponse:
    if not request.names:
        raise InvalidArgumentError("names is required.")
    rows = scope.get_rows_by_name(recordings, request.names)
    return request_transcripts(scope, [row.id for row in rows], request.options)


@handlers.register("GetTranscriptionProgress")
@with_read_scope
def get_progress(
    scope: AccessScope, request: v1.GetTranscriptionProgressRequest
) -> v1.TranscriptionProgress:
    return get_transcription_progress(scope)


@handlers.register("GetTranscript")
def get_transcript(call: RpcContext, request: v1.GetTranscriptRequest) -> v1.Transcript:
    call.audit_detail.pop("highlight", None)  # the search that it repeats has its own entry
    with call.open_read_scope() as scope:
        recording = scope.get_playable_recording(request.name)
        highlight = parse_word_query(request.highlight, "highlight") if request.highlight else None
        return build_transcript_message(scope, recording, highlight)


@handlers.register("CorrectWords")
def correct_words(call: RpcContext, request: v1.CorrectWordsRequest) -> v1.Transcript:
    # Auditors may not read words. The text is in `corrections`, where erasure finds it.
    call.audit_detail.pop("text", None)
    with call.open_write_scope() as scope:
        recording = scope.get_playable_recording(request.name)
        voice_id = scope.resource_names.parse_id(request.voice, voices.name)
        transcript = scope.find_row(transcripts, transcripts.c.recording_id == recording.id)
        row = scope.find_row(
            voice_transcripts,
            voice_transcripts.c.recording_id == recording.id,
            voice_transcripts.c.voice_id == voice_id,
        )
        if not (transcript and row):
            raise FailedPreconditionError(
                f"Voice {voice_id} has no transcribed words in recording {recording.id}."
            )
        etag = validate_text(request.etag, "etag")  # the indices are valid for one revision only
        check_etag(etag, transcript.revision, "the transcript")
        call.audit_detail["correction"] = _apply_correction(scope, row, request)
        return build_transcript_message(scope, recording)


def _apply_correction(
    scope: AccessScope, row: VoiceTranscriptRow, request: v1.CorrectWordsRequest
) -> int:
    """Replace the request's range of words, and return the id of the new correction."""
    text = " ".join(validate_text(request.text, "text", _MAX_CORRECTION_LENGTH, False).split())
    words = load_stored_words(row.words)
    start, stop = request.first_index, request.first_index + request.word_count
    if not 0 <= start < stop <= len(words):
        raise InvalidArgumentError(
            f"first_index {start} and word_count {request.word_count} are not a range of the"
            f" voice's {len(words):,} words."
        )
    start_seconds = words[start].start
    end_seconds = max(word.end for word in words[start:stop])
    correction_id = scope.repository.insert_with_next_id(
        corrections,
        recording_id=row.recording_id,
        voice_id=row.voice_id,
        start_seconds=start_seconds,
        end_seconds=end_seconds,
        previous_text=join_word_texts(words[start:stop]),
        text=text,
        author=scope.principal,
        created_at=clock.get_current_time_us(),
    )
    words[start:stop] = [StoredWord(start_seconds, end_seconds, text, 1, correction_id)]
    replace_voice_words(scope.repository, row.recording_id, row.voice_id, row.language, words)
    refresh_transcript(scope.repository, row.recording_id)
    return correction_id
