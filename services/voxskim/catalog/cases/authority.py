"""A case's authority: validating it, extending it, and ending it."""

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.requests import parse_period_bounds, parse_phone_field
from voxskim.catalog.db.tables import jobs, marks, recordings
from voxskim.catalog.errors import FailedPreconditionError, InvalidArgumentError, validate_text
from voxskim.catalog.jobs.backlog import cancel_jobs, requeue_leased_jobs
from voxskim.catalog.recordings.holds import enforce_authority
from voxskim.catalog.recordings.phone_region import apply_phone_region
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.phone_numbers import normalize_phone_number, validate_phone_region


def build_authority_columns(authority: v1.Authority, phone_region: str) -> dict[str, object]:
    """Validate and normalize `authority`, and return the columns of `cases` that store it."""
    expires_at = authority.expire_time.ToMicroseconds()
    if expires_at <= clock.get_current_time_us():
        raise InvalidArgumentError("The authority needs an expiry date, in the future.")
    has_period = any(parse_period_bounds(authority.period))
    lines = {
        parse_phone_field(line, phone_region, "A line", required=True) for line in authority.lines
    }
    normalized_authority = v1.Authority(
        reference=validate_text(authority.reference, "The authority's reference"),
        expire_time=authority.expire_time,
        period=authority.period if has_period else None,
        lines=sorted(lines),
    )
    return {"authority": normalized_authority.SerializeToString(), "expires_at": expires_at}


def extend_authority(repository: CaseRepository, authority: v1.Authority) -> None:
    """Reopen the case under `authority`, and resume the held recordings that it covers."""
    if (reference := authority.reference.strip()) == repository.authority.reference:
        raise InvalidArgumentError(
            f"Extending a case takes a new reference, and {reference!r} is the current one."
        )
    columns = build_authority_columns(authority, repository.case.phone_region)
    repository.update_safeguards(state=v1.Case.STATE_OPEN, **columns)
    is_held = recordings.c.state == v1.Recording.STATE_HELD
    for recording in repository.list_rows(recordings, is_held):
        enforce_authority(repository, recording)
    repository.has_new_jobs = True  # the jobs that waited while the case was not open


def set_phone_region(repository: CaseRepository, region: str) -> None:
    """Set the region in which numbers without a country code are read. This releases nothing."""
    region, current_region = region and validate_phone_region(region), repository.case.phone_region
    if region == current_region:
        return
    if current_region and (repository.has_rows(recordings) or repository.has_rows(marks)):
        raise FailedPreconditionError(
            f"The region cannot be changed from {current_region}: the case's stored numbers"
            " have been given that region's country code.",
            "REGION_IN_USE",
        )
    authority = repository.authority
    lines = {normalize_phone_number(line, region or None) for line in authority.lines}
    authority.lines[:] = sorted(lines)
    repository.update_case(phone_region=region, authority=authority.SerializeToString())
    apply_phone_region(repository)


def deactivate_case(repository: CaseRepository, state: v1.Case.State.ValueType) -> None:
    """Set `state` to closed or expired. Pending recordings are held, and other jobs wait."""
    repository.update_safeguards(state=state)
    is_pending = recordings.c.state == v1.Recording.STATE_PENDING
    pending_ids = repository.select(recordings.c.id).where(is_pending)
    cancel_jobs(repository, jobs.c.recording_id.in_(pending_ids))
    requeue_leased_jobs(repository)
    reason = "The case was closed, or its authority expired, before it was labelled."
    repository.update_rows(recordings, is_pending, state=v1.Recording.STATE_HELD, reason=reason)
