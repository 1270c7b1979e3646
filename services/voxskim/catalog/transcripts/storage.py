"""Writing a voice's words, and the columns that are derived from them."""

from collections.abc import Sequence

from voxskim.catalog.db.tables import transcripts, voice_transcripts
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.transcripts.terms import join_voice_terms
from voxskim.catalog.transcripts.words import StoredWord, format_word_terms


def replace_voice_words(
    repository: CaseRepository,
    recording_id: int,
    voice_id: int,
    language: str,
    words: Sequence[StoredWord],
) -> None:
    """Store `words`. The caller must then call `refresh_transcript`."""
    repository.delete_rows(
        voice_transcripts,
        voice_transcripts.c.recording_id == recording_id,
        voice_transcripts.c.voice_id == voice_id,
    )
    if words:
        key = {"recording_id": recording_id, "voice_id": voice_id}
        values = {"language": language, "terms": format_word_terms(words), "words": words}
        repository.insert_rows(voice_transcripts, [key | values])


def refresh_transcript(repository: CaseRepository, recording_id: int, **values: object) -> None:
    """Index a recording's current words, increment its revision and set the column `values`."""
    voice_terms = repository.list_values(
        voice_transcripts.c.terms, voice_transcripts.c.recording_id == recording_id
    )
    values["terms"] = join_voice_terms(voice_terms)
    is_this_recording = transcripts.c.recording_id == recording_id
    next_revision = transcripts.c.revision + 1
    if not repository.update_rows(transcripts, is_this_recording, revision=next_revision, **values):
        repository.insert_rows(
            transcripts, [{"recording_id": recording_id, "revision": 1, **values}]
        )
