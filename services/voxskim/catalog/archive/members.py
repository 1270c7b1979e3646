"""Reading the members of an untrusted archive in bounded memory."""

import json
from collections.abc import Iterator
from functools import partial
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from voxskim.audio.limits import MAX_FILE_BYTES
from voxskim.catalog.archive import layout
from voxskim.catalog.db.rows import ID_BATCH_SIZE

MAX_MANIFEST_BYTES = 4 << 20
MAX_ROW_BYTES = 64 << 20
MAX_ROW_DELIMITERS = 4_000_000  # parsing allocates up to 60 bytes for each
BATCH_BYTES = 4 << 20  # of JSON, for the rows that are in memory together

_MAX_COMPRESSION_RATIO = 100  # audio hardly compresses, and rows compress about tenfold
# Services load every object but an original whole, and none of these compresses well.
_MAX_OBJECT_COMPRESSION_RATIO = 4
_OBJECT_ALLOWANCE_BYTES = 16 << 20  # whatever the ratio, such as for the peaks of silence
_MAX_RECORDING_OBJECT_BYTES = 4 << 30
_MAX_MODEL_OBJECT_BYTES = 256 << 20
_ORIGINAL_SUFFIXES = ("/file", "/leg")
_RAW_SUFFIXES = (*_ORIGINAL_SUFFIXES, "/audio", "/peaks")  # other objects are `.npz` files


def validate_members(archive: ZipFile, archive_bytes: int) -> None:
    members = archive.infolist()
    if not all(0 <= member.header_offset < archive_bytes for member in members):
        raise BadZipFile("a member's offset is outside the file")
    # ZipFile does not limit the decompressed size for the other methods.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise BadZipFile("a member is compressed with another method than Deflate")
    if sum(member.compress_size for member in members) > archive_bytes:
        raise BadZipFile("its members overlap")
    if sum(member.file_size for member in members) > _MAX_COMPRESSION_RATIO * archive_bytes:
        raise BadZipFile(f"it unpacks to over {_MAX_COMPRESSION_RATIO} times its size")


def validate_object_size(member: ZipInfo, loaded_bytes: int) -> None:
    """Raise if loading the object in `member` would take `loaded_bytes`, and that is too much."""
    if member.filename.endswith(_ORIGINAL_SUFFIXES):
        max_bytes = MAX_FILE_BYTES
    else:
        is_recording_object = member.filename.startswith(
            f"{layout.OBJECT_MEMBER_PREFIX}recordings/"
        )
        max_bytes = min(
            _MAX_RECORDING_OBJECT_BYTES if is_recording_object else _MAX_MODEL_OBJECT_BYTES,
            _OBJECT_ALLOWANCE_BYTES + _MAX_OBJECT_COMPRESSION_RATIO * member.compress_size,
        )
    if loaded_bytes > max_bytes:
        raise BadZipFile(f"{member.filename} unpacks to {loaded_bytes} bytes, over {max_bytes}")


def validate_object_arrays(member: ZipInfo, content: IO[bytes]) -> None:
    """An `.npz` file is a ZIP archive too, so its arrays can be compressed a second time."""
    if not member.filename.endswith(_RAW_SUFFIXES):
        with ZipFile(content) as arrays:
            validate_members(arrays, member.file_size)
            validate_object_size(member, sum(array.file_size for array in arrays.infolist()))


def read_manifest(archive: ZipFile) -> dict[str, Any]:
    with _open_member(archive, layout.MANIFEST_MEMBER) as file:
        text = file.read(MAX_MANIFEST_BYTES + 1)
    manifest = _parse_json_object(text, layout.MANIFEST_MEMBER, MAX_MANIFEST_BYTES)
    if manifest["format"] != layout.FORMAT_NAME:
        raise BadZipFile(f"its format is {manifest['format']!r:.50}, not {layout.FORMAT_NAME!r}")
    return manifest


class RowReader:
    """Streams the rows of tables, and measures them so that batches can be bounded."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._longest_row_bytes = 1
        self.total_bytes = 0

    @property
    def batch_size(self) -> int:
        """The number of rows that fit in `BATCH_BYTES`, if each is as long as the longest yet."""
        return max(1, min(ID_BATCH_SIZE, BATCH_BYTES // self._longest_row_bytes))

    def read_table(self, table_name: str) -> Iterator[dict[str, Any]]:
        member_name = layout.build_table_member_name(table_name)
        with _open_member(self._archive, member_name) as file:
            for line in iter(partial(file.readline, MAX_ROW_BYTES + 1), b""):
                self.total_bytes += len(line)
                self._longest_row_bytes = max(self._longest_row_bytes, len(line))
                yield _parse_json_object(line, f"a row of {member_name}", MAX_ROW_BYTES)


def _open_member(archive: ZipFile, member_name: str) -> IO[bytes]:
    try:
        return archive.open(member_name)
    except KeyError:
        raise BadZipFile(f"it has no member {member_name}") from None


def _parse_json_object(text: bytes, description: str, max_bytes: int) -> dict[str, Any]:
    if len(text) > max_bytes:
        raise BadZipFile(f"{description} has over {max_bytes} bytes")
    if not text.lstrip().startswith(b"{"):
        raise BadZipFile(f"{description} is not a JSON object")
    if len(text) > MAX_ROW_DELIMITERS and sum(map(text.count, b",:[{")) > MAX_ROW_DELIMITERS:
        raise BadZipFile(f"{description} has over {MAX_ROW_DELIMITERS} JSON delimiters")
    try:
        json_object: dict[str, Any] = json.loads(text)
    except ValueError, RecursionError:
        raise BadZipFile(f"{description} is not valid JSON") from None
    return json_object
