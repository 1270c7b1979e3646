"""Erasure is complete, and late job results do not undo it."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    UNKNOWN_1,
    expect_rpc_error,
    make_authority,
)
from tests.catalog.remnants import find_remnants, read_voiceprint_prefixes

from voxskim import v1
from voxskim.catalog.db import tables
from voxskim.catalog.retention import purge
from voxskim.workers.registry import WORKER_SERVICES


def extract_middle_bytes(contents):
    return [content[len(content) // 2 :][:64] for content in contents]


def execute_unreported_jobs(harness):
    """Execute jobs of every service without reporting them. Return their results and objects."""
    for call, services in [
        ("call1.wav", ["ingest", "features"]),
        ("call2.mp3", ["ingest"]),
        ("call3.gsm", []),
    ]:
        harness.upload_recording(call, external_id=call)
        harness.run_pending_jobs(services)
    harness.analyst.RetrainCase(name=CASE_NAME)
    jobs = [job for service in WORKER_SERVICES for job in harness.job_queue.lease_jobs(service, 9)]
    objects_before = harness.read_all_objects()
    results = [harness.execute_job(job) for job in jobs]
    assert len({job.WhichOneof("task") for job in jobs}) == 4
    objects = harness.read_all_objects()
    return results, {key: objects[key] for key in objects.keys() - objects_before.keys()}


def test_case_erasure_leaves_no_remnants(full):
    case = full.supervisor.ExtendCase(
        name=CASE_NAME, authority=make_authority("Warrant-Q7", lines=["020 7946 0100"])
    )
    full.store.put(f"{case.inbox_prefix}a.wav", b"inbox audio")
    analyst = full.create_client("analyst", purpose="about Quill")
    analyst.CreateNote(parent=RECORDING_1, note={"text": "a yellow van " * 700})
    full.analyst.PromoteUnknown(name=UNKNOWN_1, speaker={"display_name": "Olga"})
    full.upload_recording("call1.wav", tags=["nightwatch"])
    full.mark_privileged(phone_number="020 7946 0100")
    full.run_pending_jobs()
    full.search_recording_ids(phone_number="020 7946 0004")
    text_patterns = [
        "harbor",
        "Warrant-Q7",
        "core-en",
        "Olga",
        "Quill",
        "yellow van",
        "nightwatch",
        "call1",
    ]
    text_patterns += ["2079460100", "7946 0004", "inbox audio"]
    audio_patterns = extract_middle_bytes(
        content
        for key, content in full.read_all_objects().items()
        if key.endswith(("/file", "/audio"))
    )
    patterns = [*text_patterns, *audio_patterns, *read_voiceprint_prefixes(full)]
    assert find_remnants(full, *patterns) == patterns
    entry_count = len(full.list_audit_entries())

    erased_case = full.supervisor.EraseCase(name=CASE_NAME)
    assert (erased_case.name, erased_case.state) == (f"cases/{case.uid}", v1.Case.STATE_ERASED)
    with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
        full.search_recording_ids(text="Olga")
    with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
        full.upload_recording(call="call1.wav")
    assert find_remnants(full, *patterns) == []
    assert full.read_all_objects() == {}
    for name in (CASE_NAME, erased_case.name):
        verification = full.auditor.VerifyAuditTrail(parent=name)
        assert verification.intact
        assert verification.entry_count > entry_count
    assert not full.admin.ListCases().cases
    assert [listed_case.name for listed_case in full.auditor.ListCases(show_erased=True).cases] == [
        erased_case.name
    ]
    assert full.create_case().uid != case.uid
    assert full.search_recording_ids() == []


@pytest.mark.parametrize("is_reported", [True, False])
def test_late_job_result_does_not_recreate_erased_case(full, advance_clock, is_reported):
    results, outputs = execute_unreported_jobs(full)
    full.supervisor.EraseCase(name=CASE_NAME)
    for key, content in outputs.items():
        full.store.put(key, content)
    if is_reported:
        for result in results:
            full.job_queue.complete_job(result)
    else:
        advance_clock(3601)
    assert full.run_pending_jobs() == []
    assert full.read_all_objects() == {}


def test_maintenance_completes_interrupted_erasure(full, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(purge, "purge_pending_erasures", lambda *_: True)
        full.supervisor.EraseCase(name=CASE_NAME)
    with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
        full.search_recording_ids()
    full.catalog.run_maintenance()
    assert find_remnants(full, "core-en", "2079460100") == []
    assert full.read_all_objects() == {}


def test_recording_erasure_leaves_no_remnants_and_blocks_reupload(full, sample):
    full.analyst.CreateNote(parent=RECORDING_1, note={"text": "a yellow van"})
    assert full.search_recording_ids(text="call1") == [1]
    assert full.search_recording_ids(text="call1.wav") == [1]
    speech_seconds = full.viewer.GetSpeaker(name=SPEAKER_EN).speech_seconds
    full.analyst.CreateSample(parent=SPEAKER_EN, voice=full.find_voice(1, "core-en").name)
    objects_before = full.read_all_objects()
    full.run_pending_jobs()
    objects = full.read_all_objects()
    # Statistics also hold other people's voiceprints, which their next version repeats.
    statistics_keys = {key for key in objects if "/statistics/" in key}
    new_objects = [objects[key] for key in objects.keys() - objects_before.keys() - statistics_keys]
    patterns = [
        "call1",
        "2079460001",
        "7946 0001",
        "yellow van",
        *extract_middle_bytes(new_objects),
    ]
    patterns += extract_middle_bytes([(sample / "calls/call1.wav").read_bytes()])
    patterns += read_voiceprint_prefixes(full, tables.voices.c.recording_id == 1)
    assert find_remnants(full, *patterns) == patterns

    full.supervisor.EraseRecording(name=RECORDING_1)
    assert find_remnants(full, *patterns) == []
    assert statistics_keys and statistics_keys.isdisjoint(full.read_all_objects())
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[SPEAKER_EN]) == [3, 5]
    assert full.viewer.GetSpeaker(name=SPEAKER_EN).speech_seconds == speech_seconds
    assert full.auditor.VerifyAuditTrail(parent=CASE_NAME).intact
    with expect_rpc_error("FAILED_PRECONDITION ERASED"):
        full.upload_recording(call="call1.wav")


def test_speaker_erasure_leaves_no_name_sample_or_voiceprint(full, sample):
    mask = {"paths": ["display_name"]}
    full.viewer.ListSpeakers(parent=CASE_NAME, display_name="CORE-EN")
    full.search_recording_ids(text="Core-En")
    full.analyst.UpdateSpeaker(
        speaker={"name": SPEAKER_EN, "display_name": "Ada Quill"}, update_mask=mask
    )
    alias = full.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": "The Baker"}).name
    full.analyst.MergeSpeakers(name=SPEAKER_EN, other=alias)
    full.run_pending_jobs()
    full.viewer.ListSpeakers(parent=CASE_NAME, display_name="Ada Quill")
    patterns = ["core-en", "CORE-EN", "Core-En", "Ada Quill", "The Baker"]
    patterns += read_voiceprint_prefixes(full, tables.voices.c.label == 1)
    patterns += extract_middle_bytes(
        path.read_bytes() for path in (sample / "speakers/core-en").iterdir()
    )
    assert find_remnants(full, *patterns) == patterns
    results, outputs = execute_unreported_jobs(full)
    voice = full.find_voice(1, "Ada Quill")

    full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    unlabelled_copies = [f"{CASE_NAME}/recordings/{number}" for number in (6, 7, 8)]
    full.supervisor.BatchEraseRecordings(parent=CASE_NAME, names=unlabelled_copies)
    assert find_remnants(full, *patterns) == []
    for key, content in outputs.items():
        full.store.put(key, content)
    for result in results:
        full.job_queue.complete_job(result)
    full.supervisor.MoveCase(name=CASE_NAME, method="vq")
    full.run_pending_jobs()
    assert find_remnants(full, *patterns) == []
    erased_voice = full.viewer.GetVoice(name=voice.name)
    assert (erased_voice.state, erased_voice.HasField("party")) == (v1.Voice.STATE_ERASED, False)
    assert len(full.get_labels_by_file()["call1.wav"]) == 1


def test_legal_hold_blocks_manual_and_retention_erasure(full, advance_clock):
    full.update_case(legal_hold=True, retain_time=datetime.now(UTC) + timedelta(days=1))
    for rpc_name, name in [
        ("EraseCase", CASE_NAME),
        ("EraseRecording", RECORDING_1),
        ("EraseSpeaker", SPEAKER_EN),
        ("DeleteSpeaker", SPEAKER_EN),
        ("DeleteSample", f"{SPEAKER_EN}/samples/1"),
    ]:
        with expect_rpc_error("FAILED_PRECONDITION LEGAL_HOLD"):
            getattr(full.supervisor, rpc_name)(name=name)
    advance_clock(2 * 86_400)
    full.catalog.run_maintenance()
    assert len(full.search_recording_ids()) == 5
    full.update_case(legal_hold=False)
    full.catalog.run_maintenance()
    assert full.read_all_objects() == {}
    assert full.list_audit_entries()[-1].action == "EraseCaseByRetention"


def test_batch_erasure_is_atomic(full):
    names = [RECORDING_1, RECORDING_2]
    erase_batch = full.supervisor.BatchEraseRecordings
    with expect_rpc_error("NOT_FOUND"):
        erase_batch(parent=CASE_NAME, names=[*names, f"{CASE_NAME}/recordings/9"])
    assert len(full.search_recording_ids()) == 5
    erase_batch(parent=CASE_NAME, names=names)
    audited_resources = [entry.resource for entry in full.list_audit_entries()[-3:]]
    assert audited_resources == ["recordings/1", "recordings/2", ""]
    assert full.search_recording_ids() == [3, 4, 5]
    assert find_remnants(full, "call1", "call2") == []


def test_erasure_is_not_blocked_by_slow_export(full):
    full.upload_recording(
        "long.wav", content=os.urandom(40 << 20)
    )  # exceeds gRPC's flow-control window
    export = full.supervisor.start_rpc("ExportCase", v1.ExportCaseRequest(name=CASE_NAME))
    next(export)
    full.supervisor.EraseRecording(name=RECORDING_1)
    assert find_remnants(full, "call1") == []
    export.cancel()
