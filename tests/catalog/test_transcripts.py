"""Transcription as an optional stage, corrections, erasure and archives."""

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_FR,
    expect_rpc_error,
)
from tests.catalog.remnants import find_remnants
from tests.catalog.scripted_transcripts import (
    LABELLING_SERVICES,
    execute_scripted_job,
    run_scripted_transcription,
    transcribe_scripted_calls,
)

from voxskim import v1

RECORDING_3 = f"{CASE_NAME}/recordings/3"


@pytest.fixture
def transcribed(full):
    return transcribe_scripted_calls(full)


def get_texts(harness, name=RECORDING_1):
    return [segment.text for segment in harness.supervisor.GetTranscript(name=name).segments]


def correct_words(harness, first_index, word_count, text, name=RECORDING_1, **fields):
    """Correct words of the recording's first voice."""
    transcript = harness.analyst.GetTranscript(name=name)
    fields = {"voice": transcript.segments[0].voice, "etag": transcript.etag} | fields
    return harness.analyst.CorrectWords(
        name=name, first_index=first_index, word_count=word_count, text=text, **fields
    )


def list_audit_details(harness):
    entries = harness.list_audit_entries(client=harness.supervisor)
    return "\n".join(entry.detail for entry in entries)


def test_transcript_has_words_speakers_and_provenance(transcribed):
    transcript = transcribed.viewer.GetTranscript(name=RECORDING_1, highlight='"old harbour"')
    assert (transcript.state, transcript.language) == (transcript.STATE_DONE, "en")
    assert (transcript.model, transcript.model_digest) == ("scripted", "d" * 64)
    assert transcript.original_sha256 == transcribed.viewer.GetRecording(name=RECORDING_1).sha256
    assert [(segment.party.display_name, segment.text) for segment in transcript.segments] == [
        ("core-en", "Bring the Money to the old harbour tonight."),
        ("core-fr", "Le café de l'hôtel ferme à minuit."),
    ]
    assert [word.text for word in transcript.segments[0].words if word.hit_number] == [
        "old",
        "harbour",
    ]
    other = transcribed.viewer.GetTranscript(name=f"{CASE_NAME}/recordings/4")
    assert (other.state, other.etag) == (other.STATE_NOT_REQUESTED, "")


def test_case_setting_transcribes_every_call_but_no_enrollment_file(empty):
    empty.upload_recording("call1.wav")
    empty.run_pending_jobs(LABELLING_SERVICES)
    empty.upload_recording("call2.mp3")
    empty.update_case(transcribe=True)
    empty.upload_recording("call3.gsm")
    empty.enroll_speaker("core-en")
    empty.run_pending_jobs(LABELLING_SERVICES)

    assert empty.viewer.GetProgress(name=CASE_NAME).idle
    assert empty.search_recording_ids(states=["STATE_LABELLED"]) == [1, 2, 3]
    assert empty.viewer.GetTranscriptionProgress(parent=CASE_NAME).pending_count == 3
    assert run_scripted_transcription(empty.catalog) == [1, 2, 3]
    progress = empty.viewer.GetTranscriptionProgress(parent=CASE_NAME)
    assert progress == v1.TranscriptionProgress(done_count=3)


def test_turning_the_setting_off_cancels_only_its_own_requests(full):
    full.update_case(transcribe=True)
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_2])
    full.update_case(transcribe=False)
    assert full.viewer.GetTranscriptionProgress(parent=CASE_NAME).pending_count == 1
    assert run_scripted_transcription(full.catalog) == [2]


def test_request_for_search_results_skips_existing_transcripts(transcribed):
    query = {"all_of": [SPEAKER_FR]}
    expected_ids = [row_id for row_id in transcribed.search_recording_ids(**query) if row_id > 3]
    response = transcribed.analyst.TranscribeResults(parent=CASE_NAME, query=query)
    assert (response.pending_count, response.done_count) == (len(expected_ids), 1)
    assert run_scripted_transcription(transcribed.catalog) == expected_ids != []


def test_failure_leaves_labels_alone_and_can_be_retried(full):
    expected_recording = full.viewer.GetRecording(name=RECORDING_1)
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_1])
    [job] = full.job_queue.lease_jobs("transcription", 1)
    assert full.job_queue.complete_job(v1.JobResult(job=job, failure={"message": "No model."}))

    transcript = full.viewer.GetTranscript(name=RECORDING_1)
    assert (transcript.state, transcript.reason) == (transcript.STATE_FAILED, "No model.")
    assert full.viewer.GetRecording(name=RECORDING_1) == expected_recording
    assert full.viewer.GetProgress(name=CASE_NAME).failed_count == 0
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_1])
    assert run_scripted_transcription(full.catalog) == [1]


def test_stated_language_restarts_a_running_job(full):
    request = {"parent": CASE_NAME, "names": [RECORDING_1]}
    full.analyst.TranscribeRecordings(**request)
    [stale_job] = full.job_queue.lease_jobs("transcription", 1)
    full.analyst.TranscribeRecordings(**request, options={"language": "pt-BR"})
    full.job_queue.complete_job(execute_scripted_job(full.store, stale_job))
    assert not any(key.endswith("/transcript") for key in full.read_all_objects())
    run_scripted_transcription(full.catalog)
    assert full.viewer.GetTranscript(name=RECORDING_1).language == "pt"
    with expect_rpc_error("INVALID_ARGUMENT"):
        full.analyst.TranscribeRecordings(**request, options={"language": "klingon"})


