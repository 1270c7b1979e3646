"""Behaviour on large cases."""

from contextlib import closing

from sqlalchemy import Pool, event
from tests.catalog.harness import CatalogHarness
from tools.bench.seeding import seed_case


def count_sqlite_steps(data_directory, recording_count):
    """Count SQLite VM instructions, in tens, from one more upload to the review of its label."""
    data_directory.mkdir()
    with closing(
        CatalogHarness(data_directory, f"sqlite:///{data_directory}/catalog.db")
    ) as harness:
        case = harness.create_case().name
        seed_case(harness.catalog, "harbor", recording_count)
        harness.analyst.MarkPrivileged(parent=case, mark={"speaker": f"{case}/speakers/50"})
        harness.upload_recording("call1.wav")  # warms up the group cache
        harness.run_pending_jobs()
        steps = []

        def install_step_counter(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 10)

        event.listen(Pool, "checkout", install_step_counter)
        try:
            name = harness.upload_recording("call3.gsm").recording
            harness.run_pending_jobs()
            voice = harness.supervisor.GetRecording(name=name).voices[0]
            harness.review_label(voice, "CONFIRM", f"{case}/speakers/1", client=harness.supervisor)
            harness.supervisor.GetProgress(name=case)
        finally:
            event.remove(Pool, "checkout", install_step_counter)
    return len(steps)


def test_cost_of_one_recording_is_independent_of_case_size(tmp_path):
    small_case_steps, large_case_steps = (
        count_sqlite_steps(tmp_path / str(recording_count), recording_count)
        for recording_count in (20, 2000)
    )
    assert large_case_steps < 1.2 * small_case_steps


def test_clip_search_returns_all_recordings_across_pages(empty, sample):
    seed_case(empty.catalog, "harbor", 1200)
    query = {"clip": {"content": (sample / "probes/core-ru.wav").read_bytes()}, "min_llr": -1000}
    request = {"parent": "cases/harbor", "query": query, "order": "ORDER_RANK", "page_size": 1000}
    first_page = empty.viewer.SearchRecordings(**request)
    last_page = empty.viewer.SearchRecordings(**request, page_token=first_page.next_page_token)
    recordings = [*first_page.recordings, *last_page.recordings]
    llrs = [max(voice.clip_llr for voice in recording.voices) for recording in recordings]
    assert len({recording.name for recording in recordings}) == first_page.total_size == 1200
    assert llrs == sorted(llrs, reverse=True)


def test_training_jobs_are_batched_for_many_speakers(empty, sample):
    for number in range(30):
        empty.enroll_speaker(
            "", f"Speaker {number}", files=[sample / "speakers/core-fr/second.gsm"]
        )
    empty.run_pending_jobs(["ingest"])
    training_job_count = 0
    while jobs := empty.job_queue.lease_jobs("features", 1):
        empty.job_queue.complete_job(empty.execute_job(*jobs))
        training_job_count += len(empty.run_pending_jobs(["training"]))
    speakers = empty.viewer.ListSpeakers(parent="cases/harbor").speakers
    assert training_job_count == 17
    assert all(speaker.speech_seconds for speaker in speakers)
    assert max(len(speaker.similar_speakers) for speaker in speakers) == 5
