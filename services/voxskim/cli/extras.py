"""A usage error for when a command's optional dependencies are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from voxskim.errors import UsageError

_MODULES_BY_EXTRA = {
    "cluster": ("kafka", "minio", "psycopg", "ray", "urllib3"),
    "evaluate": ("matplotlib", "pyannote", "rapidfuzz", "whisper_normalizer"),
}


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _MODULES_BY_EXTRA[extra]:
            raise
        raise UsageError(f"This needs the {extra} extra: pip install 'voxskim[{extra}]'") from None
