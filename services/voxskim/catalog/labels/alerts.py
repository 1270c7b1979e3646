"""Alerts for the first appearance of an unknown, and for a watched speaker's new calls."""

from collections.abc import Iterable, Sequence

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import groups, recordings, speaker_alerts, speakers, voices
from voxskim.catalog.resources import CaseRepository

_ALERT_COUNTER = "alerts"


def create_alerts(repository: CaseRepository, recording_ids: Iterable[int]) -> None:
    """Create the alerts that the labels of `recording_ids` call for, unless they exist.

    A withheld recording creates none, so the alert appears when analysts can first play the voice.
    """
    for batch in batch_ids(recording_ids):
        _create_group_alerts(repository, batch)
        _create_speaker_alerts(repository, batch)


def _create_speaker_alerts(repository: CaseRepository, recording_ids: Sequence[int]) -> None:
    """A speaker gets one alert for each recording that was added since they are watched."""
    if not repository.has_rows(speakers, speakers.c.watched_since > 0):
        return
    existing_alerts = repository.select(speaker_alerts.c.sequence).where(
        speaker_alerts.c.recording_id == voices.c.recording_id,
        speaker_alerts.c.voice_id == voices.c.id,
        speaker_alerts.c.speaker_id == speakers.c.id,
    )
    statement = repository.select(
        recordings.c.id, speakers.c.id, voices.c.id, existing_alerts.exists()
    ).where(
        recordings.c.id.in_(recording_ids),
        ~recordings.c.withheld,
        voices.c.recording_id == recordings.c.id,
        voices.c.label == speakers.c.id,
        speakers.c.watched_since.between(1, recordings.c.created_at),
    )
    rows = repository.fetch_all(statement.order_by(voices.c.seconds))
    voice_ids = {(row[0], row[1]): row[2] for row in rows}  # the voice with the most speech
    new_pairs = sorted(voice_ids.keys() - {(row[0], row[1]) for row in rows if row[3]})
    if new_pairs:
        first_sequence = repository.allocate_ids(_ALERT_COUNTER, len(new_pairs))
        new_rows = [
            {
                "recording_id": recording_id,
                "speaker_id": speaker_id,
                "voice_id": voice_ids[recording_id, speaker_id],
                "sequence": sequence,
                "created_at": clock.get_current_time_us(),
            }
            for sequence, (recording_id, speaker_id) in enumerate(new_pairs, first_sequence)
        ]
        repository.insert_rows(speaker_alerts, new_rows)


def _create_group_alerts(repository: CaseRepository, recording_ids: Sequence[int]) -> None:
    statement = repository.select(
        groups.c.number, voices.c.group_id, groups.c.alert, recordings.c.withheld
    ).where(
        voices.c.recording_id.in_(recording_ids),
        voices.c.state == v1.Voice.STATE_UNKNOWN,
        recordings.c.id == voices.c.recording_id,
        groups.c.id == voices.c.group_id,
    )
    new_unknowns = sorted(
        {
            (number, group_id)
            for number, group_id, alert, is_withheld in repository.fetch_all(statement)
            if not (alert or is_withheld)
        }
    )
    if new_unknowns:
        first_sequence = repository.allocate_ids(_ALERT_COUNTER, len(new_unknowns))
        values_by_group = {
            group_id: {"alert": sequence, "alerted_at": clock.get_current_time_us()}
            for sequence, (_, group_id) in enumerate(new_unknowns, first_sequence)
        }
        repository.update_rows_by_id(groups, values_by_group)
