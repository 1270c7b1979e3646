"""A recording's transcript: the panel beside the player, requests, corrections and downloads."""

from pydantic import Field
from starlette.responses import Response

from voxskim import v1
from voxskim.console.context import PageContext
from voxskim.console.forms import BoundedInt, Form
from voxskim.console.pages.recording import get_unredacted_prefix
from voxskim.console.render import render_template
from voxskim.console.responses import build_action_response, build_download_response
from voxskim.console.routing import RECORDING_ROUTE_PREFIX, RouteTable
from voxskim.formats.messages import parse_resource_id
from voxskim.formats.transcripts import (
    TranscriptFormat,
    format_segment_speaker,
    get_segment_label_state,
)
from voxskim.speech.languages import LANGUAGE_CODES
from voxskim.speech.transcript import LOW_WORD_PROBABILITY, get_word_separator

routes = RouteTable(f"{RECORDING_ROUTE_PREFIX}/transcript")


class HighlightForm(Form):
    says: str = ""


class RequestForm(Form):
    language: str = ""
    redo: bool = False


class CorrectionForm(Form):
    voice_id: BoundedInt = Field(alias="voice")
    first_index: BoundedInt
    word_count: BoundedInt
    text: str = ""
    etag: str = ""


class DownloadForm(Form):
    file_format: TranscriptFormat = Field("txt", alias="format")
    include_privileged: bool = False
    unredacted: bool = False


@routes.get()
def show_transcript(context: PageContext) -> Response:
    """Return the HTML fragment that transcript.js puts beside the player."""
    highlight = context.parse_form(HighlightForm).says
    return render_template(
        context.request,
        "transcript_panel.html",
        transcript=context.case.get_transcript(context.resource_name, highlight),
        has_redactions=context.case.has_redactions(context.resource_name),
        time_zone=context.case.time_zone,
        language_codes=sorted(LANGUAGE_CODES),
        low_probability=LOW_WORD_PROBABILITY,
        format_segment_speaker=format_segment_speaker,
        get_segment_label_state=get_segment_label_state,
        get_word_separator=get_word_separator,
    )


@routes.get("/download")
def download_transcript(context: PageContext) -> Response:
    form = context.parse_form(DownloadForm)
    text = context.case.export_transcript(
        context.resource_name, form.file_format, include_privileged=form.include_privileged
    )
    prefix = get_unredacted_prefix(context, form.unredacted)
    file_name = f"{prefix}recording-{parse_resource_id(context.resource_name)}.{form.file_format}"
    return build_download_response([v1.Chunk(content=text.encode())], file_name)


@routes.post("/request")
def request_transcript(context: PageContext) -> Response:
    form = context.parse_form(RequestForm)
    response = context.case.transcribe_recordings(
        [context.resource_name], form.language, redo=form.redo
    )
    if response.skipped_count:
        return build_action_response("A held, duplicate or failed recording is not transcribed.")
    if response.done_count:
        return build_action_response("The recording already has a transcript.")
    return build_action_response("The recording is queued for transcription.")


@routes.post("/correct")
def correct_words(context: PageContext) -> Response:
    case, form = context.case, context.parse_form(CorrectionForm)
    case.correct_words(
        context.resource_name,
        case.build_resource_name("voices", form.voice_id),
        range(form.first_index, form.first_index + form.word_count),
        form.text,
        form.etag,
    )
    return build_action_response("The correction is saved.")
