"""The handlers of OversightService for privilege marks."""

from google.protobuf.empty_pb2 import Empty

from voxskim import v1
from voxskim.catalog.auth.context import with_read_scope, with_write_scope
from voxskim.catalog.auth.requests import parse_phone_field
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.phone_lookup import build_phone_number_filter
from voxskim.catalog.db.tables import MarkRow, SpeakerRow, marks, recordings, speakers
from voxskim.catalog.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from voxskim.catalog.labels import privilege, relabelling
from voxskim.catalog.names import split_resource_name
from voxskim.formats.phone_numbers import is_phone_address, normalize_phone_number

handlers = RpcHandlers()


@handlers.register("MarkPrivileged")
@with_write_scope
def mark_privileged(scope: AccessScope, request: v1.MarkPrivilegedRequest) -> v1.PrivilegeMark:
    column, subject = _resolve_mark_subject(scope, request.mark)
    if column == "speaker_id":
        if warning := _get_speaker_mark_warning(scope.get_row(speakers, int(subject))):
            raise FailedPreconditionError(f"Nothing was marked. {warning}")
    elif column == "phone_number":
        _check_number_can_match(scope, str(subject))
    privilege.add_privilege_mark(scope.repository, column, subject)
    _finish_mark_change(scope, request.mark)
    mark = scope.repository.list_rows(marks, marks.c[column] == subject)[0]
    return _build_mark_message(scope, mark)


@handlers.register("UnmarkPrivileged")
@with_write_scope
def unmark_privileged(scope: AccessScope, request: v1.UnmarkPrivilegedRequest) -> Empty:
    column, subject = _resolve_mark_subject(scope, request.mark)
    if not privilege.remove_privilege_mark(scope.repository, column, subject):
        raise NotFoundError("There is no such mark. 'voxskim privilege list' shows the marks.")
    _finish_mark_change(scope, request.mark)
    return Empty()


@handlers.register("ListPrivilegeMarks")
@with_read_scope
def list_privilege_marks(
    scope: AccessScope, request: v1.ListPrivilegeMarksRequest
) -> v1.ListPrivilegeMarksResponse:
    page = fetch_page(scope.connection, scope.select(marks), MarkRow, [marks.c.id], request)
    messages = [_build_mark_message(scope, mark) for mark in page.rows]
    return v1.ListPrivilegeMarksResponse(marks=messages, next_page_token=page.next_token)


def _finish_mark_change(scope: AccessScope, mark: v1.PrivilegeMark) -> None:
    if name := mark.recording or mark.speaker:  # so that the audit entry is withheld with it
        scope.created_resource = split_resource_name(name)[1]
    # The label threshold depends on the number of unmarked speakers.
    if mark.speaker and scope.repository.is_open:
        recording_ids = relabelling.find_recordings_crossing_threshold(scope.repository)
        relabelling.relabel_recordings(scope.repository, recording_ids)


def _resolve_mark_subject(
    scope: AccessScope, mark: v1.PrivilegeMark
) -> tuple[privilege.MarkColumn, int | str]:
    match mark.WhichOneof("subject"):
        case "recording":
            return "recording_id", scope.get_row_by_name(recordings, mark.recording).id
        case "speaker":
            return "speaker_id", scope.get_row_by_name(speakers, mark.speaker).id
        case "phone_number":
            region = scope.case.phone_region
            number = parse_phone_field(mark.phone_number, region, "phone_number", required=True)
            return "phone_number", _find_stored_spelling(scope, number)
    raise InvalidArgumentError("mark needs a recording, a speaker or a phone number.")


def _find_stored_spelling(scope: AccessScope, number: str) -> str:
    """Return `number` as an existing mark spells it, which may predate the current parser."""
    region = scope.case.phone_region or None
    spellings = scope.repository.list_values(marks.c.phone_number, marks.c.phone_number != "")
    equal_spellings = (text for text in spellings if normalize_phone_number(text, region) == number)
    return next(equal_spellings, number)


def _get_speaker_mark_warning(speaker: SpeakerRow) -> str:
    # While a first model is being trained, only supervisors can play unchecked recordings.
    if speaker.model_key or speaker.state == v1.Speaker.STATE_TRAINING:
        return ""
    return (
        f"Speaker {speaker.id} has no voice model, so their calls cannot be recognized. Enroll"
        " speech of theirs, or mark their phone number or their recordings."
    )


def _check_number_can_match(scope: AccessScope, number: str) -> None:
    # Text such as "anonymous" can match, if the case's call logs use it.
    if not is_phone_address(number) and not scope.has_rows(
        recordings, build_phone_number_filter(scope.repository, number)
    ):
        raise InvalidArgumentError(
            f"Nothing was marked: {number!r} is not a phone number or a SIP address, and no"
            " recording has it as its caller or callee. Give the number, such as +12025550172."
        )


def _build_mark_message(scope: AccessScope, mark: MarkRow) -> v1.PrivilegeMark:
    format_name = scope.resource_names.format_name
    message = v1.PrivilegeMark(
        withheld_count=privilege.count_withheld_recordings(scope.repository, mark)
    )
    if mark.recording_id:
        message.recording = format_name("recordings", mark.recording_id)
    elif mark.speaker_id:
        message.speaker = format_name("speakers", mark.speaker_id)
        speaker = scope.repository.get_row(speakers, mark.speaker_id)  # now hidden from analysts
        message.warning = _get_speaker_mark_warning(speaker)
    else:
        message.phone_number = mark.phone_number or ""
    return message
