"""API messages for recordings and their parts. The query count is independent of the page size."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import to_proto_timestamp
from voxskim.catalog.db.blobs import deserialize_turns
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.tables import (
    NoteRow,
    RecordingRow,
    SetupRow,
    VoiceRow,
    decisions,
    notes,
    possible_matches,
    recording_fields,
    recordings,
    tags,
    voices,
)
from voxskim.catalog.labels.model_overlap import list_in_model_pairs
from voxskim.catalog.labels.parties import get_parties_by_label


def get_recording_message(scope: AccessScope, recording_id: int) -> v1.Recording:
    [message] = build_recording_messages(scope, [scope.get_row(recordings, recording_id)])
    return message


def build_recording_messages(
    scope: AccessScope, rows: Sequence[RecordingRow], include_turns: bool = True
) -> list[v1.Recording]:
    recording_ids = [row.id for row in rows]
    # Sorted here, because with ORDER BY the planner may scan the primary key.
    statement = scope.select(voices).where(
        scope.build_in_filter(voices.c.recording_id, recording_ids)
    )
    voice_rows = sorted(scope.fetch_rows(statement, VoiceRow), key=lambda voice: voice.id)
    voice_messages = build_voice_messages(scope, voice_rows, include_turns)
    voices_by_recording_id = defaultdict[int, list[v1.Voice]](list)
    for voice_row, voice_message in zip(voice_rows, voice_messages, strict=True):
        voices_by_recording_id[voice_row.recording_id].append(voice_message)
    note_counts = Counter(
        scope.list_values(
            notes.c.recording_id, scope.build_in_filter(notes.c.recording_id, recording_ids)
        )
    )
    format_name = scope.resource_names.format_name
    return [
        v1.Recording(
            name=format_name("recordings", row.id),
            sender=row.sender,
            external_id=row.external_id,
            metadata=metadata,
            sha256=row.sha256,
            size_bytes=row.size,
            state=row.state,
            reason=row.reason,
            duration_seconds=row.duration,
            channel_count=row.channels,
            speech_seconds=row.speech,
            quality=None if row.quality is None else v1.Quality.FromString(row.quality),
            voices=voices_by_recording_id[row.id],
            listened=row.listened,
            relevant=row.relevant,
            privileged=row.withheld,
            note_count=note_counts[row.id],
            create_time=to_proto_timestamp(row.created_at),
            etag=str(row.revision),
            admission=build_admission_message(row),
            second_leg=_build_second_leg_message(row),
            duplicate_of=format_name("recordings", row.duplicate_of) if row.duplicate_of else "",
            corrected_fields=row.corrected_fields,
        )
        for row, metadata in zip(rows, build_metadata_messages(scope, rows), strict=True)
    ]


def build_admission_message(row: RecordingRow) -> v1.Admission | None:
    if row.enrollment or row.state in (v1.Recording.STATE_HELD, v1.Recording.STATE_DUPLICATE):
        return None
    return v1.Admission(
        authority_reference=row.admitted_under,
        released=row.released,
        released_by=row.released_by,
        time=to_proto_timestamp(row.admitted_at),
    )


def _build_second_leg_message(row: RecordingRow) -> v1.Leg | None:
    if not row.second_original_key:
        return None
    return v1.Leg(file=row.second_file, size_bytes=row.second_size, sha256=row.second_sha256)


def build_metadata_messages(
    scope: AccessScope, rows: Sequence[RecordingRow]
) -> list[v1.RecordingMetadata]:
    tags_by_recording_id = defaultdict[int, list[str]](list)
    fields_by_recording_id = defaultdict[int, dict[str, str]](dict)
    # This bypasses the scope: a held recording's tags and fields are visible, like its numbers.
    repository, recording_ids = scope.repository, [row.id for row in rows]
    for tag_row in repository.list_rows(
        tags, scope.build_in_filter(tags.c.recording_id, recording_ids)
    ):
        tags_by_recording_id[tag_row.recording_id].append(tag_row.tag)
    field_filter = scope.build_in_filter(recording_fields.c.recording_id, recording_ids)
    for field_row in repository.list_rows(recording_fields, field_filter):
        fields_by_recording_id[field_row.recording_id][field_row.name] = field_row.value
    return [
        v1.RecordingMetadata(
            file=row.file,
            start_time=to_proto_timestamp(row.started_at),
            caller=row.caller,
            callee=row.callee,
            direction=row.direction,
            tags=tags_by_recording_id[row.id],
            fields=fields_by_recording_id[row.id],
            path=row.path,
            raw_format=v1.RawFormat.FromString(row.raw_format) if row.raw_format else None,
        )
        for row in rows
    ]


def build_voice_messages(
    scope: AccessScope, rows: Sequence[VoiceRow], include_turns: bool = True
) -> list[v1.Voice]:
    format_name = scope.resource_names.format_name
    recording_ids = {row.recording_id for row in rows}
    matches = scope.list_rows(
        possible_matches, scope.build_in_filter(possible_matches.c.recording_id, recording_ids)
    )
    parties = get_parties_by_label(
        scope, [*(row.label for row in rows), *(SpeakerLabel(row.speaker_id) for row in matches)]
    )
    in_model_pairs = list_in_model_pairs(scope.repository, recording_ids)
    messages_by_id = {}
    for row in rows:
        in_model = (row.recording_id, row.encoded_label) in in_model_pairs
        messages_by_id[row.id] = message = v1.Voice(
            name=format_name("voices", row.id),
            recording=format_name("recordings", row.recording_id),
            channel=row.channel,
            speech_seconds=row.seconds,
            longest_turn_seconds=row.longest_turn,
            snr_db=row.snr,
            state=row.state,
            party=parties.get(row.label),
            llr=None if in_model else row.llr,
            in_model=in_model,
            etag=str(row.revision),
        )
        if include_turns:
            for start_seconds, end_seconds in deserialize_turns(row.turns):
                message.turns.add(start_seconds=start_seconds, end_seconds=end_seconds)

    for match in sorted(matches, key=lambda row: -row.llr):
        if matched_voice := messages_by_id.get(match.voice_id):
            matched_voice.possible_matches.add(
                party=parties[SpeakerLabel(match.speaker_id)],
                llr=match.llr,
                in_model=(match.recording_id, match.speaker_id) in in_model_pairs,
            )

    decision_rows = scope.list_rows(
        decisions, scope.build_in_filter(decisions.c.recording_id, recording_ids)
    )
    # The reviewer is the author of the confirmation, or else of the latest rejection.
    for decision in sorted(decision_rows, key=lambda row: (row.confirmed, row.created_at)):
        if reviewed_voice := messages_by_id.get(decision.voice_id):
            reviewed_voice.reviewer = decision.author
            reviewed_voice.review_time.FromMicroseconds(decision.created_at)
            if not decision.confirmed:
                speaker_name = format_name("speakers", decision.speaker_id)
                reviewed_voice.rejected_speakers.append(speaker_name)
    return list(messages_by_id.values())


def build_note_message(scope: AccessScope, note: NoteRow) -> v1.Note:
    recording_name = scope.resource_names.format_name("recordings", note.recording_id)
    return v1.Note(
        name=f"{recording_name}/notes/{note.id}",
        text=note.text,
        author=note.author,
        create_time=to_proto_timestamp(note.created_at),
    )


def build_setup_message(setup: SetupRow) -> v1.Setup:
    """Describe the setup under which recordings are, or were, scored."""
    return v1.Setup(
        engine=setup.engine,
        method=setup.method,
        engine_digest=setup.digest,
        fitted_sha256=setup.fitted_sha256,
        version=setup.id,
    )
