"""The handlers of CaseService that export and import archives."""

from collections.abc import Iterable

from voxskim import v1
from voxskim.catalog.archive.erased_content import authorize_erased_content
from voxskim.catalog.archive.exporting import stream_case_archive
from voxskim.catalog.archive.importing import import_case_archive
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.cases.creation import replace_principal_roles, validate_new_case_name
from voxskim.catalog.cases.messages import build_case_message
from voxskim.catalog.streams import iter_chunk_messages, receive_upload

handlers = RpcHandlers()


@handlers.register("ExportCase")
def export_case(context: RpcContext, request: v1.ExportCaseRequest) -> Iterable[v1.Chunk]:
    # This scope only authorizes. The stream opens its own, after this RPC's audit entry is
    # committed, so the archive contains that entry.
    with context.open_read_scope():
        return iter_chunk_messages(stream_case_archive(context.open_read_scope()))


@handlers.register("ImportCase")
def import_case(context: RpcContext, request: v1.ImportCaseRequest) -> v1.Case:
    with context.resources.database.begin_read() as connection:
        validate_new_case_name(connection, request.case_id)
    with (
        receive_upload(context, request, enforce_size_limit=False) as upload,
        import_case_archive(context.resources, request.case_id, upload.file) as repository,
    ):
        authorize_erased_content(context, repository, request.erasure_override.strip())
        context.audit_detail["sha256"] = upload.sha256
        for grant in request.grants:
            replace_principal_roles(repository, grant)
        context.append_audit_entry(repository)
        return build_case_message(repository, context.get_roles(repository))
