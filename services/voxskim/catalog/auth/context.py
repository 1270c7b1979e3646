"""The context of one RPC, which is a handler's only access to a case."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from functools import wraps
from typing import Any

import grpc
import sqlalchemy as sa
from google.protobuf.message import Message

from voxskim import v1
from voxskim.catalog import names
from voxskim.catalog.auth import policy, requests, touched_resources
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import CaseReader
from voxskim.catalog.db.tables import CaseRow, cases, grants
from voxskim.catalog.errors import CatalogError
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.infra.rpc.identity import Identity

type AuditWriter = Callable[[sa.Connection, RpcContext, CaseRow | None, str, str], None]
"""Appends a call's entry, given its status and related resources, to a case's or global trail."""


class RpcContext:
    def __init__(
        self,
        resources: CatalogResources,
        write_audit_entry: AuditWriter,
        action: str,
        access: v1.Access.ValueType,
        authenticate: Callable[[], Identity],
        context: grpc.ServicerContext,
    ) -> None:
        self.resources = resources
        self._write_audit_entry = write_audit_entry
        self.action = action
        self.access = access
        self.authenticate = authenticate
        self.identity = authenticate()
        self.grpc_context = context
        self.remaining_requests: Iterator[Any] = iter(())  # a stream's messages after the first
        self.case_name = ""
        self.case: CaseRow | None = None  # as of the latest read scope
        self.resource = ""
        self.touched_resources: set[str] = set()  # shared with every scope
        self.purpose = ""
        self.omit_privileged = False  # even for a supervisor, as in an export
        self.audit_detail: dict[str, Any] = {}
        self.is_audited = False

    def bind_request(self, request: Message) -> None:
        if (name := requests.get_request_target(request)) is not None:
            self.case_name, self.resource = names.split_resource_name(name.replace("\0", " "))
        self.touched_resources |= touched_resources.find_request_resources(request, self.case_name)
        self.audit_detail = requests.validate_and_summarize_request(request)

    def impersonate_sender(self, sender: str) -> None:
        """Continue with the permissions of the upstream `sender` on whose behalf ingest calls."""
        self.identity, self.access = Identity(sender), v1.ACCESS_ADD

    @contextmanager
    def open_read_scope(self) -> Iterator[AccessScope]:
        """Open a snapshot of the case, if the caller is authorized for this RPC."""
        with self.resources.database.begin_read() as connection:
            yield self._authorize(
                CaseRepository(self.resources, connection, self._load_case(connection))
            )

    @contextmanager
    def open_write_scope(self, record_audit: bool = True) -> Iterator[AccessScope]:
        """Lock the case. With `record_audit`, the audit entry commits with this transaction."""
        if (case := self.case) is None:
            with self.open_read_scope() as scope:  # an unauthorized caller must never take the lock
                case = scope.case
        with self.resources.lock_case(cases.c.id == case.id) as repository:
            scope = self._authorize(repository)
            if record_audit:
                with touched_resources.track_write(repository, self.touched_resources):
                    yield scope
                self.append_audit_entry(repository, scope.created_resource, self.touched_resources)
            else:
                yield scope

    def add_response_resources(self, response: object) -> None:
        if isinstance(response, Message):
            self.touched_resources |= touched_resources.find_response_resources(
                response, self.case_name
            )

    def append_audit_entry(
        self, repository: CaseRepository, resource: str = "", related: Set[str] = frozenset()
    ) -> None:
        """Add the call's audit entry to a transaction."""
        self.resource, self.is_audited = resource or self.resource, True
        self._write_entry(repository.connection, repository.case, "OK", related)

    def get_roles(self, reader: CaseReader) -> frozenset[int]:
        is_granted = grants.c.principal.in_(policy.list_principals(self.identity))
        return frozenset(reader.list_values(grants.c.role, is_granted))

    def commit_audit_entry(self, status: str = "OK", response: object = None) -> None:
        """Commit the entry in its own transaction: for an error, or before a read's response."""
        if isinstance(response, Message) and (
            returned_resources := requests.list_returned_resources(response)
        ):
            self.audit_detail["returned"] = returned_resources
        self.add_response_resources(response)
        with self.resources.database.begin_write() as connection:
            if self.case_name and not self.case:
                self.case = _find_case(connection, self.case_name)
            related: set[str] = set()
            if self.case:
                reader = CaseReader(connection, self.case)
                related = touched_resources.expand_voices(reader, self.touched_resources)
            self._write_entry(connection, self.case, status, related)

    def audit_error(self, error: CatalogError) -> None:
        # A rejected recording has no row with which its metadata could be withheld or erased.
        is_admission = self.access in (v1.ACCESS_ADD, v1.ACCESS_SERVICE)
        self.audit_detail = {"reason": error.reason} | ({} if is_admission else self.audit_detail)
        self.commit_audit_entry(error.code.name)

    def _write_entry(
        self, connection: sa.Connection, case: CaseRow | None, status: str, related: Set[str]
    ) -> None:
        related_text = touched_resources.format_resources(related - {self.resource})
        self._write_audit_entry(connection, self, case, status, related_text)

    def _load_case(self, connection: sa.Connection) -> CaseRow:
        case = _find_case(connection, self.case_name)
        # A long call must not switch to a new case that reuses an erased case's name.
        if case is None or (self.case or case).id != case.id:
            raise policy.build_case_not_found_error(self.case_name)
        self.case = case
        return case

    def _authorize(self, repository: CaseRepository) -> AccessScope:
        roles = self.get_roles(repository)
        policy.authorize_case_access(
            self.access, self.identity, roles, repository.case, self.case_name
        )
        scope = AccessScope(repository, self.identity.subject, roles, self.omit_privileged)
        scope.touched_resources = self.touched_resources
        return scope


def _find_case(connection: sa.Connection, name: str) -> CaseRow | None:
    """Return the case `name`, or else the latest erased case with that name or uid."""
    row = connection.execute(sa.select(cases).where(cases.c.name == name)).first()
    if row is None:
        is_match = (cases.c.uid == name) | (cases.c.name_digest == names.hash_case_name(name))
        statement = sa.select(cases).where(cases.c.name.is_(None), is_match)
        row = connection.execute(statement.order_by(cases.c.id.desc()).limit(1)).first()
    return None if row is None else CaseRow(*row)


def with_read_scope[Request, Response](
    handler: Callable[[AccessScope, Request], Response],
) -> Callable[[RpcContext, Request], Response]:
    """Run a handler on one snapshot."""

    @wraps(handler)
    def run_in_scope(call: RpcContext, request: Request) -> Response:
        with call.open_read_scope() as scope:
            return handler(scope, request)

    return run_in_scope


def with_write_scope[Request, Response](
    handler: Callable[[AccessScope, Request], Response],
) -> Callable[[RpcContext, Request], Response]:
    """Run a handler in one transaction, under the case's lock."""

    @wraps(handler)
    def run_in_scope(call: RpcContext, request: Request) -> Response:
        with call.open_write_scope() as scope:
            response = handler(scope, request)
            call.add_response_resources(response)
        return response

    return run_in_scope
