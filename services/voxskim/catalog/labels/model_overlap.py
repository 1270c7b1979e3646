"""Recordings that are part of a speaker's model. Their score against that model is no evidence."""

from collections.abc import Collection

import sqlalchemy as sa

from voxskim.catalog.db.rows import CaseReader, Condition, Expression, Select
from voxskim.catalog.db.tables import recordings, samples

# Creating the columns of these takes longer than the query.
_TABLE_ALIASES = recordings.alias(), recordings.alias(), samples.alias()


def list_in_model_pairs(reader: CaseReader, recording_ids: Collection[int]) -> set[tuple[int, int]]:
    """Return (recording id, speaker id) for each model that one of `recording_ids` is part of."""
    statement = _select_in_model_pairs(reader)
    recording_id = statement.selected_columns[0]
    rows = reader.fetch_all(statement.where(reader.build_in_filter(recording_id, recording_ids)))
    return {(row[0], row[1]) for row in rows}


def build_in_model_filter(
    reader: CaseReader, recording_id: Expression, speaker_id: Expression
) -> Condition:
    """Return the condition that `recording_id` is part of the model of `speaker_id`."""
    return sa.tuple_(recording_id, speaker_id).in_(_select_in_model_pairs(reader))


def _select_in_model_pairs(reader: CaseReader) -> Select:
    """An enrollment file can have the bytes of a call or of one leg, so digests are compared."""
    scored, source, sample = _TABLE_ALIASES
    return reader.select(scored.c.id, sample.c.speaker_id).where(
        reader.build_row_filter(source),
        source.c.id == sample.c.recording_id,
        source.c.call_id == scored.c.call_id,  # implied by the digests, and indexed
        source.c.sha256.in_([scored.c.sha256, scored.c.second_sha256]),
        ~sample.c.withheld,
        ~sample.c.trained | (sample.c.seconds > 0),
    )
