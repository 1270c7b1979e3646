"""Storing a recording's new turns, and invalidating what was derived from the old ones."""

import secrets
from collections.abc import Collection, Mapping

import numpy as np

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.db.blobs import deserialize_turns
from voxskim.catalog.db.label_encoding import ENCODED_NO_LABEL
from voxskim.catalog.db.tables import (
    VoiceRow,
    decisions,
    jobs,
    possible_matches,
    recording_stages,
    recordings,
    scores,
    voiceprints,
    voices,
)
from voxskim.catalog.jobs import backlog, stages
from voxskim.catalog.jobs.attempts import LEASE_TOKEN_BYTES
from voxskim.catalog.jobs.kind_names import ANALYZE, DESCRIBE, RESCORE, SCORE, TRANSCRIBE
from voxskim.catalog.jobs.model_invalidation import enqueue_recording_sample_jobs
from voxskim.catalog.labels.groups import recompute_group_voiceprints
from voxskim.catalog.labels.privilege import preserve_speaker_privilege
from voxskim.catalog.labels.relabelling import refresh_contacts, relabel_recordings
from voxskim.catalog.labels.statistics import invalidate_recording_statistics
from voxskim.catalog.recordings.jobs import build_speech_columns, build_turn_columns
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.retention.erasure import VOICE_TABLES
from voxskim.catalog.review.turns.plans import Layout, TurnPlan, VoiceTurns
from voxskim.speech.serialization import serialize_voices
from voxskim.speech.turn_ranges import Turns, unite_turns
from voxskim.speech.voice import Turn, Voice, Voiceprint

_EMPTY_VOICEPRINT = Voiceprint(np.zeros(1, np.float32), 0, 0)


def get_voice_turns(voice: VoiceRow) -> Turns:
    return unite_turns(Turn(start, end) for start, end in deserialize_turns(voice.turns))


def list_recording_voices(repository: CaseRepository, recording_id: int) -> list[VoiceRow]:
    return repository.list_rows(voices, voices.c.recording_id == recording_id)


def load_layout(repository: CaseRepository, recording_id: int) -> Layout:
    return {
        voice.id: VoiceTurns(get_voice_turns(voice), voice.channel)
        for voice in list_recording_voices(repository, recording_id)
        if voice.state != v1.Voice.STATE_ERASED
    }


def store_turns(
    repository: CaseRepository,
    recording_id: int,
    plan: TurnPlan,
    group_ids: Mapping[int, int | None],
) -> None:
    """Apply `plan` to the voices, whose decisions, samples and words the caller has moved.

    `group_ids` has the groups to restore, by voice id. An affected voice loses its scores, and its
    label unless that is confirmed.
    """
    affected_ids = plan.list_affected_ids()
    old_rows = repository.index_rows_by_id(voices, affected_ids)
    deleted_ids = [voice_id for voice_id in affected_ids if voice_id not in plan.after]
    for table in VOICE_TABLES:
        voice_ids = affected_ids if table in (scores, possible_matches) else deleted_ids
        repository.delete_rows(
            table, table.c.recording_id == recording_id, table.c.voice_id.in_(voice_ids)
        )
    confirmed_ids = repository.list_values(
        decisions.c.voice_id, decisions.c.recording_id == recording_id, decisions.c.confirmed
    )
    repository.delete_rows(voices, voices.c.id.in_(affected_ids))
    for voice_id in plan.after.keys() & affected_ids:
        old, is_confirmed = old_rows.get(voice_id), voice_id in confirmed_ids
        row = {
            "id": voice_id,
            "recording_id": recording_id,
            "position": 0,
            "channel": plan.after[voice_id].channel,
            "snr": old.snr if old else 0,
            "group_id": group_ids.get(voice_id, old and old.group_id),
            "state": v1.Voice.STATE_CONFIRMED if is_confirmed else v1.Voice.STATE_PENDING,
            "label": ENCODED_NO_LABEL,
            "revision": old.revision + 1 if old else 1,
            **build_turn_columns(plan.after[voice_id].turns),
        }
        repository.insert_rows(voices, [row])
    invalidate_voiceprints(repository, recording_id, [row.group_id for row in old_rows.values()])
    relabel_recordings(repository, [recording_id])
    refresh_contacts(repository, [recording_id])


def invalidate_voiceprints(
    repository: CaseRepository, recording_id: int, former_group_ids: Collection[int | None] = ()
) -> None:
    """Make the recording pending until its voiceprints and scores match its rows in `voices`.

    The results of the jobs that have read the old turns will be discarded.
    """
    is_its_job = jobs.c.recording_id == recording_id
    backlog.cancel_jobs(repository, is_its_job, jobs.c.kind.in_([DESCRIBE, SCORE]))
    backlog.requeue_leased_jobs(repository, is_its_job, jobs.c.kind.in_([ANALYZE, TRANSCRIBE]))
    backlog.requeue_leased_jobs(repository, jobs.c.kind == RESCORE)

    rows = list_recording_voices(repository, recording_id)
    repository.delete_rows(voiceprints, voiceprints.c.recording_id == recording_id)
    recompute_group_voiceprints(repository, [*former_group_ids, *(row.group_id for row in rows)])
    invalidate_recording_statistics(repository, recording_id)
    repository.update_rows_by_id(
        voices, {row.id: {"position": position} for position, row in enumerate(rows)}
    )
    repository.update_rows(
        recordings,
        recordings.c.id == recording_id,
        voices_key=_replace_voices_object(repository, recording_id, rows),
        revision=recordings.c.revision + 1,
        # While a speaker is privileged, only supervisors hear a recording that is not scored.
        scored_setup=0,
        scored_version=0,
        **build_speech_columns(list(map(get_voice_turns, rows))),
    )
    stages.reset_stages(repository, [DESCRIBE], recording_stages.c.recording_id == recording_id)
    if repository.get_row(recordings, recording_id).state != v1.Recording.STATE_HELD:
        stages.resume_recording(repository, recording_id, urgent=True)
    enqueue_recording_sample_jobs(repository, recording_id)
    repository.update_safeguards()  # its newer version shows a restored database to be stale


def rebuild_missing_voices(repository: CaseRepository) -> None:
    """Describe the recordings again whose voices object was replaced after a database's backup."""
    statement = repository.select(recordings.c.id, recordings.c.voices_key).where(
        recordings.c.voices_key.is_not(None), ~recordings.c.enrollment
    )
    stored_keys = set(repository.store.list_keys(repository.build_object_key("recordings/")))
    for recording_id, key in repository.fetch_all(statement):
        if repository.is_open and repository.build_object_key(key) not in stored_keys:
            preserve_speaker_privilege(repository, recording_id)
            invalidate_voiceprints(repository, recording_id)


def _replace_voices_object(
    repository: CaseRepository, recording_id: int, rows: Collection[VoiceRow]
) -> str:
    """Write the input of the describe job, and return its key.

    It has no voiceprints, so an object that a rollback leaves behind needs no erasure.
    """
    if old_key := repository.get_row(recordings, recording_id).voices_key:
        repository.schedule_deletion(keys.get_parent_prefix(old_key))
    content = serialize_voices(
        [
            Voice(
                () if row.state == v1.Voice.STATE_ERASED else get_voice_turns(row),
                row.channel,
                _EMPTY_VOICEPRINT,
            )
            for row in rows
        ]
    )
    key = keys.build_voices_key(recording_id, secrets.token_hex(LEASE_TOKEN_BYTES))
    repository.store.put(repository.build_object_key(key), content)
    return key
