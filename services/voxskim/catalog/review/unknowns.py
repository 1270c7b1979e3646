"""Promoting, merging, splitting and ignoring unknowns. Each is a change that can be undone."""

from collections.abc import Iterable, Sequence

from voxskim import v1
from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import ChangeRow, GroupRow, VoiceRow, groups, voices
from voxskim.catalog.labels.change_records import (
    PromotionRecord,
    UnknownMergeRecord,
    UnknownSplitRecord,
    insert_change,
)
from voxskim.catalog.labels.groups import create_voice_group, move_voices_to_group
from voxskim.catalog.labels.relabelling import relabel_recordings
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.speakers.decisions import VoiceVerdict, apply_verdicts
from voxskim.catalog.speakers.enrollment import insert_speaker


def promote_unknown(
    repository: CaseRepository, voice_rows: Sequence[VoiceRow], speaker: v1.Speaker, author: str
) -> tuple[int, ChangeRow]:
    """Create `speaker`, with `voice_rows` as confirmed samples. Return its id and the change."""
    speaker_id = insert_speaker(repository, speaker)
    verdicts = [
        VoiceVerdict(voice, v1.Review.VERDICT_CONFIRM, speaker_id, add_to_model=True)
        for voice in voice_rows
    ]
    record = apply_verdicts(repository, verdicts, author, PromotionRecord)
    return speaker_id, insert_change(repository, record, author, SpeakerLabel(speaker_id))


def merge_unknowns(
    repository: CaseRepository, source: GroupRow, target: GroupRow, author: str
) -> ChangeRow:
    voice_ids = repository.list_values(voices.c.id, voices.c.group_id == source.id)
    regroup_voices(repository, voice_ids, source.id, target.id)
    record = UnknownMergeRecord(voice_ids, source.id, target.id)
    return insert_change(repository, record, author, target.label)


def split_unknown(
    repository: CaseRepository, source: GroupRow, voice_rows: Sequence[VoiceRow], author: str
) -> ChangeRow:
    """Move `voice_rows` from `source` to a new unknown."""
    voice_ids, target_id = [voice.id for voice in voice_rows], create_voice_group(repository)
    regroup_voices(repository, voice_ids, source.id, target_id)
    record = UnknownSplitRecord(voice_ids, source.id, target_id)
    return insert_change(repository, record, author, repository.get_row(groups, target_id).label)


def set_ignored_flags(
    repository: CaseRepository, numbers: Iterable[int], ignored: bool
) -> list[int]:
    """Set the flag of the unknowns with `numbers`. Return the numbers of those that changed."""
    changed_numbers = []
    for batch in batch_ids(numbers):
        filters = groups.c.number.in_(batch), groups.c.ignored != ignored
        changed_numbers += repository.list_values(groups.c.number, *filters)
        repository.update_rows(groups, *filters, ignored=ignored)
    return sorted(changed_numbers)


def regroup_voices(
    repository: CaseRepository, voice_ids: Sequence[int], source_group_id: int, target_group_id: int
) -> None:
    recording_ids = move_voices_to_group(repository, voice_ids, source_group_id, target_group_id)
    relabel_recordings(repository, recording_ids)
