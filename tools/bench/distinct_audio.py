"""Copies of one call that a case analyzes separately, where it would skip identical bytes."""

import secrets
from pathlib import Path

_GSM_FRAME_BYTES = 33


def read_distinct_copy(path: Path) -> bytes:
    """Return the content of `path` with a random trailer that does not change its speech."""
    content = path.read_bytes()
    if path.suffix == ".gsm":  # one more frame
        return content + content[-_GSM_FRAME_BYTES:-4] + secrets.token_bytes(4)
    return content + b"TAG" + secrets.token_hex(16).encode().ljust(125, b"\0")  # an ID3v1 tag
