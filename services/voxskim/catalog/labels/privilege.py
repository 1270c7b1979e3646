"""Privilege marks, and the recordings that they withhold."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from voxskim.catalog.db.phone_lookup import PHONE_COLUMNS, list_matching_spellings
from voxskim.catalog.db.rows import Condition, Select, batch_ids
from voxskim.catalog.db.tables import (
    MarkRow,
    RecordingRow,
    cases,
    decisions,
    lookup_keys,
    marks,
    recordings,
    samples,
    scores,
    speakers,
    turn_corrections,
    voices,
)
from voxskim.catalog.db.typed_table import TypedTable
from voxskim.catalog.jobs import model_invalidation
from voxskim.catalog.labels.privilege_index import index_recordings
from voxskim.catalog.labels.visibility import apply_visibility_changes
from voxskim.catalog.resources import CaseRepository, CatalogResources
from voxskim.speech.stages.decide import compute_label_threshold

type MarkColumn = Literal["recording_id", "speaker_id", "phone_number"]

MARKED_TABLES: dict[MarkColumn, TypedTable[Any] | None] = {
    "recording_id": recordings,
    "speaker_id": speakers,
    "phone_number": None,
}
"""The table that each subject column of `marks` refers to."""


def add_privilege_mark(repository: CaseRepository, column: MarkColumn, subject: int | str) -> None:
    if not repository.has_rows(marks, marks.c[column] == subject):
        repository.insert_with_next_id(marks, **{column: subject})
        repository.update_safeguards()
        if column == "recording_id":
            refresh_recording_privilege(repository, [int(subject)])
        else:
            refresh_case_privilege(repository)
        if column == "speaker_id":
            _mark_corrected_recordings(repository, int(subject))
            apply_visibility_changes(repository, [])


def remove_privilege_mark(
    repository: CaseRepository, column: MarkColumn, subject: int | str
) -> bool:
    if not repository.delete_rows(marks, marks.c[column] == subject):
        return False
    refresh_case_privilege(repository)
    if column == "speaker_id":
        apply_visibility_changes(repository, [])
    repository.update_safeguards()
    return True


def is_speaker_privileged(repository: CaseRepository, speaker_id: int) -> bool:
    return repository.has_rows(marks, marks.c.speaker_id == speaker_id)


def mark_speaker_recordings_privileged(repository: CaseRepository, speaker_id: int) -> None:
    """Mark a privileged speaker's recordings one by one, before their labels are lost."""
    if is_speaker_privileged(repository, speaker_id):
        withheld_ids = repository.list_values(
            recordings.c.id,
            recordings.c.withheld,
            _build_speaker_present_filter(repository, [speaker_id]),
        )
        _mark_withheld_recordings(repository, withheld_ids)


def preserve_speaker_privilege(repository: CaseRepository, recording_id: int) -> None:
    """Mark a recording that a speaker's privilege withholds, before its turns change.

    The new turns may lower that speaker's score, and only a supervisor lifts a privilege.
    """
    has_speaker = _build_speaker_filter(repository, repository.privileged_speaker_ids_query)
    if repository.has_rows(
        recordings, recordings.c.id == recording_id, recordings.c.withheld, has_speaker
    ):
        _mark_withheld_recordings(repository, [recording_id])


def list_corrected_recording_ids(repository: CaseRepository, speaker_id: int) -> set[int]:
    """Return the recordings in which a correction changed a voice that matched the speaker."""
    statement = repository.select(turn_corrections.c.recording_id, turn_corrections.c.speaker_ids)
    return {row[0] for row in repository.fetch_all(statement) if speaker_id in row[1]}


def _mark_corrected_recordings(repository: CaseRepository, speaker_id: int) -> None:
    """Withhold the recordings that matched the speaker only before a correction of turns."""
    is_corrected = recordings.c.id.in_(list_corrected_recording_ids(repository, speaker_id))
    if recording_ids := repository.list_values(
        recordings.c.id, is_corrected, ~recordings.c.withheld
    ):
        _mark_withheld_recordings(repository, recording_ids)
        refresh_recording_privilege(repository, recording_ids)


