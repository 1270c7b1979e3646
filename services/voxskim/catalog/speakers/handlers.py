"""The handlers of SpeakerService."""

from google.protobuf.empty_pb2 import Empty

from voxskim import v1
from voxskim.catalog import clips, clock
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.requests import check_etag, extract_masked_updates
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.tables import (
    SampleRow,
    SpeakerRow,
    decisions,
    recordings,
    samples,
    speakers,
    voices,
)
from voxskim.catalog.errors import (
    ConcurrentModificationError,
    FailedPreconditionError,
    InvalidArgumentError,
)
from voxskim.catalog.labels import parties
from voxskim.catalog.labels.audit_resources import add_label_audit_resources
from voxskim.catalog.labels.change_messages import build_change_message
from voxskim.catalog.labels.shared_calls import list_merge_warnings
from voxskim.catalog.recordings.admission import release_key_if_unclaimed, reserve_original_key
from voxskim.catalog.recordings.erasure import delete_samples, erase_recordings
from voxskim.catalog.retention.erasure import check_no_legal_hold
from voxskim.catalog.retention.purge import complete_erasure
from voxskim.catalog.speakers import enrollment, merging, naming
from voxskim.catalog.speakers.decisions import VoiceVerdict, review_voices
from voxskim.catalog.speakers.erasure import erase_speaker_data
from voxskim.catalog.speakers.messages import build_sample_messages, get_sample_message
from voxskim.catalog.speakers.selections import add_selection_sample
from voxskim.catalog.streams import receive_upload
from voxskim.speech.stages.decide import compute_label_threshold

handlers = RpcHandlers()


@handlers.register("CreateSpeaker")
@with_write_scope
def create_speaker(scope: AccessScope, request: v1.CreateSpeakerRequest) -> v1.Speaker:
    display_name = request.speaker.display_name
    name_filter = naming.build_speaker_name_filter(display_name)
    if request.allow_existing and (existing_speaker := scope.find_row(speakers, name_filter)):
        speaker_id = existing_speaker.id
    else:
        naming.rename_conflicting_hidden_speakers(scope, display_name)
        speaker_id = enrollment.insert_speaker(scope.repository, request.speaker)
    if request.HasField("selection"):
        add_selection_sample(scope, speaker_id, request.selection)
    scope.created_resource = f"speakers/{speaker_id}"
    return parties.get_speaker_message(scope, speaker_id)


@handlers.register("GetSpeaker")
@with_read_scope
def get_speaker(scope: AccessScope, request: v1.GetSpeakerRequest) -> v1.Speaker:
    speaker = scope.get_row_by_name(speakers, request.name)
    [message] = parties.build_speaker_messages(scope, [speaker])
    return message


@handlers.register("ListSpeakers")
@with_read_scope
def list_speakers(scope: AccessScope, request: v1.ListSpeakersRequest) -> v1.ListSpeakersResponse:
    statement = scope.select(speakers)
    if request.display_name:
        statement = statement.where(naming.build_speaker_name_filter(request.display_name))
    sort_keys = [speakers.c.folded_name, speakers.c.id]
    page = fetch_page(scope.connection, statement, SpeakerRow, sort_keys, request)
    return v1.ListSpeakersResponse(
        speakers=parties.build_speaker_messages(scope, page.rows), next_page_token=page.next_token
    )


@handlers.register("UpdateSpeaker")
@with_write_scope
def update_speaker(scope: AccessScope, request: v1.UpdateSpeakerRequest) -> v1.Speaker:
    updates = extract_masked_updates(request, "display_name", "role", "watched")
    speaker = scope.get_row_by_name(speakers, request.speaker.name)
    check_etag(request.speaker.etag, speaker.revision, request.speaker.name)
    if "display_name" in updates:
        display_name = request.speaker.display_name
        naming.rename_conflicting_hidden_speakers(scope, display_name)
        updates |= naming.build_speaker_name_columns(scope.repository, display_name, speaker)
    if "role" in updates:
        updates["role"] = request.speaker.role or v1.Speaker.ROLE_OTHER
    if updates.pop("watched", None) is not None:
        watched_since = speaker.watched_since or clock.get_current_time_us()
        updates["watched_since"] = watched_since if request.speaker.watched else 0
    scope.repository.update_rows(
        speakers, speakers.c.id == speaker.id, revision=speaker.revision + 1, **updates
    )
    return parties.get_speaker_message(scope, speaker.id)


