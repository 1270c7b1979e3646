"""Transcripts and their corrections."""

from typing import Annotated, NamedTuple

from voxskim.catalog.clock import EpochMicroseconds
from voxskim.catalog.db.tables._definitions import Int32, define_case_table, define_foreign_key
from voxskim.catalog.db.typed_table import Default


class TranscriptRow(NamedTuple):
    """Exists once a transcription has finished, or was requested for this recording by name."""

    case_id: Int32
    recording_id: int
    requested_language: Annotated[str, Default("")]  # empty: detected for each voice
    model: Annotated[str, Default("")]
    model_digest: Annotated[str, Default("")]
    revision: Annotated[Int32, Default(0)]  # of the words; 0 until a transcription has finished
    transcribed_at: Annotated[EpochMicroseconds, Default(0)]
    terms: Annotated[str, Default("")]  # of all its voices; see `word_index`


transcripts = define_case_table(
    "transcripts",
    TranscriptRow,
    ("recording_id",),
    define_foreign_key("recordings", "recording_id"),
    clustered=False,
)


class VoiceTranscriptRow(NamedTuple):
    case_id: Int32
    recording_id: int
    voice_id: int
    language: str
    terms: str  # the search terms of `words`
    words: list[tuple[float, float, str, float, int]]  # see `transcripts.words.StoredWord`


voice_transcripts = define_case_table(
    "voice_transcripts",
    VoiceTranscriptRow,
    ("recording_id", "voice_id"),
    define_foreign_key("recordings", "recording_id"),
    clustered=False,
)


class CorrectionRow(NamedTuple):
    """An analyst's change of a voice's words. A correction of turns can move it."""

    case_id: Int32
    recording_id: int
    id: int
    voice_id: int
    start_seconds: float
    end_seconds: float
    previous_text: str
    text: str
    author: str
    created_at: EpochMicroseconds


corrections = define_case_table(
    "corrections",
    CorrectionRow,
    ("recording_id", "id"),
    define_foreign_key("recordings", "recording_id"),
)
