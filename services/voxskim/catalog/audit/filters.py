"""The conditions of `ListAuditEntries`."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath

import sqlalchemy as sa
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions

from voxskim import v1
from voxskim.audio.discovery import fold_name
from voxskim.catalog.audit.mentions import list_speaker_names
from voxskim.catalog.auth.requests import parse_period_bounds
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.auth.touched_resources import parse_resource_ids
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import audit_entries, recordings, speakers, voices
from voxskim.catalog.errors import InvalidArgumentError, NotFoundError

_RESOURCE_PATTERN = re.compile(
    r"(?:cases/[^/]+/)?(recording|speaker|unknown|voice|change|call)(?:s/|-)([0-9]{1,18})",
    re.IGNORECASE,
)
_MAX_NAMESAKES = 50


def build_entry_filters(
    scope: AccessScope | None, request: v1.ListAuditEntriesRequest
) -> Iterator[Condition]:
    """`scope` is None for the global trail."""
    column, (start, end) = audit_entries.c, parse_period_bounds(request.period)
    if request.principal:
        yield column.principal == request.principal
    if start:
        yield column.time >= start
    if end:
        yield column.time < end
    if request.refused:
        yield column.status != "OK"
    if request.actions:
        yield sa.func.lower(column.action).in_(action.strip().lower() for action in request.actions)
    if request.changes_only:
        yield (column.status == "OK") & column.action.not_in(_list_read_actions())
    if text := request.resource.strip():
        yield sa.or_(*_iter_resource_filters(scope, _resolve_resources(scope, text)))


def _iter_resource_filters(scope: AccessScope | None, resources: set[str]) -> Iterator[Condition]:
    column = audit_entries.c
    yield column.resource.in_(resources)
    yield from ((" " + column.related + " ").contains(f" {name} ") for name in resources)
    # The entries that 0.1.0 wrote name their other resources only in the request.
    recording_ids = parse_resource_ids(resources, recordings.name)
    in_recordings = voices.c.recording_id.in_(recording_ids)
    voice_ids = scope.list_values(voices.c.id, in_recordings) if scope else []
    for name in resources.union(f"voices/{voice_id}" for voice_id in voice_ids):
        yield (column.related == "") & column.detail.contains(f'{name}"')


def _resolve_resources(scope: AccessScope | None, text: str) -> set[str]:
    """A withheld name resolves to nothing, exactly like one that does not exist."""
    resources = set(_iter_named_resources(scope, text)) if scope else set()
    if re.fullmatch("[0-9]{1,18}", text):
        resources.add(f"recordings/{int(text)}")
    elif not resources and (match := _RESOURCE_PATTERN.fullmatch(text)):
        resources.add(f"{match[1].lower()}s/{int(match[2])}")
    if not resources:
        raise NotFoundError(
            f"No speaker or recording is named {text[:100]!r}. Give a speaker's name, a file name,"
            " or a resource such as recordings/7 or unknown-3."
        )
    if len(resources) > _MAX_NAMESAKES:
        raise InvalidArgumentError(
            f"{len(resources):,} recordings are named {text[:100]!r}. Give a recording's number."
        )
    return resources


def _iter_named_resources(scope: AccessScope, text: str) -> Iterator[str]:
    folded_text = fold_name(text)
    for speaker_id, names in list_speaker_names(
        scope.repository, scope.list_rows(speakers)
    ).items():
        if folded_text in map(fold_name, names):
            yield f"speakers/{speaker_id}"
    is_candidate = recordings.c.folded_file.contains(folded_text, autoescape=True)
    statement = scope.select(recordings.c.id, recordings.c.folded_file, recordings.c.external_id)
    statement = statement.where(
        ~recordings.c.enrollment, is_candidate | (recordings.c.external_id == text)
    )
    for recording_id, file, external_id in scope.fetch_all(statement):
        if text == external_id or folded_text in (file, PurePath(file).name, PurePath(file).stem):
            yield f"recordings/{recording_id}"


@cache
def _list_read_actions() -> list[str]:
    return [
        method.name
        for method in _iter_rpc_methods()
        if method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS
    ]


def _iter_rpc_methods() -> Iterator[MethodDescriptor]:
    pool = v1.AuditEntry.DESCRIPTOR.file.pool
    for name in dir(v1):
        if name.endswith("ServiceStub"):
            service: ServiceDescriptor = pool.FindServiceByName(
                f"voxskim.v1.{name.removesuffix('Stub')}"
            )
            yield from service.methods
