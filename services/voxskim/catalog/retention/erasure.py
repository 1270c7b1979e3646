"""The shared parts of an erasure's transaction. `purge` removes the remains after the commit."""

from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.db.tables import (
    CASE_CONTENT_TABLES,
    CaseRow,
    TurnTransfer,
    jobs,
    tombstones,
    voices,
)
from voxskim.catalog.errors import FailedPreconditionError
from voxskim.catalog.jobs import backlog
from voxskim.catalog.jobs.kind_names import ENROLL, RESCORE, SCORE
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.serialization import deserialize_voices, serialize_voices
from voxskim.speech.voice import Voice, Voiceprint

ERASURE_DELAYS_SECONDS = (0, backlog.LATE_WRITE_GRACE_SECONDS)
"""Objects are deleted immediately, and again after the jobs in flight have stopped writing."""

VOICE_TABLES = [table for table in CASE_CONTENT_TABLES if "voice_id" in table.c]
"""The tables whose rows belong to one voice. They have no foreign key to it."""

_REDACTED_VOICE = Voice((), 0, Voiceprint(np.zeros(1, np.float32), 0, 0))


def check_no_legal_hold(case: CaseRow) -> None:
    if case.legal_hold:
        raise FailedPreconditionError("The case is under a legal hold.", "LEGAL_HOLD")


def insert_tombstone(
    repository: CaseRepository,
    table: sa.Table,
    subject_id: int,
    identity: str = "",
    with_voices: bool = False,
    voice_ids: Iterable[int] = (),
    turn_transfers: Iterable[TurnTransfer] = (),
) -> None:
    details = {
        "identity": identity,
        "with_voices": with_voices,
        "voice_ids": sorted(voice_ids),
        "turn_transfers": list(turn_transfers),
    }
    # After a restore, a merged speaker's tombstone is inserted with the target's and on its own.
    repository.delete_rows(
        tombstones, tombstones.c.kind == table.name, tombstones.c.subject_id == subject_id
    )
    repository.insert_rows(tombstones, [{"kind": table.name, "subject_id": subject_id, **details}])
    # These jobs hold copies of voiceprints or models, and may write models derived from them.
    backlog.requeue_leased_jobs(repository, jobs.c.kind.in_([ENROLL, SCORE, RESCORE]))


def redact_erased_voices(repository: CaseRepository, recording_id: int, voices_key: str) -> None:
    """Overwrite the erased voices in the object `voices_key`. The others keep their indices."""
    erased_indices = repository.list_values(
        voices.c.position,
        voices.c.recording_id == recording_id,
        voices.c.state == v1.Voice.STATE_ERASED,
    )
    key = repository.build_object_key(voices_key)
    if erased_indices and repository.store.get_size(key):
        stored_voices = deserialize_voices(repository.store.get(key))
        if any(stored_voices[index].turns for index in erased_indices):
            redacted_voices = [
                _REDACTED_VOICE if index in erased_indices else voice
                for index, voice in enumerate(stored_voices)
            ]
            repository.store.put(key, serialize_voices(redacted_voices))
        repository.store.delete_old_versions(key)
