"""The handlers of RecordingService, except the uploads in `admission_handlers`."""

from collections.abc import Iterable
from functools import partial

from google.protobuf.empty_pb2 import Empty

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.policy import require_open_case
from voxskim.catalog.auth.requests import check_etag
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.tables import NoteRow, RecordingRow, notes, recordings
from voxskim.catalog.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    PermissionDeniedError,
    validate_text,
)
from voxskim.catalog.jobs.model_invalidation import enqueue_recording_sample_jobs
from voxskim.catalog.jobs.stages import resume_recording
from voxskim.catalog.labels.privilege import mark_linked_recordings_privileged
from voxskim.catalog.recordings import playback
from voxskim.catalog.recordings.duplicates import list_duplicates
from voxskim.catalog.recordings.erasure import erase_recordings
from voxskim.catalog.recordings.holds import release_held_recording
from voxskim.catalog.recordings.messages import (
    build_note_message,
    build_recording_messages,
    get_recording_message,
)
from voxskim.catalog.recordings.metadata_updates import correct_metadata
from voxskim.catalog.recordings.metadata_values import CORRECTABLE_COLUMNS
from voxskim.catalog.retention.erasure import check_no_legal_hold
from voxskim.catalog.retention.purge import complete_erasure
from voxskim.catalog.streams import iter_chunk_messages
from voxskim.catalog.transcripts.terms import extract_terms, format_terms
from voxskim.formats.messages import get_optional_field

_DOWNLOAD_CHUNK_BYTES = 4 << 20
_DEFAULT_PEAK_COUNT = 4000
_MAX_TEXT_LENGTH = 10_000
_MARK_PATHS = ("listened", "relevant")
_METADATA_FIELDS_BY_PATH = {f"metadata.{field}": field for field in CORRECTABLE_COLUMNS}

handlers = RpcHandlers()


@handlers.register("GetRecording")
@with_read_scope
def get_recording(scope: AccessScope, request: v1.GetRecordingRequest) -> v1.Recording:
    [message] = build_recording_messages(scope, [scope.get_row_by_name(recordings, request.name)])
    return message


@handlers.register("UpdateRecording")
@with_write_scope
def update_recording(scope: AccessScope, request: v1.UpdateRecordingRequest) -> v1.Recording:
    paths = set(request.update_mask.paths)
    if not paths or not paths <= set(allowed_paths := [*_MARK_PATHS, *_METADATA_FIELDS_BY_PATH]):
        raise InvalidArgumentError(f"update_mask has to name some of: {', '.join(allowed_paths)}.")
    recording = _get_annotatable_recording(scope, request.recording.name)
    check_etag(request.recording.etag, recording.revision, request.recording.name)
    if fields := [field for path, field in _METADATA_FIELDS_BY_PATH.items() if path in paths]:
        correct_metadata(scope.repository, recording, request.recording.metadata, fields)
        scope.invalidate_cache()
    marks = {path: getattr(request.recording, path) for path in _MARK_PATHS if path in paths}
    is_recording = recordings.c.id == recording.id
    scope.repository.update_rows(recordings, is_recording, revision=recording.revision + 1, **marks)
    if not scope.has_rows(recordings, is_recording):  # the correction made it match a mark
        return v1.Recording(name=request.recording.name, privileged=True)
    return get_recording_message(scope, recording.id)


@handlers.register("RetryRecording")
@with_write_scope
def retry_recording(scope: AccessScope, request: v1.RetryRecordingRequest) -> v1.Recording:
    recording = scope.get_row_by_name(recordings, request.name)
    if recording.state != v1.Recording.STATE_FAILED:
        raise FailedPreconditionError(
            f"Recording {recording.id} has not failed. Only a failed recording can be retried."
        )
    resume_recording(scope.repository, recording.id)
    enqueue_recording_sample_jobs(scope.repository, recording.id)
    return get_recording_message(scope, recording.id)


@handlers.register("ReleaseRecording")
@with_write_scope
def release_recording(scope: AccessScope, request: v1.ReleaseRecordingRequest) -> v1.Recording:
    require_open_case(scope.case)
    validate_text(request.justification, "justification", _MAX_TEXT_LENGTH)
    recording = scope.get_row_by_name(recordings, request.name)
    if recording.state != v1.Recording.STATE_HELD:
        raise FailedPreconditionError(f"Recording {recording.id} is not held.")
    release_held_recording(scope.repository, recording.id, scope.principal)
    return get_recording_message(scope, recording.id)


@handlers.register("EraseRecording")
def erase_recording(context: RpcContext, request: v1.EraseRecordingRequest) -> Empty:
    with context.open_write_scope() as scope:
        rows = _erase_with_duplicates(scope, [request.name])
        scope.add_audit_resources(recordings.name, [recording.id for recording in rows])
    complete_erasure(context.resources, scope.case)
    return Empty()


@handlers.register("BatchEraseRecordings")
def batch_erase_recordings(context: RpcContext, request: v1.BatchEraseRecordingsRequest) -> Empty:
    if not request.names:
        raise InvalidArgumentError("names is required.")
    with context.open_write_scope() as scope:
        rows = _erase_with_duplicates(scope, request.names)
        request_detail, context.audit_detail = context.audit_detail, {}
        for recording in rows:
            context.append_audit_entry(scope.repository, f"recordings/{recording.id}")
        context.resource, context.audit_detail = "", request_detail
    complete_erasure(context.resources, scope.case)
    return Empty()


