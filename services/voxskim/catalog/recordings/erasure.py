"""Erasing recordings, and the samples taken from them. `retention.purge` finishes an erasure."""

from collections.abc import Sequence
from pathlib import PurePath

from voxskim.catalog import keys
from voxskim.catalog.audit.erasure import erase_audit_mentions
from voxskim.catalog.audit.mentions import MentionMatcher
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import RecordingRow, jobs, recordings, redactions, samples, voices
from voxskim.catalog.jobs.backlog import cancel_jobs
from voxskim.catalog.jobs.kind_names import SELECT
from voxskim.catalog.jobs.model_invalidation import invalidate_speaker_models
from voxskim.catalog.labels.groups import recompute_group_voiceprints
from voxskim.catalog.labels.statistics import refresh_case_statistics
from voxskim.catalog.recordings.redactions import copy_redactions_to_linked_recordings
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.retention.erasure import ERASURE_DELAYS_SECONDS, insert_tombstone
from voxskim.catalog.transcripts.erasure import erase_transcripts


def erase_recordings(repository: CaseRepository, rows: Sequence[RecordingRow]) -> None:
    for recording in rows:
        identity = "" if recording.enrollment else recording.identity
        insert_tombstone(repository, recordings, recording.id, identity=identity)
        for prefix in (
            keys.build_recording_prefix(recording.id),
            keys.get_parent_prefix(recording.original_key),
        ):
            repository.schedule_deletion(prefix, *ERASURE_DELAYS_SECONDS)

    recording_ids = {recording.id for recording in rows}
    erase_transcripts(repository, recording_ids)
    copy_redactions_to_linked_recordings(repository, rows)
    is_redacted = repository.has_rows(redactions, redactions.c.recording_id.in_(recording_ids))
    if is_redacted or any(recording.withheld for recording in rows):
        repository.update_safeguards()  # their backup holds digests and redactions
    cancel_jobs(repository, jobs.c.recording_id.in_(recording_ids))
    delete_samples(repository, samples.c.recording_id.in_(recording_ids))
    group_ids = repository.list_values(voices.c.group_id, voices.c.recording_id.in_(recording_ids))
    repository.delete_rows(recordings, recordings.c.id.in_(recording_ids))
    recompute_group_voiceprints(repository, group_ids)
    if rows:
        refresh_case_statistics(repository)
        _erase_file_names(repository, rows)


def _erase_file_names(repository: CaseRepository, rows: Sequence[RecordingRow]) -> None:
    calls = [recording for recording in rows if not recording.enrollment]
    files = {file for call in calls for file in (call.file, call.second_file)} - {""}
    matcher = MentionMatcher(
        phrases=[*files, *(call.path for call in calls)],
        # A stem such as "interview" is an ordinary word, so it must be the whole of a field.
        values=[*(PurePath(file).stem for file in files), *(call.external_id for call in calls)],
    )
    statement = repository.select(recordings.c.id, recordings.c.file)
    namesake_ids = {
        recording_id
        for recording_id, file in (repository.fetch_all(statement) if files else ())
        if matcher.matches_text(file)
    }
    erased_ids = {recording.id for recording in rows}
    erase_audit_mentions(repository, recordings.name, erased_ids, matcher, namesake_ids)


def delete_samples(repository: CaseRepository, *where: Condition) -> None:
    """Delete the matching samples, and invalidate the models that contain their speech."""
    if not (rows := repository.list_rows(samples, *where)):
        return
    repository.delete_rows(samples, *where)
    sample_ids = [sample.id for sample in rows]
    cancel_jobs(repository, jobs.c.kind == SELECT, jobs.c.subject_id.in_(sample_ids))
    for sample in rows:
        if sample.voices_key:
            repository.schedule_deletion(sample.voices_key)
    invalidate_speaker_models(repository, (sample.speaker_id for sample in rows))