def mark_linked_recordings_privileged(
    repository: CaseRepository, rows: Sequence[RecordingRow]
) -> None:
    """Mark the withheld copies and other legs of `rows`, before `rows` are erased."""
    if call_ids := {row.call_id for row in rows if row.withheld}:
        linked_ids = repository.list_values(recordings.c.id, recordings.c.call_id.in_(call_ids))
        if remaining_ids := set(linked_ids) - {row.id for row in rows}:
            _mark_withheld_recordings(repository, remaining_ids)


def _mark_withheld_recordings(repository: CaseRepository, recording_ids: Iterable[int]) -> None:
    unmarked_ids = sorted(set(recording_ids) - set(repository.list_values(marks.c.recording_id)))
    first_mark_id = repository.allocate_ids(marks.name, len(unmarked_ids))
    rows = [
        {"id": mark_id, "recording_id": recording_id}
        for mark_id, recording_id in enumerate(unmarked_ids, first_mark_id)
    ]
    repository.insert_rows(marks, rows)
    repository.update_safeguards()


def count_withheld_recordings(repository: CaseRepository, mark: MarkRow) -> int:
    """Count the recordings that `mark` withholds, whether or not another mark does too."""
    if mark.recording_id:
        matches = recordings.c.id == mark.recording_id
    elif mark.speaker_id:
        matches = recordings.c.withheld & _build_speaker_filter(repository, [mark.speaker_id])
    else:
        matches = _build_phone_filter(repository, [mark.phone_number or ""])
    call_ids = repository.select(recordings.c.call_id).where(matches).correlate(None)
    is_counted = ~recordings.c.enrollment | (recordings.c.id == mark.recording_id)
    return repository.count_rows(recordings, recordings.c.call_id.in_(call_ids), is_counted)


def upgrade_case_privilege(resources: CatalogResources) -> None:
    """Index the recordings that an older version stored, and apply the stored marks to them."""
    has_unindexed_recordings = sa.exists().where(
        recordings.c.case_id == cases.c.id, recordings.c.call_id.is_(None)
    )
    resources.apply_to_matching_cases(has_unindexed_recordings, _upgrade_case)


def _upgrade_case(repository: CaseRepository) -> None:
    refresh_case_privilege(repository)
    # Older versions pooled withheld voices into the voiceprints of unknowns.
    if withheld_ids := repository.list_values(recordings.c.id, recordings.c.withheld):
        apply_visibility_changes(repository, withheld_ids)


def refresh_case_privilege(repository: CaseRepository) -> None:
    unindexed_ids = repository.list_values(recordings.c.id, recordings.c.call_id.is_(None))
    index_recordings(repository, unindexed_ids)
    _update_withheld_flags(repository, None)
    refresh_sample_privilege(repository)


def refresh_recording_privilege(repository: CaseRepository, recording_ids: Iterable[int]) -> None:
    """Update `withheld` after a change in the scores, labels, phone numbers or samples."""
    if repository.has_rows(marks):
        for batch in batch_ids(recording_ids):
            call_ids = repository.list_values(recordings.c.call_id, recordings.c.id.in_(batch))
            linked_ids = (
                repository.select(recordings.c.id)
                .where(recordings.c.call_id.in_(call_ids))
                .correlate(None)
            )
            _update_withheld_flags(repository, linked_ids)
            refresh_sample_privilege(repository, samples.c.recording_id.in_(linked_ids))


def refresh_sample_privilege(repository: CaseRepository, *where: Condition) -> None:
    """Exclude the speech in withheld recordings from the models that analysts use."""
    sample_recording = repository.select(recordings.c.id).where(
        recordings.c.id == samples.c.recording_id
    )
    is_privileged_speaker = samples.c.speaker_id.in_(repository.privileged_speaker_ids_query)
    withheld = sample_recording.where(recordings.c.withheld).exists() & ~is_privileged_speaker
    if changed_samples := repository.list_rows(samples, *where, samples.c.withheld != withheld):
        repository.update_rows(samples, *where, withheld=withheld)
        model_invalidation.invalidate_speaker_models(
            repository, (sample.speaker_id for sample in changed_samples if not sample.withheld)
        )
        model_invalidation.enqueue_speaker_training(
            repository, {sample.speaker_id for sample in changed_samples if sample.withheld}
        )


