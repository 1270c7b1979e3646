"""The review queue: proposed labels, or possible matches."""

from typing import NamedTuple

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import SpeakerLabel, build_label_filter
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.rows import Expression
from voxskim.catalog.db.tables import possible_matches, recordings, speakers, voices
from voxskim.catalog.labels.model_overlap import list_in_model_pairs
from voxskim.catalog.labels.parties import get_parties_by_label
from voxskim.catalog.recordings.messages import build_metadata_messages, build_voice_messages


class _QueueRow(NamedTuple):
    llr: float
    voice_id: int
    speaker_id: int


def fetch_review_queue_page(
    scope: AccessScope, request: v1.ListReviewQueueRequest
) -> v1.ListReviewQueueResponse:
    proposals = scope.select(*voices.c["llr", "id", "label"])
    proposals = proposals.where(voices.c.state == v1.Voice.STATE_PROPOSED)
    matches = scope.select(*possible_matches.c["llr", "voice_id", "speaker_id"])
    if request.speaker:
        speaker_id = scope.get_row_by_name(speakers, request.speaker).id
        proposals = proposals.where(build_label_filter(voices.c.label, SpeakerLabel(speaker_id)))
        matches = matches.where(possible_matches.c.speaker_id == speaker_id)
    statement = matches if request.possible else proposals
    sort_keys: list[Expression] = (
        list(matches.selected_columns) if request.possible else [voices.c.llr, voices.c.id]
    )
    page = fetch_page(
        scope.connection, statement, _QueueRow, sort_keys, request, request.strongest_first
    )

    # A voice can have several possible matches.
    voices_by_id = scope.index_rows_by_id(voices, {row.voice_id for row in page.rows})
    voice_messages = dict(
        zip(voices_by_id, build_voice_messages(scope, list(voices_by_id.values())), strict=True)
    )
    recording_rows = scope.list_rows_by_id(
        recordings, [voices_by_id[row.voice_id].recording_id for row in page.rows]
    )
    parties = get_parties_by_label(scope, (SpeakerLabel(row.speaker_id) for row in page.rows))
    in_model_pairs = list_in_model_pairs(scope.repository, {row.id for row in recording_rows})
    items, next_token = page.truncate_to_byte_limit(
        v1.ListReviewQueueResponse.Item(
            voice=voice_messages[row.voice_id],
            metadata=metadata,
            duration_seconds=recording.duration,
            candidate=v1.Candidate(
                party=parties.get(SpeakerLabel(row.speaker_id)),
                llr=row.llr,
                in_model=(recording.id, row.speaker_id) in in_model_pairs,
            ),
            privileged=recording.withheld,
        )
        for row, recording, metadata in zip(
            page.rows, recording_rows, build_metadata_messages(scope, recording_rows), strict=True
        )
    )
    return v1.ListReviewQueueResponse(
        items=items,
        next_page_token=next_token,
        total_size=scope.count_results(statement),
        possible_count=scope.count_results(matches),
    )