@handlers.register("DeleteSpeaker")
def delete_speaker(context: RpcContext, request: v1.DeleteSpeakerRequest) -> Empty:
    _erase_and_purge_speaker(context, request.name, with_voices=False)
    return Empty()


@handlers.register("EraseSpeaker")
def erase_speaker(context: RpcContext, request: v1.EraseSpeakerRequest) -> Empty:
    _erase_and_purge_speaker(context, request.name, with_voices=True)
    return Empty()


def _erase_and_purge_speaker(context: RpcContext, name: str, with_voices: bool) -> None:
    with context.open_write_scope() as scope:
        check_no_legal_hold(scope.case)
        erase_speaker_data(scope.repository, scope.get_row_by_name(speakers, name), with_voices)
    complete_erasure(context.resources, scope.case)


@handlers.register("MergeSpeakers")
@with_write_scope
def merge_speakers(scope: AccessScope, request: v1.MergeSpeakersRequest) -> v1.Change:
    target = scope.get_row_by_name(speakers, request.name)
    source = scope.get_row_by_name(speakers, request.other)
    if source.id == target.id:
        raise InvalidArgumentError(f"Speaker {target.id} cannot be merged with themselves.")
    add_label_audit_resources(scope, [SpeakerLabel(source.id)])
    warnings = list_merge_warnings(scope, SpeakerLabel(target.id), SpeakerLabel(source.id))
    change = merging.merge_speakers(scope.repository, source, target, scope.principal)
    return build_change_message(scope, change, warnings)


@handlers.register("UploadSample")
def upload_sample(context: RpcContext, request: v1.UploadSampleRequest) -> v1.Sample:
    with context.open_read_scope() as scope:  # fails before the content is received
        scope.get_row_by_name(speakers, request.parent)
    with receive_upload(context, request, request.size_bytes) as upload:
        with context.open_write_scope(record_audit=False) as scope:
            speaker = scope.get_row_by_name(speakers, request.parent)
            if duplicate := _find_uploaded_sample(scope, speaker.id, upload.sha256):
                return get_sample_message(scope, duplicate.id)
            original_key = reserve_original_key(scope.repository)
        context.resources.store.put(original_key, upload.file)
    with (
        release_key_if_unclaimed(context.resources, original_key),
        context.open_write_scope() as scope,
    ):
        # The lock was released during the upload, so both checks are repeated.
        speaker = scope.get_row_by_name(speakers, request.parent)
        if duplicate := _find_uploaded_sample(scope, speaker.id, upload.sha256):
            return get_sample_message(scope, duplicate.id)
        submission = v1.Submission(
            sender=scope.principal,
            sha256=upload.sha256,
            size_bytes=upload.size_bytes,
            metadata=v1.RecordingMetadata(file=request.file),
        )
        sample_id = enrollment.add_uploaded_sample(
            scope.repository, speaker.id, submission, original_key
        )
        scope.invalidate_cache()
        if not scope.has_rows(samples, samples.c.id == sample_id):  # a privileged call's copy
            raise FailedPreconditionError("This file cannot be used as a sample. Ask a supervisor.")
        return get_sample_message(scope, sample_id)


def _find_uploaded_sample(scope: AccessScope, speaker_id: int, sha256: str) -> SampleRow | None:
    matching_files = scope.select(recordings.c.id).where(
        recordings.c.id == samples.c.recording_id,
        recordings.c.enrollment,
        recordings.c.sha256 == sha256,
    )
    return scope.find_row(samples, samples.c.speaker_id == speaker_id, matching_files.exists())


@handlers.register("CreateSample")
@with_write_scope
def create_sample(scope: AccessScope, request: v1.CreateSampleRequest) -> v1.Sample:
    speaker = scope.get_row_by_name(speakers, request.parent)
    if request.HasField("selection"):
        sample_id = add_selection_sample(scope, speaker.id, request.selection)
    else:
        sample_id = _confirm_and_add_voice(scope, speaker.id, request.voice)
    return get_sample_message(scope, sample_id)


