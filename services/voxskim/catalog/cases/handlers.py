"""The handlers of CaseService, except import and export in `archive.handlers`."""

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext, with_read_scope, with_write_scope
from voxskim.catalog.auth.policy import list_principals, require_open_case
from voxskim.catalog.auth.requests import extract_masked_updates
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.cases import creation, setups
from voxskim.catalog.cases.authority import deactivate_case, extend_authority, set_phone_region
from voxskim.catalog.cases.erasure import erase_case_data
from voxskim.catalog.cases.messages import build_case_message
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.rows import CaseReader
from voxskim.catalog.db.tables import CaseRow, cases, grants
from voxskim.catalog.errors import ConcurrentModificationError
from voxskim.catalog.retention.erasure import check_no_legal_hold
from voxskim.catalog.retention.purge import complete_erasure
from voxskim.catalog.transcripts.requests import apply_transcribe_setting
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.engines.registry import load_engine

handlers = RpcHandlers()


@handlers.register("GetCaller")
def get_caller(context: RpcContext, request: v1.GetCallerRequest) -> v1.Caller:
    return v1.Caller(principal=context.identity.subject, administrator=context.identity.is_admin)


@handlers.register("CreateCase")
def create_case(context: RpcContext, request: v1.CreateCaseRequest) -> v1.Case:
    columns, setup = creation.build_case_columns(request.case), request.case.setup
    engine = load_engine(setup.engine or DEFAULT_ENGINE, setup.method or None)
    with context.resources.database.begin_write() as connection:
        creation.validate_new_case_name(connection, request.case_id)
        repository = creation.insert_case(
            context.resources, connection, request.case_id, creation.generate_case_uid(), columns
        )
        for grant in request.grants:
            creation.replace_principal_roles(repository, grant)
        setups.install_engine_setup(repository, engine)
        if repository.case.transcribe:
            apply_transcribe_setting(repository)
        context.append_audit_entry(repository)
        return build_case_message(repository, context.get_roles(repository))


@handlers.register("GetCase")
@with_read_scope
def get_case(scope: AccessScope, request: v1.GetCaseRequest) -> v1.Case:
    return build_case_message(scope.repository, scope.roles)


@handlers.register("ListCases")
def list_cases(context: RpcContext, request: v1.ListCasesRequest) -> v1.ListCasesResponse:
    statement = sa.select(cases)
    if not request.show_erased:
        statement = statement.where(cases.c.state != v1.Case.STATE_ERASED)
    if not context.identity.is_admin:
        is_granted = grants.c.principal.in_(list_principals(context.identity))
        statement = statement.where(cases.c.id.in_(sa.select(grants.c.case_id).where(is_granted)))
    sort_keys = [cases.c.created_at, cases.c.uid]
    with context.resources.database.begin_read() as connection:
        page = fetch_page(connection, statement, CaseRow, sort_keys, request)
        readers = [CaseReader(connection, case) for case in page.rows]
        messages = [build_case_message(reader, context.get_roles(reader)) for reader in readers]
    return v1.ListCasesResponse(cases=messages, next_page_token=page.next_token)


@handlers.register("UpdateCase")
@with_write_scope
def update_case(scope: AccessScope, request: v1.UpdateCaseRequest) -> v1.Case:
    fields = extract_masked_updates(request, *creation.MUTABLE_CASE_FIELDS, "phone_region")
    scope.repository.update_safeguards(**creation.build_mutable_case_columns(request.case, fields))
    if "phone_region" in fields:
        set_phone_region(scope.repository, request.case.phone_region)
    if "transcribe" in fields:
        if request.case.transcribe:
            require_open_case(scope.case)
        apply_transcribe_setting(scope.repository)
    return build_case_message(scope.repository, scope.roles)


@handlers.register("ExtendCase")
@with_write_scope
def extend_case(scope: AccessScope, request: v1.ExtendCaseRequest) -> v1.Case:
    extend_authority(scope.repository, request.authority)
    return build_case_message(scope.repository, scope.roles)


@handlers.register("CloseCase")
@with_write_scope
def close_case(scope: AccessScope, request: v1.CloseCaseRequest) -> v1.Case:
    deactivate_case(scope.repository, v1.Case.STATE_CLOSED)
    return build_case_message(scope.repository, scope.roles)


@handlers.register("EraseCase")
def erase_case(context: RpcContext, request: v1.EraseCaseRequest) -> v1.Case:
    with context.open_write_scope() as scope:
        check_no_legal_hold(scope.case)
        erase_case_data(scope.repository)
        message = build_case_message(scope.repository, scope.roles)
    complete_erasure(context.resources, scope.case)
    return message


@handlers.register("RetrainCase")
@with_write_scope
def retrain_case(scope: AccessScope, request: v1.RetrainCaseRequest) -> v1.Case:
    setups.retrain_all_speakers(scope.repository)
    return build_case_message(scope.repository, scope.roles)


@handlers.register("MoveCase")
def move_case(context: RpcContext, request: v1.MoveCaseRequest) -> v1.Case:
    with context.open_read_scope() as scope:  # without the lock: loading can take seconds
        engine = setups.load_target_engine(scope.repository, request)
        initial_setup_id = scope.case.setup
    with context.open_write_scope() as scope:
        require_open_case(scope.case)
        if scope.case.setup != initial_setup_id:
            raise ConcurrentModificationError(
                f"Another request has just moved the case, to setup {scope.case.setup}."
            )
        setups.switch_case_engine(scope.repository, engine)
        return build_case_message(scope.repository, scope.roles)


@handlers.register("ListGrants")
@with_read_scope
def list_grants(scope: AccessScope, request: v1.ListGrantsRequest) -> v1.ListGrantsResponse:
    statement = scope.select(grants.c.principal).distinct()
    page = fetch_page(scope.connection, statement, str, [grants.c.principal], request)
    grants_by_principal = {principal: v1.Grant(principal=principal) for principal in page.rows}
    for row in scope.list_rows(grants, grants.c.principal.in_(page.rows)):
        grants_by_principal[row.principal].roles.append(row.role)
    return v1.ListGrantsResponse(
        grants=grants_by_principal.values(), next_page_token=page.next_token
    )


@handlers.register("SetGrant")
@with_write_scope
def set_grant(scope: AccessScope, request: v1.SetGrantRequest) -> v1.Grant:
    return creation.replace_principal_roles(scope.repository, request.grant)
