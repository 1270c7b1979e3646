"""Fill a case with synthetic recordings, directly in the database, for benchmarks.

The rows and voiceprints are synthetic and there is no audio. Scores, labels, unknowns and alerts
come from the product's own back end and labelling.
"""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.archive.exporting import iter_case_object_keys
from voxskim.catalog.audit import chain
from voxskim.catalog.db import tables
from voxskim.catalog.db.blobs import serialize_turns, serialize_voiceprint
from voxskim.catalog.db.rows import ID_BATCH_SIZE
from voxskim.catalog.jobs import model_invalidation
from voxskim.catalog.labels import groups, relabelling
from voxskim.catalog.labels.privilege import refresh_case_privilege
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.service import Catalog
from voxskim.catalog.speakers import enrollment
from voxskim.speech.arrays import Floats, Ints, l2_normalize
from voxskim.speech.serialization import serialize_speaker_model
from voxskim.speech.voice import SpeakerModel, Turn, Voiceprint

SEED_START_TIME = datetime(2026, 1, 1, tzinfo=UTC)
SEED_PERIOD_DAYS = 365
ENROLLED_SPEAKER_COUNT = 100  # named "Speaker 1" and so on, in order of frequency

_PLACEHOLDER_LEASE = "0" * 24
_RECORDING_SECONDS = 120.0
_TURNS_PER_VOICE = 12
_WITHIN_SPEAKER_NOISE = 0.6  # the norm of the noise added to a person's unit centroid


