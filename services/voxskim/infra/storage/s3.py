"""The object store on S3. It makes plain S3 calls only."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import batched
from typing import BinaryIO, cast

import urllib3
from minio import S3Error
from minio.datatypes import Object, Upload
from minio.deleteobjects import DeleteObject
from minio.error import MinioException

from voxskim.infra.settings import Settings
from voxskim.infra.storage.object_store import (
    CHUNK_BYTES,
    DeletionError,
    MissingObjectError,
    validate_key_prefix,
    validate_object_key,
)
from voxskim.infra.storage.s3_connection import (
    build_server_side_encryption,
    create_s3_client,
    resolve_region,
)

_PART_BYTES = 16 << 20
_MAX_DELETIONS_PER_REQUEST = 1000
_MAX_DELETION_PASSES = 3  # a concurrent writer can add objects between two listings


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Replace the client's errors: they quote keys, and an inbox key may hold a phone number."""
    try:
        yield
    except S3Error as error:
        if error.code == "NoSuchKey":
            raise MissingObjectError from None
        if error.code == "InvalidRange":
            raise EOFError from None
        raise ConnectionError(f"the object store answers {error.code}") from None
    except (MinioException, urllib3.exceptions.HTTPError) as error:
        cause = getattr(error, "reason", None) or type(error).__name__  # a reason has no URL
        raise ConnectionError(f"the object store cannot be used: {cause}") from None


