"""The handlers of DisclosureService."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from importlib.metadata import version
from zoneinfo import ZoneInfo

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import to_proto_timestamp
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.tables import RedactionRow, recordings, redactions
from voxskim.catalog.disclosure.annotations import stream_annotation_archive
from voxskim.catalog.disclosure.audio import AudioReader
from voxskim.catalog.disclosure.bundle import BundleHeader, BundleWriter
from voxskim.catalog.disclosure.content import iter_disclosures
from voxskim.catalog.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    PermissionDeniedError,
    validate_text,
)
from voxskim.catalog.labels.change_messages import build_change_message
from voxskim.catalog.labels.change_records import (
    AddRedactionRecord,
    RemoveRedactionRecord,
    insert_change,
)
from voxskim.catalog.recordings.playback import get_decoded_recording
from voxskim.catalog.recordings.redactions import insert_redaction, set_redaction_removed
from voxskim.catalog.search import planning
from voxskim.catalog.streams import iter_chunk_messages
from voxskim.formats.annotations import ANNOTATION_EXTENSIONS
from voxskim.formats.messages import format_enum_field

_MAX_REASON_LENGTH = 200  # characters

handlers = RpcHandlers()


@handlers.register("ExportBundle")
def export_bundle(context: RpcContext, request: v1.ExportBundleRequest) -> Iterable[v1.Chunk]:
    clip = planning.analyze_query_clip(context, request.query)
    with context.open_read_scope() as scope:
        planning.authorize_privileged_export(scope, request.include_privileged)
        plan = planning.plan_search(scope, request.query, request.order, clip)
        recording_ids = list(planning.list_exported_files(scope, plan, request.limit))
        scope.add_audit_resources(recordings.name, recording_ids)
        header = _build_bundle_header(scope, request.include_notes)
        audio_reader = AudioReader(scope.repository.store, scope.repository.build_object_key(""))
    context.audit_detail["recording_count"] = len(recording_ids)

    def iter_chunks() -> Iterator[bytes]:
        items = iter_disclosures(
            context, recording_ids, request.include_privileged, request.include_notes
        )
        with ExitStack() as stack:
            writer = BundleWriter(header, audio_reader, stack)
            yield from writer.write_members(items)
            _audit_completed_bundle(context, writer, len(recording_ids))
            yield from writer.write_directory()

    return iter_chunk_messages(iter_chunks())


def _build_bundle_header(scope: AccessScope, include_notes: bool) -> BundleHeader:
    setup, time_zone = scope.repository.setup, ZoneInfo(scope.case.time_zone)
    return BundleHeader(
        case_name=scope.case.name or "",
        authority_reference=scope.repository.authority.reference,
        engine=f"{setup.engine}, method {setup.method}, digest {setup.digest}",
        exported_by=scope.principal,
        exported_at=datetime.now(time_zone),
        time_zone=time_zone,
        software_version=version("voxskim"),
        include_notes=include_notes,
        lists_privileged=not scope.hides_privileged,
    )


def _audit_completed_bundle(context: RpcContext, writer: BundleWriter, match_count: int) -> None:
    """Add a second entry, with the recordings that were disclosed and the bundle's digest."""
    context.touched_resources.clear()
    context.touched_resources.update(f"recordings/{item}" for item in writer.recording_ids)
    context.audit_detail = {
        "disclosed_count": len(writer.recording_ids),
        "withheld_count": match_count - len(writer.recording_ids),
        "sha256sums_sha256": writer.checksums_sha256,
    }
    context.commit_audit_entry()


@handlers.register("ExportAnnotations")
def export_annotations(
    context: RpcContext, request: v1.ExportAnnotationsRequest
) -> Iterable[v1.Chunk]:
    if not request.format:
        raise InvalidArgumentError("format is required.")
    clip = planning.analyze_query_clip(context, request.query)
    with context.open_read_scope() as scope:
        planning.authorize_privileged_export(scope, request.include_privileged)
        plan = planning.plan_search(scope, request.query, request.order, clip)
        conditions = [recordings.c.state == v1.Recording.STATE_LABELLED]
        if not request.include_privileged:
            conditions.append(~recordings.c.withheld)
        files = planning.list_exported_files(scope, plan, request.limit, *conditions)
        scope.add_audit_resources(recordings.name, files)
    context.audit_detail["recording_count"] = len(files)
    return iter_chunk_messages(
        stream_annotation_archive(
            iter_disclosures(context, files, request.include_privileged),
            planning.assign_file_ids(files),
            ANNOTATION_EXTENSIONS[format_enum_field(request, "format")],
        )
    )


