"""The full-text index over `transcripts.terms`: FTS5 on SQLite, a GIN index on PostgreSQL.

`terms` is already normalized and separated by spaces, so neither database parses natural language
and both return the same rows. The database keeps the index current, also on cascading deletes.
"""

import sqlalchemy as sa

CASE_ID_SHIFT = 32  # an FTS5 rowid is `case_id << CASE_ID_SHIFT | recording_id`

_INSERT_NEW_ROW = f"""
    INSERT INTO word_index (rowid, terms)
    VALUES (new.case_id << {CASE_ID_SHIFT} | new.recording_id, new.terms);"""
_DELETE_OLD_ROW = f"""
    INSERT INTO word_index (word_index, rowid, terms)
    VALUES ('delete', old.case_id << {CASE_ID_SHIFT} | old.recording_id, old.terms);"""
_SQLITE_DDL = (
    # The `ascii` tokenizer treats every other character as part of a term.
    "CREATE VIRTUAL TABLE word_index USING fts5(terms, content='', columnsize=0, tokenize=ascii)",
    f"CREATE TRIGGER word_index_insert AFTER INSERT ON transcripts BEGIN {_INSERT_NEW_ROW} END",
    f"CREATE TRIGGER word_index_delete AFTER DELETE ON transcripts BEGIN {_DELETE_OLD_ROW} END",
    "CREATE TRIGGER word_index_update AFTER UPDATE OF terms ON transcripts"
    f" BEGIN {_DELETE_OLD_ROW} {_INSERT_NEW_ROW} END",
)
_POSTGRESQL_DDL = (
    # A tsvector keeps only 256 positions for each lexeme, too few for a long recording. Instead,
    # each two consecutive terms add a lexeme: see `format_pair_lexeme`.
    """CREATE FUNCTION extract_lexemes(terms text) RETURNS tsvector
    LANGUAGE sql IMMUTABLE STRICT COST 10000 RETURN (
        SELECT array_to_tsvector(items || ARRAY(
            SELECT '+' || right(term, 2) || '+' || left(next_term, 2)
            FROM unnest(items, items[2:]) AS pairs (term, next_term) WHERE next_term IS NOT NULL
        )) FROM string_to_array(btrim(terms), ' ') AS items
    )""",
    "CREATE INDEX transcripts_by_lexemes ON transcripts USING gin (extract_lexemes(terms))"
    " WITH (gin_pending_list_limit = 512)",  # KiB, which every search scans
    # Statistics would keep the most common terms, and make ANALYZE call the function.
    "ALTER INDEX transcripts_by_lexemes ALTER COLUMN 1 SET STATISTICS 0",
    # A GIN scan reads the row of every match, so `terms` belongs in the TOAST table. PostgreSQL
    # moves values there only from a row of over 2 KiB. The padding then compresses to 35 bytes.
    "ALTER TABLE transcripts SET (toast_tuple_target = 256), ADD COLUMN toast_padding text"
    " GENERATED ALWAYS AS (repeat(' ', 2048 - octet_length(terms))) STORED",
)


def format_pair_lexeme(term: str, next_term: str) -> str:
    """Return the lexeme that `extract_lexemes` adds where `next_term` follows `term`.

    Other pairs share it, so it only narrows the candidates for a phrase. No term starts with `+`.
    """
    return f"+{term[-2:]}+{next_term[:2]}"


def create_word_index(connection: sa.Connection) -> None:
    for statement in _SQLITE_DDL if connection.dialect.name == "sqlite" else _POSTGRESQL_DDL:
        connection.exec_driver_sql(statement)


def rebuild_sqlite_word_index(connection: sa.Connection) -> None:
    """Remove the terms of deleted rows, which FTS5 otherwise keeps in its own tables."""
    connection.exec_driver_sql("INSERT INTO word_index (word_index) VALUES ('delete-all')")
    connection.exec_driver_sql(
        "INSERT INTO word_index (rowid, terms)"
        f" SELECT case_id << {CASE_ID_SHIFT} | recording_id, terms FROM transcripts"
        " ORDER BY case_id, recording_id"
    )
