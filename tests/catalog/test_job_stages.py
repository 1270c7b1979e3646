"""Per-stage recording states, the job registry, the handler tables and migration 0002."""

from importlib import import_module
from itertools import chain

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from tests.builders import SPEAKERS_BY_CALL
from tests.catalog.harness import CASE_NAME, RECORDING_1, RPC_METHODS, make_authority

from voxskim import v1
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.db.format_1 import convert_step_to_stage_states
from voxskim.catalog.db.tables import StageState, cases, recording_stages, recordings
from voxskim.catalog.jobs import stages
from voxskim.catalog.jobs.callbacks import EMPTY_PLAN, JobCallbacks
from voxskim.catalog.jobs.handlers import build_job_handlers
from voxskim.catalog.servicers import HANDLER_MODULES_BY_SERVICE, load_handler
from voxskim.infra.job_kind import JobKind
from voxskim.workers.registry import JOB_KINDS

FIRST_CALL = next(iter(SPEAKERS_BY_CALL))
REQUIRED_KINDS = ["decode", "analyze", "describe", "score"]


def apply_optional_result(repository, job, result):
    stages.complete_stages(repository, job.recording_id, [job.kind])


OPTIONAL_CALLBACKS = JobCallbacks(
    prepare_task=lambda repository, job, message: EMPTY_PLAN, apply_result=apply_optional_result
)
OPTIONAL_KIND = JobKind(
    name="annotate",
    service="annotation",
    task_field="analyze",
    handler="",  # the tests act as the worker
    callbacks=f"{__name__}:OPTIONAL_CALLBACKS",
    is_recording_stage=True,
    prerequisites=("analyze",),
    max_attempts=2,
    is_optional=True,
)
JOB_KINDS_WITH_OPTIONAL = {**JOB_KINDS, OPTIONAL_KIND.name: OPTIONAL_KIND}


@pytest.fixture
def harness(harness_factory, templates):
    return harness_factory.create_harness(templates.full, job_kinds=JOB_KINDS_WITH_OPTIONAL)


def lock_case(harness):
    return harness.catalog.resources.lock_case(cases.c.name == "harbor")


def request_optional_stage(harness, recording_id=1):
    with lock_case(harness) as repository:
        stages.request_stage(repository, OPTIONAL_KIND.name, recordings.c.id == recording_id)


def lease_optional_jobs(harness):
    return harness.job_queue.lease_jobs(OPTIONAL_KIND.service, 8)


def fail_job(harness, job, retryable=False):
    failure = v1.Failure(message="out of memory", retryable=retryable)
    return harness.job_queue.complete_job(v1.JobResult(job=job, failure=failure))


def get_optional_state(harness, recording_id=1):
    with lock_case(harness) as repository:
        stage = repository.find_row(
            recording_stages,
            recording_stages.c.recording_id == recording_id,
            recording_stages.c.kind == OPTIONAL_KIND.name,
        )
    return stage and (stage.state, stage.reason)


def test_optional_stage_runs_only_on_request(harness):
    harness.upload_recording(FIRST_CALL, external_id="new")
    harness.run_pending_jobs()
    assert harness.viewer.GetProgress(name=CASE_NAME).idle
    assert get_optional_state(harness, 6) is None

    request_optional_stage(harness, 6)
    assert get_optional_state(harness, 6) == (StageState.PENDING, "")
    [job] = lease_optional_jobs(harness)
    harness.job_queue.complete_job(v1.JobResult(job=job))
    assert get_optional_state(harness, 6) == (StageState.DONE, "")
    assert harness.viewer.GetProgress(name=CASE_NAME).idle


def test_optional_stage_waits_for_prerequisites_and_does_not_delay_labels(harness):
    recording_name = harness.upload_recording(FIRST_CALL, external_id="new").recording
    request_optional_stage(harness, 6)
    harness.run_pending_jobs(["ingest"])
    assert not lease_optional_jobs(harness)

    harness.run_pending_jobs(["features"])
    [job] = lease_optional_jobs(harness)
    harness.run_pending_jobs()
    assert harness.viewer.GetRecording(name=recording_name).state == v1.Recording.STATE_LABELLED
    harness.job_queue.complete_job(v1.JobResult(job=job))
    assert not lease_optional_jobs(harness)


@pytest.mark.parametrize("retry_method", ["request", "operator"])
def test_optional_stage_failure_and_retry_leave_recording_unchanged(harness, retry_method):
    expected_recording = harness.viewer.GetRecording(name=RECORDING_1)
    request_optional_stage(harness)
    assert fail_job(harness, *lease_optional_jobs(harness))
    assert get_optional_state(harness) == (StageState.FAILED, "out of memory")
    assert harness.viewer.GetRecording(name=RECORDING_1) == expected_recording

    if retry_method == "request":
        request_optional_stage(harness)
    else:
        assert harness.job_queue.retry_failed_jobs() == 1
    assert get_optional_state(harness) == (StageState.PENDING, "")
    assert not harness.run_pending_jobs()
    [job] = lease_optional_jobs(harness)
    assert job.attempt == 1
    harness.job_queue.complete_job(v1.JobResult(job=job))
    assert get_optional_state(harness) == (StageState.DONE, "")
    assert harness.viewer.GetRecording(name=RECORDING_1) == expected_recording


