"""Erasure in a bucket with versioning. Only the object store is started."""

import io
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from minio.commonconfig import ENABLED
from minio.versioningconfig import VersioningConfig
from tests.catalog import harness as catalog_harness
from tests.catalog.conftest import harness_factory, templates  # noqa: F401 (fixtures)
from tests.catalog.harness import CASE_NAME, RECORDING_1, SPEAKER_EN
from tests.catalog.remnants import read_voiceprint_prefixes
from tests.integration.stack.secure_stack import create_secure_stack

from voxskim.catalog.db.tables import voices
from voxskim.infra.storage.object_store import DeletionError
from voxskim.infra.storage.s3 import S3Store

UNUSUAL_NAMES = ["a\x01.wav", "Icon\r", "b\n.wav", " c\\d%2F+ "]


class VersionedBucket:
    """Direct access to every version, without the key validation of `S3Store`."""

    def __init__(self, settings):
        self.name = secrets.token_hex(8)
        self.store = S3Store(settings.model_copy(update={"s3_bucket": self.name}))
        self.store.create_bucket()
        self.client = self.store._client
        self.client.set_bucket_versioning(self.name, VersioningConfig(ENABLED))

    def put_object(self, key, content=b"audio"):
        self.client.put_object(self.name, key, io.BytesIO(content), len(content))

    def list_versions(self, prefix=""):
        return list(self.client.list_objects(self.name, prefix, True, include_version=True))

    def find_remnants(self, *patterns):
        content = b"\n".join(
            self.client.get_object(self.name, item.object_name, version_id=item.version_id).data
            for item in self.list_versions()
            if not item.is_delete_marker
        )
        return [pattern for pattern in patterns if pattern in content]

    def start_upload(self, key):
        upload_id = self.client._create_multipart_upload(self.name, key, {})
        self.client._upload_part(self.name, key, b"audio", None, upload_id, 1)

    def count_uploads(self, key):
        return len(self.client._list_multipart_uploads(self.name, prefix=key).uploads)


@pytest.fixture(scope="module")
def store_settings(request):
    with create_secure_stack(request.session, 7900) as stack:
        stack.start_components("minio")
        yield stack.settings


@pytest.fixture
def bucket(store_settings):
    return VersionedBucket(store_settings)


@pytest.fixture
def full(bucket, harness_factory, templates, monkeypatch):  # noqa: F811
    """The sample case, with its objects in `bucket`."""
    for key, content in templates.full.read_all_objects().items():
        bucket.store.put(key, content)
    monkeypatch.setattr(catalog_harness, "FileSystemStore", lambda _: bucket.store)
    return harness_factory.create_harness(templates.full)


def test_speaker_and_recording_erasure_leave_no_old_version(full, bucket, sample):
    patterns = read_voiceprint_prefixes(full, (voices.c.label == 1) | (voices.c.recording_id == 1))
    patterns.append((sample / "calls/call1.wav").read_bytes()[20_000:20_064])
    assert bucket.find_remnants(*patterns) == patterns
    full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    full.supervisor.EraseRecording(name=RECORDING_1)
    assert bucket.find_remnants(*patterns) == []


def test_case_erasure_leaves_no_user_number_inbox_object_or_upload(full, bucket):
    case = full.admin.GetCase(name=CASE_NAME)
    for number in ("020 7946 0001", "020 7946 0002"):
        full.mark_privileged(phone_number=number)
        full.catalog.run_maintenance()
    for name in UNUSUAL_NAMES * 2:
        bucket.put_object(case.inbox_prefix + name)
    upload_keys = [f"{case.inbox_prefix}large.wav", f"cases/{case.uid}/originals/a/file"]
    for key in (*upload_keys, "inbox/other/large.wav"):
        bucket.start_upload(key)
    patterns = [b"2079460001", b"analyst"]
    assert bucket.find_remnants(*patterns) == patterns

    full.supervisor.EraseCase(name=CASE_NAME)
    assert bucket.find_remnants(*patterns) == []
    assert {item.object_name.rpartition("/")[2] for item in bucket.list_versions()} == {
        "cases-0",
        "safeguards",
    }
    assert list(map(bucket.count_uploads, [*upload_keys, "inbox/other/large.wav"])) == [0, 0, 1]


def test_deletion_by_age_spares_recent_and_exempt_objects(bucket):
    keys = {f"inbox/a/{name}" for name in UNUSUAL_NAMES}
    for key in (*keys, "inbox/held/a.wav"):
        bucket.put_object(key)
    bucket.start_upload("inbox/a/large.wav")
    for offset, expected_keys, expected_upload_count in [(-1, set(), 1), (1, keys, 0)]:
        cutoff_time = datetime.now(UTC) + timedelta(hours=offset)
        deleted_keys = bucket.store.delete_older_objects("inbox/", cutoff_time, ("inbox/held/",))
        bucket.store.abort_uploads(("inbox/",), cutoff_time)
        assert deleted_keys == expected_keys
        assert bucket.count_uploads("inbox/a/large.wav") == expected_upload_count
    assert [item.object_name for item in bucket.list_versions()] == ["inbox/held/a.wav"]


def test_deletion_that_store_silently_skips_is_reported(bucket, monkeypatch):
    for name in ("Icon\r", "a.wav"):
        bucket.put_object(f"inbox/a/{name}")
    monkeypatch.setattr(bucket.client, "remove_object", lambda *_: None)
    with pytest.raises(DeletionError, match="still lists 1 "):
        bucket.store.delete_prefix("inbox/a/")
