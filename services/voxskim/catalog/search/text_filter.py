"""The condition for `Query.text`, on a recording's notes and file name."""

import sqlalchemy as sa

from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import notes, recordings
from voxskim.catalog.transcripts.terms import extract_terms
from voxskim.catalog.transcripts.word_query import parse_word_query


def build_text_condition(scope: AccessScope, text: str) -> Condition:
    """Match the recordings that have all words of `text` in one note, or in the file name."""
    file_conditions = [
        recordings.c.folded_file.contains(word, autoescape=True)
        for word in set(text.casefold().split())
    ]
    ids_with_note = scope.select(notes.c.recording_id).where(*_build_note_conditions(text))
    return recordings.c.id.in_(ids_with_note) | sa.and_(*file_conditions)


def _build_note_conditions(text: str) -> list[Condition]:
    """Both databases compare normalized terms, so neither one's collation affects the result."""
    if not extract_terms(text):  # such as "???" or an emoji
        return [notes.c.text.contains(text, autoescape=True)]
    return [
        sa.or_(
            *(
                notes.c.folded_text.contains(" ".join(phrase.terms), autoescape=True)
                for phrase in clause
            )
        )
        for clause in parse_word_query(text, "text").clauses
    ]
