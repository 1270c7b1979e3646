"""The statistics that adapt a case's scores: their inputs, their versions and their erasure."""

import hashlib

import pytest
import sqlalchemy as sa
from tests.builders import SPEAKERS_BY_CALL
from tests.catalog.fitted_overrides import enable_adaptation
from tests.catalog.harness import CASE_NAME, RECORDING_1, SPEAKER_EN, SPEAKER_FR

from voxskim.catalog.db import tables
from voxskim.catalog.db.blobs import deserialize_voiceprint
from voxskim.catalog.labels import statistics


@pytest.fixture
def adapted(full):
    enable_adaptation(full)
    return full


def get_adaptation(harness):
    return harness.viewer.GetOverview(name=CASE_NAME).adaptation


def list_statistics_digests(harness):
    objects = harness.read_all_objects().items()
    return [
        hashlib.sha256(content).hexdigest() for key, content in objects if "/statistics/" in key
    ]


def get_llrs_by_file(harness):
    return {
        recording.metadata.file: [pytest.approx(voice.llr, abs=1e-3) for voice in recording.voices]
        for recording in harness.supervisor.SearchRecordings(parent=CASE_NAME).recordings
    }


@pytest.mark.parametrize("sample_size", [3, 256])
def test_finished_case_is_independent_of_arrival_order(
    harness_factory, templates, monkeypatch, sample_size
):
    monkeypatch.setattr(statistics, "MAX_ADAPTATION_RECORDINGS", sample_size)
    batch, gradual = (harness_factory.create_harness(templates.empty) for _ in range(2))
    enable_adaptation(batch)
    batch.upload_sample_calls()
    batch.enroll_sample_speakers()
    batch.run_pending_jobs()
    enable_adaptation(gradual)
    gradual.enroll_sample_speakers()
    for call in reversed(SPEAKERS_BY_CALL):
        gradual.upload_recording(call)
        gradual.run_pending_jobs()
    assert get_adaptation(gradual).sha256 == get_adaptation(batch).sha256
    assert get_adaptation(gradual).recording_count == min(sample_size, len(SPEAKERS_BY_CALL))
    assert get_llrs_by_file(gradual) == get_llrs_by_file(batch)


def test_recording_outside_the_sample_is_scored_without_rescoring(empty, monkeypatch, sample):
    monkeypatch.setattr(statistics, "MAX_ADAPTATION_RECORDINGS", 1)
    enable_adaptation(empty)
    empty.enroll_speaker("core-en")
    first_call, second_call = sorted(
        ["call1.wav", "call3.gsm"],
        key=lambda call: hashlib.sha256((sample / "calls" / call).read_bytes()).digest(),
    )
    empty.upload_recording(first_call)
    empty.run_pending_jobs()
    version = get_adaptation(empty).version
    empty.upload_recording(second_call)
    [score_job] = [job for job in empty.run_pending_jobs() if job.HasField("score")]
    assert score_job.recording_id == 2 and score_job.engine.statistics_key
    assert get_adaptation(empty).version == version


def test_deferred_refresh_runs_when_the_last_pending_recording_fails(adapted, sample):
    adapted.upload_recording("probe.wav", content=(sample / "probes/core-ru.wav").read_bytes())
    adapted.run_pending_jobs(["ingest"])
    adapted.upload_recording("broken.wav", content=b"not audio")
    adapted.run_pending_jobs(["features", "scoring"])
    assert get_adaptation(adapted).recording_count == 5
    adapted.run_pending_jobs()
    assert get_adaptation(adapted).recording_count == 6


def test_label_candidates_and_clips_use_the_current_statistics(adapted, sample):
    clip = {"content": (sample / "calls/call1.wav").read_bytes()}
    previous_llr = adapted.find_voice(1, "core-en").llr
    adapted.mark_privileged(recording=f"{CASE_NAME}/recordings/4")  # removes one person
    adapted.run_pending_jobs()
    voice = adapted.find_voice(1, "core-en")
    assert voice.llr != pytest.approx(previous_llr, abs=1e-3)
    rankings = adapted.viewer.ListCandidates(parent=RECORDING_1).rankings
    [ranking] = [ranking for ranking in rankings if ranking.voice == voice.name]
    assert ranking.candidates[0].llr == pytest.approx(voice.llr, abs=1e-3)
    comparison = adapted.analyst.CompareClip(name=SPEAKER_EN, clip=clip)
    assert comparison.llr == pytest.approx(voice.llr, abs=1e-3)


def test_provenance_names_the_statistics_of_the_stored_score(adapted):
    voice_name, previous = adapted.find_voice(1, "core-en").name, get_adaptation(adapted)
    adapted.mark_privileged(recording=f"{CASE_NAME}/recordings/4")
    assert get_adaptation(adapted).version > previous.version
    assert adapted.viewer.GetProvenance(name=voice_name).adaptation == previous
    adapted.run_pending_jobs()
    assert adapted.viewer.GetProvenance(name=voice_name).adaptation == get_adaptation(adapted)


def test_privileged_speaker_and_calls_leave_the_statistics_until_unmarked(adapted):
    previous = get_adaptation(adapted)
    adapted.mark_privileged(speaker=SPEAKER_FR)
    adaptation = get_adaptation(adapted)
    assert (adaptation.speaker_count, adaptation.recording_count) == (2, 2)
    adapted.run_pending_jobs()
    adapted.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark={"speaker": SPEAKER_FR})
    adapted.run_pending_jobs()
    assert get_adaptation(adapted).sha256 == previous.sha256


@pytest.mark.parametrize(
    ("rpc_name", "name"),
    [("EraseSpeaker", SPEAKER_EN), ("EraseRecording", f"{CASE_NAME}/recordings/4")],
)
def test_erasure_replaces_the_statistics_and_deletes_earlier_versions(adapted, rpc_name, name):
    previous = get_adaptation(adapted)
    getattr(adapted.supervisor, rpc_name)(name=name)
    assert get_adaptation(adapted).version > previous.version
    assert list_statistics_digests(adapted) == [get_adaptation(adapted).sha256]


def test_missing_statistics_are_recomputed_after_a_restore(adapted):
    expected_digest = get_adaptation(adapted).sha256
    case_uid = adapted.admin.GetCase(name=CASE_NAME).uid
    adapted.store.delete_prefix(f"cases/{case_uid}/statistics/")
    adapted.catalog.reconcile_after_restore()
    assert list_statistics_digests(adapted) == [expected_digest]


def test_pooled_voiceprint_of_an_unknown_leaves_out_withheld_calls(full, sample):
    def get_pooled_voiceprint(harness):
        with harness.database.begin_read() as connection:
            statement = sa.select(tables.groups.c.voiceprint).where(tables.groups.c.number == 1)
            return deserialize_voiceprint(connection.scalar(statement))

    assert get_pooled_voiceprint(full).voice_count == 2
    full.mark_privileged(phone_number="020 7946 0002")
    assert get_pooled_voiceprint(full).voice_count == 1
    content = (sample / "probes/core-ru.wav").read_bytes()
    full.upload_recording("probe.wav", content=content, caller="020 7946 0002")
    full.run_pending_jobs()
    assert get_pooled_voiceprint(full).voice_count == 1
    full.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark={"phone_number": "020 7946 0002"})
    assert get_pooled_voiceprint(full).voice_count == 3
