"""The job and RPC handlers for the `score` stage."""

from collections.abc import Iterator
from itertools import batched

import numpy as np

from voxskim import v1
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.speech.arrays import pack_arrays, unpack_arrays
from voxskim.speech.serialization import deserialize_voices
from voxskim.speech.stages.score import score_against_speakers
from voxskim.speech.voice import Voice, Voiceprint
from voxskim.workers.case_store import CaseObjectStore
from voxskim.workers.job_context import JobContext

_RECORDINGS_PER_BATCH = 32  # their frame features are in memory together


def handle_score_job(job: v1.Job, context: JobContext) -> v1.JobResult:
    task, case_store = job.score, CaseObjectStore(context.store, job.engine, job.case_uid)
    speakers = case_store.read_models(task.model_keys)
    rows = [
        row
        for voices in _read_voice_batches(task, case_store)
        for row in score_against_speakers(voices, speakers, case_store.engine)
    ]
    unscored_row = np.full(len(speakers), -np.inf)
    llrs = np.array([unscored_row if row is None else row for row in rows], np.float32)
    case_store.put(task.scores_key, pack_arrays({"llrs": llrs.reshape(len(rows), len(speakers))}))
    return v1.JobResult(job=job)


def score_voices(request: v1.ScoreVoicesRequest, store: ObjectStore) -> v1.ScoreVoicesResponse:
    case_store = CaseObjectStore(store, request.engine)
    rows = score_against_speakers(
        deserialize_voices(request.voices),
        case_store.read_models(request.model_keys),
        case_store.engine,
    )
    return v1.ScoreVoicesResponse(
        rows=[v1.ScoreVoicesResponse.Row(llrs=() if row is None else row.tolist()) for row in rows]
    )


def _read_voice_batches(task: v1.ScoreTask, case_store: CaseObjectStore) -> Iterator[list[Voice]]:
    if task.voiceprints_key:
        rows = unpack_arrays(case_store.get(task.voiceprints_key))["voiceprints"]
        yield [Voice((), 0, Voiceprint.from_array(row)) for row in rows]
    for keys in batched(task.voices_keys, _RECORDINGS_PER_BATCH, strict=False):
        yield [voice for key in keys for voice in case_store.read_voices(key)]
