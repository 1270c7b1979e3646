"""The API message for a recording's transcript."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import cast

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import to_proto_timestamp
from voxskim.catalog.db.label_encoding import Label
from voxskim.catalog.db.tables import (
    CorrectionRow,
    RecordingRow,
    StageState,
    VoiceRow,
    VoiceTranscriptRow,
    corrections,
    recording_stages,
    transcripts,
    voice_transcripts,
    voices,
)
from voxskim.catalog.jobs.kind_names import TRANSCRIBE
from voxskim.catalog.labels.parties import get_parties_by_label
from voxskim.catalog.transcripts.word_query import WordQuery
from voxskim.catalog.transcripts.words import (
    iter_matching_ranges,
    join_word_texts,
    load_stored_words,
)
from voxskim.speech.transcript import Word, group_segments

_STATE_BY_STAGE_STATE: Mapping[int, v1.Transcript.State.ValueType] = {
    StageState.PENDING: v1.Transcript.STATE_PENDING,
    StageState.DONE: v1.Transcript.STATE_DONE,
    StageState.FAILED: v1.Transcript.STATE_FAILED,
}


@dataclass(frozen=True)
class _IndexedWord(Word):
    index: int  # among the words of its voice


def build_transcript_message(
    scope: AccessScope, recording: RecordingRow, highlight: WordQuery | None = None
) -> v1.Transcript:
    """Return the transcript of `recording`, whose audio the caller must be allowed to access."""
    message = v1.Transcript(
        recording=scope.resource_names.format_name("recordings", recording.id),
        state=v1.Transcript.STATE_NOT_REQUESTED,
        original_sha256=recording.sha256,
        privileged=recording.withheld,
    )
    if stage := scope.find_row(
        recording_stages,
        recording_stages.c.recording_id == recording.id,
        recording_stages.c.kind == TRANSCRIBE,
    ):
        message.state, message.reason = _STATE_BY_STAGE_STATE[stage.state], stage.reason
    row = scope.find_row(transcripts, transcripts.c.recording_id == recording.id)
    if not (row and row.revision):
        return message

    message.model, message.model_digest = row.model, row.model_digest
    message.transcribe_time.FromMicroseconds(row.transcribed_at)
    message.etag = str(row.revision)
    voice_rows = scope.list_rows(
        voice_transcripts, voice_transcripts.c.recording_id == recording.id
    )
    voices_by_id = scope.index_rows_by_id(voices, [voice.voice_id for voice in voice_rows])
    parties = get_parties_by_label(scope, (voice.label for voice in voices_by_id.values()))
    segments = chain.from_iterable(
        _iter_segments(scope, voices_by_id[voice.voice_id], voice, parties, highlight)
        for voice in voice_rows
    )
    message.segments.extend(sorted(segments, key=lambda segment: segment.turn.start_seconds))
    milliseconds_by_language = Counter[str]()
    for segment in message.segments:
        duration_seconds = segment.turn.end_seconds - segment.turn.start_seconds
        milliseconds_by_language[segment.language] += round(duration_seconds * 1000)
    message.language = max(
        milliseconds_by_language, key=milliseconds_by_language.__getitem__, default=""
    )
    message.corrections.extend(
        _build_correction_message(scope, correction)
        for correction in scope.list_rows(corrections, corrections.c.recording_id == recording.id)
    )
    return message


def _iter_segments(
    scope: AccessScope,
    voice: VoiceRow,
    row: VoiceTranscriptRow,
    parties: Mapping[Label | None, v1.Party],
    highlight: WordQuery | None,
) -> Iterator[v1.Transcript.Segment]:
    words = load_stored_words(row.words)
    texts = (word.text for word in words)
    hits = iter_matching_ranges(highlight, texts, row.terms) if highlight else []
    hit_numbers = {index: number for number, hit in enumerate(hits, 1) for index in hit}
    indexed_words = (
        _IndexedWord(word.start, word.end, word.text, word.probability, voice.position, index)
        for index, word in enumerate(words)
    )
    for segment in group_segments(indexed_words):
        indices = [cast(_IndexedWord, word).index for word in segment.words]
        message = v1.Transcript.Segment(
            voice=scope.resource_names.format_name("voices", voice.id),
            party=parties.get(voice.label),
            confirmed=voice.state == v1.Voice.STATE_CONFIRMED,
            language=row.language,
            turn=v1.Turn(start_seconds=segment.start, end_seconds=segment.end),
            text=join_word_texts(words[index] for index in indices),
        )
        for index in indices:
            word = words[index]
            message.words.add(
                index=index,
                turn=v1.Turn(start_seconds=word.start, end_seconds=word.end),
                text=word.text,
                probability=word.probability,
                correction_id=word.correction_id,
                hit_number=hit_numbers.get(index, 0),
            )
        yield message


def _build_correction_message(scope: AccessScope, row: CorrectionRow) -> v1.Transcript.Correction:
    return v1.Transcript.Correction(
        id=row.id,
        voice=scope.resource_names.format_name("voices", row.voice_id),
        turn=v1.Turn(start_seconds=row.start_seconds, end_seconds=row.end_seconds),
        previous_text=row.previous_text,
        text=row.text,
        author=row.author,
        create_time=to_proto_timestamp(row.created_at),
    )
