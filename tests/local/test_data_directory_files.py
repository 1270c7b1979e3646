"""The data directory's file system, audit key and reserve of disk space."""

import shutil
import stat
from types import SimpleNamespace

import psutil
import pytest

from voxskim.errors import UsageError
from voxskim.local import data_directory
from voxskim.local.embedded import embedded


def test_network_file_system_is_refused_before_anything_is_created(tmp_path, monkeypatch):
    mounts = {"/": "ext4", f"{tmp_path}/share": "nfs4", f"{tmp_path}/share/disk": "xfs"}
    partitions = [SimpleNamespace(mountpoint=path, fstype=kind) for path, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    (tmp_path / "link").symlink_to(tmp_path / "share")
    for home in (tmp_path / "share/home", tmp_path / "link/home"):
        with pytest.raises(UsageError, match=r"network file system \(nfs4\)"), embedded(home):
            pass
    assert not (tmp_path / "share").exists()
    for home in (tmp_path / "share/disk/home", tmp_path / "shared"):
        data_directory.check_local_file_system(home)


def test_audit_key_is_generated_once_and_private(tmp_path):
    assert data_directory.load_audit_key(tmp_path) == data_directory.load_audit_key(tmp_path)
    [path] = tmp_path.iterdir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_reserve_is_released_only_for_erasure_on_full_disk(tmp_path, monkeypatch):
    def has_reserve_after_start(free_bytes, use_disk_reserve):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))
        with embedded(tmp_path, work=False, use_disk_reserve=use_disk_reserve):
            return (tmp_path / data_directory.RESERVE_FILE_NAME).exists()

    assert has_reserve_after_start(1 << 30, use_disk_reserve=True)
    assert has_reserve_after_start(0, use_disk_reserve=False)
    assert not has_reserve_after_start(0, use_disk_reserve=True)
    assert has_reserve_after_start(1 << 30, use_disk_reserve=False)
