"""Validating a `CorrectTurnsRequest`, and making the change that it describes."""

from voxskim import v1
from voxskim.catalog.auth.requests import check_etag
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import ChangeRow, RecordingRow, voices
from voxskim.catalog.errors import FailedPreconditionError, InvalidArgumentError
from voxskim.catalog.labels import change_records
from voxskim.catalog.recordings.playback import check_channel_index, get_decoded_recording
from voxskim.catalog.recordings.time_ranges import parse_time_ranges
from voxskim.catalog.review.turns import plans
from voxskim.catalog.review.turns.corrections import apply_turn_plan
from voxskim.catalog.review.turns.plans import Layout, TurnPlan
from voxskim.catalog.review.turns.reanalysis import find_pending_correction, request_reanalysis
from voxskim.catalog.review.turns.storage import get_voice_turns, list_recording_voices, load_layout
from voxskim.speech.turn_ranges import Turns, intersect_turns, subtract_turns, unite_turns

MAX_SPEAKER_COUNT = 20

type _RangeRequest = v1.CorrectTurnsRequest.Assign | v1.CorrectTurnsRequest.Remove


def correct_recording_turns(scope: AccessScope, request: v1.CorrectTurnsRequest) -> ChangeRow:
    repository, recording = scope.repository, _get_correctable_recording(scope, request.name)
    check_etag(request.etag, recording.revision, f"recording {recording.id}")
    layout = load_layout(repository, recording.id)
    ranges: Turns = ()
    record_type: type[change_records.TurnRecord]
    match request.WhichOneof("correction"):
        case "assign":
            record_type = change_records.TurnAssignmentRecord
            plan = _plan_assignment(scope, recording, layout, request.assign)
            ranges = plan.locked_turns
        case "remove":
            record_type = change_records.TurnRemovalRecord
            ranges = parse_time_ranges(recording, request.remove.ranges, "ranges")
            source_ids = _list_source_ids(scope, recording, layout, request.remove)
            plan = plans.plan_removal(layout, ranges, source_ids)
        case "merge":
            record_type = change_records.VoiceMergeRecord
            target_id = _get_voice_id(scope, recording, request.merge.voice)
            if (source_id := _get_voice_id(scope, recording, request.merge.other)) == target_id:
                raise InvalidArgumentError(f"Voice {target_id} cannot be merged with itself.")
            plan = plans.plan_merge(layout, target_id, source_id)
        case "split":
            voice_ids = [_get_voice_id(scope, recording, request.split.voice)]
            split = change_records.VoiceSplitRecord(recording.id, [], voice_ids, speaker_count=2)
            return request_reanalysis(repository, split, scope.principal)
        case "reanalyze":
            if not 1 <= (count := request.reanalyze.speaker_count) <= MAX_SPEAKER_COUNT:
                raise InvalidArgumentError(
                    f"speaker_count is {count}, and has to be from 1 to {MAX_SPEAKER_COUNT}."
                )
            reanalysis = change_records.ReanalysisRecord(recording.id, [], list(layout), count)
            return request_reanalysis(repository, reanalysis, scope.principal)
        case _:
            raise InvalidArgumentError("Give one of assign, remove, merge, split and reanalyze.")
    if plan.after == plan.before:
        raise InvalidArgumentError(
            f"Voice {plan.target_id} has these ranges already."
            if plan.target_id
            else "No turn that can be removed is within these ranges."
        )
    bounds = [(turn.start, turn.end) for turn in ranges]
    record = record_type(recording.id, bounds, plan.list_affected_ids())
    change = change_records.insert_change(repository, record, scope.principal)
    apply_turn_plan(repository, recording, plan, change.id)
    return change


def _get_correctable_recording(scope: AccessScope, name: str) -> RecordingRow:
    """The caller must be allowed to hear it, so no correction precedes the check for privilege."""
    recording = get_decoded_recording(scope, name)
    scope.add_audit_resources("recordings", [recording.id])  # `name` may be a duplicate of it
    if recording.state == v1.Recording.STATE_HELD:
        raise FailedPreconditionError(
            f"Recording {recording.id} is held. Release it first.", "HELD"
        )
    if recording.enrollment:
        raise FailedPreconditionError(f"Recording {recording.id} is an enrollment file.")
    if not recording.voices_key:
        raise FailedPreconditionError(f"Recording {recording.id} is not analyzed.", "NOT_READY")
    if pending := find_pending_correction(scope.repository, recording.id):
        remedy = "Retry the recording" if recording.reason else "Wait for it"
        raise FailedPreconditionError(
            f"A new analysis of recording {recording.id} has not finished. {remedy}, or undo"
            f" change {pending.change_id}.",
            "NOT_READY",
        )
    return recording


def _get_voice_id(scope: AccessScope, recording: RecordingRow, name: str) -> int:
    voice = scope.get_row_by_name(voices, name)
    if voice.recording_id != recording.id:
        raise InvalidArgumentError(
            f"Voice {voice.id} is in recording {voice.recording_id}, not in {recording.id}."
        )
    if voice.state == v1.Voice.STATE_ERASED:
        raise FailedPreconditionError(f"Voice {voice.id} is erased, so its turns cannot change.")
    return voice.id


def _list_source_ids(
    scope: AccessScope, recording: RecordingRow, layout: Layout, request: _RangeRequest
) -> list[int]:
    """Return the voices that lose the request's ranges."""
    check_channel_index(recording, request.channel)
    if request.source_voice:
        return [_get_voice_id(scope, recording, request.source_voice)]
    return [
        voice_id
        for voice_id, voice in layout.items()
        if not request.HasField("channel") or voice.channel == request.channel
    ]


def _plan_assignment(
    scope: AccessScope,
    recording: RecordingRow,
    layout: Layout,
    request: v1.CorrectTurnsRequest.Assign,
) -> TurnPlan:
    repository, ranges = scope.repository, parse_time_ranges(recording, request.ranges, "ranges")
    source_ids = _list_source_ids(scope, recording, layout, request)
    source_turns = unite_turns(*(layout[voice_id].turns for voice_id in source_ids))
    if request.source_voice:
        if not (ranges := intersect_turns(ranges, source_turns)):
            raise InvalidArgumentError(f"Voice {source_ids[0]} has no turn within these ranges.")
    else:  # an erased person's speech must not get a voiceprint again
        erased_turns = [
            get_voice_turns(voice)
            for voice in list_recording_voices(repository, recording.id)
            if voice.id not in layout
        ]
        if not (ranges := subtract_turns(ranges, unite_turns(*erased_turns))):
            raise FailedPreconditionError("These ranges are the speech of an erased voice.")
    if request.voice:
        target_id = _get_voice_id(scope, recording, request.voice)
    elif (
        request.HasField("channel")
        or recording.channels == 1
        or intersect_turns(ranges, source_turns)
    ):
        target_id = repository.allocate_ids(voices.name)
    else:
        raise InvalidArgumentError(
            f"channel is required: no voice speaks in these ranges, and recording {recording.id}"
            f" has {recording.channels} channels."
        )
    return plans.plan_assignment(layout, ranges, source_ids, target_id, request.channel)
