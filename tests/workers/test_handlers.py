"""The job handlers, and the workers' gRPC APIs."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import ANY, Mock

import grpc
import numpy as np
import pytest
from tests.builders import make_silence, make_speech, write_audio

from voxskim import v1
from voxskim.audio.resample import Resampler
from voxskim.audio.serialization import serialize_audio
from voxskim.cluster import child_process, worker_api
from voxskim.engines.registry import load_engine
from voxskim.errors import UnreadableAudioError, UsageError, VoxskimError
from voxskim.infra.rpc.auth import TokenAuthenticator, create_user_token
from voxskim.infra.rpc.channels import create_channel
from voxskim.infra.rpc.server import start_server
from voxskim.infra.settings import load_settings
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.speech.arrays import pack_arrays, unpack_arrays
from voxskim.speech.serialization import serialize_speaker_model, serialize_voices
from voxskim.speech.stages.analyze import analyze_clip
from voxskim.speech.stages.enroll import build_speaker_model
from voxskim.speech.stages.score import score_against_speakers
from voxskim.workers.dispatch import run_job
from voxskim.workers.failures import build_failure_result
from voxskim.workers.ingest.jobs import decode_clip
from voxskim.workers.training.fanout import map_with_ray_offload


@pytest.fixture
def store(tmp_path):
    return FileSystemStore(tmp_path)


def case_key(name):
    return f"cases/u/{name}"


def build_job(engine, store, **task):
    store.put(case_key("fitted"), pack_arrays(engine.fitted_parameters))
    reference = v1.EngineRef(
        name=engine.name,
        method=engine.method_name,
        fitted_key=case_key("fitted"),
        digest=engine.digest,
    )
    return v1.Job(id=1, attempt=1, case_uid="u", engine=reference, **task)


def test_decode_job_stores_peaks(store, classic, sample):
    store.put(case_key("in"), (sample / "calls/call2.mp3").read_bytes())
    task = v1.DecodeTask(
        original_key=case_key("in"), audio_key=case_key("audio"), peaks_key=case_key("peaks")
    )
    decoded = run_job(build_job(classic, store, decode=task), store).decoded
    peaks = store.get(case_key("peaks"))
    assert decoded.channel_count == 2
    assert len(peaks) == -(-decoded.sample_count // 160)
    assert min(peaks) < 10 < 50 < max(peaks)


def test_long_clip_is_rejected_before_decoding(store, tmp_path, monkeypatch):
    content = write_audio(tmp_path / "long.flac", make_silence(601)).read_bytes()
    monkeypatch.delattr(Resampler, "add_frame")
    with pytest.raises(VoxskimError, match="10 minutes"):
        decode_clip(v1.DecodeClipRequest(clip=v1.Clip(content=content)), store)


@pytest.mark.parametrize("foreign_key", ["cases/other/in", "cases/u/../other/in", "inbox/u/in"])
def test_job_cannot_access_key_outside_its_case(store, classic, foreign_key):
    with pytest.raises(UsageError, match="outside its case"):
        run_job(build_job(classic, store, decode=v1.DecodeTask(original_key=foreign_key)), store)


def test_engine_digest_mismatch_is_rejected(store, classic):
    job = build_job(classic, store, analyze=v1.AnalyzeTask(audio_key=case_key("audio")))
    job.engine.digest = "another"
    with pytest.raises(UsageError, match="other voiceprints"):
        run_job(job, store)


def test_training_fans_out_by_speaker_and_method(store):
    engine, items = load_engine("classic", "fusion"), []
    voices = [analyze_clip(make_speech("core-en", seconds), engine) for seconds in (None, 1.5)]
    task = v1.EnrollTask()
    for index, voice in enumerate(voices):
        store.put(case_key(f"voices{index}"), serialize_voices([voice]))
        task.enrollments.add(model_key=case_key(f"model{index}")).sources.add(
            voices_key=case_key(f"voices{index}")
        )

    def record_and_map(function, batch):
        items.extend(batch)
        return map_with_ray_offload(function, batch, core_count=2)

    long_result, short_result = run_job(
        build_job(engine, store, enroll=task), store, record_and_map
    ).enrolled.models
    assert len(items) == 4
    assert store.get(case_key("model0")) == serialize_speaker_model(
        build_speaker_model(voices[:1], engine)
    )
    assert list(long_result.selections[0].positions) == [0]
    assert "enrollment needs" in short_result.problem
    assert store.get_size(case_key("model1")) is None


def test_voices_and_bare_voiceprints_have_equal_scores(store, classic):
    voices = [analyze_clip(make_speech(name), classic) for name in ("core-en", "core-fr")]
    voices.append(analyze_clip(make_speech("core-en", 0.6), classic))
    model = build_speaker_model(voices[:1], classic)
    store.put(case_key("model"), serialize_speaker_model(model))
    store.put(case_key("voices"), serialize_voices(voices))
    rows = np.stack([voice.voiceprint.to_array() for voice in voices])
    store.put(case_key("rows"), pack_arrays({"voiceprints": rows}))
    expected = [*score_against_speakers(voices[:2], [model], classic), [-np.inf]]
    for source in {"voices_keys": [case_key("voices")]}, {"voiceprints_key": case_key("rows")}:
        task = v1.ScoreTask(model_keys=[case_key("model")], scores_key=case_key("out"), **source)
        run_job(build_job(classic, store, score=task), store)
        np.testing.assert_allclose(
            unpack_arrays(store.get(case_key("out")))["llrs"], expected, atol=1e-3
        )


def test_unexpected_error_is_retryable_on_any_attempt_and_omits_its_message():
    jobs = [v1.Job(attempt=attempt) for attempt in (1, 100)]
    failures = [build_failure_result(job, KeyError("Ada")).failure for job in jobs]
    assert [failure.retryable for failure in failures] == [True, True]
    assert failures[0].message == "unexpected KeyError"


@pytest.mark.parametrize("error_class", [UnreadableAudioError, UsageError])
def test_invalid_input_is_not_retryable(error_class):
    assert not build_failure_result(v1.Job(attempt=1), error_class("invalid")).failure.retryable


def test_analyze_job_passes_core_count_to_stage(store, classic, monkeypatch):
    analyze_recording = Mock(return_value=[])
    monkeypatch.setattr("voxskim.speech.stages.analyze.analyze_recording", analyze_recording)
    store.put(case_key("audio"), serialize_audio(np.zeros((1, 160), np.int16)))
    task = v1.AnalyzeTask(audio_key=case_key("audio"), voices_key=case_key("voices"))
    run_job(build_job(classic, store, analyze=task), store, core_count=3)
    analyze_recording.assert_called_once_with(ANY, ANY, 3)


def test_worker_api_accepts_only_service_tokens(store, sample, monkeypatch):
    settings = load_settings(service_keys="k" * 32, jwt_key="j" * 32, admins="admin")
    monkeypatch.setattr(child_process, "_initialize_process", lambda service: (settings, store))
    register = partial(worker_api.register_worker_service, "ingest", ThreadPoolExecutor(1))
    server = start_server(
        "127.0.0.1:0", register, [worker_api.ServiceAuthInterceptor(TokenAuthenticator(settings))]
    )
    clip = v1.Clip(content=(sample / "probes/core-en.wav").read_bytes())
    try:
        for token, code in (
            (None, grpc.StatusCode.UNAUTHENTICATED),
            (create_user_token(settings, "admin", 60), grpc.StatusCode.PERMISSION_DENIED),
        ):
            with pytest.raises(grpc.RpcError) as rejection:
                v1.IngestServiceStub(create_channel(server.address, token)).DecodeClip(
                    v1.DecodeClipRequest(clip=clip)
                )
            assert rejection.value.code() == code
        workers = worker_api.RemoteWorkers(
            settings.model_copy(update={"ingest_address": server.address})
        )
        assert workers.decode_clip(v1.DecodeClipRequest(clip=clip)).audio
        with pytest.raises(VoxskimError, match="empty"):
            workers.decode_clip(v1.DecodeClipRequest())
    finally:
        server.stop()
