"""Redactions: time ranges that exports omit. Each applies to every recording of its call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from voxskim.catalog import clock
from voxskim.catalog.db.tables import RecordingRow, RedactionRow, recordings, redactions
from voxskim.catalog.errors import ConcurrentModificationError
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.retention.safeguards import RedactionBackup


def insert_redaction(
    repository: CaseRepository,
    recording_id: int,
    start_seconds: float,
    end_seconds: float,
    reason: str,
    author: str,
) -> RedactionRow:
    redaction = RedactionRow(
        case_id=repository.case.id,
        recording_id=recording_id,
        id=repository.allocate_ids(redactions.name),
        start_seconds=start_seconds,
        end_seconds=end_seconds,
        reason=reason,
        author=author,
        created_at=clock.get_current_time_us(),
        removed=False,
    )
    repository.insert_rows(redactions, [redaction._asdict()])
    repository.update_safeguards()
    return redaction


def set_redaction_removed(
    repository: CaseRepository, recording_id: int, redaction_id: int, removed: bool
) -> None:
    if not repository.update_rows(
        redactions,
        redactions.c.recording_id == recording_id,
        redactions.c.id == redaction_id,
        redactions.c.removed != removed,
        removed=removed,
    ):
        raise ConcurrentModificationError(
            f"Redaction {redaction_id} is already {'removed' if removed else 'in effect'}."
        )
    repository.update_safeguards()


def index_applicable_redactions(
    repository: CaseRepository, rows: Sequence[RecordingRow]
) -> dict[int, list[RedactionRow]]:
    """Return the redactions of each row's call by the row's id, in the time base of that row.

    `rows` must not be duplicates, which have no duration. The lists are sorted by start time.
    """
    if not repository.has_rows(redactions, ~redactions.c.removed):
        return {}
    is_same_call = recordings.c.call_id.in_({row.call_id for row in rows})
    is_related = is_same_call | recordings.c.id.in_([row.id for row in rows])
    related_ids = repository.select(recordings.c.id).where(is_related)
    marked = repository.list_rows(
        redactions, ~redactions.c.removed, redactions.c.recording_id.in_(related_ids)
    )
    sources = repository.index_rows_by_id(recordings, {row.recording_id for row in marked})
    redactions_by_call_id = defaultdict[int, list[RedactionRow]](list)
    for redaction in marked:
        redactions_by_call_id[_get_call_id(sources[redaction.recording_id])].append(redaction)
    return {
        row.id: sorted(
            (_map_to_recording(item, sources[item.recording_id], row) for item in call_redactions),
            key=lambda redaction: redaction.start_seconds,
        )
        for row in rows
        if (call_redactions := redactions_by_call_id.get(_get_call_id(row)))
    }


def _get_call_id(recording: RecordingRow) -> int:
    return recording.call_id or recording.id


def _map_to_recording(
    redaction: RedactionRow, source: RecordingRow, target: RecordingRow
) -> RedactionRow:
    """The offset between two recordings of a call is unknown, so widen the range by its bound."""
    margin_seconds = abs(source.duration - target.duration)
    if source.started_at and target.started_at:
        margin_seconds += abs(source.started_at - target.started_at) / clock.MICROSECONDS_PER_SECOND
    end_seconds = redaction.end_seconds + margin_seconds
    return redaction._replace(
        start_seconds=max(redaction.start_seconds - margin_seconds, 0),
        end_seconds=min(end_seconds, target.duration) if target.channels else end_seconds,
    )


def copy_redactions_to_linked_recordings(
    repository: CaseRepository, erased_rows: Sequence[RecordingRow]
) -> None:
    """Keep the redactions of `erased_rows` in effect for the other recordings of their calls."""
    erased_ids = {row.id for row in erased_rows}
    linked_rows = repository.list_rows(
        recordings,
        recordings.c.call_id.in_({row.call_id for row in erased_rows}),
        recordings.c.id.not_in(erased_ids),
        recordings.c.duplicate_of.is_(None),
        ~recordings.c.enrollment,
    )
    # One copy for each call is enough, because it applies to the call's other recordings.
    longest_rows = {row.call_id: row for row in sorted(linked_rows, key=lambda row: row.duration)}
    redactions_by_id = index_applicable_redactions(repository, list(longest_rows.values()))
    for recording_id, rows in redactions_by_id.items():
        for row in rows:
            if row.recording_id in erased_ids:
                insert_redaction(
                    repository,
                    recording_id,
                    row.start_seconds,
                    row.end_seconds,
                    row.reason,
                    row.author,
                )


def restore_redactions(repository: CaseRepository, backups: Iterable[RedactionBackup]) -> None:
    """Insert those of `backups` that a restored database lacks, if it has their recording."""
    for identity, start_seconds, end_seconds, reason, author in backups:
        recording = repository.find_row(recordings, recordings.c.identity == identity)
        if recording and not repository.has_rows(
            redactions,
            redactions.c.recording_id == recording.id,
            redactions.c.start_seconds == start_seconds,
            redactions.c.end_seconds == end_seconds,
            ~redactions.c.removed,
        ):
            insert_redaction(repository, recording.id, start_seconds, end_seconds, reason, author)