def test_cluster_without_the_service_refuses_requests(harness_factory, templates):
    harness = harness_factory.create_harness(templates.full, disabled_services=["transcription"])
    for request in (
        lambda: harness.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_1]),
        lambda: harness.update_case(transcribe=True),
        lambda: harness.create_case("other", transcribe=True),
    ):
        with expect_rpc_error("FAILED_PRECONDITION TRANSCRIPTION_DISABLED"):
            request()


def test_corrections_are_searched_and_survive_another_transcription(transcribed):
    correct_words(transcribed, 5, 2, "  gold\nharp ")
    transcript = correct_words(transcribed, 1, 1, "")
    assert transcript.segments[0].text == "Bring Money to the gold harp tonight."
    history = [(item.previous_text, item.text, item.author) for item in transcript.corrections]
    assert history == [("old harbour", "gold harp", "analyst"), ("the", "", "analyst")]
    assert transcribed.search_recording_ids(says='"bring money" "the gold" harp') == [1]
    assert transcribed.search_recording_ids(says="harbour") == [2]
    assert "gold" not in list_audit_details(transcribed).replace('the gold\\"', "")

    transcribed.analyst.TranscribeRecordings(
        parent=CASE_NAME, names=[RECORDING_1], options={"redo": True}
    )
    run_scripted_transcription(transcribed.catalog, {1: ["Ring a honey to a cold arbour today."]})
    assert get_texts(transcribed) == ["Ring honey to a gold harp today."]
    assert transcribed.viewer.GetTranscript(name=RECORDING_1).corrections == transcript.corrections


def test_invalid_or_stale_corrections_change_nothing(transcribed):
    stale_etag = transcribed.viewer.GetTranscript(name=RECORDING_1).etag
    expected = correct_words(transcribed, 0, 1, "Take")
    other_voice = transcribed.viewer.GetTranscript(name=RECORDING_2).segments[0].voice
    for expected_error, first_index, word_count, fields in [
        ("ABORTED", 0, 1, {"etag": stale_etag}),
        ("INVALID_ARGUMENT", 0, 1, {"etag": ""}),
        ("INVALID_ARGUMENT", -1, 1, {}),
        ("INVALID_ARGUMENT", 0, 0, {}),
        ("INVALID_ARGUMENT", 7, 2, {}),
        ("FAILED_PRECONDITION", 0, 1, {"voice": other_voice}),
    ]:
        with expect_rpc_error(expected_error):
            correct_words(transcribed, first_index, word_count, "rejectedtext", **fields)
    assert transcribed.viewer.GetTranscript(name=RECORDING_1) == expected
    assert "rejectedtext" not in list_audit_details(transcribed)


def test_erasing_a_recording_erases_its_words_everywhere(transcribed):
    assert transcribed.search_recording_ids(says="zanzibarquux") == [3]
    assert transcribed.search_recording_ids(says="harbour") == [1, 2]
    correct_words(transcribed, 0, 1, "xylophonist", RECORDING_3)
    # FTS5 stores a term without the prefix that it shares with the previous one.
    patterns = ["anzibarquux", "ylophonist"]
    assert find_remnants(transcribed, *patterns) == patterns
    transcribed.supervisor.EraseRecording(name=RECORDING_3)
    assert find_remnants(transcribed, *patterns) == []
    assert "harbour" in list_audit_details(transcribed)
    assert transcribed.search_recording_ids(says="harbour") == [1, 2]
    assert transcribed.auditor.VerifyAuditTrail(parent=CASE_NAME).intact


def test_erasing_a_speakers_voices_erases_their_words_and_late_results(transcribed):
    assert transcribed.search_recording_ids(says="tonight") == [1]
    correct_words(transcribed, 0, 1, "xylophonist")
    transcribed.analyst.TranscribeRecordings(
        parent=CASE_NAME, names=[RECORDING_1], options={"redo": True}
    )
    [job] = transcribed.job_queue.lease_jobs("transcription", 1)
    late_result = execute_scripted_job(transcribed.store, job)

    transcribed.supervisor.EraseSpeaker(name=SPEAKER_EN)
    transcribed.job_queue.complete_job(late_result)
    assert find_remnants(transcribed, "onight", "ylophonist") == []
    run_scripted_transcription(transcribed.catalog)
    assert get_texts(transcribed) == ["Le café de l'hôtel ferme à minuit."]
    assert transcribed.search_recording_ids(says="minuit") == [1]


def test_archive_keeps_transcripts_corrections_and_requests(transcribed, harness_factory):
    expected = correct_words(transcribed, 2, 1, "honey")
    transcribed.analyst.TranscribeRecordings(
        parent=CASE_NAME, names=[f"{CASE_NAME}/recordings/4"], options={"language": "it"}
    )
    copy = harness_factory.create_harness()
    copy.import_archive(transcribed.supervisor.ExportCase(name=CASE_NAME))
    assert copy.viewer.GetTranscript(name=RECORDING_1) == expected
    assert copy.search_recording_ids(says='"the honey"') == [1]
    [job] = copy.job_queue.lease_jobs("transcription", 9)
    assert (job.recording_id, job.transcribe.language) == (4, "it")

    assert find_remnants(copy, "anzibarquux")
    copy.supervisor.EraseCase(name=CASE_NAME)
    assert find_remnants(copy, "anzibarquux") == []