@handlers.register("StreamAudio")
@with_read_scope
def stream_audio(scope: AccessScope, request: v1.StreamAudioRequest) -> Iterable[v1.Chunk]:
    recording = playback.get_decoded_recording(scope, request.name)
    start_seconds, end_seconds = request.start_seconds, recording.duration
    if request.HasField("end_seconds"):
        end_seconds = min(request.end_seconds, end_seconds)
    if not 0 <= start_seconds <= end_seconds:
        raise InvalidArgumentError(
            f"start_seconds is {start_seconds:g}, not between 0 and {end_seconds:g}."
            f" The recording lasts {recording.duration:.1f} s."
        )
    channel = get_optional_field(request, "channel")
    playback.check_channel_index(recording, channel)
    audio_key = scope.repository.build_object_key(keys.build_audio_key(recording.id))
    read_range = partial(scope.repository.store.get, audio_key)
    return iter_chunk_messages(
        playback.stream_playback_audio(
            read_range, start_seconds, end_seconds, channel, include_wav_header=not request.raw
        )
    )


@handlers.register("DownloadOriginal")
@with_read_scope
def download_original(
    scope: AccessScope, request: v1.DownloadOriginalRequest
) -> Iterable[v1.Chunk]:
    recording = playback.get_downloadable_recording(scope, request.name)
    relative_key, size_bytes = recording.original_key, recording.size
    if request.second_leg:
        if not recording.second_original_key:
            raise FailedPreconditionError(f"Recording {recording.id} has no second leg.")
        relative_key, size_bytes = recording.second_original_key, recording.second_size
    original_key = scope.repository.build_object_key(relative_key)
    return iter_chunk_messages(
        scope.repository.store.get(original_key, offset, _DOWNLOAD_CHUNK_BYTES)
        for offset in range(0, size_bytes, _DOWNLOAD_CHUNK_BYTES)
    )


@handlers.register("GetWaveform")
@with_read_scope
def get_waveform(scope: AccessScope, request: v1.GetWaveformRequest) -> v1.Waveform:
    if request.peak_count < 0:
        raise InvalidArgumentError(f"peak_count is {request.peak_count}, and cannot be negative.")
    recording = playback.get_decoded_recording(scope, request.name)
    peaks_key = scope.repository.build_object_key(keys.build_peaks_key(recording.id))
    peaks = playback.downsample_peaks(
        scope.repository.store.get(peaks_key), request.peak_count or _DEFAULT_PEAK_COUNT
    )
    return v1.Waveform(peaks=peaks, duration_seconds=recording.duration)


@handlers.register("CreateNote")
@with_write_scope
def create_note(scope: AccessScope, request: v1.CreateNoteRequest) -> v1.Note:
    recording = _get_annotatable_recording(scope, request.parent)
    text = validate_text(request.note.text, "note.text", _MAX_TEXT_LENGTH)
    note = NoteRow(
        case_id=scope.case.id,
        recording_id=recording.id,
        id=scope.repository.allocate_ids(notes.name),
        text=text,
        folded_text=format_terms(extract_terms(text)),
        author=scope.principal,
        created_at=clock.get_current_time_us(),
    )
    scope.repository.insert_rows(notes, [note._asdict()])
    return build_note_message(scope, note)


@handlers.register("ListNotes")
@with_read_scope
def list_notes(scope: AccessScope, request: v1.ListNotesRequest) -> v1.ListNotesResponse:
    recording = scope.get_row_by_name(recordings, request.parent)
    statement = scope.select(notes).where(notes.c.recording_id == recording.id)
    page = fetch_page(scope.connection, statement, NoteRow, [notes.c.id], request)
    messages, next_token = page.truncate_to_byte_limit(
        build_note_message(scope, note) for note in page.rows
    )
    return v1.ListNotesResponse(notes=messages, next_page_token=next_token)


@handlers.register("DeleteNote")
@with_write_scope
def delete_note(scope: AccessScope, request: v1.DeleteNoteRequest) -> Empty:
    check_no_legal_hold(scope.case)
    recording_id, note_id = scope.resource_names.parse_ids(request.name, "recordings", "notes")
    note_filters = notes.c.recording_id == recording_id, notes.c.id == note_id
    note = scope.require_row(scope.find_row(notes, *note_filters), request.name)
    if note.author != scope.principal and not scope.is_supervisor:
        raise PermissionDeniedError(
            f"Only its author or a supervisor may delete note {note_id}.", "ROLE_MISSING"
        )
    scope.repository.delete_rows(notes, *note_filters)
    return Empty()


def _erase_with_duplicates(scope: AccessScope, names: Iterable[str]) -> list[RecordingRow]:
    """Erase the recordings `names` and their duplicates, and return the rows of all of them."""
    check_no_legal_hold(scope.case)
    rows = scope.get_rows_by_name(recordings, names)
    rows += list_duplicates(scope.repository, rows)
    mark_linked_recordings_privileged(scope.repository, rows)
    erase_recordings(scope.repository, rows)
    return rows


def _get_annotatable_recording(scope: AccessScope, name: str) -> RecordingRow:
    recording = scope.get_row_by_name(recordings, name)
    if recording.enrollment:
        raise FailedPreconditionError(
            f"Recording {recording.id} is an enrollment file, which cannot have marks or notes."
        )
    return recording
