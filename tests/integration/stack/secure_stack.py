"""A local stack for one test session, with TLS and SASL enabled."""

import shutil
from contextlib import contextmanager

from tools.stack.install import CACHE_DIRECTORY
from tools.stack.stack import LocalStack


@contextmanager
def create_secure_stack(session, base_port, broker_count=1):
    """Yield an unstarted stack. If tests fail, copy its logs to .cache/stack/failed."""
    stack = LocalStack.create(base_port, secure=True, broker_count=broker_count)
    try:
        yield stack
    finally:
        if session.testsfailed:
            (failed_logs_directory := CACHE_DIRECTORY / "failed").mkdir(parents=True, exist_ok=True)
            for pattern in "*.log", "**/session_latest/logs/ray_client_server*.err":
                for log_path in stack.layout.directory.glob(pattern):
                    shutil.copy(log_path, failed_logs_directory)
        stack.tear_down()
