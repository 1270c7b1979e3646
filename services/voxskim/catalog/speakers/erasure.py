"""Erasing a speaker. `retention.purge` finishes the erasure after the commit."""

from collections.abc import Iterable, Mapping, Set

from voxskim import v1
from voxskim.catalog.audit.erasure import erase_audit_mentions
from voxskim.catalog.audit.mentions import MentionMatcher, list_speaker_names, split_words
from voxskim.catalog.db.label_encoding import ENCODED_NO_LABEL, SpeakerLabel, build_label_filter
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import (
    SpeakerRow,
    changes,
    recordings,
    samples,
    speakers,
    voices,
)
from voxskim.catalog.labels.change_records import SpeakerMergeRecord
from voxskim.catalog.labels.groups import recompute_group_voiceprints
from voxskim.catalog.labels.privilege import (
    list_corrected_recording_ids,
    mark_speaker_recordings_privileged,
)
from voxskim.catalog.labels.relabelling import refresh_contacts
from voxskim.catalog.labels.statistics import refresh_case_statistics
from voxskim.catalog.recordings.erasure import delete_samples, erase_recordings
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.retention.erasure import VOICE_TABLES, insert_tombstone
from voxskim.catalog.speakers.enrollment import remove_speaker
from voxskim.catalog.speakers.turn_transfers import trace_corrections
from voxskim.catalog.transcripts.erasure import erase_turn_snapshots, erase_voice_transcripts


def erase_speaker_data(
    repository: CaseRepository,
    speaker: SpeakerRow,
    with_voices: bool,
    other_voice_ids: Iterable[int] = (),
) -> None:
    """Erase `speaker` and their uploads. `with_voices` also erases their voices and names.

    `other_voice_ids` are voices of theirs that lack their label, as in a restored database.
    """
    voice_ids = set(other_voice_ids)
    if with_voices:
        label_filter = build_label_filter(voices.c.label, SpeakerLabel(speaker.id))
        voice_ids.update(repository.list_values(voices.c.id, label_filter))
        erase_turn_snapshots(repository, list_corrected_recording_ids(repository, speaker.id))
    merged_ids, turn_transfers = trace_corrections(repository, voice_ids)
    if with_voices:
        voice_ids |= merged_ids
    names_by_id = list_speaker_names(repository, [speaker])
    insert_tombstone(
        repository,
        speakers,
        speaker.id,
        with_voices=with_voices,
        voice_ids=voice_ids,
        turn_transfers=turn_transfers,
    )
    for merged_id in names_by_id.keys() - {speaker.id}:  # a backup may predate the merge
        insert_tombstone(repository, speakers, merged_id, with_voices=with_voices)
    mark_speaker_recordings_privileged(repository, speaker.id)
    sampled_recording_ids = repository.select(samples.c.recording_id).where(
        samples.c.speaker_id == speaker.id
    )
    enrollment_files = repository.list_rows(
        recordings, recordings.c.enrollment, recordings.c.id.in_(sampled_recording_ids)
    )
    erase_recordings(repository, enrollment_files)
    erase_voices(repository, voice_ids)
    remove_speaker(repository, speaker)
    refresh_case_statistics(repository)
    if with_voices:
        _erase_names(repository, names_by_id)


def erase_voices(repository: CaseRepository, voice_ids: Iterable[int]) -> None:
    """Erase everything derived from the voices among `voice_ids` that exist. Their turns stay."""
    group_ids = set()
    for batch in batch_ids(voice_ids):
        voice_filter = voices.c.id.in_(batch)
        group_ids.update(repository.list_values(voices.c.group_id, voice_filter))
        recording_ids = repository.select(voices.c.recording_id).where(voice_filter)
        erase_voice_transcripts(repository, batch)
        delete_samples(repository, samples.c.voice_id.in_(batch))
        for table in VOICE_TABLES:
            repository.delete_rows(
                table, table.c.recording_id.in_(recording_ids), table.c.voice_id.in_(batch)
            )
        repository.update_rows(
            voices,
            voice_filter,
            state=v1.Voice.STATE_ERASED,
            label=ENCODED_NO_LABEL,
            llr=None,
            group_id=None,
        )
        affected_recording_ids = repository.list_values(voices.c.recording_id, voice_filter)
        erase_turn_snapshots(repository, affected_recording_ids)
        refresh_contacts(repository, affected_recording_ids)
    recompute_group_voiceprints(repository, group_ids)


def _erase_names(repository: CaseRepository, names_by_id: Mapping[int, Set[str]]) -> None:
    names = {name for speaker_names in names_by_id.values() for name in speaker_names}
    matcher = MentionMatcher(names, values=(word for name in names for word in split_words(name)))
    namesake_ids = {
        row.id
        for row in repository.list_rows(speakers)
        if any(map(matcher.matches_text, [row.display_name, *row.former_names]))
    }
    erase_audit_mentions(repository, speakers.name, names_by_id.keys(), matcher, namesake_ids)
    merge_ids = [
        change.id
        for change in repository.list_rows(changes, changes.c.kind == SpeakerMergeRecord.kind)
        if SpeakerMergeRecord.from_json(change.record).source.id in names_by_id
    ]
    label_filter = build_label_filter(changes.c.label, *map(SpeakerLabel, names_by_id))
    repository.delete_rows(changes, label_filter | changes.c.id.in_(merge_ids))
