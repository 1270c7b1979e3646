"""File names that are valid on Linux, macOS and Windows, for members of exported archives."""

import ntpath
import re
from pathlib import PurePosixPath

from voxskim.formats.exports import escape_control_characters

_MAX_STEM_BYTES = 120
_MAX_SUFFIX_BYTES = 16
_INVALID_CHARACTER_PATTERN = re.compile(r'[\\/:*?"<>|]')


def sanitize_file_name(name: str) -> str:
    """Return `name` as one path component of bounded length, with its extension."""
    name = _INVALID_CHARACTER_PATTERN.sub("_", escape_control_characters(name))
    path = PurePosixPath(name.strip(". ") or "_")
    stem = _truncate_utf8(path.stem, _MAX_STEM_BYTES)
    name = (stem + _truncate_utf8(path.suffix, _MAX_SUFFIX_BYTES)).rstrip(". ")
    return f"_{name}" if ntpath.isreserved(name) else name


def _truncate_utf8(text: str, max_bytes: int) -> str:
    return text.encode()[:max_bytes].decode(errors="ignore")
