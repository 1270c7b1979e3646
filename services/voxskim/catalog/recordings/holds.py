"""Holding the recordings that the case's authority does not cover, and admitting the others."""

from functools import lru_cache
from typing import Any

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.requests import parse_period_bounds
from voxskim.catalog.db.tables import RecordingRow, jobs, recordings
from voxskim.catalog.jobs.backlog import cancel_jobs
from voxskim.catalog.jobs.model_invalidation import enqueue_recording_sample_jobs
from voxskim.catalog.jobs.stages import resume_recording
from voxskim.catalog.labels.visibility import apply_visibility_changes
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.phone_numbers import normalize_phone_number


def get_hold_reason(authority: v1.Authority, recording: RecordingRow, phone_region: str) -> str:
    """Return why `recording` must be held under `authority`, or "" if it is admitted."""
    if recording.released or recording.enrollment:
        return ""
    start_us, end_us = parse_period_bounds(authority.period)
    started_at = recording.started_at
    if (start_us or end_us) and not started_at:
        return "It has no start time, and the authority covers only a period."
    if (start_us and started_at < start_us) or (end_us and started_at >= end_us):
        return "It began outside the period that the authority covers."
    # Equality, not the looser matching of privilege marks: here a false match would admit a call.
    if authority.lines and _normalize_numbers(tuple(authority.lines), phone_region).isdisjoint(
        _normalize_numbers((recording.caller, recording.callee), phone_region)
    ):
        return "Neither its caller nor its callee is a line that the authority covers."
    if recording.requires_release:
        return (
            "It was held before it had this time and these numbers, so a supervisor has to"
            " release it."
        )
    return ""


def enforce_authority(repository: CaseRepository, recording: RecordingRow) -> None:
    """Hold `recording` if the authority does not cover it. Otherwise admit it."""
    if recording.state == v1.Recording.STATE_DUPLICATE:
        return
    authority, is_recording = repository.authority, recordings.c.id == recording.id
    was_held = recording.state == v1.Recording.STATE_HELD
    if reason := get_hold_reason(authority, recording, repository.case.phone_region):
        repository.update_rows(
            recordings, is_recording, state=v1.Recording.STATE_HELD, reason=reason
        )
        cancel_jobs(repository, jobs.c.recording_id == recording.id)
    else:
        columns = {} if recording.released else _build_admission_columns(authority)
        if was_held:
            resume_recording(repository, recording.id, **columns)
        elif columns and recording.admitted_under != authority.reference:
            repository.update_rows(recordings, is_recording, **columns)
    if reason or was_held:
        enqueue_recording_sample_jobs(repository, recording.id)
    if recording.voices_key and bool(reason) != was_held:
        apply_visibility_changes(repository, [recording.id])


def release_held_recording(repository: CaseRepository, recording_id: int, principal: str) -> None:
    repository.update_rows(
        recordings,
        recordings.c.id == recording_id,
        released=True,
        released_by=principal,
        requires_release=False,
        **_build_admission_columns(repository.authority),
    )
    enforce_authority(repository, repository.get_row(recordings, recording_id))


def _build_admission_columns(authority: v1.Authority) -> dict[str, Any]:
    return {"admitted_under": authority.reference, "admitted_at": clock.get_current_time_us()}


@lru_cache(maxsize=64)
def _normalize_numbers(numbers: tuple[str, ...], phone_region: str) -> frozenset[str]:
    """Stored numbers may predate the case's region, or the current parser."""
    return frozenset(normalize_phone_number(number, phone_region or None) for number in numbers)
