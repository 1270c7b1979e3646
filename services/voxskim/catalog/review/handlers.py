"""The handlers of ReviewService."""

from functools import cache
from importlib.metadata import version

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.requests import check_etag
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import SpeakerLabel, UnknownLabel
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.tables import (
    RecordingRow,
    VoiceRow,
    changes,
    recordings,
    setups,
    speakers,
    voices,
)
from voxskim.catalog.errors import InvalidArgumentError, validate_text
from voxskim.catalog.labels.adaptation import build_adaptation_message
from voxskim.catalog.labels.audit_resources import add_label_audit_resources
from voxskim.catalog.labels.change_messages import build_change_message, build_visible_change_filter
from voxskim.catalog.labels.change_records import (
    DecisionRecord,
    IgnoredFlagRecord,
    RangeRecord,
    SpeakerMergeRecord,
    parse_change_record,
)
from voxskim.catalog.recordings.messages import (
    build_recording_messages,
    build_setup_message,
    build_voice_messages,
)
from voxskim.catalog.review.candidates import prepare_candidate_scoring
from voxskim.catalog.review.queue import fetch_review_queue_page
from voxskim.catalog.review.turns.corrections import list_turn_editors
from voxskim.catalog.review.turns.requests import correct_recording_turns
from voxskim.catalog.review.undo import revert_change
from voxskim.catalog.speakers.decisions import VoiceVerdict, review_voices
from voxskim.catalog.speakers.naming import rename_conflicting_hidden_speakers
from voxskim.speech.stages.decide import compute_label_threshold

handlers = RpcHandlers()


@handlers.register("GetVoice")
@with_read_scope
def get_voice(scope: AccessScope, request: v1.GetVoiceRequest) -> v1.Voice:
    [message] = build_voice_messages(scope, [scope.get_row_by_name(voices, request.name)])
    return message


@handlers.register("ListReviewQueue")
@with_read_scope
def list_review_queue(
    scope: AccessScope, request: v1.ListReviewQueueRequest
) -> v1.ListReviewQueueResponse:
    return fetch_review_queue_page(scope, request)


@handlers.register("ListCandidates")
def list_candidates(
    context: RpcContext, request: v1.ListCandidatesRequest
) -> v1.ListCandidatesResponse:
    with context.open_read_scope() as scope:
        recording = scope.get_row_by_name(recordings, request.parent)
        voice_rows = scope.list_rows(voices, voices.c.recording_id == recording.id)
        scoring = prepare_candidate_scoring(scope, recording, voice_rows)
    return v1.ListCandidatesResponse(
        rankings=scoring.rank_speakers(context.resources) if scoring else ()
    )


@handlers.register("ReviewLabels")
@with_write_scope
def review_labels(scope: AccessScope, request: v1.ReviewLabelsRequest) -> v1.ReviewLabelsResponse:
    voice_names = [review.voice for review in request.reviews]
    if not 0 < len(set(voice_names)) == len(voice_names):
        raise InvalidArgumentError("reviews is required, with one review for each voice.")
    voice_rows = scope.get_rows_by_name(voices, voice_names)

    @cache
    def get_speaker_id(name: str) -> int:
        return scope.get_row_by_name(speakers, name).id

    verdicts = []
    for voice, review in zip(voice_rows, request.reviews, strict=True):
        if not review.verdict:
            raise InvalidArgumentError(f"verdict is required for voice {voice.id}.")
        if review.add_to_model and review.verdict != review.VERDICT_CONFIRM:
            raise InvalidArgumentError(
                f"add_to_model is set for voice {voice.id}, and requires VERDICT_CONFIRM."
            )
        check_etag(validate_text(review.etag, "etag"), voice.revision, review.voice)
        speaker_id = 0 if review.verdict == review.VERDICT_CLEAR else get_speaker_id(review.speaker)
        verdicts.append(VoiceVerdict(voice, review.verdict, speaker_id, review.add_to_model))
    change = review_voices(scope.repository, verdicts, scope.principal)

    scope.invalidate_cache()  # the review may have withheld a recording
    updated_rows = scope.list_rows_by_id(voices, [voice.id for voice in voice_rows])
    return v1.ReviewLabelsResponse(
        voices=build_voice_messages(scope, updated_rows),
        change=build_change_message(scope, change),
    )


