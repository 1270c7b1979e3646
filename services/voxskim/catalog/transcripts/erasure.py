"""Erasing words. `retention.purge` then removes their remains from the database's files."""

import json
import re
from collections.abc import Collection, Iterator

import sqlalchemy as sa

from voxskim.catalog.audit.chain import erase_audit_text
from voxskim.catalog.db.rows import Condition, batch_ids
from voxskim.catalog.db.tables import (
    audit_entries,
    corrections,
    jobs,
    transcripts,
    turn_corrections,
    voice_transcripts,
    voices,
)
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.jobs import backlog
from voxskim.catalog.jobs.kind_names import ANALYZE, TRANSCRIBE
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.transcripts.storage import refresh_transcript
from voxskim.catalog.transcripts.terms import extract_terms, format_terms, join_voice_terms
from voxskim.catalog.transcripts.turn_snapshots import parse_turn_snapshot
from voxskim.catalog.transcripts.word_query import WordQuery, parse_word_query

_SAYS_FIELD_PATTERN = re.compile(r'"says": ("(?:[^"\\]|\\.)*")')
_RECORDING_BATCH_SIZE = 200  # whose terms are in memory at once
_REMOVED_VOICE_ID = 0  # for the words that a correction of turns removed


def erase_transcripts(repository: CaseRepository, recording_ids: Collection[int]) -> None:
    """Erase the transcripts of `recording_ids`, and the audit text of searches that quote them."""
    sequences_by_query = _list_audited_queries(repository)
    for batch in batch_ids(recording_ids, _RECORDING_BATCH_SIZE):
        _erase_quoting_entries(repository, sequences_by_query, batch, None)
        for table in (corrections, voice_transcripts, transcripts):
            repository.delete_rows(table, table.c.recording_id.in_(batch))


def erase_voice_transcripts(repository: CaseRepository, voice_ids: Collection[int]) -> None:
    """Like `erase_transcripts`, for the words of `voice_ids` only."""
    sequences_by_query = _list_audited_queries(repository)
    recording_ids = repository.list_values(voices.c.recording_id, voices.c.id.in_(voice_ids))
    for batch in batch_ids(recording_ids, _RECORDING_BATCH_SIZE):
        # A running job has read these voices, and its output would hold their words or voiceprints.
        is_its_job: Condition = jobs.c.kind.in_([TRANSCRIBE, ANALYZE]) & jobs.c.recording_id.in_(
            batch
        )
        backlog.requeue_leased_jobs(repository, is_its_job)
        _erase_quoting_entries(repository, sequences_by_query, batch, set(voice_ids))
        for table in (corrections, voice_transcripts):
            repository.delete_rows(
                table, table.c.recording_id.in_(batch), table.c.voice_id.in_(voice_ids)
            )
        for recording_id in repository.list_values(
            transcripts.c.recording_id,
            transcripts.c.recording_id.in_(batch),
            transcripts.c.revision > 0,
        ):
            refresh_transcript(repository, recording_id)


def erase_turn_snapshots(repository: CaseRepository, recording_ids: Collection[int]) -> None:
    """Erase the data that undoes corrections of turns, which would bring erased speech back."""
    corrected_ids = set(repository.list_values(turn_corrections.c.recording_id)) & {*recording_ids}
    sequences_by_query = _list_audited_queries(repository) if corrected_ids else {}
    for batch in batch_ids(corrected_ids, _RECORDING_BATCH_SIZE):
        _erase_quoting_entries(repository, sequences_by_query, batch, [_REMOVED_VOICE_ID])
        is_in_batch = turn_corrections.c.recording_id.in_(batch)
        repository.update_rows(turn_corrections, is_in_batch, snapshot=sa.null())


def _iter_removed_terms(
    repository: CaseRepository, recording_ids: Collection[int]
) -> Iterator[tuple[int, int, str]]:
    """Yield the recording id, `_REMOVED_VOICE_ID` and terms of what was marked as no speech."""
    in_recordings = turn_corrections.c.recording_id.in_(recording_ids)
    for row in repository.list_rows(turn_corrections, in_recordings):
        if row.snapshot:
            changes = parse_turn_snapshot(row.snapshot).words
            texts = [word.text for *_, word in changes.removed]
            texts += [correction.previous_text for correction in changes.removed_corrections]
            terms = format_terms(term for text in texts for term in extract_terms(text))
            yield row.recording_id, _REMOVED_VOICE_ID, terms


def _list_audited_queries(repository: CaseRepository) -> dict[WordQuery, list[int]]:
    """Return the sequence numbers of the audit entries that hold each search by words."""
    statement = repository.select(audit_entries.c.sequence, audit_entries.c.detail)
    statement = statement.where(audit_entries.c.detail.contains('"says": '))
    sequences_by_query: dict[WordQuery, list[int]] = {}
    for sequence, detail in repository.fetch_all(statement):
        for literal in _SAYS_FIELD_PATTERN.findall(detail):
            try:
                query = parse_word_query(json.loads(literal))
            except InvalidArgumentError:  # the search was rejected too
                continue
            sequences_by_query.setdefault(query, []).append(sequence)
    return sequences_by_query


def _erase_quoting_entries(
    repository: CaseRepository,
    sequences_by_query: dict[WordQuery, list[int]],
    recording_ids: Collection[int],
    voice_ids: Collection[int] | None,
) -> None:
    """Erase the text of the searches that match one of `recording_ids` with erased words.

    `voice_ids` are the erased voices, or None for all. Text that a correction replaced counts too.
    """
    if not sequences_by_query:
        return
    columns = voice_transcripts.c
    statement = repository.select(columns.recording_id, columns.voice_id, columns.terms)
    rows = list(repository.fetch_all(statement.where(columns.recording_id.in_(recording_ids))))
    rows += [
        (row.recording_id, row.voice_id, format_terms(extract_terms(row.previous_text)))
        for row in repository.list_rows(corrections, corrections.c.recording_id.in_(recording_ids))
    ]
    rows += _iter_removed_terms(repository, recording_ids)
    all_terms: dict[int, list[str]] = {}
    erased_terms: dict[int, list[str]] = {}
    for recording_id, voice_id, terms in rows:
        all_terms.setdefault(recording_id, []).append(terms)
        if voice_ids is None or voice_id in voice_ids:
            erased_terms.setdefault(recording_id, []).append(terms)
    documents = [
        (join_voice_terms(all_terms[recording_id]), join_voice_terms(terms))
        for recording_id, terms in erased_terms.items()
    ]
    sequences = [
        sequence
        for query, query_sequences in sequences_by_query.items()
        if any(
            query.matches_all_clauses(whole) and query.matches_any_phrase(erased)
            for whole, erased in documents
        )
        for sequence in query_sequences
    ]
    for batch in batch_ids(sequences):
        erase_audit_text(repository, audit_entries.c.sequence.in_(batch))
