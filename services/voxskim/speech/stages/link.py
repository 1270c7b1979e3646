"""The `link` stage: assign each voice to a group of similar voices from earlier recordings."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from voxskim.speech.arrays import Floats
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.voice import Voiceprint, pool_voiceprints

_PRIOR_UNSEEN_GROUP_COUNT = 10  # keeps the threshold high while there are few groups


class GroupStore(Protocol):
    """Holds each group's pooled voiceprint: in memory for the file tools, in rows for a case."""

    def create_group(self) -> int: ...

    def get_voiceprint(self, group_id: int) -> Voiceprint | None: ...

    def set_voiceprint(self, group_id: int, voiceprint: Voiceprint) -> None: ...


class GroupIndex:
    """The projected voiceprints of all groups as one matrix that grows in place."""

    def __init__(self) -> None:
        self.group_ids: list[int] = []
        self._row_by_group_id: dict[int, int] = {}
        self._buffer: Floats = np.empty((0, 0), np.float32)

    @property
    def matrix(self) -> Floats:
        """Row i belongs to `group_ids[i]`."""
        return self._buffer[: len(self.group_ids)]

    def upsert_rows(self, group_ids: Sequence[int], rows: Floats) -> None:
        for group_id in group_ids:
            if group_id not in self._row_by_group_id:
                self._row_by_group_id[group_id] = len(self.group_ids)
                self.group_ids.append(group_id)
        if len(self.group_ids) > len(self._buffer):
            self._buffer = np.resize(self._buffer, (2 * len(self.group_ids), rows.shape[1]))
        self._buffer[[self._row_by_group_id[group_id] for group_id in group_ids]] = rows


def link_voices(voices: Floats, groups: Floats, backend: Backend) -> list[int | None]:
    """Return the row of `groups` that each row of `voices` joins, or None to start a new group.

    Both matrices come from `Backend.project_voiceprints`. `voices` are those of one recording.
    """
    if not len(groups) or not len(voices):
        return [None] * len(voices)
    llrs = backend.compute_llrs(voices, groups)
    min_llr = math.log(len(groups) + _PRIOR_UNSEEN_GROUP_COUNT)
    return [int(np.argmax(row)) if row.max() >= min_llr else None for row in llrs]


def link_recording(
    voiceprints: Sequence[Voiceprint],
    index: GroupIndex,
    store: GroupStore,
    backend: Backend,
    fixed_group_ids: Sequence[int | None] | None = None,
) -> list[int]:
    """Pool one recording's `voiceprints` into groups in `store`, and return their group ids.

    A voice with an entry in `fixed_group_ids` stays in that group. The caller updates `index`.
    """
    if not voiceprints:
        return []
    rows = link_voices(backend.project_voiceprints(voiceprints), index.matrix, backend)
    group_ids = []
    for voiceprint, row, group_id in zip(
        voiceprints, rows, fixed_group_ids or [None] * len(rows), strict=True
    ):
        if group_id is None:
            group_id = store.create_group() if row is None else index.group_ids[row]
        pooled = store.get_voiceprint(group_id)
        store.set_voiceprint(
            group_id, pool_voiceprints([pooled, voiceprint] if pooled else [voiceprint])
        )
        group_ids.append(group_id)
    return group_ids
