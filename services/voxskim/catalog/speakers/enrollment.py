"""Adding and removing speakers and samples, with the updates of models and labels that follow."""

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.db.label_encoding import SpeakerLabel, build_label_filter
from voxskim.catalog.db.tables import (
    SpeakerRow,
    decisions,
    possible_matches,
    samples,
    scores,
    speakers,
    voices,
)
from voxskim.catalog.jobs.backlog import enqueue_case_rescore
from voxskim.catalog.jobs.model_invalidation import (
    enqueue_recording_sample_jobs,
    replace_speaker_model,
)
from voxskim.catalog.labels import privilege
from voxskim.catalog.labels.relabelling import relabel_recordings
from voxskim.catalog.labels.statistics import refresh_case_statistics
from voxskim.catalog.recordings.admission import commit_enrollment_file
from voxskim.catalog.recordings.erasure import delete_samples
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.speakers.naming import build_speaker_name_columns


def insert_speaker(repository: CaseRepository, speaker: v1.Speaker) -> int:
    return repository.insert_with_next_id(
        speakers,
        role=speaker.role or v1.Speaker.ROLE_OTHER,
        state=v1.Speaker.STATE_EMPTY,
        created_at=clock.get_current_time_us(),
        **build_speaker_name_columns(repository, speaker.display_name),
    )


def add_sample(
    repository: CaseRepository,
    speaker_id: int,
    recording_id: int,
    *,
    voice_id: int | None = None,
    selection: bytes | None = None,
    restored_id: int | None = None,
) -> int:
    """Add a sample unless the speaker has an identical one, and return its id.

    Without `voice_id` or `selection`, the sample is the whole recording. `restored_id` is the id of
    a deleted sample that an undo brings back.
    """
    columns = {
        "speaker_id": speaker_id,
        "recording_id": recording_id,
        "voice_id": voice_id,
        "selection": selection,
    }
    filters = (samples.c[name] == value for name, value in columns.items())
    if duplicate := repository.find_row(samples, *filters):
        return duplicate.id
    sample_id = restored_id or repository.allocate_ids(samples.name)
    repository.insert_rows(samples, [{"id": sample_id, **columns}])
    privilege.refresh_recording_privilege(repository, [recording_id])
    enqueue_recording_sample_jobs(repository, recording_id)
    return sample_id


def add_uploaded_sample(
    repository: CaseRepository, speaker_id: int, submission: v1.Submission, original_key: str
) -> int:
    """Add the file that is stored at the reserved `original_key`, and return the sample's id."""
    recording_id = commit_enrollment_file(repository, submission, original_key)
    return add_sample(repository, speaker_id, recording_id)


def reset_sample_usage(repository: CaseRepository, speaker_id: int) -> None:
    """Mark the speaker's samples as processed by training, with no speech used."""
    repository.update_rows(
        samples,
        samples.c.speaker_id == speaker_id,
        trained=True,
        seconds=0,
        excerpts=[],
        warnings=[],
    )


def mark_speaker_untrained(repository: CaseRepository, speaker: SpeakerRow, reason: str) -> None:
    """Remove the speaker's model and its proposed labels. An empty `reason` means no samples."""
    privilege.mark_speaker_recordings_privileged(repository, speaker.id)
    replace_speaker_model(
        repository,
        speaker,
        state=v1.Speaker.STATE_FAILED if reason else v1.Speaker.STATE_EMPTY,
        reason=reason,
        model_sha256="",
        model_version=0,
        seconds=0,
        similar=[],
    )
    reset_sample_usage(repository, speaker.id)
    deleted_score_count = repository.delete_rows(scores, scores.c.speaker_id == speaker.id)
    if deleted_score_count or speaker.model_version:
        relabel_recordings(repository, _list_labelled_recording_ids(repository, speaker.id))
        enqueue_case_rescore(repository)  # the threshold depends on the speaker count
        refresh_case_statistics(repository)


def remove_speaker(repository: CaseRepository, speaker: SpeakerRow) -> None:
    """Delete `speaker` with their samples, scores and decisions."""
    affected_recording_ids = [
        *_list_labelled_recording_ids(repository, speaker.id),
        *repository.list_values(decisions.c.recording_id, decisions.c.speaker_id == speaker.id),
    ]
    delete_samples(repository, samples.c.speaker_id == speaker.id)
    replace_speaker_model(repository, repository.get_row(speakers, speaker.id))
    repository.delete_rows(speakers, speakers.c.id == speaker.id)
    relabel_recordings(repository, affected_recording_ids)
    if speaker.model_version:
        enqueue_case_rescore(repository)
        refresh_case_statistics(repository)


def _list_labelled_recording_ids(repository: CaseRepository, speaker_id: int) -> list[int]:
    """Return the recordings in which the speaker is a label or a possible match."""
    label_filter = build_label_filter(voices.c.label, SpeakerLabel(speaker_id))
    match_filter = possible_matches.c.speaker_id == speaker_id
    return [
        *repository.list_values(voices.c.recording_id, label_filter),
        *repository.list_values(possible_matches.c.recording_id, match_filter),
    ]
