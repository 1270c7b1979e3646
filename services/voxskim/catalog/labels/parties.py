"""API messages for speakers and unknowns, filtered by the caller's scope."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.blobs import deserialize_turns
from voxskim.catalog.db.label_encoding import (
    Label,
    SpeakerLabel,
    UnknownLabel,
    build_label_filter,
    build_unknown_filter,
    build_unknown_label,
    build_unknown_number,
    decode_label,
)
from voxskim.catalog.db.rows import Condition, Select
from voxskim.catalog.db.tables import (
    SpeakerRow,
    VoiceRow,
    groups,
    possible_matches,
    recordings,
    speakers,
    voices,
)
from voxskim.formats.speaker_names import format_unknown_label

_EXCERPTS_PER_LABEL = 3
_RECORDING_COUNT = sa.func.count(voices.c.recording_id.distinct())
VOICE_HAS_GROUP_LABEL = voices.c.label == build_unknown_label(groups.c.number)


class UnknownTotals(NamedTuple):
    number: int
    recording_count: int
    speech_seconds: float


def get_parties_by_label(
    scope: AccessScope, labels: Iterable[Label | None]
) -> dict[Label | None, v1.Party]:
    """Return the party of each label, omitting None and speakers whom the caller may not see."""
    display_names: dict[Label, str] = {}
    speaker_ids = []
    for label in set(labels):
        match label:
            case SpeakerLabel(speaker_id):
                speaker_ids.append(speaker_id)
            case UnknownLabel(number):
                display_names[label] = format_unknown_label(number)
    if speaker_ids:
        statement = scope.select(speakers.c.id, speakers.c.display_name)
        for speaker_id, name in scope.fetch_all(statement.where(speakers.c.id.in_(speaker_ids))):
            display_names[SpeakerLabel(speaker_id)] = name
    return {
        label: v1.Party(name=scope.resource_names.format_label_name(label), display_name=name)
        for label, name in display_names.items()
    }


def build_speaker_messages(scope: AccessScope, rows: Sequence[SpeakerRow]) -> list[v1.Speaker]:
    labels = [SpeakerLabel(row.id) for row in rows]
    proposed_count = sa.func.count().filter(voices.c.state == v1.Voice.STATE_PROPOSED)
    statement = scope.select(voices.c.label, _RECORDING_COUNT, proposed_count)
    statement = statement.where(build_label_filter(voices.c.label, *labels))
    counts_by_label = {
        decode_label(encoded_label): counts
        for encoded_label, *counts in scope.fetch_all(statement.group_by(voices.c.label))
    }
    statement = scope.select(possible_matches.c.speaker_id, sa.func.count())
    statement = statement.where(possible_matches.c.speaker_id.in_([row.id for row in rows]))
    possible_counts = dict(scope.fetch_all(statement.group_by(possible_matches.c.speaker_id)))
    similar_parties = get_parties_by_label(
        scope, (SpeakerLabel(speaker_id) for row in rows for speaker_id, _ in row.similar)
    )
    privileged_ids = set(scope.connection.scalars(scope.repository.privileged_speaker_ids_query))
    messages = []
    for row, label in zip(rows, labels, strict=True):
        message = v1.Speaker(
            name=scope.resource_names.format_label_name(label),
            display_name=row.display_name,
            role=row.role,
            state=row.state,
            reason=row.reason,
            speech_seconds=row.seconds,
            privileged=row.id in privileged_ids,
            create_time=clock.to_proto_timestamp(row.created_at),
            etag=str(row.revision),
            watched=row.watched_since > 0,
            possible_count=possible_counts.get(row.id, 0),
        )
        message.recording_count, message.proposed_count = counts_by_label.get(label, (0, 0))
        for speaker_id, llr in row.similar:
            if party := similar_parties.get(SpeakerLabel(speaker_id)):
                message.similar_speakers.add(party=party, llr=llr)
        messages.append(message)
    return messages


def get_speaker_message(scope: AccessScope, speaker_id: int) -> v1.Speaker:
    return build_speaker_messages(scope, [scope.get_row(speakers, speaker_id)])[0]


def build_ignored_unknown_condition(
    scope: AccessScope, label_column: sa.ColumnElement[int]
) -> Condition:
    ignored_numbers = scope.select(groups.c.number).where(
        groups.c.ignored == sa.true(), groups.c.number.is_not(None)
    )
    return build_unknown_number(label_column).in_(ignored_numbers)


def build_unknown_totals_query(scope: AccessScope, ignored: bool | None = False) -> Select:
    """Select the `UnknownTotals` of the ignored unknowns or of the others. None selects both."""
    statement = scope.select(
        build_unknown_number(voices.c.label).label("number"),
        _RECORDING_COUNT.label("recording_count"),
        sa.func.sum(voices.c.seconds).label("speech_seconds"),
    )
    statement = statement.where(build_unknown_filter(voices.c.label)).group_by(voices.c.label)
    if ignored is None:
        return statement
    is_ignored = build_ignored_unknown_condition(scope, voices.c.label)
    return statement.having(is_ignored if ignored else ~is_ignored)


def count_unknowns(scope: AccessScope) -> int:
    has_visible_voice = scope.select(voices.c.id).where(VOICE_HAS_GROUP_LABEL).exists()
    return scope.count_rows(groups, ~groups.c.ignored, has_visible_voice)


def build_unknown_messages(
    scope: AccessScope, rows: Sequence[UnknownTotals], ignored: bool
) -> list[v1.Unknown]:
    labels = [UnknownLabel(row.number) for row in rows]
    start_time = sa.func.nullif(recordings.c.started_at, 0)
    statement = scope.select(voices.c.label, sa.func.min(start_time), sa.func.max(start_time))
    statement = statement.where(
        build_label_filter(voices.c.label, *labels), recordings.c.id == voices.c.recording_id
    )
    periods_by_label = {
        decode_label(encoded_label): period
        for encoded_label, *period in scope.fetch_all(statement.group_by(voices.c.label))
    }
    messages: dict[Label | None, v1.Unknown] = {}
    for row, label in zip(rows, labels, strict=True):
        first_time, last_time = periods_by_label[label]
        messages[label] = v1.Unknown(
            name=scope.resource_names.format_label_name(label),
            display_name=format_unknown_label(row.number),
            recording_count=row.recording_count,
            speech_seconds=row.speech_seconds,
            first_time=clock.to_proto_timestamp(first_time),
            last_time=clock.to_proto_timestamp(last_time),
            ignored=ignored,
        )
    for voice in list_longest_voices(scope, labels):
        messages[voice.label].excerpts.append(build_excerpt_message(scope, voice))
    return list(messages.values())


def list_longest_voices(scope: AccessScope, labels: Sequence[Label]) -> list[VoiceRow]:
    """Return up to `_EXCERPTS_PER_LABEL` voices per label, those with the most speech first."""
    ordering = voices.c.seconds.desc(), voices.c.id
    rank = sa.func.row_number().over(partition_by=voices.c.label, order_by=ordering).label("rank")
    ranked = scope.select(voices.c.id, rank).where(build_label_filter(voices.c.label, *labels))
    ranked_voice = ranked.subquery().c
    top_ids = sa.select(ranked_voice.id).where(ranked_voice.rank <= _EXCERPTS_PER_LABEL)
    statement = scope.repository.select(voices).where(voices.c.id.in_(top_ids))
    return scope.fetch_rows(statement.order_by(*ordering), VoiceRow)


def build_excerpt_message(scope: AccessScope, voice: VoiceRow) -> v1.Excerpt:
    start, end = max(deserialize_turns(voice.turns), key=lambda turn: turn[1] - turn[0])
    return v1.Excerpt(
        recording=scope.resource_names.format_name("recordings", voice.recording_id),
        voice=scope.resource_names.format_name("voices", voice.id),
        turn=v1.Turn(start_seconds=start, end_seconds=end),
        channel=voice.channel,
    )