class S3Store:
    def __init__(self, settings: Settings) -> None:
        self._bucket, self._region = settings.s3_bucket, resolve_region(settings)
        self._client = create_s3_client(settings)
        self._encryption = build_server_side_encryption(settings)

    @_translate_errors()
    def put(self, key: str, data: bytes | BinaryIO) -> None:
        file, length = (io.BytesIO(data), len(data)) if isinstance(data, bytes) else (data, -1)
        # With parallel parts, the client leaks its threads when reading `file` fails.
        result = self._client.put_object(
            self._bucket,
            validate_object_key(key),
            file,
            length,
            sse=self._encryption,
            part_size=_PART_BYTES,
            num_parallel_uploads=1,
        )
        # S3 can report a failure to join the parts under status 200, which the client overlooks.
        if not result.etag:
            raise ConnectionError("the object store did not finish an upload")

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        with suppress(EOFError), self._open_response(key, start, length or 0) as response:
            return response.read(length)
        return b""

    def open(self, key: str) -> BinaryIO:
        with self._open_response(key) as response:
            # Above this size it rolls over to an unlinked file, so a crash leaves no audio.
            file = tempfile.SpooledTemporaryFile(_PART_BYTES)  # noqa: SIM115
            shutil.copyfileobj(response, file, CHUNK_BYTES)
        file.seek(0)
        return cast(BinaryIO, file)

    def get_size(self, key: str) -> int | None:
        with suppress(MissingObjectError), _translate_errors():
            return self._client.stat_object(self._bucket, validate_object_key(key)).size
        return None

    def list_keys(self, prefix: str) -> Iterator[str]:
        with _translate_errors():
            for item in self._client.list_objects(self._bucket, validate_key_prefix(prefix), True):
                yield str(item.object_name)

    def delete(self, key: str) -> None:
        self._delete_confirmed(lambda: self._list_key_versions(key))

    def delete_prefix(self, prefix: str) -> None:
        self._delete_confirmed(lambda: self._list_versions(validate_key_prefix(prefix)))

    def delete_old_versions(self, key: str) -> None:
        self._delete_confirmed(
            lambda: (item for item in self._list_key_versions(key) if item.is_latest == "false")
        )

    @_translate_errors()
    def delete_older_objects(
        self, prefix: str, cutoff_time: datetime, exempt_prefixes: tuple[str, ...] = ()
    ) -> set[str]:
        def list_due_versions() -> Iterator[Object]:
            for item in self._list_versions(validate_key_prefix(prefix)):
                is_exempt = str(item.object_name).startswith(exempt_prefixes)
                if item.last_modified and item.last_modified < cutoff_time and not is_exempt:
                    yield item

        due_keys = {str(item.object_name) for item in list_due_versions()}
        if due_keys:
            self._delete_confirmed(list_due_versions)
        return due_keys

    @_translate_errors()
    def abort_uploads(self, prefixes: tuple[str, ...], cutoff_time: datetime | None = None) -> None:
        for upload in list(self._list_uploads()):
            start_time = upload.initiated_time
            is_due = not (cutoff_time and start_time) or start_time < cutoff_time
            if is_due and upload.object_name.startswith(prefixes):
                try:
                    self._client._abort_multipart_upload(
                        self._bucket, upload.object_name, str(upload.upload_id)
                    )
                except S3Error as error:
                    if error.code != "NoSuchUpload":
                        raise

    @_translate_errors()
    def check_bucket_exists(self) -> None:
        if not self._client.bucket_exists(self._bucket):
            raise LookupError(f"there is no bucket {self._bucket}: run `voxskim cluster init`")

    @_translate_errors()
    def create_bucket(self) -> None:
        if not self._client.bucket_exists(self._bucket):
            self._client.make_bucket(self._bucket, self._region)

    def _list_versions(self, prefix: str) -> Iterator[Object]:
        """In a bucket with versioning, a plain delete would keep the audio."""
        yield from self._client.list_objects(self._bucket, prefix, True, include_version=True)

    def _list_key_versions(self, key: str) -> Iterator[Object]:
        # A page has its delete markers after all its objects, so the keys are not in order.
        versions = self._list_versions(validate_object_key(key))
        return (item for item in versions if item.object_name == key)

    def _list_uploads(self) -> Iterator[Upload]:
        """The client has no public method for this. MinIO matches a prefix only as a whole key."""
        key_marker = upload_id_marker = None
        while True:
            page = self._client._list_multipart_uploads(
                self._bucket, key_marker=key_marker, upload_id_marker=upload_id_marker
            )
            yield from page.uploads
            if not (page.is_truncated and page.uploads):
                return
            key_marker, upload_id_marker = page.uploads[-1].object_name, page.uploads[-1].upload_id

    @_translate_errors()
    def _delete_confirmed(self, list_versions: Callable[[], Iterator[Object]]) -> None:
        """Delete until `list_versions` is empty. A refused key does not stop the others."""
        error_codes: set[str] = set()
        for _ in range(_MAX_DELETION_PASSES):
            batches = batched(list_versions(), _MAX_DELETIONS_PER_REQUEST, strict=False)
            if not (codes_by_batch := [self._delete_batch(batch) for batch in batches]):
                return
            error_codes.update(*codes_by_batch)
        if remaining_count := sum(1 for _ in list_versions()):
            raise DeletionError(
                f"the object store still lists {remaining_count} deleted object versions"
                f" ({', '.join(sorted(error_codes)) or 'it reports no error'})"
            )

    def _delete_batch(self, items: tuple[Object, ...]) -> set[str]:
        """Return the codes of the refusals."""
        deletions, error_codes = [], set()
        for item in items:
            key = str(item.object_name)
            if key.isprintable() and key == key.strip():
                deletions.append(DeleteObject(key, item.version_id))
                continue
            # DeleteObjects carries keys in XML, which rejects or normalizes control characters.
            try:
                self._client.remove_object(self._bucket, key, item.version_id)
            except (S3Error, ValueError) as error:
                error_codes.add(getattr(error, "code", "InvalidKey"))
        errors = self._client.remove_objects(self._bucket, deletions)
        return error_codes | {error.code for error in errors}

    @contextmanager
    def _open_response(
        self, key: str, start: int = 0, length: int = 0
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        with _translate_errors():
            response = self._client.get_object(
                self._bucket, validate_object_key(key), start, length
            )
            response.decode_content = False  # the bytes as stored, whatever Content-Encoding says
            try:
                yield response
            finally:
                response.close()
                response.release_conn()
