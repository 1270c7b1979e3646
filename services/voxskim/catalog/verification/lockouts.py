"""Lockouts after consecutive rejections. The case's lock serializes updates across replicas."""

from dataclasses import dataclass

from voxskim.catalog import clock
from voxskim.catalog.db.tables import lockouts
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.resources import CaseRepository

_DEFAULT_MAX_REJECTIONS = 5
_MAX_REJECTIONS_LIMIT = 100
_DEFAULT_LOCKOUT_SECONDS = 900
_MAX_LOCKOUT_SECONDS = 86_400


@dataclass(frozen=True)
class LockoutPolicy:
    max_rejections: int
    base_lockout_seconds: int


def build_lockout_policy(max_rejections: int, lockout_seconds: int) -> LockoutPolicy:
    """Validate a request's settings. Zero selects the default."""
    if not 0 <= max_rejections <= _MAX_REJECTIONS_LIMIT:
        raise InvalidArgumentError(
            f"lockout_rejections is {max_rejections}, not 1 to {_MAX_REJECTIONS_LIMIT}."
        )
    if not 0 <= lockout_seconds <= _MAX_LOCKOUT_SECONDS:
        raise InvalidArgumentError(
            f"lockout_seconds is {lockout_seconds}, not 1 to {_MAX_LOCKOUT_SECONDS:,}."
        )
    return LockoutPolicy(
        max_rejections or _DEFAULT_MAX_REJECTIONS, lockout_seconds or _DEFAULT_LOCKOUT_SECONDS
    )


def get_lockout_expiry(repository: CaseRepository, speaker_id: int) -> clock.EpochMicroseconds:
    """Return 0 if the speaker is not locked out."""
    lockout = repository.find_row(
        lockouts,
        lockouts.c.speaker_id == speaker_id,
        lockouts.c.locked_until > clock.get_current_time_us(),
    )
    return lockout.locked_until if lockout else 0


def record_rejection(repository: CaseRepository, speaker_id: int, policy: LockoutPolicy) -> None:
    """Lock out after each `policy.max_rejections` in a row. Each lockout doubles the duration."""
    lockout = repository.find_row(lockouts, lockouts.c.speaker_id == speaker_id)
    rejection_count = 1 + (lockout.rejections if lockout else 0)
    lockout_count, remainder = divmod(rejection_count, policy.max_rejections)
    locked_until = 0
    if remainder == 0:
        lockout_seconds = policy.base_lockout_seconds * 2 ** (lockout_count - 1)
        locked_until = clock.compute_deadline_us(min(lockout_seconds, _MAX_LOCKOUT_SECONDS))
    clear_lockout(repository, speaker_id)
    repository.insert_rows(
        lockouts,
        [{"speaker_id": speaker_id, "rejections": rejection_count, "locked_until": locked_until}],
    )


def clear_lockout(repository: CaseRepository, speaker_id: int) -> None:
    repository.delete_rows(lockouts, lockouts.c.speaker_id == speaker_id)
