"""Groups of similar voices. Labelled voices are grouped too, so enrollment changes no group.

A withheld recording's voices join groups, but have no part in their pooled voiceprints.
"""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from voxskim.catalog.db.blobs import (
    deserialize_voiceprint,
    deserialize_voiceprint_matrix,
    serialize_voiceprint,
)
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import changes, counters, groups, recordings, voiceprints, voices
from voxskim.catalog.labels.change_records import UnknownMergeRecord, UnknownSplitRecord
from voxskim.catalog.projection_cache import GroupProjectionCache
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.stages.link import link_recording
from voxskim.speech.voice import Voiceprint, pool_voiceprints

GROUP_VERSION_COUNTER = "group versions"

VOICEPRINT_JOIN_CONDITION = (voiceprints.c.recording_id == voices.c.recording_id) & (
    voiceprints.c.voice_id == voices.c.id
)


class _GroupRows:
    """The `GroupStore` of a case."""

    def __init__(self, repository: CaseRepository, is_read_only: bool) -> None:
        self._repository, self._is_read_only = repository, is_read_only
        self.changed_voiceprints: dict[int, Voiceprint] = {}  # by group id, for the caller to store

    def create_group(self) -> int:
        return create_voice_group(self._repository)

    def get_voiceprint(self, group_id: int) -> Voiceprint | None:
        if group_id in self.changed_voiceprints:
            return self.changed_voiceprints[group_id]
        [blob] = self._repository.list_values(groups.c.voiceprint, groups.c.id == group_id)
        return deserialize_voiceprint(blob) if blob else None

    def set_voiceprint(self, group_id: int, voiceprint: Voiceprint) -> None:
        if not self._is_read_only:
            self.changed_voiceprints[group_id] = voiceprint


def assign_voice_groups(
    repository: CaseRepository,
    new_voiceprints: Sequence[Voiceprint],
    existing_group_ids: Sequence[int | None],
    is_withheld: bool,
) -> list[int]:
    """Add one recording's voiceprints to groups, and return the group id of each.

    A voice keeps its entry in `existing_group_ids`, unless that is None. This must be the first
    change to groups in its transaction, or a rollback would leave the cache ahead of the database.
    """
    if not new_voiceprints:
        return []
    group_rows = _GroupRows(repository, is_read_only=is_withheld)
    group_ids = link_recording(
        new_voiceprints,
        _refresh_projection_cache(repository).index,
        group_rows,
        repository.engine.backend,
        existing_group_ids,
    )
    if group_rows.changed_voiceprints:
        _store_pooled_voiceprints(repository, group_rows.changed_voiceprints)
    return group_ids


def create_voice_group(repository: CaseRepository) -> int:
    return repository.insert_with_next_id(groups, version=0)


def list_edited_group_ids(repository: CaseRepository) -> set[int]:
    """Return the groups that an analyst has merged or split. Their voices are not linked again."""
    statement = repository.select(
        changes.c.record["source"].as_integer(), changes.c.record["target"].as_integer()
    ).where(
        changes.c.kind.in_([UnknownMergeRecord.kind, UnknownSplitRecord.kind]), ~changes.c.undone
    )
    return {group_id for row in repository.fetch_all(statement) for group_id in row}


def move_voices_to_group(
    repository: CaseRepository, voice_ids: Iterable[int], source_group_id: int, target_group_id: int
) -> set[int]:
    """Move voices between two groups, and return the ids of their recordings."""
    recording_ids: set[int] = set()
    for batch in batch_ids(voice_ids):
        recording_ids.update(repository.list_values(voices.c.recording_id, voices.c.id.in_(batch)))
        repository.update_rows(voices, voices.c.id.in_(batch), group_id=target_group_id)
    recompute_group_voiceprints(repository, [source_group_id, target_group_id])
    return recording_ids


def recompute_group_voiceprints(
    repository: CaseRepository, group_ids: Iterable[int | None]
) -> None:
    """Pool the voiceprint of each group again from its members that are not withheld."""
    statement = repository.select(voices.c.group_id, voiceprints.c.voiceprint).where(
        VOICEPRINT_JOIN_CONDITION,
        voices.c.recording_id.not_in(
            repository.select(recordings.c.id).where(recordings.c.withheld == sa.true())
        ),
    )
    for batch in batch_ids(filter(None, group_ids)):
        members: dict[int, list[Voiceprint]] = {group_id: [] for group_id in batch}
        for group_id, blob in repository.fetch_all(statement.where(voices.c.group_id.in_(batch))):
            members[group_id].append(deserialize_voiceprint(blob))
        _store_pooled_voiceprints(
            repository,
            {key: pool_voiceprints(values) if values else None for key, values in members.items()},
        )


def _store_pooled_voiceprints(
    repository: CaseRepository, voiceprints_by_group: Mapping[int, Voiceprint | None]
) -> None:
    version = repository.allocate_ids(GROUP_VERSION_COUNTER)
    values_by_group = {
        group_id: {
            "voiceprint": voiceprint and serialize_voiceprint(voiceprint),
            "version": version,
        }
        for group_id, voiceprint in voiceprints_by_group.items()
    }
    repository.update_rows_by_id(groups, values_by_group)


def _refresh_projection_cache(repository: CaseRepository) -> GroupProjectionCache:
    cache = repository.resources.get_projection_cache(repository.engine_ref.fitted_key)
    if cache.statistics_key != repository.statistics_key:
        cache.clear()
        cache.statistics_key = repository.statistics_key
    version = sum(
        repository.list_values(counters.c.value, counters.c.name == GROUP_VERSION_COUNTER)
    )
    statement = repository.select(groups.c.id, groups.c.voiceprint)
    changed_rows = repository.fetch_all(statement.where(groups.c.version > cache.version))
    # Reload all groups if the database was restored from a backup, or a group became empty.
    if version < cache.version or not all(blob for _, blob in changed_rows):
        cache.clear()
        changed_rows = repository.fetch_all(statement.where(groups.c.voiceprint.is_not(None)))
    if changed_rows:
        group_ids, blobs = zip(*sorted(map(tuple, changed_rows)), strict=True)
        cache.index.upsert_rows(
            group_ids,
            repository.engine.backend.project_arrays(deserialize_voiceprint_matrix(blobs)),
        )
    cache.version = version
    return cache