def _confirm_and_add_voice(scope: AccessScope, speaker_id: int, voice_name: str) -> int:
    repository, voice = scope.repository, scope.get_row_by_name(voices, voice_name)
    # A decision conflicts if it rejects this speaker or confirms another.
    if repository.has_rows(
        decisions,
        decisions.c.recording_id == voice.recording_id,
        decisions.c.voice_id == voice.id,
        decisions.c.confirmed != (decisions.c.speaker_id == speaker_id),
    ):
        raise ConcurrentModificationError(
            f"A review says that voice {voice.id} is not speaker {speaker_id}."
            " Correct its label first."
        )
    if voice.state != v1.Voice.STATE_CONFIRMED:
        verdict = VoiceVerdict(voice, v1.Review.VERDICT_CONFIRM, speaker_id, add_to_model=True)
        review_voices(repository, [verdict], scope.principal)
    return enrollment.add_sample(repository, speaker_id, voice.recording_id, voice_id=voice.id)


@handlers.register("ListSamples")
@with_read_scope
def list_samples(scope: AccessScope, request: v1.ListSamplesRequest) -> v1.ListSamplesResponse:
    speaker = scope.get_row_by_name(speakers, request.parent)
    statement = scope.select(samples).where(samples.c.speaker_id == speaker.id)
    page = fetch_page(scope.connection, statement, SampleRow, [samples.c.id], request)
    return v1.ListSamplesResponse(
        samples=build_sample_messages(scope, page.rows), next_page_token=page.next_token
    )


@handlers.register("DeleteSample")
def delete_sample(context: RpcContext, request: v1.DeleteSampleRequest) -> Empty:
    with context.open_write_scope() as scope:
        speaker_id, sample_id = scope.resource_names.parse_ids(request.name, "speakers", "samples")
        sample_filters = samples.c.speaker_id == speaker_id, samples.c.id == sample_id
        sample = scope.require_row(scope.find_row(samples, *sample_filters), request.name)
        if sample.voice_id or sample.selection:
            delete_samples(scope.repository, *sample_filters)
        else:  # an uploaded file exists only for this sample
            check_no_legal_hold(scope.case)
            erase_recordings(scope.repository, [scope.get_row(recordings, sample.recording_id)])
    complete_erasure(context.resources, scope.case)
    return Empty()


@handlers.register("CompareClip")
def compare_clip(context: RpcContext, request: v1.CompareClipRequest) -> v1.CompareClipResponse:
    with context.open_read_scope() as scope:
        speaker = scope.get_row_by_name(speakers, request.name)
        if not speaker.model_key:
            raise FailedPreconditionError(f"Speaker {speaker.id} has no model yet.", "NOT_READY")
        model_key = scope.repository.build_object_key(speaker.model_key)
        engine_ref = clips.build_scoring_engine_ref(scope.repository)
        threshold = compute_label_threshold(1, scope.repository.engine)

    workers, response = context.resources.workers, v1.CompareClipResponse()
    audio = clips.request_clip_decoding(workers, request.clip)
    all_voices = clips.request_all_clip_voices(workers, engine_ref, audio)
    if not (clip_voices := clips.select_scorable_voices(all_voices)):
        response.speech_seconds = sum(voice.voiceprint.speech_seconds for voice in all_voices)
        return response
    llr_matrix = clips.request_voice_scores(workers, engine_ref, clip_voices, [model_key])
    for voice, [llr] in zip(clip_voices, llr_matrix, strict=True):
        response.voices.add(
            llr=llr,
            speech_seconds=voice.voiceprint.speech_seconds,
            match=llr >= threshold,
            turns=[v1.Turn(start_seconds=turn.start, end_seconds=turn.end) for turn in voice.turns],
        )
    best = max(response.voices, key=lambda score: score.llr)
    response.llr = context.audit_detail["llr"] = best.llr
    response.speech_seconds, response.match = best.speech_seconds, best.match
    return response
