"""The page of one recording, with its marks, notes, corrections and enrollment from a selection."""

from pathlib import PurePath
from typing import Literal

from pydantic import Field
from starlette.responses import Response

from voxskim import v1
from voxskim.client.errors import UnavailableError
from voxskim.client.moments import parse_start_time
from voxskim.console.context import PageContext
from voxskim.console.forms import Form
from voxskim.console.pages.audio import TimeRangeForm
from voxskim.console.pages.privilege import submit_privilege_mark
from voxskim.console.responses import build_action_response, build_download_response
from voxskim.console.routing import RECORDING_ROUTE_PREFIX, RouteTable
from voxskim.errors import UsageError
from voxskim.formats.admissions import describe_correction, format_admission
from voxskim.formats.messages import format_enum_field

routes = RouteTable(RECORDING_ROUTE_PREFIX)


class MarkForm(Form):
    mark: Literal["listened", "relevant"]
    value: bool = False


class NoteForm(Form):
    text: str = ""


class DownloadForm(Form):
    second_leg: bool = False
    include_privileged: bool = False
    unredacted: bool = False


class CorrectionForm(Form):
    etag: str = ""
    start_time: str = ""
    caller: str = ""
    callee: str = ""
    direction: Literal["", "inbound", "outbound", "internal"] = ""
    tags: str = ""  # one per line


class ReleaseForm(Form):
    justification: str = ""


class SelectionForm(TimeRangeForm):
    display_name: str = Field("", alias="name")


@routes.get()
def show_recording(context: PageContext) -> Response:
    recording = context.case.get_recording(context.resource_name)
    return context.render_page(
        "recording.html",
        recording=recording,
        redactions=list(context.case.list_redactions(recording.name)),
        admission=format_admission(recording.admission, context.case.time_zone),
        correction=_fill_correction_form(context, recording),
        candidates=fetch_candidates(context, context.resource_name) if recording.voices else {},
        notes=list(context.case.list_notes(context.resource_name)) if recording.note_count else [],
    )


def fetch_candidates(
    context: PageContext, recording_name: str
) -> dict[str, list[v1.Candidate]] | None:
    """Return the candidate speakers by voice name, or None if scoring is unavailable."""
    try:
        return context.case.get_candidates(recording_name)
    except UnavailableError:  # playback must still work
        return None


@routes.get("/original")
def download_original(context: PageContext) -> Response:
    recording = context.case.get_recording(context.resource_name)
    form = context.parse_form(DownloadForm)
    if recording.privileged and not form.include_privileged:
        raise UsageError("The recording is privileged. Use the download link on its page.")
    prefix = "privileged-" if recording.privileged else ""
    prefix += get_unredacted_prefix(context, form.unredacted)
    file = recording.second_leg.file if form.second_leg else recording.metadata.file
    file_name = PurePath(file).name or recording.sha256
    return build_download_response(
        context.case.download_original(recording.name, form.second_leg), prefix + file_name
    )


def get_unredacted_prefix(context: PageContext, is_unredacted_allowed: bool) -> str:
    """Return the file name prefix of a download that does not apply the recording's redactions.

    Raise UsageError if it has any, unless `is_unredacted_allowed`.
    """
    if not context.case.has_redactions(context.resource_name):
        return ""
    if not is_unredacted_allowed:
        raise UsageError(
            "The call has redactions, which this download does not apply. Export a bundle, or"
            " reload the recording's page and use its unredacted link."
        )
    return "unredacted-"


@routes.post("/correct")
def correct_recording(context: PageContext) -> Response:
    """Send only the fields that were edited, because a corrected field ignores its sender."""
    case, form = context.case, context.parse_form(CorrectionForm)
    recording = case.get_recording(context.resource_name)
    stored_values = _parse_correction_form(context, _fill_correction_form(context, recording))
    values = {
        field: value
        for field, value in _parse_correction_form(context, form).items()
        if field in context.fields and value != stored_values[field]
    }
    if not values:
        return build_action_response("Nothing was changed.")
    corrected = case.correct_recording(recording.name, values, form.etag)
    is_hidden = corrected.privileged and not context.can_supervise
    return build_action_response(
        describe_correction(recording, corrected),
        redirect_resource=f"{case.name}/recordings" if is_hidden else "",
    )


def _fill_correction_form(context: PageContext, recording: v1.Recording) -> CorrectionForm:
    metadata = recording.metadata
    start_time = metadata.start_time.ToDatetime(context.case.time_zone)
    return CorrectionForm(
        etag=recording.etag,
        start_time=f"{start_time:%Y-%m-%dT%H:%M:%S}" if metadata.HasField("start_time") else "",
        caller=metadata.caller,
        callee=metadata.callee,
        direction=format_enum_field(metadata, "direction") or "",
        tags="\n".join(metadata.tags),
    )


def _parse_correction_form(context: PageContext, form: CorrectionForm) -> dict[str, object]:
    time_zone = context.case.time_zone
    return {
        "start_time": parse_start_time(form.start_time, time_zone) if form.start_time else None,
        "caller": form.caller,
        "callee": form.callee,
        "direction": f"DIRECTION_{form.direction.upper() or 'UNSPECIFIED'}",
        "tags": sorted({tag.strip() for tag in form.tags.splitlines()} - {""}),
    }


@routes.post("/mark")
def mark_recording(context: PageContext) -> Response:
    form = context.parse_form(MarkForm)
    context.case.update_recording(context.resource_name, **{form.mark: form.value})
    return build_action_response(f"Marked as {'' if form.value else 'not '}{form.mark}.")


@routes.post("/notes")
def add_note(context: PageContext) -> Response:
    text = context.parse_form(NoteForm).text.replace("\r\n", "\n")
    context.case.create_note(context.resource_name, text)
    return build_action_response("The note is saved.")


@routes.post("/notes/{note_id:int}/delete")
def delete_note(context: PageContext) -> Response:
    context.case.delete_note(context.resource_name, context.request.path_params["note_id"])
    return build_action_response("The note is deleted.")


@routes.post("/retry")
def retry_recording(context: PageContext) -> Response:
    context.case.retry_recording(context.resource_name)
    return build_action_response("The recording is queued again.")


@routes.post("/release")
def release_recording(context: PageContext) -> Response:
    justification = context.parse_form(ReleaseForm).justification
    context.case.release_recording(context.resource_name, justification)
    return build_action_response("The recording is released for analysis.")


@routes.post("/withhold")
def mark_privileged(context: PageContext) -> Response:
    """Mark the recording, or else the phone number that the form names."""
    return submit_privilege_mark(context, context.resource_name, "recordings")


@routes.post("/enroll")
def enroll_selection(context: PageContext) -> Response:
    """Add the selected time range as a sample of the named speaker, who is created if new."""
    case, form = context.case, context.parse_form(SelectionForm)
    turn = v1.Turn(start_seconds=form.start_seconds, end_seconds=form.end_seconds)
    selection = v1.CreateSampleRequest.Selection(
        recording=context.resource_name, turns=[turn], channel=form.channel
    )
    speaker = case.create_speaker(form.display_name, allow_existing=True, selection=selection)
    return build_action_response(
        f"The selection is a sample of {speaker.display_name}.", redirect_resource=speaker.name
    )
