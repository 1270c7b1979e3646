"""Updating what is derived from recordings that were withheld, held or released."""

from collections.abc import Iterable

from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import voices
from voxskim.catalog.labels import alerts, statistics
from voxskim.catalog.labels.groups import recompute_group_voiceprints
from voxskim.catalog.resources import CaseRepository


def apply_visibility_changes(repository: CaseRepository, recording_ids: Iterable[int]) -> None:
    """Call this with no `recording_ids` if only a speaker's privilege has changed."""
    recording_ids = set(recording_ids)
    group_ids: set[int | None] = set()
    for batch in batch_ids(recording_ids):
        group_ids.update(
            repository.list_values(voices.c.group_id, voices.c.recording_id.in_(batch))
        )
    recompute_group_voiceprints(repository, group_ids)
    if not recording_ids or statistics.uses_recordings(repository, recording_ids):
        statistics.refresh_case_statistics(repository)
    else:
        statistics.enqueue_statistics_refresh(repository)
    alerts.create_alerts(repository, recording_ids)
