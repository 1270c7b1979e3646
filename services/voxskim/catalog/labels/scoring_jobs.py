"""The jobs that score a new recording, or rescore a block after new models or statistics."""

from collections.abc import Sequence, Set
from typing import TypedDict, cast

import numpy as np
import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.clips import build_scoring_engine_ref
from voxskim.catalog.db.blobs import deserialize_voiceprint_matrix
from voxskim.catalog.db.rows import Condition, build_id_filter
from voxskim.catalog.db.tables import (
    JobRow,
    RecordingRow,
    cases,
    recordings,
    scores,
    speakers,
    voiceprints,
    voices,
)
from voxskim.catalog.jobs import backlog, stages
from voxskim.catalog.jobs.callbacks import JobCallbacks
from voxskim.catalog.jobs.kind_names import ANALYZE, DESCRIBE, RESCORE, SCORE
from voxskim.catalog.labels import relabelling, statistics
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.arrays import Floats, pack_arrays, unpack_arrays
from voxskim.speech.stages.decide import MIN_POSSIBLE_LLR

# Scoring waits for such a speaker, whose calls would raise false alerts or escape a privilege mark.
_AWAITS_FIRST_MODEL = sa.and_(
    speakers.c.state == v1.Speaker.STATE_TRAINING, speakers.c.model_key.is_(None)
)
_CASE_AWAITS_FIRST_MODEL = sa.exists().where(speakers.c.case_id == cases.c.id, _AWAITS_FIRST_MODEL)


class ScoringPlan(TypedDict):
    """The meaning of the LLR matrix that the worker returns."""

    version: int  # the case's `speaker_version` when the job was leased
    recordings: Sequence[int]
    rows: Sequence[tuple[int, int]]  # recording id, voice id
    columns: Sequence[int]  # speaker ids


def complete_voice_stages(
    repository: CaseRepository, recording: RecordingRow, **values: object
) -> None:
    """Record that `recording` has new voiceprints, and set its column `values`.

    Analysis computes voiceprints too, so either job completes both stages. Scoring is skipped for
    an enrollment file, and in a case that has no speaker models.
    """
    statistics.offer_recording(repository, recording)
    kinds, values = [ANALYZE, DESCRIBE], {**values, "scored_version": 0}
    if recording.enrollment:
        stages.complete_stages(repository, recording.id, [*kinds, SCORE], **values)
    elif repository.has_rows(speakers, speakers.c.model_key.is_not(None) | _AWAITS_FIRST_MODEL):
        stages.complete_stages(repository, recording.id, kinds, **values)
    else:
        _label_recording(repository, recording.id, repository.case.speaker_version, kinds, **values)


def _prepare_score_task(
    repository: CaseRepository, job: JobRow, message: v1.Job
) -> ScoringPlan | None:
    plan = _prepare_task(repository, message, recordings.c.id == job.recording_id)
    if plan["rows"]:
        return plan
    _label_recording(repository, job.recording_id, plan["version"])
    return None


