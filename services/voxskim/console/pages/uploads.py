"""Uploads from the browser: one request plans them, then one sends each recording or archive."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

from google.protobuf import json_format
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from voxskim import v1
from voxskim.audio.archives import open_archive
from voxskim.audio.discovery import is_audio_candidate, is_table, normalize_filename
from voxskim.audio.limits import MAX_FILE_BYTES, check_file_size
from voxskim.audio.sources import (
    InputFile,
    RecordingSource,
    is_archive,
    list_archive_files,
    split_tables,
)
from voxskim.client.delivery import DeliveredRecording, Delivery, DeliveryOptions, describe_files
from voxskim.client.delivery_uploads import (
    build_metadata,
    refresh_existing_recordings,
    try_upload,
    upload_delivered_recording,
)
from voxskim.client.files import upload_chunks
from voxskim.client.manifest import ManifestEntry
from voxskim.console.context import PageContext
from voxskim.console.forms import Form
from voxskim.console.routing import CASE_ROUTE_PREFIX, RouteTable
from voxskim.errors import UnreadableAudioError, UsageError
from voxskim.formats.messages import format_enum_field

routes = RouteTable()

_PATH_SEPARATOR = "//"  # occurs in no path
_MAX_PENDING_NAMES = 200
_MIN_CHUNK_BYTES = 1 << 19  # amortizes the cost of switching threads for each chunk
# Separate from the page handlers' thread pool, which slow uploads would exhaust.
_upload_executor = ThreadPoolExecutor(32)


class DeliveryForm(Form):
    """The fields `manifest` hold tables, each with its path as its file name."""

    # auto: the call logs among the tables, in archives too; chosen: only the fields `manifest`
    manifest_mode: Literal["auto", "chosen"] = "auto"
    time_zone: str | None = None
    date_order: str | None = None
    columns: str = ""  # one HEADING=FIELD on each line
    name_pattern: str | None = None
    raw_format: str | None = None
    is_for_samples: bool = Field(False, alias="samples")


class UploadForm(Form):
    external_id: str = Field("", alias="id")
    metadata_json: str = Field("", alias="metadata")
    second_leg_file: str = ""  # the body ends with this file
    second_leg_bytes: int = Field(0, ge=0, le=MAX_FILE_BYTES)

    def parse_metadata(self) -> v1.RecordingMetadata:
        try:
            return json_format.Parse(self.metadata_json, v1.RecordingMetadata())
        except json_format.ParseError as error:
            raise UsageError(f"The file's metadata cannot be read: {error}") from None


@routes.post("/uploads")
def plan_uploads(context: PageContext) -> Response:
    """Read the delivery from its paths and manifests, so that errors appear before any upload."""
    form = context.parse_form(DeliveryForm)
    # Not a field of `form`, which would strip whitespace from the first and last paths.
    paths = list(map(Path, str(context.fields.get("paths", "")).split(_PATH_SEPARATOR)))
    empty_indices = set(context.get_field_values("empty"))
    index_by_path = {
        path: index for index, path in enumerate(paths) if path.name and is_audio_candidate(path)
    }
    files = [
        # As on the command line, the path is relative to the directory that was given.
        InputFile(
            path, "/".join(path.parts[1:]), known_size_bytes=int(str(index) not in empty_indices)
        )
        for path, index in index_by_path.items()
        if not is_archive(path)
    ]
    if form.is_for_samples:
        sources = (RecordingSource((file,)) for file in files)
        delivery = Delivery([DeliveredRecording(source, ManifestEntry("")) for source in sources])
    else:
        delivery = _describe_delivery(context, files, [])
    return JSONResponse(
        {
            "files": [_plan_upload(recording, index_by_path) for recording in delivery.recordings],
            "archives": [
                index
                for path, index in index_by_path.items()
                if is_archive(path) and not form.is_for_samples
            ],
            "manifests": [path.name for path in delivery.manifest_paths],
            "matched": sum(bool(recording.manifest_name) for recording in delivery.recordings),
            "untimed": sum(not recording.entry.started_at for recording in delivery.recordings),
            "warnings": delivery.warnings,
        }
    )


def _plan_upload(
    recording: DeliveredRecording, index_by_path: dict[Path, int]
) -> dict[str, object]:
    metadata_json = json_format.MessageToJson(build_metadata(recording), indent=None)
    query = {"id": recording.entry.id, "metadata": metadata_json}
    upload: dict[str, object] = {"index": index_by_path[recording.source.path]}
    for leg in recording.source.files[1:]:
        query["second_leg_file"] = normalize_filename(leg.path.name)
        upload["secondLegIndex"] = index_by_path[leg.path]
    return upload | {"query": urlencode(query)}


def _describe_delivery(
    context: PageContext, files: list[InputFile], archived_tables: list[InputFile]
) -> Delivery:
    form, settings = context.parse_form(DeliveryForm), context.case.settings
    is_chosen = form.manifest_mode == "chosen"
    tables = [
        InputFile(path, content=upload.file.read())
        for upload in context.fields.getlist("manifest")
        if isinstance(upload, UploadFile) and (path := Path(upload.filename or "")).name
        if is_chosen or is_table(path, check_directories=True)
    ]
    options = DeliveryOptions(
        form.time_zone or settings.time_zone,
        settings.phone_region or None,
        form.date_order,
        [line for line in form.columns.splitlines() if line.strip()],
        form.name_pattern,
        form.raw_format,
    )
    return describe_files(
        files, tables if is_chosen else tables + archived_tables, options, is_chosen
    )


async def upload_recording(request: Request) -> Response:
    context = PageContext(request, request.query_params)
    form = context.parse_form(UploadForm)
    header = v1.UploadRecordingRequest(
        parent=context.case.name, external_id=form.external_id, metadata=form.parse_metadata()
    )
    if form.second_leg_file:
        header.second_leg.file = form.second_leg_file
        header.second_leg.size_bytes = form.second_leg_bytes

    def upload(chunks: Iterator[bytes], size_bytes: int) -> v1.UploadRecordingResponse:
        header.size_bytes = size_bytes - header.second_leg.size_bytes
        return upload_chunks(context.client.recordings.UploadRecording, header, chunks)

    return JSONResponse(_format_result(await _forward_body(request, upload)))


async def upload_archive(request: Request) -> Response:
    """Add the recordings of a ZIP archive, which is spooled to an anonymous temporary file."""
    if not await run_in_threadpool(lambda: PageContext(request, request.query_params).can_edit):
        return JSONResponse({"message": "Your role cannot add recordings to this case."}, 403)
    async with request.form() as fields:
        context, loop = PageContext(request, fields), asyncio.get_running_loop()
        return await loop.run_in_executor(_upload_executor, _add_archive, context)


def _add_archive(context: PageContext) -> Response:
    if not isinstance(upload := context.fields.get("archive"), UploadFile):
        raise UsageError("'archive' is required.")
    with open_archive(upload.file) as archive:
        path = Path(upload.filename or "archive.zip")
        files, tables = split_tables(list_archive_files(path, archive, upload.size or 1))
        if not files:
            raise UnreadableAudioError("it holds no recordings")
        delivery = _describe_delivery(context, files, tables)
        send = partial(upload_delivered_recording, context.client, context.case.name)
        recordings = dict(enumerate(delivery.recordings))
        existing = refresh_existing_recordings(context.case, recordings)
        results = [
            {"file": recording.source.files[0].relative_path}
            | _format_result(existing.get(index) or try_upload(partial(send, recording)))
            for index, recording in recordings.items()
        ]
    return JSONResponse({"results": results, "warnings": delivery.warnings})


def _format_result(response: v1.UploadRecordingResponse | str) -> dict[str, str]:
    if isinstance(response, str):
        return {"outcome": "failed", "message": response}
    outcome = "duplicate" if response.duplicate_of else format_enum_field(response, "outcome")
    if response.hold_reason:
        return {"outcome": "held", "message": response.hold_reason}
    # A duplicate of an unreadable file is unreadable too.
    return {"outcome": outcome, "pending_name": response.duplicate_of or response.recording}


@routes.get("/uploads/status")
def get_upload_status(context: PageContext) -> Response:
    """List failed and pending recordings. `pending_names` is null if they exceed one page."""
    query = v1.Query(states=[v1.Recording.STATE_PENDING])
    # Read before the failures, so that a recording that fails in between is in a list.
    pending = context.case.search_recordings(query, v1.ORDER_NEWEST).get_page(_MAX_PENDING_NAMES)
    pending_names = [recording.name for recording in pending.recordings]
    failed_recordings = context.case.list_failed_recordings()
    return JSONResponse(
        {
            "pending_names": None if pending.next_page_token else pending_names,
            "failures": {recording.name: recording.reason for recording in failed_recordings},
        }
    )


@routes.get("/speakers/{id:int}/uploads/status")
def get_sample_upload_status(context: PageContext) -> Response:
    samples = list(context.case.list_samples(context.resource_name))
    return JSONResponse(
        {
            "pending_names": [sample.name for sample in samples if sample.pending],
            "failures": {sample.name: sample.reason for sample in samples if sample.reason},
        }
    )


async def upload_sample(request: Request) -> Response:
    context = PageContext(request, request.query_params)
    file_name = context.parse_form(UploadForm).parse_metadata().file
    upload = partial(context.case.upload_sample_stream, context.resource_name, file_name=file_name)
    sample = await _forward_body(request, upload)
    return JSONResponse({"outcome": "added", "pending_name": sample.name})


routes += [
    Route(
        f"{CASE_ROUTE_PREFIX}/uploads/archive",
        upload_archive,
        methods=["POST"],
        max_body_size=MAX_FILE_BYTES,
    ),
    Route(f"{CASE_ROUTE_PREFIX}/recordings", upload_recording, methods=["PUT"]),
    Route(f"{CASE_ROUTE_PREFIX}/speakers/{{id:int}}/samples", upload_sample, methods=["PUT"]),
]


async def _forward_body[T](request: Request, upload: Callable[[Iterator[bytes], int], T]) -> T:
    """Stream the body of `request` to `upload(chunks, size_bytes)`, without storing it on disk.

    gRPC consumes the chunks in its own thread. The catalog rejects a truncated body, since it
    receives `size_bytes`.
    """
    size_bytes = int(request.headers.get("content-length", 0))
    check_file_size(size_bytes)
    loop, body = asyncio.get_running_loop(), request.stream()

    async def read_chunk() -> bytes:
        buffer = bytearray()
        with suppress(ClientDisconnect):
            while len(buffer) < _MIN_CHUNK_BYTES and (content := await anext(body, b"")):
                buffer += content
        return bytes(buffer)

    def iter_chunks() -> Iterator[bytes]:
        while chunk := asyncio.run_coroutine_threadsafe(read_chunk(), loop).result():
            yield chunk

    return await loop.run_in_executor(_upload_executor, upload, iter_chunks(), size_bytes)
