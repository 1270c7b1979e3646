"""Replay detection, from the fingerprints of a speaker's samples and earlier attempts."""

from voxskim.catalog import clock
from voxskim.catalog.db.tables import utterances
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.dsp.fingerprint import (
    Fingerprint,
    deserialize_fingerprint,
    matches_known_fingerprint,
    serialize_fingerprint,
)

# Separate limits for matched and unmatched attempts, so that impostors' attempts cannot evict the
# fingerprint of a genuine one.
_MAX_STORED_ATTEMPTS = {True: 500, False: 50}


def is_replay(repository: CaseRepository, speaker_id: int, fingerprint: Fingerprint) -> bool:
    blobs = repository.list_values(utterances.c.fingerprint, utterances.c.speaker_id == speaker_id)
    return matches_known_fingerprint(fingerprint, list(map(deserialize_fingerprint, blobs)))


def store_sample_fingerprint(
    repository: CaseRepository, speaker_id: int, sample_id: int, fingerprint: Fingerprint
) -> None:
    _insert_utterance(repository, speaker_id, fingerprint, sample_id=sample_id)


def store_attempt_fingerprint(
    repository: CaseRepository, speaker_id: int, fingerprint: Fingerprint, matched: bool
) -> None:
    """Store `fingerprint`, and evict the oldest attempts above the limit for `matched`."""
    _insert_utterance(repository, speaker_id, fingerprint, matched=matched)
    speaker_filter = utterances.c.speaker_id == speaker_id
    attempt_ids = repository.list_values(
        utterances.c.id,
        speaker_filter,
        utterances.c.sample_id.is_(None),
        utterances.c.matched == matched,
    )
    if evicted_ids := sorted(attempt_ids)[: -_MAX_STORED_ATTEMPTS[matched]]:
        repository.delete_rows(utterances, speaker_filter, utterances.c.id.in_(evicted_ids))


def _insert_utterance(
    repository: CaseRepository, speaker_id: int, fingerprint: Fingerprint, **columns: int
) -> None:
    repository.insert_with_next_id(
        utterances,
        speaker_id=speaker_id,
        created_at=clock.get_current_time_us(),
        fingerprint=serialize_fingerprint(fingerprint),
        **columns,
    )
