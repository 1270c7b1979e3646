"""Issuing digit challenges, and redeeming each at most once."""

import re
import secrets
import string

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import ChallengeRow, SpeakerRow, challenges
from voxskim.catalog.errors import InvalidArgumentError

_DEFAULT_LANGUAGE = "en"
_LANGUAGE_PATTERN = re.compile(r"([a-z]{2,3})([-_]\w+)*", re.ASCII)
_DEFAULT_DIGIT_COUNT, _MIN_DIGIT_COUNT, _MAX_DIGIT_COUNT = 6, 4, 8
_DEFAULT_LIFETIME_SECONDS, _MAX_LIFETIME_SECONDS = 30, 120


def issue_challenge(
    scope: AccessScope, speaker: SpeakerRow | None, request: v1.CreateChallengeRequest
) -> v1.Challenge:
    """`speaker` is the claimed one, or None if the identity is not enrolled."""
    language_match = _LANGUAGE_PATTERN.fullmatch(request.language or _DEFAULT_LANGUAGE)
    if not language_match:
        raise InvalidArgumentError(
            f"language is {request.language[:40]!r}, not a code such as 'en' or 'pt-BR'."
        )
    digit_count = request.digit_count or _DEFAULT_DIGIT_COUNT
    if not _MIN_DIGIT_COUNT <= digit_count <= _MAX_DIGIT_COUNT:
        raise InvalidArgumentError(
            f"digit_count is {digit_count}, not {_MIN_DIGIT_COUNT} to {_MAX_DIGIT_COUNT}."
        )
    lifetime_seconds = request.lifetime_seconds or _DEFAULT_LIFETIME_SECONDS
    if not 1 <= lifetime_seconds <= _MAX_LIFETIME_SECONDS:
        raise InvalidArgumentError(
            f"lifetime_seconds is {lifetime_seconds}, not 1 to {_MAX_LIFETIME_SECONDS}."
        )
    expires_at = clock.compute_deadline_us(lifetime_seconds)
    challenge = v1.Challenge(
        id=secrets.token_hex(16),
        digits=_generate_digits(digit_count),
        expire_time=clock.to_proto_timestamp(expires_at),
    )
    row = {
        "id": challenge.id,
        "principal": scope.principal,
        "speaker_id": speaker.id if speaker else None,
        "digits": challenge.digits,
        "language": language_match[1],
        "expires_at": expires_at,
    }
    scope.repository.delete_rows(challenges, challenges.c.expires_at <= clock.get_current_time_us())
    scope.repository.insert_rows(challenges, [row])
    return challenge


def redeem_challenge(
    scope: AccessScope, speaker: SpeakerRow | None, challenge_id: str
) -> ChallengeRow | None:
    """Delete the caller's challenge. Return it if it is for `speaker` and has not expired."""
    filters = challenges.c.id == challenge_id, challenges.c.principal == scope.principal
    challenge = scope.repository.find_row(challenges, *filters)
    scope.repository.delete_rows(challenges, *filters)
    is_valid = (
        challenge is not None
        and challenge.speaker_id == (speaker.id if speaker else None)
        and challenge.expires_at > clock.get_current_time_us()
    )
    return challenge if is_valid else None


def _generate_digits(digit_count: int) -> str:
    """Distinct digits have more speech sounds to compare, and are easier to tell apart."""
    return "".join(secrets.SystemRandom().sample(string.digits, digit_count))
