"""Moving words, and the analysts' corrections of them, between the voices of a recording."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from statistics import mode

from voxskim.catalog.db.tables import CorrectionRow, corrections, voice_transcripts
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.transcripts.storage import refresh_transcript, replace_voice_words
from voxskim.catalog.transcripts.words import StoredWord, load_stored_words

type OwnerFinder = Callable[[int, float], int | None]
"""Returns the new voice id for a voice id and a time in seconds, or None to remove the word."""


@dataclass
class WordChanges:
    """What `reassign_words` did. The field names are stored JSON keys."""

    # The new voice id, the start, the end and the previous voice id.
    moved: list[tuple[int, float, float, int]] = field(default_factory=list)
    removed: list[tuple[int, str, StoredWord]] = field(default_factory=list)  # voice id, language
    removed_corrections: list[CorrectionRow] = field(default_factory=list)


def reassign_words(
    repository: CaseRepository,
    recording_id: int,
    voice_ids: Collection[int],
    find_owner: OwnerFinder,
    undone: WordChanges | None = None,
) -> WordChanges:
    """Give each word of `voice_ids` to its owner, who must be one of them.

    The words that `undone` moved or removed return to their previous voices instead.
    """
    undone, changes = undone or WordChanges(), WordChanges()
    previous_ids = {move[:3]: move[3] for move in undone.moved}

    def move_range(voice_id: int, start: float, end: float) -> int | None:
        previous_id = previous_ids.get((voice_id, start, end))
        owner_id = previous_id or find_owner(voice_id, (start + end) / 2)
        if owner_id and owner_id != voice_id:
            changes.moved.append((owner_id, start, end, voice_id))
        return owner_id

    rows = repository.list_rows(
        voice_transcripts,
        voice_transcripts.c.recording_id == recording_id,
        voice_transcripts.c.voice_id.in_(voice_ids),
    )
    owned_words = list(undone.removed)
    for row in rows:
        for word in load_stored_words(row.words):
            if owner_id := move_range(row.voice_id, word.start, word.end):
                owned_words.append((owner_id, row.language, word))
            else:
                changes.removed.append((row.voice_id, row.language, word))

    in_recording = corrections.c.recording_id == recording_id
    for old in repository.list_rows(
        corrections, in_recording, corrections.c.voice_id.in_(voice_ids)
    ):
        is_this_row = in_recording & (corrections.c.id == old.id)
        if owner_id := move_range(old.voice_id, old.start_seconds, old.end_seconds):
            repository.update_rows(corrections, is_this_row, voice_id=owner_id)
        else:
            repository.delete_rows(corrections, is_this_row)
            changes.removed_corrections.append(old)
    repository.insert_rows(corrections, [row._asdict() for row in undone.removed_corrections])

    if changes.moved or changes.removed or undone.removed:
        _store_words(repository, recording_id, voice_ids, owned_words)
    return changes


def _store_words(
    repository: CaseRepository,
    recording_id: int,
    voice_ids: Collection[int],
    owned_words: Sequence[tuple[int, str, StoredWord]],
) -> None:
    """Each voice gets the language of most of its words."""
    words_by_voice = defaultdict[int, list[StoredWord]](list)
    languages_by_voice = defaultdict[int, list[str]](list)
    for voice_id, language, word in sorted(owned_words, key=lambda item: item[2].start):
        words_by_voice[voice_id].append(word)
        languages_by_voice[voice_id].append(language)
    for voice_id in voice_ids:
        language = mode(languages_by_voice[voice_id] or [""])
        replace_voice_words(repository, recording_id, voice_id, language, words_by_voice[voice_id])
    refresh_transcript(repository, recording_id)