def seed_case(
    catalog: Catalog,
    case_id: str,
    recording_count: int,
    unknown_voiceprint: Voiceprint | None = None,
) -> None:
    """Insert `recording_count` two-person calls into the empty case `case_id`.

    Person n occurs with a frequency proportional to 1/n, so the first is in a fifth of the calls.
    Besides the enrolled speakers there is one unknown for every 20 calls. The most frequent
    unknown has `unknown_voiceprint`, if that is given.
    """
    rng = np.random.default_rng(0)
    person_count = ENROLLED_SPEAKER_COUNT + max(recording_count // 20, 2)
    weights = 1 / np.arange(1, person_count + 1)
    person_indices = rng.choice(person_count, (recording_count, 2), p=weights / weights.sum())
    person_indices[:, 1] = (
        person_indices[:, 1] + (person_indices[:, 0] == person_indices[:, 1])
    ) % person_count
    start_seconds = np.sort(rng.uniform(0, SEED_PERIOD_DAYS * 86_400, recording_count))

    with catalog.resources.lock_case(tables.cases.c.name == case_id) as repository:
        backend = repository.engine.backend
        centroids = l2_normalize(rng.normal(size=(person_count, backend.whitening.shape[1])))
        if unknown_voiceprint:
            [projection] = backend.project_voiceprints([unknown_voiceprint])
            centroids[ENROLLED_SPEAKER_COUNT] = projection[:-2]
        pooled = _make_voiceprints(repository, centroids, voice_count=3)
        enrolled_projections = backend.project_voiceprints(pooled[:ENROLLED_SPEAKER_COUNT])
        _insert_speakers(repository, pooled[:ENROLLED_SPEAKER_COUNT])
        repository.allocate_ids("groups", person_count)
        version = repository.allocate_ids(groups.GROUP_VERSION_COUNTER)
        rows = [
            {"version": version, "voiceprint": serialize_voiceprint(voiceprint)}
            for voiceprint in pooled
        ]
        repository.insert_rows(
            tables.groups, [row | {"id": group_id} for group_id, row in enumerate(rows, 1)]
        )
        for offset in range(0, recording_count, ID_BATCH_SIZE):
            batch = person_indices[offset : offset + ID_BATCH_SIZE]
            recording_ids = _insert_recordings(
                repository, batch, start_seconds[offset : offset + ID_BATCH_SIZE]
            )
            noise = l2_normalize(rng.normal(size=(batch.size, centroids.shape[1])))
            voiceprints = _make_voiceprints(
                repository, centroids[batch.ravel()] + _WITHIN_SPEAKER_NOISE * noise
            )
            _insert_voices(
                repository,
                recording_ids,
                batch,
                voiceprints,
                backend.compute_llrs(
                    backend.project_voiceprints(voiceprints), enrolled_projections
                ),
                rng,
            )
            relabelling.relabel_recordings(repository, recording_ids, include_pending=True)
        refresh_case_privilege(repository)  # also builds the index of phone numbers
    if not catalog.resources.database.is_sqlite:  # as autovacuum would have by now
        with catalog.resources.database.begin_write() as connection:
            connection.execute(sa.text("ANALYZE"))


def add_placeholder_objects(catalog: Catalog, case_id: str) -> None:
    """Give a seeded case one-byte placeholders for its audio, so that it can be exported."""
    with catalog.resources.lock_case(tables.cases.c.name == case_id) as repository:
        repository.update_rows(tables.recordings, sha256=hashlib.sha256(b"x").hexdigest())
        for key in iter_case_object_keys(repository):
            if repository.store.get_size(repository.build_object_key(key)) is None:
                repository.store.put(repository.build_object_key(key), b"x")


def add_audit_entries(catalog: Catalog, case_id: str, entry_count: int) -> None:
    detail = json.dumps({"returned": [f"recordings/{number}" for number in range(50)]})
    entry = chain.AuditRecord("analyst", "SearchRecordings", purpose="Order 17", detail=detail)
    with catalog.resources.lock_case(tables.cases.c.name == case_id) as repository:
        for _ in range(entry_count):
            chain.AuditTrail.from_repository(repository).append_entry(entry)


def _make_voiceprints(
    repository: CaseRepository, directions: Floats, voice_count: int = 1
) -> list[Voiceprint]:
    backend = repository.engine.backend
    vectors = backend.mean + l2_normalize(directions) @ np.linalg.pinv(backend.whitening)
    return [
        Voiceprint(vector.astype(np.float32), 30.0 * voice_count, 20.0, voice_count)
        for vector in vectors
    ]


def _insert_speakers(repository: CaseRepository, voiceprints: list[Voiceprint]) -> None:
    repository.update_case(speaker_version=1)
    for number, voiceprint in enumerate(voiceprints, 1):
        speaker_id = enrollment.insert_speaker(
            repository, v1.Speaker(display_name=f"Speaker {number}")
        )
        key = keys.build_model_key(speaker_id, _PLACEHOLDER_LEASE)
        repository.store.put(
            repository.build_object_key(key), serialize_speaker_model(SpeakerModel(voiceprint))
        )
        model_invalidation.replace_speaker_model(
            repository,
            repository.get_row(tables.speakers, speaker_id),
            key,
            state=v1.Speaker.STATE_READY,
            model_version=1,
            seconds=voiceprint.speech_seconds,
            voiceprint=serialize_voiceprint(voiceprint),
        )


def _insert_recordings(
    repository: CaseRepository, person_indices: Ints, start_seconds: Floats
) -> list[int]:
    rows = []
    calls = zip(person_indices.tolist(), start_seconds.tolist(), strict=True)
    first_recording_id = repository.allocate_ids("recordings", len(person_indices))
    recording_ids = list(range(first_recording_id, first_recording_id + len(person_indices)))
    for recording_id, (person_pair, seconds) in zip(recording_ids, calls, strict=True):
        start = SEED_START_TIME + timedelta(seconds=seconds)
        rows.append(
            {
                "id": recording_id,
                **dict.fromkeys(["identity", "sha256"], f"{recording_id:064x}"),
                **dict.fromkeys(
                    ["external_id", "file", "folded_file"], f"call-{recording_id:06}.wav"
                ),
                "sender": "seeding",
                "started_at": round(start.timestamp() * clock.MICROSECONDS_PER_SECOND),
                "day": start.date().isoformat(),
                "caller": f"+4477009{person_pair[0]:05}",
                "callee": f"+4477009{person_pair[1]:05}",
                "size": round(_RECORDING_SECONDS * 16_000),
                "original_key": keys.build_original_key(f"{recording_id:032x}"),
                "voices_key": keys.build_voices_key(recording_id, _PLACEHOLDER_LEASE),
                "state": v1.Recording.STATE_LABELLED,
                "duration": _RECORDING_SECONDS,
                "channels": 1,
                "speech": _RECORDING_SECONDS / 2,
                "longest_turn": 5.0,
                "quality": v1.Quality(snr_db=20).SerializeToString(),
                "scored_setup": repository.case.setup,
                "scored_version": 1,
                "created_at": clock.get_current_time_us(),
            }
        )
    repository.insert_rows(tables.recordings, rows)
    stage_rows = [
        {"recording_id": recording_id, "kind": kind.name, "state": tables.StageState.DONE}
        for recording_id in recording_ids
        for kind in repository.resources.job_kinds.values()
        if kind.is_recording_stage and not kind.is_optional
    ]
    repository.insert_rows(tables.recording_stages, stage_rows)
    return recording_ids


def _insert_voices(
    repository: CaseRepository,
    recording_ids: list[int],
    person_indices: Ints,
    voiceprints: list[Voiceprint],
    llrs: Floats,
    rng: np.random.Generator,
) -> None:
    first_voice_id = repository.allocate_ids("voices", person_indices.size)
    slot_seconds = _RECORDING_SECONDS / _TURNS_PER_VOICE / 2
    voice_rows, voiceprint_rows = [], []
    for index, person in enumerate(person_indices.ravel().tolist()):
        lengths = rng.uniform(0.5, slot_seconds, _TURNS_PER_VOICE).tolist()
        start_seconds = [(2 * turn + index % 2) * slot_seconds for turn in range(_TURNS_PER_VOICE)]
        recording = {"recording_id": recording_ids[index // 2]}
        voice_rows.append(
            {
                **recording,
                "id": first_voice_id + index,
                "position": index % 2,
                "channel": 0,
                "seconds": sum(lengths),
                "longest_turn": max(lengths),
                "snr": 20.0,
                "group_id": person + 1,
                "state": v1.Voice.STATE_PENDING,
                "turns": serialize_turns(
                    [
                        Turn(start, start + length)
                        for start, length in zip(start_seconds, lengths, strict=True)
                    ]
                ),
            }
        )
        voiceprint_rows.append(
            {
                **recording,
                "voice_id": first_voice_id + index,
                "voiceprint": serialize_voiceprint(voiceprints[index]),
            }
        )
    repository.insert_rows(tables.voices, voice_rows)
    repository.insert_rows(tables.voiceprints, voiceprint_rows)
    score_rows = [
        {
            "recording_id": recording_ids[voice_index // 2],
            "voice_id": first_voice_id + voice_index,
            "speaker_id": speaker_index + 1,
            "llr": float(llrs[voice_index, speaker_index]),
        }
        for voice_index, speaker_index in np.argwhere(llrs >= 0).tolist()
    ]
    repository.insert_rows(tables.scores, score_rows)
