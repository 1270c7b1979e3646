"""The job queue: leases, retries, fairness, and late, duplicate or concurrent results."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.catalog.harness import CASE_NAME, RECORDING_1, expect_rpc_error

from voxskim import v1
from voxskim.catalog import clock
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES

MAX_DECODE_ATTEMPTS = JOB_KINDS["decode"].max_attempts


def upload_placeholder_recordings(harness, recording_count, case=CASE_NAME, size=10):
    for number in range(recording_count):
        harness.upload_recording(f"{size}-{number}.gsm", case, content=b"x" * size)


def make_failure_result(job, retryable=True):
    return v1.JobResult(
        job=job, failure=v1.Failure(message="Injected failure.", retryable=retryable)
    )


def test_leases_are_fair_across_cases_and_one_case_can_use_all_workers(empty):
    upload_placeholder_recordings(empty, 12)
    assert len(empty.job_queue.lease_jobs("ingest", 4)) == 4
    small_case = empty.create_case("small")
    upload_placeholder_recordings(empty, 2, small_case.name)
    case_uids = [empty.job_queue.lease_jobs("ingest", 1)[0].case_uid for _ in range(2)]
    assert case_uids == [small_case.uid] * 2
    assert len(empty.job_queue.lease_jobs("ingest", 100)) == 8


def test_short_jobs_have_priority_without_starving_long_ones(empty, advance_clock):
    upload_placeholder_recordings(empty, 1, size=11_000_000)
    upload_placeholder_recordings(empty, 1)
    advance_clock(700)
    upload_placeholder_recordings(empty, 1, size=11)
    leased_jobs = [empty.job_queue.lease_jobs("ingest", 1)[0] for _ in range(3)]
    assert [(job.recording_id, job.long_running) for job in leased_jobs] == [
        (2, False),
        (1, True),
        (3, False),
    ]


def test_concurrent_leases_never_return_a_job_twice(empty):
    upload_placeholder_recordings(empty, 20)
    with ThreadPoolExecutor(4) as pool:
        job_ids = [
            job.id
            for jobs in pool.map(empty.job_queue.lease_jobs, ["ingest"] * 8, [3] * 8)
            for job in jobs
        ]
    assert len(job_ids) == len(set(job_ids)) == 20


def test_only_one_worker_can_claim_and_renew_a_lease(empty, advance_clock):
    upload_placeholder_recordings(empty, 1)
    [job] = empty.job_queue.lease_jobs("ingest", 1)
    for worker, granted in [("a", True), ("b", False), ("a", True), ("a", True)]:
        assert empty.service.ClaimJob(id=job.id, lease=job.lease, worker=worker).granted == granted
        advance_clock(25)
        empty.catalog.run_maintenance()
    advance_clock(60)
    empty.catalog.run_maintenance()
    assert not empty.job_queue.claim_job(job.id, job.lease, "a")
    assert empty.job_queue.lease_jobs("ingest", 1)[0].attempt == 2


def test_job_that_crashes_workers_fails_and_can_be_retried(empty, advance_clock):
    empty.upload_recording("call1.wav")
    for is_claimed in [False] * 3 + [True] * MAX_DECODE_ATTEMPTS:
        [job] = empty.job_queue.lease_jobs("ingest", 1)
        assert not is_claimed or empty.job_queue.claim_job(job.id, job.lease, "crashing-worker")
        advance_clock(61)
        failed_jobs = empty.catalog.run_maintenance()
    assert [failed_job.id for failed_job in failed_jobs] == [job.id]
    assert "stopped without an answer" in empty.viewer.GetRecording(name=RECORDING_1).reason
    assert [failed_job.id for failed_job in empty.admin.ListFailedJobs().jobs] == [job.id]
    assert empty.admin.RetryFailedJobs().job_count == 1
    empty.run_pending_jobs()
    assert empty.search_recording_ids(states=["STATE_LABELLED"]) == [1]


def test_retryable_failure_is_retried_with_backoff(empty, advance_clock, monkeypatch):
    frozen_time_us = clock.get_current_time_us()
    monkeypatch.setattr(clock, "get_current_time_us", lambda: frozen_time_us)
    upload_placeholder_recordings(empty, 1)
    for attempt in range(1, MAX_DECODE_ATTEMPTS + 1):
        [job] = empty.job_queue.lease_jobs("ingest", 1)
        has_failed_permanently = empty.job_queue.complete_job(make_failure_result(job))
        assert has_failed_permanently == job.last_attempt == (attempt == MAX_DECODE_ATTEMPTS)
        advance_clock(min(2 ** (attempt - 1), 60) - 0.1)
        assert empty.job_queue.lease_jobs("ingest", 1) == []
        advance_clock(0.2)
    assert empty.viewer.GetRecording(name=RECORDING_1).reason == "Injected failure."


def test_released_leases_are_requeued_without_counting_an_attempt(empty):
    upload_placeholder_recordings(empty, 2)
    empty.job_queue.lease_jobs("ingest", 1, owner="dead")
    empty.job_queue.lease_jobs("ingest", 1, owner="alive")
    empty.job_queue.release_owner_leases("dead")
    assert empty.job_queue.count_leased_jobs_by_owner() == {"alive": 1}
    assert [job.attempt for job in empty.job_queue.lease_jobs("ingest", 5)] == [1]


def test_success_without_output_is_treated_as_failure(empty):
    empty.upload_recording("call1.wav")
    empty.run_pending_jobs(["ingest"])
    [job] = empty.job_queue.lease_jobs("features", 1)
    empty.job_queue.complete_job(v1.JobResult(job=job))
    assert not empty.viewer.GetRecording(name=RECORDING_1).voices
    assert empty.job_queue.count_leased_jobs_by_service()["features"] == 0
    assert empty.job_queue.count_unfinished_jobs_by_service()["features"] == 1


def test_late_duplicate_and_reordered_results_are_applied_once(empty, full, advance_clock):
    empty.upload_sample_calls()
    empty.enroll_sample_speakers()
    rng, earlier_results = random.Random(0), []
    while any(empty.job_queue.count_unfinished_jobs_by_service().values()):
        results = [
            empty.execute_job(job)
            for service in WORKER_SERVICES
            for job in empty.job_queue.lease_jobs(service, 4)
        ]
        lost_results = [result for result in results if rng.random() < 0.3]
        delivered = [result for result in results if result not in lost_results] * 2
        delivered += rng.sample(earlier_results, len(earlier_results) // 4)
        rng.shuffle(delivered)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(empty.job_queue.complete_job, delivered))
        earlier_results += results
        advance_clock(61)
        empty.catalog.run_maintenance()
    for result in earlier_results:
        empty.job_queue.complete_job(result)

    def strip_unknown_numbers(labels_by_file):
        return {
            call: [name.partition("unknown-")[0] for name in labels]
            for call, labels in labels_by_file.items()
        }

    assert strip_unknown_numbers(empty.get_labels_by_file()) == strip_unknown_numbers(
        full.get_labels_by_file()
    )
    overviews = [harness.viewer.GetOverview(name=CASE_NAME) for harness in (empty, full)]
    for overview in overviews:  # only the digest of the statistics is independent of the order
        overview.adaptation.ClearField("version")
        overview.adaptation.ClearField("create_time")
    assert overviews[0] == overviews[1]
    advance_clock(3601)
    empty.catalog.run_maintenance()
    full.catalog.run_maintenance()
    assert len(empty.read_all_objects()) == len(full.read_all_objects())
    assert empty.supervisor.ExportCase(name=CASE_NAME)  # reads every referenced object


def test_concurrent_replicas_create_each_unknown_once(empty, harness_factory):
    for index in range(6):
        empty.upload_recording("call3.gsm", external_id=str(index))
    empty.run_pending_jobs(["ingest"])
    results = [empty.execute_job(job) for job in empty.job_queue.lease_jobs("features", 6)]
    queues = [empty.job_queue, harness_factory.create_replica(empty).job_queue] * 3
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda queue, result: queue.complete_job(result), queues, results))
    unknowns = empty.viewer.ListUnknowns(parent=CASE_NAME).unknowns
    assert [unknown.recording_count for unknown in unknowns] == [6, 6]
    assert len(empty.viewer.ListAlerts(parent=CASE_NAME).alerts) == 2


def test_speaker_enrolled_during_scoring_is_applied(empty):
    empty.enroll_speaker("core-en")
    empty.upload_recording("call1.wav")
    empty.run_pending_jobs(["ingest", "features", "training"])
    [scoring_job] = empty.job_queue.lease_jobs("scoring", 5)
    empty.enroll_speaker("core-fr")
    empty.run_pending_jobs()
    empty.job_queue.complete_job(empty.execute_job(scoring_job))
    empty.run_pending_jobs()
    assert sorted(empty.get_labels_by_file()["call1.wav"]) == ["core-en", "core-fr"]


def test_speaker_removed_during_scoring_labels_nothing(empty):
    speakers = empty.enroll_sample_speakers()
    empty.upload_recording("call1.wav")
    empty.run_pending_jobs(["ingest", "features", "training"])
    results = [empty.execute_job(job) for job in empty.job_queue.lease_jobs("scoring", 5)]
    empty.analyst.MergeSpeakers(name=speakers[2], other=speakers[0])
    for result in results:
        empty.job_queue.complete_job(result)
    assert "core-en" not in empty.get_labels_by_file()["call1.wav"]
    empty.run_pending_jobs()
    assert empty.viewer.GetProgress(name=CASE_NAME) == v1.Progress(idle=True)


def test_model_is_discarded_if_samples_changed_during_training(empty, sample):
    first, second = sorted((sample / "speakers/core-en").iterdir())
    name = empty.enroll_speaker("core-en", files=[first])
    empty.run_pending_jobs(["ingest", "features"])
    [training_job] = empty.job_queue.lease_jobs("training", 5)
    empty.analyst.UploadSample(parent=name, file=second.name, content=second.read_bytes())
    empty.job_queue.complete_job(empty.execute_job(training_job))
    assert empty.viewer.GetSpeaker(name=name).state == v1.Speaker.STATE_TRAINING
    empty.run_pending_jobs()
    assert all(
        enrolled_sample.speech_seconds
        for enrolled_sample in empty.viewer.ListSamples(parent=name).samples
    )


def test_failed_training_does_not_block_the_case(empty):
    name = empty.enroll_speaker("core-en")
    empty.upload_recording("call1.wav")
    empty.run_pending_jobs(["ingest", "features", "scoring"])
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        empty.analyst.CompareClip(name=name)
    [training_job] = empty.job_queue.lease_jobs("training", 1)
    empty.job_queue.complete_job(make_failure_result(training_job, retryable=False))
    empty.run_pending_jobs()
    assert empty.viewer.GetSpeaker(name=name).reason == "Injected failure."
    assert empty.viewer.GetProgress(name=CASE_NAME) == v1.Progress(idle=True, failed_job_count=1)
    empty.analyst.RetrainCase(name=CASE_NAME)
    empty.run_pending_jobs()
    assert "core-en" in empty.get_labels_by_file()["call1.wav"]


def test_jobs_contain_only_ids_and_keys(empty):
    uid = empty.viewer.GetCase(name=CASE_NAME).uid
    empty.enroll_speaker("core-en", "Ada Quill")
    empty.upload_recording("call1.wav", external_id="quill-7", caller="020 7946 0001")
    for job in empty.run_pending_jobs():
        assert not any(
            word in str(job).lower() for word in ("quill", "79460001", "harbor", "call1")
        )
        keys = [line.split('"')[1] for line in str(job).splitlines() if "_key" in line]
        assert keys
        assert all(key.startswith(f"cases/{uid}/") for key in keys)
