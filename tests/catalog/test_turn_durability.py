"""Corrections of turns under late jobs, failures, archives, privilege and erasure."""

import shutil

import pytest
from tests.catalog.archives import replace_in_members
from tests.catalog.harness import CASE_NAME, RECORDING_1, SPEAKER_EN, SPEAKER_FR, expect_rpc_error
from tests.catalog.scripted_transcripts import (
    LABELLING_SERVICES,
    execute_scripted_job,
    transcribe_scripted_calls,
)
from tests.catalog.turn_helpers import (
    MERGE,
    VOICE_1,
    VOICE_2,
    correct_turns,
    get_turns_by_label,
    get_voices,
    summarize_voices,
    undo_change,
)

from voxskim import v1
from voxskim.catalog.db.tables import metadata


def fail_job(harness, service):
    [job] = harness.job_queue.lease_jobs(service, 8)
    harness.job_queue.complete_job(v1.JobResult(job=job, failure={"message": "It failed."}))


def test_late_job_results_do_not_overwrite_a_correction(full):
    english, french = get_voices(full)
    expected = get_turns_by_label(full)["core-fr"]
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_1])
    [job] = full.job_queue.lease_jobs("transcription", 8)
    late_results = [execute_scripted_job(full.store, job)]
    full.analyst.CorrectTurns(name=RECORDING_1, remove={"ranges": english.turns[:1]})
    late_results += map(full.execute_job, full.job_queue.lease_jobs("features", 8))

    full.analyst.CorrectTurns(name=RECORDING_1, remove={"ranges": english.turns})
    for result in late_results:
        full.job_queue.complete_job(result)
    assert not full.viewer.GetTranscript(name=RECORDING_1).segments
    full.run_pending_jobs(LABELLING_SERVICES)
    assert get_turns_by_label(full) == {"core-fr": expected}
    [ranking] = full.viewer.ListCandidates(parent=RECORDING_1).rankings
    assert (ranking.voice, ranking.candidates[0].party.name) == (french.name, SPEAKER_FR)


def test_correction_survives_failure_retry_and_move(full):
    original = summarize_voices(full)
    change = full.analyst.CorrectTurns(
        name=RECORDING_1, remove={"ranges": get_voices(full)[0].turns}
    )
    fail_job(full, "features")
    full.analyst.RetryRecording(name=RECORDING_1)
    full.supervisor.MoveCase(name=CASE_NAME, method="gmm-ubm")
    full.run_pending_jobs()
    assert [voice[3] for voice in summarize_voices(full)] == [original[1][3]]

    undo_change(full, change)  # this method scores the voices by their index in the stored object
    assert summarize_voices(full) == original


def test_failed_reanalysis_is_reported_and_can_be_undone(full):
    original = summarize_voices(full)
    change = full.analyst.CorrectTurns(name=RECORDING_1, reanalyze={"speaker_count": 1})
    fail_job(full, "features")
    assert full.analyst.ListChanges(parent=CASE_NAME).changes[0].reason == "It failed."
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        correct_turns(full, **MERGE)

    undo_change(full, change)
    assert full.viewer.GetRecording(name=RECORDING_1).state == v1.Recording.STATE_LABELLED
    assert summarize_voices(full) == original


def test_archive_keeps_corrections_their_undo_data_and_a_pending_reanalysis(full):
    transcribe_scripted_calls(full)
    original, other_name = summarize_voices(full), f"{CASE_NAME}/recordings/3"
    correct_turns(full, remove={"ranges": get_voices(full)[1].turns})
    full.analyst.CorrectTurns(name=other_name, reanalyze={"speaker_count": 1})
    archive = full.supervisor.ExportCase(name=CASE_NAME)

    full.import_archive(archive, "copy")
    full.run_pending_jobs()
    assert summarize_voices(full, "cases/copy/recordings/1") == original[:1]
    assert len(get_voices(full, "cases/copy/recordings/3")) == 1
    full.analyst.UndoChange(name="cases/copy/changes/1")
    full.run_pending_jobs()
    assert summarize_voices(full, "cases/copy/recordings/1") == original
    assert full.search_recording_ids(case="cases/copy", says="minuit") == [1]

    with expect_rpc_error("INVALID_ARGUMENT"):
        damaged = replace_in_members(archive, "turn_corrections.jsonl", b'"channel"', b'"other"')
        full.import_archive(damaged, "damaged")


