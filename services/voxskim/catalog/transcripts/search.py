"""The hits of a search by words on one page of recordings, and what it could not cover."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import Select
from voxskim.catalog.db.tables import recordings, voice_transcripts
from voxskim.catalog.transcripts.matching import build_substring_filter
from voxskim.catalog.transcripts.word_query import WordQuery
from voxskim.catalog.transcripts.words import (
    StoredWord,
    iter_matching_ranges,
    join_word_texts,
    load_stored_words,
)
from voxskim.formats.messages import parse_resource_id
from voxskim.speech.transcript import get_word_separator

MAX_HITS_PER_RECORDING = 5

_CONTEXT_WORD_COUNT = 5  # on each side of a hit


class _Match(NamedTuple):
    voice: v1.Voice
    word_rows: Sequence[Sequence[Any]]  # all of the voice's words, in their stored form
    indices: range

    def get_start_seconds(self) -> float:
        return StoredWord(*self.word_rows[self.indices.start]).start


def count_untranscribed(scope: AccessScope, recording_ids: Select) -> int:
    """Count those without a transcript. `recording_ids` must select from `recordings`."""
    is_original = recordings.c.state != v1.Recording.STATE_DUPLICATE
    return scope.count_results(
        recording_ids.where(recordings.c.transcribed == sa.false(), is_original)
    )


def list_word_hits(
    scope: AccessScope, query: WordQuery, results: Sequence[v1.Recording], said_by: str = ""
) -> list[v1.WordHit]:
    """Return the first hits of each of `results`, which `query` has matched, in order.

    `said_by` is the resource name of the only party whose hits count.
    """
    voices_by_id = {
        parse_resource_id(voice.name): voice
        for recording in results
        for voice in recording.voices
        if not said_by or voice.party.name == said_by
    }
    columns = voice_transcripts.c
    recording_ids = [parse_resource_id(recording.name) or 0 for recording in results]
    # The scope has already selected `results`, so its row filter would repeat that.
    statement = scope.repository.select(columns.voice_id, columns.terms, columns.words).where(
        scope.build_in_filter(columns.recording_id, recording_ids),
        build_substring_filter(columns.terms, tuple(query.phrases)),
    )
    matches_by_recording: dict[str, list[_Match]] = {recording.name: [] for recording in results}
    for voice_id, stored_terms, word_rows in scope.fetch_all(statement):
        if voice := voices_by_id.get(voice_id):
            texts = (text for _, _, text, _, _ in word_rows)
            ranges = iter_matching_ranges(query, texts, stored_terms)
            matches_by_recording[voice.recording] += (
                _Match(voice, word_rows, indices)
                for indices in islice(ranges, MAX_HITS_PER_RECORDING)
            )
    return [
        _build_hit(*match)
        for matches in matches_by_recording.values()
        for match in sorted(matches, key=_Match.get_start_seconds)[:MAX_HITS_PER_RECORDING]
    ]


def _build_hit(voice: v1.Voice, word_rows: Sequence[Sequence[Any]], indices: range) -> v1.WordHit:
    """Only the rows of the hit become `StoredWord`s, because a page has thousands of words."""
    start, stop = indices.start, indices.stop
    matching = load_stored_words(word_rows[start:stop])
    text = join_word_texts(matching)
    before = join_word_texts(word_rows[max(start - _CONTEXT_WORD_COUNT, 0) : start])
    after = join_word_texts(word_rows[stop : stop + _CONTEXT_WORD_COUNT])
    return v1.WordHit(
        recording=voice.recording,
        voice=voice.name,
        party=voice.party if voice.HasField("party") else None,
        turn=v1.Turn(start_seconds=matching[0].start, end_seconds=matching[-1].end),
        before=before + get_word_separator(before, text),
        text=text,
        after=get_word_separator(text, after) + after,
        doubtful=any(word.is_doubtful for word in matching),
        corrected=all(word.correction_id for word in matching),
    )
