"""JSON logs. They carry ids, and never names or phone numbers."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from voxskim import v1
from voxskim.errors import VoxskimError
from voxskim.infra.storage.object_store import MissingObjectError

_log_context: ContextVar[dict[str, object] | None] = ContextVar("log context", default=None)


@contextmanager
def bind_log_context(**ids: object) -> Iterator[None]:
    """Add the non-empty `ids` to every line that this thread logs inside the block."""
    token = _log_context.set(
        (_log_context.get() or {}) | {name: value for name, value in ids.items() if value}
    )
    try:
        yield
    finally:
        _log_context.reset(token)


def bind_job_log_context(job: v1.Job) -> AbstractContextManager[None]:
    return bind_log_context(case=job.case_uid, recording=job.recording_id, job=job.id)


def describe_error(error: Exception) -> str:
    """Return a message that is safe to log. Only a VoxskimError's text is free of case data."""
    if isinstance(error, VoxskimError):
        return str(error)
    if isinstance(error, MissingObjectError):
        return "an object that it needs is not in the store"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    logging.getLogger(__name__).error("an unexpected error", exc_info=error)
    return f"unexpected {type(error).__name__}"


def configure_json_logging(service: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLogFormatter(service))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("kafka.net.selector").setLevel(
        logging.ERROR
    )  # warns whenever the CPU is busy
    logging.getLogger("voxskim").setLevel(level)


class JsonLogFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
            **(_log_context.get() or {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # The exception's message is omitted, because it may quote a row or a request.
            line["error"] = type(error).__name__
            line["stack"] = "".join(traceback.format_tb(error.__traceback__))
        return json.dumps(line, default=str)
