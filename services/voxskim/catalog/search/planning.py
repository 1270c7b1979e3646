"""From a request's query to its `SearchPlan`, and to the recordings that an export covers."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clips import request_clip_decoding, request_clip_voices
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import recordings
from voxskim.catalog.errors import (
    ConcurrentModificationError,
    InvalidArgumentError,
    PermissionDeniedError,
)
from voxskim.catalog.search.query import SearchPlan, build_search_plan
from voxskim.formats.exports import generate_file_ids
from voxskim.speech.voice import Voiceprint


class AnalyzedClip(NamedTuple):
    voiceprints: list[Voiceprint]
    fitted_key: str


def analyze_query_clip(context: RpcContext, query: v1.Query) -> AnalyzedClip | None:
    if not query.HasField("clip"):
        return None
    with context.open_read_scope() as scope:
        engine_ref = scope.repository.engine_ref
    workers = context.resources.workers
    clip_voices = request_clip_voices(
        workers, engine_ref, request_clip_decoding(workers, query.clip)
    )
    if not clip_voices:
        raise InvalidArgumentError(
            "The clip has too little speech to search by.", "TOO_LITTLE_SPEECH"
        )
    return AnalyzedClip([voice.voiceprint for voice in clip_voices], engine_ref.fitted_key)


def plan_search(
    scope: AccessScope,
    query: v1.Query,
    order: int,
    clip: AnalyzedClip | None,
) -> SearchPlan:
    if clip and clip.fitted_key != scope.repository.engine_ref.fitted_key:
        raise ConcurrentModificationError(
            "The case was moved to another engine while the clip was analyzed. Search again."
        )
    return build_search_plan(scope, query, order, clip.voiceprints if clip else ())


def authorize_privileged_export(scope: AccessScope, include_privileged: bool) -> None:
    if include_privileged and not scope.is_supervisor:
        raise PermissionDeniedError(
            "Only a supervisor may export privileged recordings.", "ROLE_MISSING"
        )


def list_exported_files(
    scope: AccessScope, plan: SearchPlan, limit: int, *where: Condition
) -> dict[int, str]:
    """Return the file names of the first `limit` matches by id, in order. 0 is no limit."""
    if limit < 0:
        raise InvalidArgumentError(f"limit is {limit}, and cannot be negative.")
    ordering = [key.desc() if plan.descending else key for key in plan.sort_keys]
    statement = plan.statement.add_columns(recordings.c.file).where(*where).order_by(*ordering)
    return {row[0]: row[1] for row in scope.fetch_all(statement.limit(limit or None))}


def assign_file_ids(files_by_recording_id: Mapping[int, str]) -> dict[int, str]:
    """Return a distinct id for each file, which is its stem if no other file has that."""
    paths = [
        PurePosixPath(file or f"recording-{recording_id}")
        for recording_id, file in files_by_recording_id.items()
    ]
    return dict(zip(files_by_recording_id, generate_file_ids(paths), strict=True))
