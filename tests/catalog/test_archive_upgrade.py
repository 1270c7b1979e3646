"""Importing archives of other versions."""

import io
import itertools
import json
import zipfile
from pathlib import Path

import grpc
import pytest
from tests.catalog.harness import CASE_NAME, RECORDING_1

from voxskim import v1
from voxskim.catalog.archive import upgrades
from voxskim.catalog.archive.upgrades import ARCHIVE_VERSION, UpgradeStep, build_upgrading_reader
from voxskim.catalog.db.tables import StageState

VERSION_1_ARCHIVE = Path(__file__).parents[1] / "released/format-1/case.zip"


def read_rows(archive, member_name):
    with zipfile.ZipFile(io.BytesIO(archive)) as zip_file:
        return list(map(json.loads, zip_file.read(member_name).splitlines()))


def replace_member(archive, member_name, rows):
    """Return a copy of `archive` with `rows` in that member, or without it if `rows` is None."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            if name != member_name:
                target.writestr(name, source.read(name))
        if rows is not None:
            target.writestr(member_name, "\n".join(map(json.dumps, rows)))
    return output.getvalue()


def update_first_row(archive, member_name, **columns):
    first_row, *other_rows = read_rows(archive, member_name)
    return replace_member(archive, member_name, [first_row | columns, *other_rows])


def get_stage_states(archive, recording_id):
    return {
        row["kind"]: (row["state"], row["reason"])
        for row in read_rows(archive, "rows/recording_stages.jsonl")
        if row["recording_id"] == recording_id
    }


def get_import_error_message(harness, archive):
    with pytest.raises(grpc.RpcError) as raised:
        harness.import_archive(archive, "copy")
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return raised.value.details()


@pytest.fixture
def harness(harness_factory):
    return harness_factory.create_harness(use_real_engine=True)


@pytest.fixture
def old_archive():
    return VERSION_1_ARCHIVE.read_bytes()


def test_version_1_archive_is_exported_again_as_version_2(harness, old_archive):
    harness.import_archive(old_archive)
    assert harness.run_pending_jobs() == []
    archive = harness.supervisor.ExportCase(name=CASE_NAME)

    assert read_rows(archive, "case.json")[0]["version"] == 2
    assert get_stage_states(archive, 1) == dict.fromkeys(
        ["decode", "analyze", "describe", "score"], (StageState.DONE, "")
    )
    assert all(row["warnings"] == [] for row in read_rows(archive, "rows/samples.jsonl"))
    for member_name in ("rows/voices.jsonl", "rows/changes.jsonl"):
        assert read_rows(archive, member_name) == read_rows(old_archive, member_name)
    assert harness.import_archive(archive, "copy").name == "cases/copy"


def test_change_in_version_1_archive_can_be_undone(harness, old_archive):
    harness.import_archive(old_archive)
    assert harness.supervisor.UndoChange(name=f"{CASE_NAME}/changes/1").undone
    voices = harness.supervisor.GetRecording(name=RECORDING_1).voices
    assert v1.Voice.STATE_CONFIRMED not in [voice.state for voice in voices]


def test_pending_version_1_recording_resumes_at_its_step(harness, old_archive):
    columns = {"state": v1.Recording.STATE_PENDING, "step": 4, "scored_version": 0}
    harness.import_archive(update_first_row(old_archive, "rows/recordings.jsonl", **columns))
    assert {job.WhichOneof("task") for job in harness.run_pending_jobs()} == {"score"}
    assert harness.supervisor.GetRecording(name=RECORDING_1).state == v1.Recording.STATE_LABELLED


def test_failed_version_1_recording_keeps_its_reason_and_can_be_retried(harness, old_archive):
    columns = {"state": v1.Recording.STATE_FAILED, "step": 4, "reason": "out of memory"}
    harness.import_archive(update_first_row(old_archive, "rows/recordings.jsonl", **columns))
    states = get_stage_states(harness.supervisor.ExportCase(name=CASE_NAME), 1)
    assert states["score"] == (StageState.FAILED, "out of memory")

    harness.supervisor.RetryRecording(name=RECORDING_1)
    harness.run_pending_jobs()
    assert harness.supervisor.GetRecording(name=RECORDING_1).state == v1.Recording.STATE_LABELLED


def test_invalid_version_1_step_is_refused(harness, old_archive):
    archive = update_first_row(old_archive, "rows/recordings.jsonl", step=9)
    assert "damaged" in get_import_error_message(harness, archive)


def test_missing_table_is_refused_if_the_version_has_it(empty, old_archive):
    current_archive = empty.supervisor.ExportCase(name=CASE_NAME)
    for archive, member_name in [
        (old_archive, "rows/marks.jsonl"),
        (current_archive, "rows/recording_stages.jsonl"),
    ]:
        message = get_import_error_message(empty, replace_member(archive, member_name, None))
        assert f"no member {member_name}" in message


@pytest.mark.parametrize(
    ("manifest_fields", "expected_message"),
    [
        ({"version": ARCHIVE_VERSION + 1}, f"versions 1 to {ARCHIVE_VERSION}. It needs a newer"),
        ({"version": 0}, "damaged: its version is 0"),
        ({"version": "1"}, "damaged: its version is '1'"),
        ({"format": "other"}, "its format is 'other'"),
    ],
)
def test_unsupported_version_or_format_is_refused(
    harness, old_archive, manifest_fields, expected_message
):
    archive = update_first_row(old_archive, "case.json", **manifest_fields)
    assert expected_message in get_import_error_message(harness, archive)
    assert not harness.read_all_objects()


def test_steps_apply_in_order_from_the_archive_version_and_stream(monkeypatch):
    def make_step(version):
        def append_version(read_table):
            return ({"versions": [*row["versions"], version]} for row in read_table("old"))

        return UpgradeStep(frozenset({f"added_in_{version}"}), {"old": append_version})

    def read_infinite_table(table_name):
        return itertools.repeat({"versions": []})

    monkeypatch.setattr(upgrades, "UPGRADE_STEPS", (make_step(2), make_step(3)))
    monkeypatch.setattr(upgrades, "ARCHIVE_VERSION", 3)
    for version, expected_versions in [(1, [2, 3]), (2, [3]), (3, [])]:
        read_table = build_upgrading_reader(read_infinite_table, version)
        assert next(iter(read_table("old"))) == {"versions": expected_versions}
        is_empty = next(iter(read_table("added_in_2")), None) is None
        assert is_empty == (version == 1)