def test_max_attempts_counts_failures_and_crashes_together(harness, advance_clock):
    request_optional_stage(harness)
    assert not fail_job(harness, *lease_optional_jobs(harness), retryable=True)
    advance_clock(2)
    [job] = lease_optional_jobs(harness)
    assert job.last_attempt
    assert harness.job_queue.claim_job(job.id, job.lease, "worker")
    advance_clock(harness.job_queue.lease_seconds + 1)
    assert [failed_job.id for failed_job in harness.catalog.run_maintenance()] == [job.id]
    assert get_optional_state(harness)[0] == StageState.FAILED


def test_optional_stage_of_held_recording_runs_after_release(harness):
    recording_name = harness.upload_recording(FIRST_CALL, external_id="new").recording
    harness.run_pending_jobs(["ingest", "features"])
    harness.supervisor.CloseCase(name=CASE_NAME)
    request_optional_stage(harness, 6)
    authority = make_authority("W-2", lines=["020 7946 0999"])
    harness.supervisor.ExtendCase(name=CASE_NAME, authority=authority)
    assert not lease_optional_jobs(harness)

    harness.supervisor.ReleaseRecording(name=recording_name, justification="covered")
    assert [job.recording_id for job in lease_optional_jobs(harness)] == [6]


def test_requested_optional_stage_is_enqueued_after_import(harness, harness_factory):
    request_optional_stage(harness)
    target = harness_factory.create_harness(job_kinds=JOB_KINDS_WITH_OPTIONAL)
    target.import_archive(harness.supervisor.ExportCase(name=CASE_NAME))
    assert [job.recording_id for job in lease_optional_jobs(target)] == [1]


def test_request_stage_rejects_required_kind(harness):
    with lock_case(harness) as repository, pytest.raises(ValueError, match="not optional"):
        stages.request_stage(repository, "score")


def test_every_rpc_has_exactly_one_handler(harness):
    module_names = set(chain.from_iterable(HANDLER_MODULES_BY_SERVICE.values()))
    tables = [import_module(f"voxskim.catalog.{name}").handlers for name in module_names]
    job_table = build_job_handlers(harness.job_queue)
    registered_names = [name for table in [*tables, job_table] for name in table.by_rpc_name]
    assert sorted(registered_names) == sorted(RPC_METHODS)
    for name in RPC_METHODS.keys() - job_table.by_rpc_name.keys():
        assert callable(load_handler(RPC_METHODS[name].containing_service.full_name, name))


def test_missing_and_duplicate_handlers_are_errors():
    with pytest.raises(LookupError, match=r"'GetCase' of voxskim\.v1\.SearchService"):
        load_handler("voxskim.v1.SearchService", "GetCase")
    table = RpcHandlers()
    table.register("GetCase")(lambda call, request: None)
    with pytest.raises(ValueError, match="two handlers"):
        table.register("GetCase")(lambda call, request: None)


@pytest.mark.parametrize(
    ("step", "recording_state", "expected_states"),
    [
        (1, v1.Recording.STATE_HELD, []),
        (1, v1.Recording.STATE_FAILED, [StageState.FAILED]),
        (3, v1.Recording.STATE_PENDING, [StageState.DONE] * 2),
        (5, v1.Recording.STATE_PENDING, [StageState.DONE] * 3),
        (5, v1.Recording.STATE_FAILED, [StageState.DONE] * 3 + [StageState.FAILED]),
        (5, v1.Recording.STATE_LABELLED, [StageState.DONE] * 4),
    ],
)
def test_format_1_step_converts_to_stage_states(step, recording_state, expected_states):
    expected = dict(zip(REQUIRED_KINDS, expected_states, strict=False))
    assert convert_step_to_stage_states(step, recording_state) == expected


def revert_and_repeat_migration_0002(harness):
    with harness.database.begin_write() as connection:
        for statement in (
            "ALTER TABLE recordings ADD COLUMN step INTEGER NOT NULL DEFAULT 1",
            "UPDATE recordings SET step = 1 + (SELECT count(*) FROM recording_stages"
            f" WHERE recording_id = recordings.id AND state = {StageState.DONE:d})",
            "DROP TABLE recording_stages",
            "ALTER TABLE samples DROP COLUMN warnings",
        ):
            connection.exec_driver_sql(statement)
        with Operations.context(MigrationContext.configure(connection)):
            import_module("voxskim.catalog.db.migrations.versions.0002_recording_stages").upgrade()


def test_migration_keeps_labels_failures_and_pending_work(full):
    full.upload_recording("broken.wav", content=b"not audio")
    full.run_pending_jobs()
    for service_count in (2, 1, 0):  # leaves a recording before scoring, analysis and decoding
        full.upload_recording(FIRST_CALL, external_id=str(service_count))
        for service in ["ingest", "features"][:service_count]:
            [job] = full.job_queue.lease_jobs(service, 1)
            full.job_queue.complete_job(full.execute_job(job))
    expected_recordings = full.supervisor.SearchRecordings(parent=CASE_NAME)
    with lock_case(full) as repository:
        expected_stages = repository.list_rows(recording_stages)
    assert {stage.state for stage in expected_stages} == {StageState.DONE, StageState.FAILED}

    revert_and_repeat_migration_0002(full)

    with lock_case(full) as repository:
        assert repository.list_rows(recording_stages) == expected_stages
    assert full.supervisor.SearchRecordings(parent=CASE_NAME) == expected_recordings
    full.run_pending_jobs()
    assert full.search_recording_ids(states=["STATE_FAILED"]) == [6]
    assert len(full.search_recording_ids(states=["STATE_LABELLED"])) == 8
