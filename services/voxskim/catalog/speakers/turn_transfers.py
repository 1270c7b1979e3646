"""Following erased speech through corrections of turns, so that a restore cannot bring it back."""

from collections.abc import Iterable, Set

from voxskim.catalog.db.tables import TurnTransfer, changes, turn_corrections
from voxskim.catalog.labels import change_records
from voxskim.catalog.resources import CaseRepository

_TRANSFER_KINDS = [
    change_records.TurnAssignmentRecord.kind,
    change_records.VoiceMergeRecord.kind,
    change_records.VoiceSplitRecord.kind,
    change_records.ReanalysisRecord.kind,
]


def trace_corrections(
    repository: CaseRepository, voice_ids: Set[int]
) -> tuple[set[int], list[TurnTransfer]]:
    """Follow the speech of `voice_ids` back through the corrections, as a backup may predate them.

    Return `voice_ids` with the voices that were merged into them, and the corrections before or
    after which other voices had that speech.
    """
    merged_ids, related_ids = set(voice_ids), set(voice_ids)
    applied_ids, transfers = _list_applied_change_ids(repository), []
    for change in reversed(repository.list_rows(changes, changes.c.kind.in_(_TRANSFER_KINDS))):
        changed_ids = change_records.TurnRecord.from_json(change.record).voice_ids
        if related_ids.isdisjoint(changed_ids):
            continue
        related_ids.update(changed_ids)
        transfers.append((change.id, change.id in applied_ids, changed_ids))
        is_merge = change.kind == change_records.VoiceMergeRecord.kind and not change.undone
        if is_merge and changed_ids[0] in merged_ids:  # the first voice is the merge's target
            merged_ids.update(changed_ids)
    return merged_ids, transfers


def find_blended_voice_ids(
    repository: CaseRepository, transfers: Iterable[TurnTransfer]
) -> set[int]:
    """Return the voices of the `transfers` whose state differs in a restored database."""
    applied_ids = _list_applied_change_ids(repository)
    return {
        voice_id
        for change_id, was_applied, voice_ids in transfers
        if was_applied != (change_id in applied_ids)
        for voice_id in voice_ids
    }


def _list_applied_change_ids(repository: CaseRepository) -> set[int]:
    return set(repository.list_values(turn_corrections.c.change_id, ~turn_corrections.c.pending))
