"""Backup and restore, with the commands in docs/operations.md."""

import os
import re
import subprocess

import pytest
from tests.case_helpers import (
    SENDER_PRINCIPAL,
    create_case,
    enroll_speakers,
    list_proposed_names,
)
from tests.integration.helm.chart import BIN_DIRECTORY, read_documentation_page
from tests.integration.stack.harness import CALL_PATHS
from tools.stack.install import CONDA_PREFIX
from tools.stack.layout import SERVER_USERNAME, SERVICES
from tools.stack.processes import wait_until

from voxskim import v1
from voxskim.sample import SAMPLE

DELETE_ALL_DATA_SCRIPT = """
psql "$DATABASE_URL" -c 'DROP SCHEMA public CASCADE; CREATE SCHEMA public'
rclone delete store:voxskim
"""


def read_documented_commands(heading):
    return re.search(
        rf"### {heading}\n.*?```sh\n(.*?)```", read_documentation_page("operations"), re.DOTALL
    )[1]


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def test_restore_recovers_cases_without_undoing_erasures_or_revocations(
    stack, node, harness, tmp_path
):
    settings, store, client = stack.settings, harness.store, harness.client
    rclone_remote = {
        "TYPE": "s3",
        "PROVIDER": "Other",
        "ENDPOINT": settings.s3_endpoint,
        "ACCESS_KEY_ID": SERVER_USERNAME,
        "SECRET_ACCESS_KEY": stack.layout.password,
    }
    environment = {f"RCLONE_CONFIG_STORE_{key}": value for key, value in rclone_remote.items()} | {
        "RCLONE_CA_CERT": settings.s3_ca,
        "DATABASE_URL": settings.get_required("database_url"),
        "PATH": f"{BIN_DIRECTORY}:{CONDA_PREFIX / 'bin'}:{os.defpath}",
        "HOME": tmp_path,
    }

    def run_script(script):
        subprocess.run(["sh", "-ec", script], env=environment, cwd=tmp_path, check=True)

    def add_recordings(case, *paths):
        for path in paths:
            client.upload_recording(case.name, path, external_id=path.name)
        return harness.wait_for_recordings(case, len(paths))

    kept_case, erased_case = create_case(client, "kept", "neural"), create_case(client, "erased")
    enroll_speakers(client, kept_case, SAMPLE / "speakers/core-en")
    recordings_before = add_recordings(kept_case, *CALL_PATHS[:2])
    add_recordings(erased_case, CALL_PATHS[0])
    verification = client.oversight.VerifyAuditTrail(
        v1.VerifyAuditTrailRequest(parent=kept_case.name)
    )
    run_script(read_documented_commands("Back up"))
    environment["BACKUP"] = first_backup = (tmp_path / "backup/latest").resolve()

    client.cases.EraseCase(v1.EraseCaseRequest(name=erased_case.name))
    client.recordings.EraseRecording(
        v1.EraseRecordingRequest(name=recordings_before[CALL_PATHS[1].name].name)
    )
    # The erasure changes the case's statistics, and so the LLRs of the remaining recording.
    (expected_recording,) = harness.wait_for_recordings(kept_case, 1).values()
    safeguards_key = f"tombstones/{kept_case.uid}/safeguards"
    client.cases.SetGrant(
        v1.SetGrantRequest(parent=kept_case.name, grant=v1.Grant(principal=SENDER_PRINCIPAL))
    )
    wait_until(
        lambda: (
            store.get_size(safeguards_key)
            and SENDER_PRINCIPAL.encode() not in store.get(safeguards_key)
        ),
        "the updated safeguards object",
    )
    run_script(read_documented_commands("Keep the tombstones"))
    for name in SERVICES:
        node.stop_pod(name)
        assert '"stopped"' in node.read_log(name), "must drain on SIGTERM"
    run_script(read_documented_commands("Back up"))
    second_backup = (tmp_path / "backup/latest").resolve()
    erased_case_directory = f"objects/cases/{erased_case.uid}"
    assert list_files(first_backup / erased_case_directory)
    assert not list_files(second_backup / erased_case_directory)
    run_script(DELETE_ALL_DATA_SCRIPT)
    assert not list(store.list_keys("cases/"))
    backup_files = list_files(tmp_path / "backup")
    with pytest.raises(subprocess.CalledProcessError):
        run_script(read_documented_commands("Back up"))
    assert list_files(tmp_path / "backup") == backup_files
    run_script(read_documented_commands("Restore"))
    assert list(store.list_keys(f"cases/{erased_case.uid}/")), "the backup must predate the erasure"
    node.run_pod("migrate")
    node.start_pods(*SERVICES)

    client.cases.GetCaller(v1.GetCallerRequest(), wait_for_ready=True, timeout=60)
    (kept_recording,) = harness.wait_for_recordings(kept_case, 1).values()
    assert str(kept_recording) == str(expected_recording)  # as text, for a readable difference
    chunks = client.recordings.DownloadOriginal(
        v1.DownloadOriginalRequest(name=kept_recording.name)
    )
    assert b"".join(chunk.content for chunk in chunks) == CALL_PATHS[0].read_bytes()
    request = v1.VerifyAuditTrailRequest(parent=kept_case.name, known_hash=verification.head_hash)
    assert client.oversight.VerifyAuditTrail(request).intact
    assert erased_case.name not in {
        case.name for case in client.cases.ListCases(v1.ListCasesRequest()).cases
    }
    wait_until(lambda: not list(store.list_keys(f"cases/{erased_case.uid}/")), "the sweep")
    grants = client.cases.ListGrants(v1.ListGrantsRequest(parent=kept_case.name)).grants
    assert [grant.principal for grant in grants] == ["admin"], "the revocation was undone"
    assert (
        len(list(store.list_keys(f"cases/{kept_case.uid}/originals/"))) == 3
    )  # a call and two samples
    new_recording = add_recordings(kept_case, CALL_PATHS[2])[CALL_PATHS[2].name]
    assert list_proposed_names(new_recording) == ["core-en"], "the restored model must work"
