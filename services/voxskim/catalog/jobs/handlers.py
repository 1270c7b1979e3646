"""The handlers of JobService."""

from functools import partial

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.db.paging import fetch_page
from voxskim.catalog.db.tables import JobRow, JobState, cases, jobs
from voxskim.catalog.errors import validate_text
from voxskim.catalog.jobs.queue import JobQueue


def build_job_handlers(job_queue: JobQueue) -> RpcHandlers:
    handlers = RpcHandlers()
    handlers.register("ClaimJob")(partial(claim_job, job_queue))
    handlers.register("ListFailedJobs")(list_failed_jobs)
    handlers.register("RetryFailedJobs")(partial(retry_failed_jobs, job_queue))
    return handlers


def claim_job(
    job_queue: JobQueue, call: RpcContext, request: v1.ClaimJobRequest
) -> v1.ClaimJobResponse:
    worker = validate_text(request.worker, "worker")
    is_granted = job_queue.claim_job(request.id, request.lease, worker)
    call.is_audited = True  # a heartbeat neither reads nor changes a case's content
    return v1.ClaimJobResponse(granted=is_granted, lease_seconds=job_queue.lease_seconds)


def list_failed_jobs(
    call: RpcContext, request: v1.ListFailedJobsRequest
) -> v1.ListFailedJobsResponse:
    statement = sa.select(cases.c.uid, jobs).join_from(jobs, cases)
    with call.resources.database.begin_read() as connection:
        page = fetch_page(
            connection,
            statement.where(jobs.c.state == JobState.FAILED),
            lambda case_uid, *job_values: (case_uid, JobRow(*job_values)),
            [jobs.c.id],
            request,
        )
    response = v1.ListFailedJobsResponse(next_page_token=page.next_token)
    for case_uid, job in page.rows:
        response.jobs.add(
            id=job.id,
            case_uid=case_uid,
            kind=job.kind,
            subject_id=job.subject_id,
            attempt_count=job.failures + job.crashes,
            reason=job.reason,
        )
    return response


def retry_failed_jobs(
    job_queue: JobQueue, call: RpcContext, request: v1.RetryFailedJobsRequest
) -> v1.RetryFailedJobsResponse:
    return v1.RetryFailedJobsResponse(job_count=job_queue.retry_failed_jobs(list(request.ids)))
