"""The contract of `ObjectStore`. The stack's tests run `TestStore` on S3."""

import io
import stat

import pytest
import urllib3

from voxskim.infra.settings import Settings
from voxskim.infra.storage.object_store import FileSystemStore, MissingObjectError
from voxskim.infra.storage.s3 import S3Store


@pytest.fixture
def store(tmp_path):
    return FileSystemStore(tmp_path / "objects")


class FailingStream(io.BytesIO):
    def read(self, size=-1):
        if self.tell():
            raise InterruptedError
        return super().read(2)


class TestStore:
    def test_object_is_readable_whole_by_range_and_as_file(self, store):
        store.put("a/one", io.BytesIO(b"0123456789"))
        assert store.get("a/one") == b"0123456789"
        assert store.get_size("a/one") == 10
        ranges = {(2, 3): b"234", (8, None): b"89", (8, 50): b"89", (10, 5): b"", (3, 0): b""}
        assert {byte_range: store.get("a/one", *byte_range) for byte_range in ranges} == ranges
        with store.open("a/one") as file:
            file.seek(7)
            assert file.read() == b"789"

    def test_missing_object_fails_reads_but_not_deletes(self, store):
        assert store.get_size("b/none") is None
        for read in store.get, store.open:
            with pytest.raises(MissingObjectError):
                read("b/none")
        store.delete("b/none")
        store.delete_prefix("b/")

    def test_failed_put_keeps_previous_object(self, store):
        store.put("c/one", b"old")
        with pytest.raises(InterruptedError):
            store.put("c/one", FailingStream(b"newer"))
        assert store.get("c/one") == b"old"
        assert list(store.list_keys("c/")) == ["c/one"]

    def test_delete_keeps_keys_with_common_prefix(self, store):
        for key in "d/1/x", "d/1/deep/y", "d/10/x", "d/10/x2":
            store.put(key, b"")
        store.delete_prefix("d/1/")
        store.delete("d/10/x")
        assert list(store.list_keys("d/")) == ["d/10/x2"]

    @pytest.mark.parametrize("key", ["", "/e", "e/../f", "e//f", "e/./f", "e\\f", "e/\0"])
    def test_path_traversal_key_is_rejected(self, store, key):
        with pytest.raises(ValueError, match="not an object key"):
            store.get(key)
        with pytest.raises(ValueError, match="not an object key"):
            store.delete_prefix(key + "/")


def test_file_system_store_is_private_to_owner(store):
    store.put("a/b/c", b"x")
    modes = {stat.S_IMODE(path.stat().st_mode) for path in [store.root, *store.root.rglob("*")]}
    assert modes == {0o700, 0o600}


def test_multipart_error_with_status_200_raises(monkeypatch):
    def respond(pool, method, url, **_):
        initiate_response = "<Result><UploadId>1</UploadId></Result>"
        body = (
            initiate_response
            if url.endswith("uploads=")
            else "<Error><Code>InternalError</Code></Error>"
        )
        return urllib3.HTTPResponse(body.encode(), {"ETag": "part"}, 200)

    monkeypatch.setattr(urllib3.PoolManager, "urlopen", respond)
    settings = Settings(s3_endpoint="http://127.0.0.1:1", s3_access_key="a", s3_secret_key="b")
    with pytest.raises(ConnectionError, match="did not finish"):
        S3Store(settings).put("a/large", bytes(17 << 20))
