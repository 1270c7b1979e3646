"""Scoring the voices of a search clip against the voiceprints of a case."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.blobs import deserialize_voiceprint_matrix
from voxskim.catalog.db.rows import ID_BATCH_SIZE, Select
from voxskim.catalog.db.tables import voiceprints
from voxskim.speech.voice import Voiceprint


class ClipMatch(NamedTuple):
    llr: float
    recording_id: int
    voice_id: int


def list_clip_matches(
    scope: AccessScope,
    clip_voiceprints: Sequence[Voiceprint],
    recording_ids: Select,
    min_llr: float,
) -> list[ClipMatch]:
    """Return the voices in `recording_ids` that reach `min_llr` for a clip voice, by LLR."""
    backend = scope.repository.engine.backend
    clip_projection = backend.project_voiceprints(clip_voiceprints)
    statement = (
        scope.select(voiceprints.c.recording_id, voiceprints.c.voice_id, voiceprints.c.voiceprint)
        .where(voiceprints.c.recording_id.in_(recording_ids))
        .execution_options(yield_per=ID_BATCH_SIZE)
    )
    matches = []
    for rows in scope.connection.execute(statement).partitions():
        matrix = deserialize_voiceprint_matrix([blob for _, _, blob in rows])
        llrs = backend.compute_llrs(backend.project_arrays(matrix), clip_projection).max(axis=1)
        for index in np.flatnonzero(llrs >= min_llr).tolist():
            recording_id, voice_id, _ = rows[index]
            matches.append(ClipMatch(float(llrs[index]), recording_id, voice_id))
    return sorted(matches)


def build_llr_subquery(scope: AccessScope, llrs_by_id: Mapping[int, float]) -> sa.Subquery:
    """Return the columns `id` and `llr`. They are one JSON parameter, to avoid parameter limits."""
    parameter = sa.literal(json.dumps(llrs_by_id))
    if scope.repository.resources.database.is_sqlite:
        pairs = sa.func.json_each(parameter)
    else:
        pairs = sa.func.json_each_text(sa.cast(parameter, sa.JSON))
    key, value = pairs.table_valued("key", "value").c
    return sa.select(
        sa.cast(key, sa.BigInteger).label("id"), sa.cast(value, sa.Double).label("llr")
    ).subquery()