def _apply_score_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    plan = cast(ScoringPlan, job.plan)
    _store_scores(repository, {job.recording_id}, plan, _read_llrs(repository, job, plan))
    _label_recording(repository, job.recording_id, plan["version"])
    if plan["version"] < repository.case.speaker_version:
        batch_size = backlog.get_rescore_batch_size(repository)
        backlog.enqueue_job(repository, RESCORE, job.recording_id // batch_size * batch_size)
    _delete_scratch_objects(repository, job)


def _label_recording(
    repository: CaseRepository,
    recording_id: int,
    version: int,
    preceding_kinds: Sequence[str] = (),
    **values: object,
) -> None:
    values |= {"scored_version": version, "scored_setup": repository.case.setup}
    stages.complete_stages(repository, recording_id, [*preceding_kinds, SCORE], **values)
    relabelling.relabel_recordings(repository, [recording_id], include_pending=True)
    if statistics.has_privileged_speakers(repository):  # only now may the statistics include it
        statistics.offer_recording(repository, repository.get_row(recordings, recording_id))


def _prepare_rescore_task(
    repository: CaseRepository, job: JobRow, message: v1.Job
) -> ScoringPlan | None:
    while True:  # relabelling can withhold a recording, which replaces the statistics
        statistics.refresh_case_statistics(repository, may_defer=True)
        plan = _prepare_task(repository, message, _build_stale_filter(repository, job))
        if plan["rows"]:
            return plan
        if not plan["recordings"]:
            return None
        _relabel_block(repository, set(plan["recordings"]), plan["version"], rescored_ids=set())


def _apply_rescore_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    plan = cast(ScoringPlan, job.plan)
    llrs = _read_llrs(repository, job, plan)
    # A recording may have been erased or held meanwhile, and a model replaced. A new model has
    # enqueued its own rescoring, and until then its predecessor's scores are the best available.
    stale_ids = repository.list_values(recordings.c.id, _build_stale_filter(repository, job))
    recording_ids = set(stale_ids).intersection(plan["recordings"])
    rescored_ids = _store_scores(repository, recording_ids, plan, llrs)
    _relabel_block(repository, recording_ids, plan["version"], rescored_ids)
    _delete_scratch_objects(repository, job)


def _build_stale_filter(repository: CaseRepository, job: JobRow) -> Condition:
    """Return the condition for the recordings in a rescore job's block that have old scores."""
    last_id = job.subject_id + backlog.get_rescore_batch_size(repository) - 1
    return sa.and_(
        recordings.c.id.between(job.subject_id, last_id),
        recordings.c.state == v1.Recording.STATE_LABELLED,
        recordings.c.scored_version < repository.case.speaker_version,
        ~recordings.c.enrollment,
    )


def _relabel_block(
    repository: CaseRepository, recording_ids: Set[int], version: int, rescored_ids: Set[int]
) -> None:
    if not recording_ids:
        return
    repository.update_rows(
        recordings,
        build_id_filter(recordings.c.id, recording_ids),
        scored_version=version,
        scored_setup=repository.case.setup,
    )
    crossing_ids = relabelling.find_recordings_crossing_threshold(
        repository, min(recording_ids), max(recording_ids)
    )
    affected_ids = {*rescored_ids, *crossing_ids}.intersection(recording_ids)
    with statistics.exclude_released_recordings(repository):
        relabelling.relabel_recordings(repository, affected_ids, include_pending=True)


def _prepare_task(repository: CaseRepository, message: v1.Job, where: Condition) -> ScoringPlan:
    """Fill in `message.score`. If the returned plan has no rows, there is nothing to score."""
    plan = ScoringPlan(version=repository.case.speaker_version, recordings=[], rows=[], columns=[])
    statement = repository.select(
        recordings.c.id, recordings.c.scored_version, recordings.c.voices_key
    )
    if not (matches := repository.fetch_all(statement.where(where).order_by(recordings.c.id))):
        return plan
    recording_ids, scored_versions, voices_keys = zip(*matches, strict=True)
    plan["recordings"] = recording_ids
    scored_version = min(scored_versions)
    current_statistics = statistics.find_statistics_row(repository, plan["version"])
    if current_statistics and current_statistics.speaker_version > scored_version:
        scored_version = 0  # new statistics change the scores of every speaker
    statement = repository.select(speakers.c.id, speakers.c.model_key).where(
        speakers.c.model_version > scored_version, speakers.c.model_key.is_not(None)
    )
    if not (models := repository.fetch_all(statement)):
        return plan
    plan["columns"], model_keys = zip(*models, strict=True)

    message.engine.CopyFrom(build_scoring_engine_ref(repository))
    task = message.score
    scratch_prefix = repository.build_object_key(keys.build_scratch_prefix(message.lease))
    task.model_keys.extend(map(repository.build_object_key, model_keys))
    task.scores_key = f"{scratch_prefix}scores"
    if repository.setup.needs_features:
        task.voices_keys.extend(map(repository.build_object_key, voices_keys))
        statement = repository.select(voices.c.recording_id, voices.c.id)
        statement = statement.where(build_id_filter(voices.c.recording_id, recording_ids))
        plan["rows"] = sorted((row[0], row[1]) for row in repository.fetch_all(statement))
    else:
        task.voiceprints_key = f"{scratch_prefix}voiceprints"
        plan["rows"] = _write_voiceprint_matrix(repository, recording_ids, task.voiceprints_key)
    return plan


def _write_voiceprint_matrix(
    repository: CaseRepository, recording_ids: Sequence[int], key: str
) -> list[tuple[int, int]]:
    """Write the voiceprints as one object, which saves the worker a read per recording.

    Return the recording id and the voice id of each matrix row.
    """
    statement = repository.select(
        voiceprints.c.recording_id, voiceprints.c.voice_id, voiceprints.c.voiceprint
    ).where(build_id_filter(voiceprints.c.recording_id, recording_ids))
    if rows := repository.fetch_all(statement):
        matrix = deserialize_voiceprint_matrix([blob for _, _, blob in rows])
        repository.store.put(key, pack_arrays({"voiceprints": matrix}))
    return [(recording_id, voice_id) for recording_id, voice_id, _ in rows]


def _read_llrs(repository: CaseRepository, job: JobRow, plan: ScoringPlan) -> Floats:
    key = repository.build_object_key(f"{keys.build_scratch_prefix(job.lease)}scores")
    llrs = unpack_arrays(repository.store.get(key))["llrs"]
    expected_shape = len(plan["rows"]), len(plan["columns"])
    if llrs.shape != expected_shape:
        raise ValueError(f"llrs has the shape {llrs.shape}, expected {expected_shape}")
    if not (llrs < np.inf).all():
        raise ValueError("llrs contains NaN or positive infinity")
    return llrs


def _delete_scratch_objects(repository: CaseRepository, job: JobRow) -> None:
    prefix = repository.build_object_key(keys.build_scratch_prefix(job.lease))
    repository.store.delete_prefix(prefix)


def _store_scores(
    repository: CaseRepository, recording_ids: Set[int], plan: ScoringPlan, llrs: Floats
) -> set[int]:
    """Replace the scores for the plan's speakers. Return the recordings that had or have one."""
    is_replaced = sa.and_(
        build_id_filter(scores.c.recording_id, recording_ids),
        scores.c.speaker_id.in_(plan["columns"]),
    )
    if changed_ids := set(repository.list_values(scores.c.recording_id, is_replaced)):
        repository.delete_rows(scores, is_replaced)

    new_scores = [
        (*plan["rows"][row], plan["columns"][column], float(llrs[row, column]))
        for row, column in np.argwhere(llrs > MIN_POSSIBLE_LLR).tolist()
    ]
    if not new_scores:
        return changed_ids
    # A speaker or a voice may have been erased meanwhile.
    live_speaker_ids = set(repository.list_values(speakers.c.id, speakers.c.model_version > 0))
    scored_ids = recording_ids & {recording_id for recording_id, *_ in new_scores}
    live_voice_ids = set(
        repository.list_values(
            voices.c.id,
            voices.c.recording_id.in_(scored_ids),
            voices.c.state != v1.Voice.STATE_ERASED,
        )
    )
    rows = [
        {"recording_id": recording_id, "voice_id": voice_id, "speaker_id": speaker_id, "llr": llr}
        for recording_id, voice_id, speaker_id, llr in new_scores
        if voice_id in live_voice_ids and speaker_id in live_speaker_ids
    ]
    repository.insert_numeric_rows(scores, rows)
    return changed_ids.union(int(row["recording_id"]) for row in rows)


SCORE_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_score_task,
    apply_result=_apply_score_result,
    service_wait_condition=_CASE_AWAITS_FIRST_MODEL,
    reads_audio=False,
)
# A block that cannot be rescored keeps its labels, and `Progress` counts the failed job.
RESCORE_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_rescore_task,
    apply_result=_apply_rescore_result,
    service_wait_condition=_CASE_AWAITS_FIRST_MODEL,
    is_slow_to_prepare=True,
)
