"""A restored database is reconciled with the tombstones written since its backup."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    SPEAKER_EN,
    SPEAKER_IT,
    UNKNOWN_1,
    expect_rpc_error,
)
from tests.catalog.remnants import find_remnants, read_voiceprint_prefixes
from tests.catalog.turn_helpers import VOICE_1, correct_turns, get_voices

from voxskim import v1
from voxskim.catalog.db import tables


@pytest.fixture
def restore_backup(full, harness_factory, templates):
    """A function that reconciles `backup`, by default the initial state of `full`, with `full`."""

    def restore(backup=None):
        full.catalog.run_maintenance()
        backup = backup or harness_factory.create_harness(templates.full)
        tombstones = "objects/tombstones"
        shutil.copytree(
            full.data_directory / tombstones, backup.data_directory / tombstones, dirs_exist_ok=True
        )
        for _ in range(2):  # must be idempotent
            backup.catalog.reconcile_after_restore()
        return backup

    return restore


def test_erasures_are_reapplied_after_restore(full, restore_backup):
    full.supervisor.EraseRecording(name=full.upload_recording("later.wav", content=b"x").recording)
    full.supervisor.EraseRecording(name=RECORDING_1)
    full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    backup = restore_backup()
    assert backup.get_labels_by_file() == full.get_labels_by_file()
    assert find_remnants(backup, "core-en", "call1") == []
    with expect_rpc_error("FAILED_PRECONDITION ERASED"):
        backup.upload_recording(call="later.wav", content=b"x")
    assert (
        backup.upload_recording("new.wav", content=b"x").recording
        == full.upload_recording("new.wav", content=b"x").recording
    )
    full.supervisor.EraseCase(name=CASE_NAME)
    assert restore_backup().read_all_objects() == {}


def test_models_deleted_from_the_store_since_the_backup_are_retrained(full):
    for key in full.read_all_objects():
        if key.split("/")[2] in ("models", "statistics"):
            full.store.delete(key)
    full.catalog.reconcile_after_restore()
    full.upload_recording("call1.wav", external_id="later", file="later.wav")
    full.run_pending_jobs()
    assert full.get_labels_by_file()["later.wav"] == ["core-en", "core-fr"]


def test_marks_revocations_and_holds_are_reapplied_but_grants_are_not(full, restore_backup):
    later_recording = full.upload_recording("later.wav", content=b"x").recording
    for mark in ({"speaker": SPEAKER_IT}, {"phone_number": "020 7946 0004"}):
        full.mark_privileged(**mark)
    for recording in (RECORDING_1, later_recording):
        full.mark_privileged(recording=recording)
    full.admin.SetGrant(parent=CASE_NAME, grant={"principal": "analyst"})
    full.admin.SetGrant(parent=CASE_NAME, grant={"principal": "stranger", "roles": ["ROLE_VIEWER"]})
    full.update_case(legal_hold=True)

    backup = restore_backup()
    assert backup.search_recording_ids() == [3]
    for client in (backup.analyst, backup.stranger):
        with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
            backup.search_recording_ids(client=client)
    with expect_rpc_error("FAILED_PRECONDITION LEGAL_HOLD"):
        backup.supervisor.EraseCase(name=CASE_NAME)
    assert backup.list_audit_actions().count("RepeatSafeguards") == 1
    backup.update_case(legal_hold=False)
    backup.catalog.reconcile_after_restore()
    assert not backup.viewer.GetCase(name=CASE_NAME).legal_hold

    full.supervisor.CloseCase(name=CASE_NAME)
    assert restore_backup().supervisor.GetCase(name=CASE_NAME).state == v1.Case.STATE_CLOSED


def test_restore_does_not_erase_case_with_extended_retention(
    full, harness_factory, templates, restore_backup, advance_clock
):
    backup, now = harness_factory.create_harness(templates.full), datetime.now(UTC)
    for harness in (backup, full):
        harness.update_case(retain_time=now + timedelta(days=1))
    full.update_case(retain_time=now + timedelta(days=9))
    advance_clock(2 * 86_400)
    restore_backup(backup).catalog.run_maintenance()
    assert len(backup.search_recording_ids()) == 5


def test_erasure_of_speaker_promoted_after_backup_is_reapplied(full, restore_backup):
    voiceprints = read_voiceprint_prefixes(full, tables.voices.c.label == -1)
    full.analyst.PromoteUnknown(name=UNKNOWN_1, speaker={"display_name": "Olga"})
    full.run_pending_jobs()
    full.supervisor.EraseSpeaker(name=f"{CASE_NAME}/speakers/4")
    backup = restore_backup()
    assert voiceprints
    assert find_remnants(backup, *voiceprints) == []
    assert backup.get_labels_by_file() == full.get_labels_by_file()


def test_speaker_merged_into_erased_speaker_does_not_return(full, restore_backup):
    full.analyst.MergeSpeakers(name=SPEAKER_EN, other=SPEAKER_IT)
    full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    assert find_remnants(restore_backup(), "core-en", "core-it", "core-fr") == ["core-fr"]


def test_privilege_survives_when_backup_lacks_recording_or_speaker(full, restore_backup):
    full.mark_privileged(recording=full.upload_recording("later.wav", content=b"a").recording)
    full.mark_privileged(recording=full.upload_recording("renamed.wav", content=b"b").recording)
    full.analyst.PromoteUnknown(name=UNKNOWN_1, speaker={"display_name": "Counsel"})
    full.run_pending_jobs()
    full.mark_privileged(speaker=f"{CASE_NAME}/speakers/4")
    visible_ids = full.search_recording_ids()
    assert len(visible_ids) < 5

    backup = restore_backup()
    assert backup.search_recording_ids() == visible_ids
    backup.upload_recording("unrelated.wav", content=b"c")  # takes the id of later.wav
    backup.upload_recording("later.wav", content=b"a")
    backup.upload_recording("other name.wav", content=b"b")
    assert set(backup.search_recording_ids()) == {*visible_ids, 6}


@pytest.mark.parametrize("backup_has_correction", [False, True])
def test_erased_speech_does_not_return_in_the_voice_that_it_was_taken_from(
    full, harness_factory, templates, restore_backup, backup_has_correction
):
    backup = harness_factory.create_harness(templates.full)
    assignment = {"ranges": get_voices(full)[1].turns[:1], "voice": VOICE_1}
    for harness in [full, backup] if backup_has_correction else [full]:
        correct_turns(harness, assign=assignment)
    full.analyst.ReviewLabels(
        parent=CASE_NAME,
        reviews=[
            {
                "voice": VOICE_1,
                "etag": get_voices(full)[0].etag,
                "verdict": "VERDICT_CONFIRM",
                "speaker": SPEAKER_EN,
            }
        ],
    )
    full.supervisor.EraseSpeaker(name=SPEAKER_EN)

    erased = [voice.state == v1.Voice.STATE_ERASED for voice in get_voices(restore_backup(backup))]
    assert erased == [True, not backup_has_correction]