def _build_speaker_present_filter(
    repository: CaseRepository, speaker_ids: Select | list[int]
) -> Condition:
    """Return the condition on `recordings` that one of `speaker_ids` may speak in it.

    A score above the threshold counts even if another speaker's is higher. Otherwise enrolling the
    same person under a second name would lift the privilege. So would enrolling others, which
    raises the threshold, so the lowest threshold applies to a recording that is already withheld.
    """
    threshold = sa.case(
        (recordings.c.withheld, compute_label_threshold(1, repository.engine)),
        else_=compute_label_threshold(repository.speaker_count, repository.engine),
    )
    labelled_voices = repository.select(voices.c.id).where(voices.c.label.in_(speaker_ids))
    contradicting_decisions = repository.select(decisions.c.voice_id).where(
        decisions.c.recording_id == scores.c.recording_id,
        decisions.c.voice_id == scores.c.voice_id,
        decisions.c.confirmed != (decisions.c.speaker_id == scores.c.speaker_id),
    )
    passing_scores = repository.select(scores.c.llr).where(
        scores.c.speaker_id.in_(speaker_ids),
        scores.c.llr >= threshold,
        ~contradicting_decisions.exists(),
    )
    return sa.or_(
        labelled_voices.where(voices.c.recording_id == recordings.c.id).exists(),
        passing_scores.where(scores.c.recording_id == recordings.c.id).exists(),
    )


def _build_speaker_filter(repository: CaseRepository, speaker_ids: Select | list[int]) -> Condition:
    """Match the recordings in which one of `speaker_ids` may speak, or has a sample."""
    speaker_samples = repository.select(samples.c.id).where(
        samples.c.speaker_id.in_(speaker_ids), samples.c.recording_id == recordings.c.id
    )
    return _build_speaker_present_filter(repository, speaker_ids) | speaker_samples.exists()


def _build_phone_filter(
    repository: CaseRepository, numbers: Sequence[str], *key_filters: Condition
) -> Condition:
    return sa.or_(
        *(
            recordings.c[column].in_(
                list_matching_spellings(repository, column, numbers, *key_filters)
            )
            for column in PHONE_COLUMNS
        )
    )


def _update_withheld_flags(repository: CaseRepository, recording_ids: Select | None) -> None:
    """Withhold each call of which any recording matches a mark.

    `recording_ids` must select whole calls. None selects the whole case.
    """
    recording_filters, key_filters = list[Condition](), list[Condition]()
    if recording_ids is not None:
        recording_filters.append(recordings.c.id.in_(recording_ids))
        key_filters.append(lookup_keys.c.recording_id.in_(recording_ids))
    marked_ids = repository.select(marks.c.recording_id).where(marks.c.recording_id.is_not(None))
    numbers = repository.list_values(marks.c.phone_number, marks.c.phone_number.is_not(None))
    matches = sa.or_(
        recordings.c.id.in_(marked_ids),
        _build_phone_filter(repository, numbers, *key_filters),
    )
    if speaker_ids := list(repository.connection.scalars(repository.privileged_speaker_ids_query)):
        matches |= _build_speaker_filter(repository, speaker_ids)
    call_ids = set(repository.list_values(recordings.c.call_id, *recording_filters, matches))
    statement = repository.select(recordings.c.id, recordings.c.call_id, recordings.c.withheld)
    changed_ids = [
        recording_id
        for recording_id, call_id, is_withheld in repository.fetch_all(
            statement.where(*recording_filters)
        )
        if is_withheld != (call_id in call_ids)
    ]
    analyzed_ids = []
    for batch in batch_ids(changed_ids):
        in_batch = recordings.c.id.in_(batch)
        repository.update_rows(recordings, in_batch, withheld=~recordings.c.withheld)
        analyzed_ids += repository.list_values(
            recordings.c.id, in_batch, recordings.c.voices_key.is_not(None)
        )
    if changed_ids:
        repository.update_safeguards()
    if analyzed_ids:
        apply_visibility_changes(repository, analyzed_ids)
