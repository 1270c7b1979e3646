"""Export and import of case archives."""

import pytest
from tests.catalog.archives import replace_in_members, rewrite_members, set_first_row_field
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_2,
    SPEAKER_EN,
    capture_rpc_error,
    expect_rpc_error,
)

from voxskim import v1


def test_import_restores_authority_marks_audit_trail_and_pending_work(full, harness_factory):
    change = full.review_label(
        full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN, add_to_model=True
    ).change
    full.mark_privileged(phone_number="020 7946 0004")
    full.analyst.CreateNote(parent=RECORDING_2, note={"text": "Zoë\nsaid so"})
    full.upload_recording("call3.gsm", external_id="still pending")
    audit_entries, archive = full.list_audit_entries(), full.supervisor.ExportCase(name=CASE_NAME)

    destination = harness_factory.create_harness()
    destination.create_case("unrelated")
    assert destination.import_archive(archive).authority.reference == "W-1"
    with expect_rpc_error("ALREADY_EXISTS"):
        destination.import_archive(archive)
    assert destination.list_audit_entries()[: len(audit_entries)] == audit_entries
    assert destination.list_audit_actions()[len(audit_entries) + 1 :][:2] == [
        "ExportCase",
        "ImportCase",
    ]
    assert destination.auditor.VerifyAuditTrail(parent=CASE_NAME).intact
    for harness in (full, destination):
        harness.run_pending_jobs()
    expected_results = full.viewer.SearchRecordings(parent=CASE_NAME)
    assert destination.viewer.SearchRecordings(parent=CASE_NAME) == expected_results
    assert destination.search_recording_ids() == [6, 1, 2, 3, 5]
    expected_audio = full.viewer.StreamAudio(name=RECORDING_2)
    assert destination.viewer.StreamAudio(name=RECORDING_2) == expected_audio
    assert destination.upload_recording("call1.wav").outcome == v1.OUTCOME_UNCHANGED
    assert destination.analyst.UndoChange(name=change.name).undone


def corrupt_archive(archive, corruption):
    match corruption:
        case "truncated":
            return archive[: len(archive) // 2]
        case "modified original":
            return rewrite_members(archive, "/file", lambda content: content[1:])
        case "missing object":
            return rewrite_members(archive, "/audio", lambda content: None)
        case "modified audit entry":
            return replace_in_members(archive, "audit_entries.jsonl", b'"analyst"', b'"nobody"')
        case "future version":
            return replace_in_members(archive, "case.json", b'"version": ', b'"version": 99')
        case "key outside the case":
            return replace_in_members(archive, "recordings.jsonl", b'"originals/', b'"../x/')
        case "duplicate rows":
            return rewrite_members(archive, "voices.jsonl", lambda content: content * 2)
        case "member outside the case":
            return archive.replace(b"objects/recordings/1/peaks", b"objects/../../../../1peaks")
    raise ValueError(f"Unknown corruption {corruption!r}")


@pytest.mark.parametrize(
    "corruption",
    [
        "truncated",
        "modified original",
        "missing object",
        "modified audit entry",
        "future version",
        "key outside the case",
        "duplicate rows",
        "member outside the case",
    ],
)
def test_corrupt_archive_is_rejected_and_stores_nothing(full, corruption):
    objects_before = full.read_all_objects()
    archive = corrupt_archive(full.supervisor.ExportCase(name=CASE_NAME), corruption)
    with expect_rpc_error("INVALID_ARGUMENT"):
        full.import_archive(archive, "copy")
    assert len(full.admin.ListCases().cases) == 1
    assert full.read_all_objects() == objects_before


def test_archive_with_invalid_values_is_rejected(full):
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN)
    objects_before, archive = full.read_all_objects(), full.supervisor.ExportCase(name=CASE_NAME)
    for member, field, value in [
        ("case.json", "time_zone", "Mars/Olympus"),
        ("case.json", "state", v1.Case.STATE_ERASED),
        ("case.json", "authority", "////"),
        ("case.json", "setup", 9),
        ("counters.jsonl", "value", 0),
        ("recording_stages.jsonl", "state", 9),
        ("recording_stages.jsonl", "kind", "no such kind"),
        ("recordings.jsonl", "started_at", 2**62),
        ("recordings.jsonl", "duration", float("inf")),
        ("voices.jsonl", "label", 77),
        ("voices.jsonl", "turns", "AAAA"),
        ("voiceprints.jsonl", "voiceprint", "AAAAAA=="),
        ("speakers.jsonl", "similar", [["x"]]),
        ("changes.jsonl", "record", {}),
    ]:
        invalid_archive = set_first_row_field(archive, member, field, value)
        assert (
            capture_rpc_error(full.import_archive, invalid_archive, "copy") == "INVALID_ARGUMENT"
        ), field
    assert len(full.admin.ListCases().cases) == 1
    assert full.read_all_objects() == objects_before


def test_import_recomputes_withheld_flags_from_marks(full):
    full.mark_privileged(phone_number="020 7946 0001")
    archive = full.supervisor.ExportCase(name=CASE_NAME)
    full.import_archive(set_first_row_field(archive, "recordings.jsonl", "withheld", False), "copy")
    assert full.search_recording_ids(case="cases/copy") == [2, 3, 4, 5]
