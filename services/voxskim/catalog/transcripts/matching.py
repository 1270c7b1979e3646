"""Translating a `WordQuery` to a condition on `recordings`, for each database's word index."""

from itertools import pairwise, starmap

import sqlalchemy as sa

from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import Condition, Expression, Select
from voxskim.catalog.db.tables import recordings, transcripts, voice_transcripts, voices
from voxskim.catalog.db.word_index import CASE_ID_SHIFT, format_pair_lexeme
from voxskim.catalog.transcripts.word_query import Clause, Phrase, WordQuery

_WORD_INDEX = sa.table("word_index", sa.column("rowid", sa.BigInteger), sa.column("terms"))


def build_word_conditions(
    scope: AccessScope, query: WordQuery, voice_filter: Condition | None = None
) -> list[Condition]:
    """Match the recordings with all of `query`, said by the `voices` that match `voice_filter`."""
    is_sqlite = scope.repository.resources.database.is_sqlite
    matches = (_select_on_sqlite if is_sqlite else _select_on_postgresql)(scope, query).subquery()
    recording_ids = scope.select(matches.c.recording_id)
    if voice_filter is not None:
        recording_ids = _select_said_by(scope, query, recording_ids, voice_filter)
    is_match = _build_id_lookup(scope, recordings.c.id, recording_ids)
    is_playable = scope.build_playable_filter()
    return [is_match] if is_playable is None else [is_match, is_playable]


def build_substring_filter(stored_terms: Expression, clause: Clause) -> Condition:
    """A term has no `%`, `_` or backslash, so the pattern needs no escaping."""
    return sa.or_(*(stored_terms.like(f"%{phrase.substring}%") for phrase in clause))


def _select_said_by(
    scope: AccessScope, query: WordQuery, recording_ids: Select, voice_filter: Condition
) -> Select:
    """The index has one document for each recording, so its matches are checked voice by voice."""
    is_candidate = _build_id_lookup(scope, voices.c.recording_id, recording_ids)
    statement = scope.repository.select(voices.c.recording_id).where(
        is_candidate,
        voice_filter,
        voice_transcripts.c.case_id == voices.c.case_id,
        voice_transcripts.c.recording_id == voices.c.recording_id,
        voice_transcripts.c.voice_id == voices.c.id,
    )
    return statement.group_by(voices.c.recording_id).having(
        *(
            sa.func.count().filter(build_substring_filter(voice_transcripts.c.terms, clause)) > 0
            for clause in query.clauses
        )
    )


def _build_id_lookup(scope: AccessScope, column: Expression, ids: Select) -> Condition:
    """Return `column IN ids`, in the form that runs `ids` once and then seeks in id order."""
    ids = ids.correlate(None)
    if scope.repository.resources.database.is_sqlite:
        return column.in_(ids)
    return column == sa.any_(sa.func.array(ids.scalar_subquery()))


def _select_on_sqlite(scope: AccessScope, query: WordQuery) -> Select:
    def format_phrase(phrase: Phrase) -> str:
        return f'"{" ".join(phrase.terms)}"{"*" if phrase.is_prefix else ""}'

    expression = " AND ".join(
        f"({' OR '.join(map(format_phrase, clause))})" for clause in query.clauses
    )
    rowid, first_rowid = _WORD_INDEX.c.rowid, scope.case.id << CASE_ID_SHIFT
    return sa.select(
        sa.literal(scope.case.id).label("case_id"), (rowid - first_rowid).label("recording_id")
    ).where(
        _WORD_INDEX.c.terms.match(expression),
        rowid.between(first_rowid, first_rowid + (1 << CASE_ID_SHIFT) - 1),
    )


def _select_on_postgresql(scope: AccessScope, query: WordQuery) -> Select:
    from sqlalchemy.dialects.postgresql import TSQUERY  # an import of 50 ms that SQLite never needs

    def format_phrase(phrase: Phrase) -> str:
        lexemes = [*phrase.terms, *starmap(format_pair_lexeme, pairwise(phrase.terms))]
        operands = [f"'{lexeme}'" for lexeme in lexemes]
        if phrase.is_prefix:
            for index in {len(phrase.terms) - 1, len(lexemes) - 1}:  # the last term and its pair
                operands[index] += ":*"
        return " & ".join(dict.fromkeys(operands))

    expression = " & ".join(
        f"({' | '.join(map(format_phrase, clause))})" for clause in query.clauses
    )
    lexemes = sa.func.extract_lexemes(transcripts.c.terms)
    # OFFSET keeps other conditions out. With another index, each row would call `extract_lexemes`.
    candidates = (
        sa.select(transcripts.c.case_id, transcripts.c.recording_id, transcripts.c.terms)
        .where(lexemes.bool_op("@@")(sa.cast(expression, TSQUERY)))
        .offset(0)
        .subquery()
    )
    # The index has no positions, so the order of a phrase's terms is checked in the text.
    return scope.repository.select(candidates.c.case_id, candidates.c.recording_id).where(
        *(
            build_substring_filter(candidates.c.terms, clause)
            for clause in query.clauses
            if any(len(phrase.terms) > 1 for phrase in clause)
        ),
    )