@handlers.register("CorrectTurns")
@with_write_scope
def correct_turns(scope: AccessScope, request: v1.CorrectTurnsRequest) -> v1.Change:
    return build_change_message(scope, correct_recording_turns(scope, request))


@handlers.register("ListChanges")
@with_read_scope
def list_changes(scope: AccessScope, request: v1.ListChangesRequest) -> v1.ListChangesResponse:
    # Only ids are paged, because one change's record can be large.
    statement = scope.select(changes.c.id).where(build_visible_change_filter(scope))
    page = fetch_page(scope.connection, statement, int, [changes.c.id], request, descending=True)
    messages, next_token = page.truncate_to_byte_limit(
        build_change_message(scope, scope.get_row(changes, change_id)) for change_id in page.rows
    )
    return v1.ListChangesResponse(changes=messages, next_page_token=next_token)


@handlers.register("UndoChange")
@with_write_scope
def undo_change(scope: AccessScope, request: v1.UndoChangeRequest) -> v1.Change:
    change_id = scope.resource_names.parse_id(request.name, "changes")
    change = scope.require_row(
        scope.find_row(changes, changes.c.id == change_id, build_visible_change_filter(scope)),
        request.name,
    )
    record = parse_change_record(change)
    if isinstance(record, DecisionRecord):
        # Otherwise the undo could lift a privilege that took effect after the change.
        scope.require_visible_voices(record.voice_ids, request.name)
    if isinstance(record, RangeRecord):
        scope.get_playable_recording(
            scope.resource_names.format_name("recordings", record.recording_id)
        )
        scope.add_audit_resources("recordings", [record.recording_id])
    if isinstance(record, SpeakerMergeRecord):
        rename_conflicting_hidden_speakers(scope, record.source.display_name)
    if isinstance(record, IgnoredFlagRecord):
        add_label_audit_resources(scope, map(UnknownLabel, record.unknown_numbers))
    if isinstance(change.label, SpeakerLabel):  # its proposed labels may change too
        add_label_audit_resources(scope, [change.label])
    revert_change(scope.repository, change, record)
    return build_change_message(scope, scope.get_row(changes, change.id))


@handlers.register("GetProvenance")
def get_provenance(context: RpcContext, request: v1.GetProvenanceRequest) -> v1.Provenance:
    with context.open_read_scope() as scope:
        voice = scope.get_row_by_name(voices, request.name)
        recording = scope.get_row(recordings, voice.recording_id)
        provenance, scoring = _build_provenance(scope, recording, voice), None
        # A corrected label can have a negative score, which is not stored.
        if isinstance(voice.label, SpeakerLabel) and voice.llr is None and not provenance.in_model:
            scoring = prepare_candidate_scoring(scope, recording, [voice])
    for ranking in scoring.rank_speakers(context.resources) if scoring else ():
        for candidate in ranking.candidates:
            if candidate.party == provenance.voice.party:
                provenance.voice.llr = candidate.llr
    return provenance


def _build_provenance(
    scope: AccessScope, recording: RecordingRow, voice: VoiceRow
) -> v1.Provenance:
    speaker_count = scope.repository.speaker_count
    setup = scope.get_row(setups, recording.scored_setup or scope.case.setup)
    [recording_message] = build_recording_messages(scope, [recording])
    provenance = v1.Provenance(
        voice=build_voice_messages(scope, [voice])[0],
        recording=recording_message,
        setup=build_setup_message(setup),
        speaker_set_version=recording.scored_version,
        speaker_count=speaker_count,
        threshold=compute_label_threshold(speaker_count, scope.repository.engine),
        authority_reference=recording_message.admission.authority_reference,
        adaptation=build_adaptation_message(scope.repository, setup.id, recording.scored_version),
        software_version=version("voxskim"),
        turn_editors=list_turn_editors(scope.repository, voice),
    )
    label = voice.label
    if (
        isinstance(label, SpeakerLabel)
        and (speaker := scope.find_row(speakers, speakers.c.id == label.speaker_id))
        and speaker.model_version <= recording.scored_version  # otherwise rescoring is pending
    ):
        provenance.model_sha256 = speaker.model_sha256
        provenance.model_speech_seconds = speaker.seconds
    provenance.in_model = provenance.voice.in_model
    return provenance