@handlers.register("CreateRedaction")
@with_write_scope
def create_redaction(
    scope: AccessScope, request: v1.CreateRedactionRequest
) -> v1.RedactionResponse:
    recording = get_decoded_recording(scope, request.name)
    if recording.enrollment:
        raise FailedPreconditionError(
            f"Recording {recording.id} is an enrollment file, which no bundle contains."
        )
    start_seconds = request.turn.start_seconds
    end_seconds = min(request.turn.end_seconds, recording.duration)
    if not 0 <= start_seconds < end_seconds:
        raise InvalidArgumentError(
            f"The range from {start_seconds:g} s to {request.turn.end_seconds:g} s is empty or"
            f" outside recording {recording.id}, which lasts {recording.duration:.1f} s."
        )
    reason = validate_text(request.reason, "reason", _MAX_REASON_LENGTH)
    redaction = insert_redaction(
        scope.repository, recording.id, start_seconds, end_seconds, reason, scope.principal
    )
    return _record_change(scope, redaction, AddRedactionRecord)


@handlers.register("ListRedactions")
@with_read_scope
def list_redactions(
    scope: AccessScope, request: v1.ListRedactionsRequest
) -> v1.ListRedactionsResponse:
    statement = scope.select(redactions).where(~redactions.c.removed)
    if request.recording:
        recording = scope.get_row_by_name(recordings, request.recording)
        call_ids = scope.select(recordings.c.id).where(recordings.c.call_id == recording.call_id)
        statement = statement.where(redactions.c.recording_id.in_(call_ids))
    sort_keys = list(redactions.c["recording_id", "start_seconds", "id"])
    page = fetch_page(scope.connection, statement, RedactionRow, sort_keys, request)
    return v1.ListRedactionsResponse(
        redactions=[_build_redaction_message(scope, row) for row in page.rows],
        next_page_token=page.next_token,
    )


@handlers.register("DeleteRedaction")
@with_write_scope
def delete_redaction(
    scope: AccessScope, request: v1.DeleteRedactionRequest
) -> v1.RedactionResponse:
    recording_id, redaction_id = scope.resource_names.parse_ids(
        request.name, recordings.name, redactions.name
    )
    is_match = (redactions.c.recording_id == recording_id) & (redactions.c.id == redaction_id)
    redaction = scope.require_row(
        scope.find_row(redactions, is_match, ~redactions.c.removed), request.name
    )
    if redaction.author != scope.principal and not scope.is_supervisor:
        raise PermissionDeniedError(
            f"Only its author or a supervisor may remove redaction {redaction_id}.", "ROLE_MISSING"
        )
    set_redaction_removed(scope.repository, recording_id, redaction_id, True)
    return _record_change(scope, redaction, RemoveRedactionRecord)


def _record_change(
    scope: AccessScope,
    redaction: RedactionRow,
    record_type: type[AddRedactionRecord | RemoveRedactionRecord],
) -> v1.RedactionResponse:
    record = record_type(
        recording_id=redaction.recording_id,
        ranges=[(redaction.start_seconds, redaction.end_seconds)],
        redaction_id=redaction.id,
    )
    change = insert_change(scope.repository, record, scope.principal)
    return v1.RedactionResponse(
        redaction=_build_redaction_message(scope, redaction),
        change=build_change_message(scope, change),
    )


def _build_redaction_message(scope: AccessScope, row: RedactionRow) -> v1.Redaction:
    recording_name = scope.resource_names.format_name(recordings.name, row.recording_id)
    return v1.Redaction(
        name=f"{recording_name}/redactions/{row.id}",
        recording=recording_name,
        turn=v1.Turn(start_seconds=row.start_seconds, end_seconds=row.end_seconds),
        reason=row.reason,
        author=row.author,
        create_time=to_proto_timestamp(row.created_at),
    )
