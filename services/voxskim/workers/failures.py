"""Converting a handler's error to a job result."""

from voxskim import v1
from voxskim.errors import UnreadableAudioError, UsageError
from voxskim.infra.observability.logs import describe_error


def build_failure_result(job: v1.Job, error: Exception) -> v1.JobResult:
    """Classify `error` only: the catalog counts attempts against `JobKind.max_attempts`."""
    is_retryable = not isinstance(error, UnreadableAudioError | UsageError)
    failure = v1.Failure(message=describe_error(error), retryable=is_retryable)
    return v1.JobResult(job=job, failure=failure)