def test_database_from_before_a_correction_works_with_the_newer_objects(
    full, harness_factory, templates
):
    original = summarize_voices(full)
    correct_turns(full, **MERGE)
    backup = harness_factory.create_harness(templates.full)
    shutil.rmtree(backup.data_directory / "objects")
    shutil.copytree(full.data_directory / "objects", backup.data_directory / "objects")

    backup.catalog.reconcile_after_restore()
    backup.run_pending_jobs()
    assert summarize_voices(backup) == original
    assert len(backup.viewer.ListCandidates(parent=RECORDING_1).rankings) == 2


@pytest.mark.parametrize("is_marked_first", [True, False])
def test_correction_does_not_lift_a_privilege(full, is_marked_first):
    french_turns = get_voices(full)[1].turns
    if is_marked_first:
        full.mark_privileged(speaker=SPEAKER_FR)
        with expect_rpc_error("NOT_FOUND"):
            correct_turns(full, remove={"ranges": french_turns})
        correct_turns(full, full.supervisor, remove={"ranges": french_turns})
    else:
        change = correct_turns(full, remove={"ranges": french_turns})
        full.mark_privileged(speaker=SPEAKER_FR)
        assert not full.analyst.ListChanges(parent=CASE_NAME).changes
        with expect_rpc_error("NOT_FOUND"):
            undo_change(full, change)
    full.run_pending_jobs()
    assert full.search_recording_ids() == [2, 3]

    full.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark={"recording": RECORDING_1})
    assert full.search_recording_ids() == [1, 2, 3]


def test_correction_that_reveals_a_privileged_speaker_withholds_the_recording(full):
    english, french = get_voices(full)
    correct_turns(full, remove={"ranges": french.turns})
    full.mark_privileged(speaker=SPEAKER_FR)
    full.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark={"recording": RECORDING_1})
    full.run_pending_jobs()

    full.analyst.CorrectTurns(name=RECORDING_1, assign={"ranges": french.turns})
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        full.analyst.StreamAudio(name=RECORDING_1)
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        full.analyst.CorrectTurns(name=RECORDING_1, remove={"ranges": english.turns})
    full.run_pending_jobs()
    assert full.search_recording_ids() == [2, 3]


@pytest.mark.parametrize("erased", ["speaker", "recording"])
def test_erasure_reaches_the_words_that_a_correction_removed(full, erased):
    transcribe_scripted_calls(full)
    assert full.search_recording_ids(says="minuit") == [1]
    change = correct_turns(full, remove={"ranges": get_voices(full)[1].turns})
    assert b"minuit" in read_rows(full)

    if erased == "speaker":
        full.supervisor.EraseSpeaker(name=SPEAKER_FR)
    else:
        full.supervisor.EraseRecording(name=RECORDING_1)
    assert b"minuit" not in read_rows(full)
    with expect_rpc_error("FAILED_PRECONDITION" if erased == "speaker" else "NOT_FOUND"):
        undo_change(full, change, full.supervisor)


def read_rows(harness):
    with harness.database.begin_read() as connection:
        tables = metadata.sorted_tables
        return repr([connection.execute(table.select()).all() for table in tables]).encode()


def test_erased_speech_gets_no_voiceprint_again(full):
    french_turns = get_voices(full)[1].turns
    full.supervisor.EraseSpeaker(name=SPEAKER_FR)
    for correction in (MERGE, {"assign": {"ranges": french_turns}}, {"split": {"voice": VOICE_2}}):
        with expect_rpc_error("FAILED_PRECONDITION"):
            correct_turns(full, **correction)

    correct_turns(full, assign={"ranges": [{"end_seconds": 60}], "voice": VOICE_1})
    english, erased = get_voices(full)
    assert (english.party.name, erased.state) == (SPEAKER_EN, v1.Voice.STATE_ERASED)
    duration_seconds = full.viewer.GetRecording(name=RECORDING_1).duration_seconds
    assert english.speech_seconds + erased.speech_seconds == pytest.approx(duration_seconds)
