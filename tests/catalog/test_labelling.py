"""The pipeline from upload to labels, provenance, and moving a case to another setup."""

import pytest
from tests.builders import ENROLLED_SPEAKERS, make_silence, make_speech, write_audio
from tests.catalog.harness import CASE_NAME, RECORDING_2, SPEAKER_IT, UNKNOWN_1, expect_rpc_error
from tests.catalog.schema_comparison import list_schema_differences

import voxskim
from voxskim import v1


@pytest.fixture(scope="module")
def skim_labels(sample):
    result = voxskim.skim(sample / "calls", sample / "speakers", engine="classic", jobs=1)
    scored_voices = {
        recording.path.name: [
            voice for voice in recording.voices if voice.kind != "too-little-speech"
        ]
        for recording in result.recordings
    }
    return {call: [voice.label for voice in voices] for call, voices in scored_voices.items()}


def filter_enrolled(labels_by_file):
    return {
        call: [name for name in labels if name in ENROLLED_SPEAKERS]
        for call, labels in labels_by_file.items()
    }


def list_turns(recordings):
    return [[voice.turns for voice in recording.voices] for recording in recordings]


def test_migrated_schema_matches_table_definitions(empty):
    with empty.database.begin_read() as connection:
        assert list_schema_differences(connection) == []
    empty.catalog.check_readiness()


@pytest.fixture
def real_engine_harness(harness_factory):
    harness = harness_factory.create_harness(use_real_engine=True)
    harness.create_case()
    return harness


def test_enrolling_before_upload_gives_same_labels_as_skim(real_engine_harness, skim_labels):
    real_engine_harness.enroll_sample_speakers()
    real_engine_harness.upload_sample_calls()
    real_engine_harness.run_pending_jobs()
    assert real_engine_harness.get_labels_by_file() == skim_labels
    assert any(filter_enrolled(skim_labels).values())


def test_enrolling_after_upload_relabels_without_reprocessing_audio(
    real_engine_harness, skim_labels
):
    real_engine_harness.upload_sample_calls()
    real_engine_harness.run_pending_jobs()
    assert not any(filter_enrolled(real_engine_harness.get_labels_by_file()).values())
    real_engine_harness.enroll_sample_speakers()
    assert real_engine_harness.viewer.GetProgress(name=CASE_NAME).relabelling
    jobs = real_engine_harness.run_pending_jobs()
    assert filter_enrolled(real_engine_harness.get_labels_by_file()) == filter_enrolled(skim_labels)
    assert not {job.recording_id for job in jobs} & {1, 2, 3, 4, 5}
    assert real_engine_harness.viewer.GetProgress(name=CASE_NAME) == v1.Progress(idle=True)


def test_recording_reports_duration_speech_and_quality(full):
    recording = full.viewer.GetRecording(name=RECORDING_2)
    assert (recording.state, recording.channel_count) == (v1.Recording.STATE_LABELLED, 2)
    assert 10 < recording.speech_seconds <= recording.duration_seconds
    assert recording.quality.snr_db > 5
    assert recording.metadata.caller == "+442079460002"


def test_too_little_speech_is_a_distinct_state(full, tmp_path):
    path = write_audio(tmp_path / "a.wav", make_speech("core-en", 0.7))
    short_name = full.upload_recording("short.wav", content=path.read_bytes()).recording
    write_audio(path, make_silence(3))
    silent_name = full.upload_recording("silent.wav", content=path.read_bytes()).recording
    full.run_pending_jobs()
    [voice] = full.viewer.GetRecording(name=short_name).voices
    assert voice.state == v1.Voice.STATE_TOO_LITTLE_SPEECH
    assert not voice.HasField("llr")
    assert not voice.HasField("party")
    recording = full.viewer.GetRecording(name=silent_name)
    assert (recording.state, len(recording.voices)) == (v1.Recording.STATE_LABELLED, 0)


