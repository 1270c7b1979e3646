"""API messages for alerts, filtered by the caller's scope."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.rows import Select
from voxskim.catalog.db.tables import groups, recordings, speaker_alerts, voices
from voxskim.catalog.labels.parties import (
    VOICE_HAS_GROUP_LABEL,
    build_excerpt_message,
    get_parties_by_label,
)


class AlertRow(NamedTuple):
    sequence: int
    created_at: clock.EpochMicroseconds
    voice_id: int  # the speaker's voice, or the unknown's first visible one


def build_alerts_query(
    scope: AccessScope, after_sequence: int, speakers_only: bool = False
) -> Select:
    """Select an `AlertRow` for each alert whose label is still on a visible voice."""
    voice_ids = scope.select(voices.c.id).where(VOICE_HAS_GROUP_LABEL)
    first_voice_id = voice_ids.order_by(voices.c.recording_id).limit(1).scalar_subquery()
    unknown_alerts = scope.select(
        groups.c.alert.label("sequence"), groups.c.alerted_at, first_voice_id.label("voice_id")
    ).where(groups.c.alert > after_sequence, ~groups.c.ignored, first_voice_id.is_not(None))
    labelled_voices = scope.select(voices.c.id).where(
        voices.c.id == speaker_alerts.c.voice_id, voices.c.label == speaker_alerts.c.speaker_id
    )
    watched_alerts = scope.select(*speaker_alerts.c["sequence", "created_at", "voice_id"]).where(
        speaker_alerts.c.sequence > after_sequence, labelled_voices.exists()
    )
    if speakers_only:
        return watched_alerts
    return sa.select(sa.union_all(unknown_alerts, watched_alerts).subquery())


def build_alert_messages(scope: AccessScope, rows: Sequence[AlertRow]) -> list[v1.Alert]:
    voices_by_id = scope.index_rows_by_id(voices, [row.voice_id for row in rows])
    recording_ids = {voice.recording_id for voice in voices_by_id.values()}
    statement = scope.select(recordings.c.id, recordings.c.file)
    files = dict(scope.fetch_all(statement.where(recordings.c.id.in_(recording_ids))))
    parties = get_parties_by_label(scope, (voice.label for voice in voices_by_id.values()))
    messages = []
    for row in rows:
        voice = voices_by_id[row.voice_id]
        message = v1.Alert(
            sequence=row.sequence,
            excerpt=build_excerpt_message(scope, voice),
            file=files[voice.recording_id],
            create_time=clock.to_proto_timestamp(row.created_at),
        )
        party = message.speaker if isinstance(voice.label, SpeakerLabel) else message.unknown
        party.CopyFrom(parties[voice.label])
        messages.append(message)
    return messages
