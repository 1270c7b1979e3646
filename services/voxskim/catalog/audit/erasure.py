"""Erasing the audit text about erased recordings and speakers."""

from collections.abc import Set

from voxskim.audio.discovery import fold_name
from voxskim.catalog.audit.chain import erase_audit_text
from voxskim.catalog.audit.mentions import MentionMatcher
from voxskim.catalog.db.rows import ID_BATCH_SIZE, CaseReader, batch_ids
from voxskim.catalog.db.tables import audit_entries


def erase_audit_mentions(
    reader: CaseReader,
    collection: str,
    erased_ids: Set[int],
    matcher: MentionMatcher,
    namesake_ids: Set[int],
) -> None:
    """Erase the text of the entries for `erased_ids`, and all text that `matcher` finds.

    The entries for `namesake_ids` stay: those resources have the same name and are not erased.
    """
    column = audit_entries.c
    for batch in batch_ids(erased_ids):
        erase_audit_text(reader, column.resource.in_(f"{collection}/{row_id}" for row_id in batch))
    namesakes = {f"{collection}/{row_id}" for row_id in namesake_ids}
    prefilter = matcher.build_prefilter()
    statement = reader.select(column.sequence, column.resource, column.purpose, column.detail)
    statement = statement.where(column.salt != "").execution_options(yield_per=ID_BATCH_SIZE)
    with reader.connection.execute(statement) as rows:
        sequences = [
            sequence
            for sequence, resource, purpose, detail in rows
            if resource not in namesakes
            and prefilter.search(fold_name(f"{purpose} {detail}"))
            and (matcher.matches_text(purpose) or matcher.matches_detail(detail))
        ]
    for batch in batch_ids(sequences):
        erase_audit_text(reader, column.sequence.in_(batch))
