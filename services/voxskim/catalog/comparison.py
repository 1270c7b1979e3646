"""The handler of ComparisonService. It reads the caller's grants, and nothing else of any case."""

import hashlib
from typing import TYPE_CHECKING

import sqlalchemy as sa

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.policy import list_principals
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.clips import request_all_clip_voices
from voxskim.catalog.db.tables import CaseRow, cases, grants
from voxskim.catalog.errors import InvalidArgumentError, PermissionDeniedError
from voxskim.catalog.names import split_resource_name
from voxskim.catalog.resources import get_effective_case_state
from voxskim.catalog.worker_client import WorkerClient
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.engines.registry import load_engine
from voxskim.errors import VoxskimError
from voxskim.methods.registry import EMBEDDING_METHOD

if TYPE_CHECKING:
    from voxskim.comparison.sides import AnalyzedFile

MAX_CLIPS_PER_SIDE = 20

handlers = RpcHandlers()


@handlers.register("CompareVoices")
def compare_voices(call: RpcContext, request: v1.CompareVoicesRequest) -> v1.CompareVoicesResponse:
    # Imported on use: they load FFmpeg, and every embedded command imports this module.
    from voxskim.comparison.messages import build_comparison_message
    from voxskim.comparison.scoring import compare_analyzed_files

    _authorize_comparison(call, request.audit_case)
    sides = {"known": request.known, "questioned": request.questioned}
    for name, clips in sides.items():
        if not 0 < len(clips) <= MAX_CLIPS_PER_SIDE:
            raise InvalidArgumentError(
                f"{name} has {len(clips)} clips. It needs from 1 to {MAX_CLIPS_PER_SIDE}."
            )
    call.audit_detail |= {name: list(map(_compute_sha256, clips)) for name, clips in sides.items()}
    engine = load_engine(request.engine or DEFAULT_ENGINE, EMBEDDING_METHOD)
    engine_ref = v1.EngineRef(name=engine.name, method=engine.method_name, digest=engine.digest)
    known_files, questioned_files = (
        [_analyze_clip(call.resources.workers, engine_ref, clip) for clip in clips]
        for clips in sides.values()
    )
    result = compare_analyzed_files(
        known_files, questioned_files, engine, request.known_voice or None
    )
    call.audit_detail = {"outcome": result.outcome, "llr": result.llr} | call.audit_detail
    return v1.CompareVoicesResponse(
        comparison=build_comparison_message(result),
        report_html=result.to_html() if request.include_report else "",
    )


def _authorize_comparison(call: RpcContext, audit_case: str) -> None:
    """Apply ACCESS_COMPARE. With `audit_case`, that case must grant it, and gets the entry."""
    if audit_case:
        call.case_name, call.access = split_resource_name(audit_case)[0], v1.ACCESS_WORK
        with call.open_read_scope():
            return
    if call.identity.is_admin:
        return
    case_ids = sa.select(grants.c.case_id).where(
        grants.c.principal.in_(list_principals(call.identity)),
        grants.c.role.in_([v1.ROLE_ANALYST, v1.ROLE_SUPERVISOR]),
    )
    with call.resources.database.begin_read() as connection:
        rows = connection.execute(sa.select(cases).where(cases.c.id.in_(case_ids))).all()
    if all(get_effective_case_state(CaseRow(*row)) != v1.Case.STATE_OPEN for row in rows):
        raise PermissionDeniedError(
            "This takes the role of analyst or supervisor in an open case.", "ROLE_MISSING"
        )


def _compute_sha256(clip: v1.Clip) -> str:
    return hashlib.sha256(clip.content).hexdigest()


def _analyze_clip(workers: WorkerClient, engine_ref: v1.EngineRef, clip: v1.Clip) -> AnalyzedFile:
    from voxskim.audio.decode import AudioQuality, DecodedAudio
    from voxskim.comparison.sides import AnalyzedFile

    try:
        decoded = workers.decode_clip(v1.DecodeClipRequest(clip=clip))
    except VoxskimError as error:
        return AnalyzedFile.from_error(str(error))
    quality = decoded.quality
    audio = DecodedAudio(
        deserialize_audio(decoded.audio),
        AudioQuality(quality.damage, quality.clipped_fraction, quality.snr_db),
    )
    voices = request_all_clip_voices(workers, engine_ref, decoded.audio)
    return AnalyzedFile.from_analysis(_compute_sha256(clip), audio, voices)
