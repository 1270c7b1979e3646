"""Replace each note's case-folded text with its search terms."""

import sqlalchemy as sa
from alembic import op

from voxskim.catalog.transcripts.terms import extract_terms, format_terms

revision = "0005"
down_revision = "0004"

_SELECT_NOTES = sa.text("SELECT case_id, recording_id, id, text FROM notes")
_UPDATE_NOTE = sa.text(
    "UPDATE notes SET folded_text = :terms"
    " WHERE case_id = :case_id AND recording_id = :recording_id AND id = :id"
)


def upgrade() -> None:
    connection = op.get_bind()
    for note in connection.execute(_SELECT_NOTES).mappings().all():
        terms = format_terms(extract_terms(note["text"]))
        connection.execute(_UPDATE_NOTE, {**note, "terms": terms})
