import os
import pwd
import stat
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.case_helpers import (
    create_case,
    enroll_speakers,
    get_recordings_by_external_id,
    list_proposed_names,
)
from tests.catalog.harness import read_sample_call

from voxskim import v1
from voxskim.client import Client
from voxskim.errors import ModelsUnavailableError, UsageError
from voxskim.local.embedded import embedded
from voxskim.local.embedded_runner import EmbeddedJobRunner

LEASE_HOLDER_SCRIPT = """
import sys, time
from pathlib import Path
from voxskim.local.embedded import embedded

with embedded(Path(sys.argv[1]), work=False) as server:
    owner = Path(server.address).parent.name.removeprefix("voxskim-")
    server.catalog.job_queue.lease_jobs("ingest", 1, owner=owner, lease_seconds=10**6)
    print(server.address, flush=True)
    time.sleep(600)
"""


@pytest.fixture
def home(tmp_path):
    return tmp_path / ("a long name, with odd signs ?%20#" * 4)


def test_jobs_run_as_os_user_on_private_files(home, sample, monkeypatch):
    monkeypatch.setenv("USER", "somebody else")
    monkeypatch.setattr(tempfile, "tempdir", str(home))  # too long for a socket
    with embedded(home, jobs=1) as server:
        client = Client(server.channel)
        caller = client.cases.GetCaller(v1.GetCallerRequest())
        case = create_case(client, "one")
        client.upload_recording(case.name, sample / "calls/call3.gsm", external_id="call")
        client.upload_recording(case.name, sample / "calls.csv", external_id="text")
        enroll_speakers(client, case, sample / "speakers/core-en")
        assert server.wait_until_idle()
        recordings = get_recordings_by_external_id(client, case)
        socket_directory = Path(server.address.removeprefix("unix:")).parent
        paths = [home, socket_directory, *home.rglob("*")]
        assert not [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]
    assert caller.principal == pwd.getpwuid(os.getuid()).pw_name
    assert list_proposed_names(recordings["call"]) == ["core-en"]
    assert recordings["text"].state == v1.Recording.STATE_FAILED
    assert "not audio" in recordings["text"].reason
    assert "started_at" not in recordings["text"].reason, (
        "a reason is logged, so it quotes no content"
    )
    assert not socket_directory.exists()
    assert list(home.parent.iterdir()) == [home]


def test_job_is_reclaimed_only_after_its_owner_exits(home, sample):
    with embedded(home, work=False) as server:
        case = create_case(Client(server.channel), "one")
        Client(server.channel).upload_recording(case.name, sample / "probes/core-en.wav")
    with subprocess.Popen(
        [sys.executable, "-c", LEASE_HOLDER_SCRIPT, home], stdout=subprocess.PIPE
    ) as holder:
        try:
            socket = Path(holder.stdout.readline().decode().strip().removeprefix("unix:"))
            with embedded(home, jobs=1) as server:
                assert not server.wait_until_idle(0.3)
                assert server.catalog.job_queue.count_leased_jobs_by_service()["ingest"] == 1
                holder.kill()
                assert server.wait_until_idle(120)
                (recording,) = get_recordings_by_external_id(Client(server.channel), case).values()
        finally:
            holder.kill()
    assert recording.state == v1.Recording.STATE_LABELLED
    assert not socket.parent.exists()


def test_missing_models_block_only_their_case_and_fail_no_recording(home, sample, monkeypatch):
    with embedded(home, work=False) as server:
        client = Client(server.channel)
        neural, classic = create_case(client, "one", "neural"), create_case(client, "two")
        for case in neural, classic:
            client.upload_recording(case.name, sample / "probes/core-en.wav", external_id="call")
    monkeypatch.setenv("VOXSKIM_MODELS", str(home / "running"))
    with embedded(home, jobs=1) as server:
        with pytest.raises(ModelsUnavailableError, match="--engine classic"):
            server.wait_until_idle(case_uid=neural.uid)
        assert server.wait_until_idle(case_uid=classic.uid)
        assert (
            get_recordings_by_external_id(Client(server.channel), neural)["call"].state
            == v1.Recording.STATE_PENDING
        )
    with embedded(home, work=False) as server:
        assert not server.catalog.job_queue.count_leased_jobs_by_owner()


@pytest.mark.parametrize(
    ("recording_count", "expected_core_counts"), [(1, [4]), (2, [2, 2]), (6, [1] * 5)]
)
def test_cores_are_divided_among_leased_jobs(
    home, tmp_path, monkeypatch, recording_count, expected_core_counts
):
    core_counts = []
    monkeypatch.setattr(
        EmbeddedJobRunner, "_submit_job", lambda _, job, core_count: core_counts.append(core_count)
    )
    with embedded(home, work=False, jobs=4) as server:
        client = Client(server.channel)
        case = create_case(client, "one")
        for index in range(recording_count):
            (path := tmp_path / f"{index}.gsm").write_bytes(
                read_sample_call("call3.gsm", path.name)
            )
            client.upload_recording(case.name, path)
        server._runner._start_jobs()
    assert core_counts == expected_core_counts


@pytest.mark.parametrize(("worker_count", "expected_count"), [(1, 1), (2, 1), (4, 3)])
def test_transcription_leaves_a_worker_free(worker_count, expected_count):
    def lease_jobs(service, *_, **__):
        return [v1.Job(transcribe={})] if service == "transcription" else []

    catalog = SimpleNamespace(
        job_queue=SimpleNamespace(
            lease_jobs=lease_jobs, list_services_with_waiting_jobs=lambda: {"transcription"}
        )
    )
    runner = EmbeddedJobRunner(catalog, None, SimpleNamespace(name="owner"), worker_count)
    leased_jobs = []
    while job := runner._lease_job(leased_jobs):
        leased_jobs.append(job)
    assert len(leased_jobs) == expected_count


def test_unusable_data_directory_raises_usage_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="VOXSKIM_HOME"), embedded(tmp_path / "file"):
        pass
