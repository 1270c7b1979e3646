"""Privilege that a database restore would lose, because the backup lacks its subject."""

from collections.abc import Iterable

from voxskim.catalog.db.tables import RecordingRow, recordings, restored_marks
from voxskim.catalog.labels.privilege import add_privilege_mark
from voxskim.catalog.resources import CaseRepository


def restore_withheld_recordings(
    repository: CaseRepository, withheld_digests: Iterable[tuple[str, str]]
) -> None:
    """Withhold the recordings with these (identity, sha256), now or when they are added again."""
    known_identities = set(repository.list_values(restored_marks.c.identity))
    for identity, sha256 in withheld_digests:
        if recording := repository.find_row(recordings, recordings.c.identity == identity):
            if not recording.withheld:
                add_privilege_mark(repository, "recording_id", recording.id)
        elif identity not in known_identities:
            known_identities.add(identity)
            repository.insert_rows(restored_marks, [{"identity": identity, "sha256": sha256}])


def claim_restored_mark(repository: CaseRepository, recording: RecordingRow) -> None:
    """Mark the new `recording` if it was withheld before a restore."""
    digests = [recording.sha256, recording.second_sha256]
    is_match = restored_marks.c.identity == recording.identity
    if repository.delete_rows(restored_marks, is_match | restored_marks.c.sha256.in_(digests)):
        add_privilege_mark(repository, "recording_id", recording.id)