def test_undecodable_file_fails_with_reason_and_can_be_retried(empty):
    name = empty.upload_recording("letter.wav", content=b"Dear sir" * 100).recording
    with expect_rpc_error("FAILED_PRECONDITION"):
        empty.analyst.RetryRecording(name=name)
    empty.run_pending_jobs()
    recording = empty.viewer.GetRecording(name=name)
    assert recording.state == v1.Recording.STATE_FAILED
    assert recording.reason
    progress = empty.viewer.SearchRecordings(parent=CASE_NAME).progress
    assert progress == v1.Progress(failed_count=1, idle=True)
    assert empty.analyst.RetryRecording(name=name).state == v1.Recording.STATE_PENDING
    assert len(empty.run_pending_jobs()) == 1


def test_provenance_identifies_original_and_models(full):
    voice = full.find_voice(1, "core-en")
    provenance = full.viewer.GetProvenance(name=voice.name)
    case = full.viewer.GetCase(name=CASE_NAME)
    assert provenance.setup == case.setup
    assert len(case.setup.fitted_sha256) == 64
    assert len(provenance.recording.sha256) == len(provenance.model_sha256) == 64
    assert provenance.speaker_set_version >= 1
    assert provenance.speaker_count == 3
    assert voice.llr >= provenance.threshold
    assert not provenance.in_model


def test_candidates_are_ranked_by_llr(full):
    voice = full.find_voice(1, "core-en")
    rankings = full.viewer.ListCandidates(parent=voice.recording).rankings
    [best, *others] = next(
        ranking.candidates for ranking in rankings if ranking.voice == voice.name
    )
    assert (best.party, best.llr) == (voice.party, pytest.approx(voice.llr, abs=1e-3))
    assert best.llr > others[0].llr >= others[1].llr


@pytest.mark.parametrize("changed_field", ["fitted", "method"])
def test_move_case_preserves_turns_decisions_and_unknowns(full, changed_field):
    [corrected] = full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_IT).voices
    recordings_before = full.viewer.SearchRecordings(parent=CASE_NAME).recordings
    fitted = full.store.get(full.get_fitted_parameters_key(full.viewer.GetCase(name=CASE_NAME)))
    target = {"fitted": fitted} if changed_field == "fitted" else {"method": "vq"}
    assert full.supervisor.MoveCase(name=CASE_NAME, **target).setup.version == 2
    assert full.get_labels_by_file()["call1.wav"].count("core-it") == 1  # until rescored
    jobs = full.run_pending_jobs()

    assert not any(job.HasField("analyze") for job in jobs)
    assert any(job.HasField("describe") for job in jobs) == (changed_field == "method")
    recordings_after = full.viewer.SearchRecordings(parent=CASE_NAME).recordings
    assert list_turns(recordings_after) == list_turns(recordings_before)
    assert all(recording.state == v1.Recording.STATE_LABELLED for recording in recordings_after)
    provenance = full.viewer.GetProvenance(name=corrected.name)
    assert (provenance.voice.state, provenance.voice.party) == (corrected.state, corrected.party)
    assert provenance.setup.version == 2
    if changed_field == "fitted":
        assert full.search_recording_ids(all_of=[UNKNOWN_1]) == [2, 3]
    assert "MoveCase" in full.list_audit_actions()


def test_invalid_move_changes_nothing(full):
    for fields in [{}, {"method": "astrology"}, {"fitted": b"not arrays"}]:
        with expect_rpc_error("INVALID_ARGUMENT"):
            full.supervisor.MoveCase(name=CASE_NAME, **fields)
    assert full.viewer.GetCase(name=CASE_NAME).setup.version == 1


def test_retraining_replaces_all_models_in_one_job(full):
    labels_by_file = full.get_labels_by_file()
    full.analyst.RetrainCase(name=CASE_NAME)
    [training_job] = [job for job in full.run_pending_jobs() if job.HasField("enroll")]
    assert len(training_job.enroll.enrollments) == 3
    assert full.get_labels_by_file() == labels_by_file
