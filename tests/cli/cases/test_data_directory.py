"""Embedded commands on one data directory: erasure, crashes, concurrency and a full disk."""

import os
import random
import resource
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Barrier
from unittest import mock

import pytest
from tests.commands import CREATE_CASE_OPTIONS, run_cli, search_speaker_names, start_cli_process

from voxskim.catalog.archive import importing
from voxskim.catalog.db.database import Database
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.local.instance_lock import acquire_instance_lock


def prepare_case(sample):
    """Create a case with untrained speakers. Return the arguments that add the sample."""
    run_cli("case", "create", "a", *CREATE_CASE_OPTIONS, "--engine", "classic")
    run_cli("enroll", "a", "--speakers", sample / "speakers", "--no-wait")
    return ["add", "a", sample / "calls", "--manifest", sample / "calls.csv", "--jobs", 1]


@pytest.fixture
def add_arguments(home, sample):
    return prepare_case(sample)


@pytest.fixture(scope="module")
def expected_contents(tmp_path_factory, sample):
    """The contents of the case after an uninterrupted `add`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOXSKIM_HOME", str(tmp_path_factory.mktemp("undisturbed")))
        run_cli(*prepare_case(sample))
        return get_case_contents("a")


def get_case_contents(case):
    """Omit the ids, which depend on the order in which jobs finish."""
    return [
        (
            row["file"],
            row["state"],
            row["speakers"],
            [(voice["label"], voice["turns"]) for voice in row["voices"]],
        )
        for row in run_cli("search", case, "--json").json
    ]


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def test_case_erase_leaves_no_bytes_in_data_directory(home, archive, sample):
    run_cli(
        "case",
        "create",
        "other",
        *CREATE_CASE_OPTIONS[2:],
        "--authority",
        "Kept",
        "--engine",
        "classic",
    )
    other_case_files = set(list_files(home / "objects/cases"))
    run_cli("case", "import", "harbour", archive)
    run_cli("case", "update", "harbour", "--title", "Operation Tern", "--purpose", "smuggling")
    run_cli("recording", "note", "harbour", 1, "Meets at the lighthouse")
    run_cli("search", "harbour", "--with", "core-en", "--phone", "+12025550199")
    secrets = [b"harbour", b"Tern", b"smuggling", b"lighthouse", b"core-en", b"call1", b"Order 17"]
    secrets += [b"2025550101", b"2025550199"]
    secrets.append((sample / "calls/call3.gsm").read_bytes()[9000:9032])
    # Also 64 bytes of each object that was derived from the audio, whatever its format.
    objects = [
        path.read_bytes() for path in set(list_files(home / "objects/cases")) - other_case_files
    ]
    fragments = [content[len(content) // 2 :][:64] for content in objects]
    secrets += [fragment for fragment in fragments if len(set(fragment)) > 20]
    assert len(secrets) > 30

    def find_secrets():
        all_bytes = b"".join(bytes(path) + path.read_bytes() for path in list_files(home))
        return [secret for secret in secrets if secret in all_bytes]

    assert find_secrets() == secrets
    assert all(path.stat().st_mode & 0o077 == 0 for path in [home, *list_files(home)])
    run_cli("case", "erase", "harbour", "--yes")
    assert find_secrets() == []
    assert set(list_files(home / "objects/cases")) == other_case_files
    assert "already" in run_cli("case", "erase", "harbour", "--yes").out
    assert run_cli("audit", "verify", "harbour", "--json").json["entries"] > 10
    run_cli("search", "harbour", "--with", "core-en", expected_status=2)
    assert find_secrets() == [], "a later command that names the case brought its name back"


def test_killed_add_completes_when_repeated(add_arguments, home, expected_contents):
    """Each kill is triggered by the object count, so it interrupts the work at any CPU speed."""
    rng = random.Random(0)
    for _ in range(4):
        target_object_count = len(list_files(home / "objects")) + rng.randint(1, 8)
        with start_cli_process(*add_arguments) as command:
            while (
                command.poll() is None and len(list_files(home / "objects")) < target_object_count
            ):
                time.sleep(0.005)
            command.kill()
    assert command.returncode == -9
    run_cli(*add_arguments)
    assert get_case_contents("a") == expected_contents
    assert run_cli("audit", "verify", "a", "--json").json["intact"]


def test_concurrent_adds_store_each_recording_once(add_arguments, expected_contents):
    commands = [start_cli_process(*add_arguments, "--json") for _ in range(2)]
    outputs = [command.communicate() for command in commands]
    assert [command.returncode for command in commands] == [0, 0], outputs
    assert sum(out.count('"added"') for out, _ in outputs) == 5
    assert get_case_contents("a") == expected_contents


def test_full_disk_is_reported_and_loses_no_data(add_arguments, expected_contents):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    command = start_cli_process(
        *add_arguments,
        preexec_fn=limit_file_size,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    _, err = command.communicate()
    assert command.returncode == 1
    assert "full" in err and "Traceback" not in err
    run_cli(*add_arguments)
    assert get_case_contents("a") == expected_contents


def test_data_directory_is_relocatable(home, archive):
    shutil.copytree(archive.parent / "home", home)
    assert len(search_speaker_names("sample")) == 5
    assert run_cli("recording", "audio", "sample", 1, "-").data.startswith(b"RIFF")


def test_new_database_opens_concurrently(tmp_path):
    def open_database(path, barrier):
        barrier.wait()
        Database(f"sqlite:///{path}").close()
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("PRAGMA journal_mode").fetchone()

    with ThreadPoolExecutor(4) as pool:
        for number in range(30):
            open_new_database = partial(open_database, tmp_path / f"{number}.db")
            assert set(pool.map(open_new_database, [Barrier(4)] * 4)) == {("wal",)}


def test_next_command_removes_objects_of_killed_import(home, archive):
    with (
        mock.patch.object(importing, "_insert_rows", side_effect=OSError),
        mock.patch.object(FileSystemStore, "delete_prefix"),  # a killed process cannot clean up
    ):
        run_cli("case", "import", "harbour", archive, expected_status=1)
    assert list_files(home / "objects/cases")
    with acquire_instance_lock(home):  # another command, which might be importing
        run_cli("case", "list")
    assert list_files(home / "objects/cases")
    run_cli("case", "list")
    assert list_files(home / "objects/cases") == []
