"""What a privilege mark matches: every form of a number, copies, and other legs."""

from datetime import timedelta

import pytest
import sqlalchemy as sa
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_IT,
    expect_rpc_error,
    make_march_datetime,
    read_sample_call,
)

from voxskim.catalog.db.phone_lookup import build_phone_number_filter
from voxskim.catalog.db.tables import cases, lookup_keys, marks, recordings
from voxskim.catalog.labels.privilege import upgrade_case_privilege
from voxskim.catalog.recordings.phone_region import apply_phone_region

LAW_OFFICE_FORMS = [
    '"Law Office" <+12025550172>',
    "sip:12025550172@pbx.example",
    "(202) 555-0172",
    "912025550172",
    "tel:+1-202-555-0172",
]


def add_call(harness, file, case=CASE_NAME, **metadata):
    """Add distinct bytes, which are never decoded, and return the recording's name."""
    content = (file.encode() * 300)[:300]
    return harness.upload_recording(file, case, content=content, **metadata).recording


def list_visible_ids(harness, case=CASE_NAME):
    states = ["STATE_PENDING", "STATE_LABELLED", "STATE_HELD", "STATE_DUPLICATE"]
    return sorted(harness.search_recording_ids(case=case, states=states))


def lock_case(harness):
    return harness.catalog.resources.lock_case(cases.c.name == "harbor")


@pytest.mark.parametrize("region", ["", "GB"])
def test_mark_withholds_every_form_of_its_number(empty, region):
    case = empty.create_case("other", phone_region=region).name
    add_call(empty, "open.wav", case, caller="+1 303 555 0172", callee="0172")
    for index, number in enumerate(LAW_OFFICE_FORMS):
        add_call(empty, f"before{index}.wav", case, caller=number)
    mark = empty.analyst.MarkPrivileged(parent=case, mark={"phone_number": "+12025550172"})
    assert mark.withheld_count == len(LAW_OFFICE_FORMS)
    for index, number in enumerate(LAW_OFFICE_FORMS):
        add_call(empty, f"after{index}.wav", case, callee=number)
    assert list_visible_ids(empty, case) == [1]
    [listed_mark] = empty.supervisor.ListPrivilegeMarks(parent=case).marks
    assert listed_mark.withheld_count == 2 * len(LAW_OFFICE_FORMS)


def test_number_filter_finds_every_form_through_indexes(empty):
    for index, number in enumerate([*LAW_OFFICE_FORMS, "+1 303 555 0172"]):
        add_call(empty, f"{index}.wav", callee=number)
    with lock_case(empty) as repository:
        condition = build_phone_number_filter(repository, "2025550172")
        assert sorted(repository.list_values(recordings.c.id, condition)) == [1, 2, 3, 4, 5]
        if empty.database.is_sqlite:
            statement = repository.select(recordings.c.id).where(condition)
            sql = statement.compile(compile_kwargs={"literal_binds": True})
            plan = repository.connection.execute(sa.text(f"EXPLAIN QUERY PLAN {sql}")).all()
            assert not [row.detail for row in plan if row.detail.startswith("SCAN recordings")]


def test_rows_of_an_older_version_get_the_current_matching(empty):
    add_call(empty, "a.wav")
    empty.upload_recording("copy.wav", content=(b"a.wav" * 300)[:300])
    add_call(empty, "open.wav")
    with lock_case(empty) as repository:
        repository.delete_rows(lookup_keys)
        repository.update_rows(recordings, call_id=None)
        repository.update_rows(recordings, recordings.c.id == 1, caller='"law" <202-555-0172>')
        repository.insert_with_next_id(marks, phone_number="sip:12025550172@pbx.example")
    upgrade_case_privilege(empty.catalog.resources)
    assert list_visible_ids(empty) == [3]
    empty.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark={"phone_number": "+12025550172"})
    assert list_visible_ids(empty) == [1, 2, 3]


def test_new_region_normalizes_stored_numbers_and_marks(empty):
    with lock_case(empty) as repository:
        repository.update_case(phone_region="")
    add_call(empty, "a.wav", caller="(202) 555-0172")
    for number in ("2025550172", "+12025550172"):
        empty.mark_privileged(phone_number=number)
    with lock_case(empty) as repository:
        repository.update_case(phone_region="US")
        apply_phone_region(repository)
    recording = empty.supervisor.GetRecording(name=RECORDING_1)
    assert (recording.metadata.caller, recording.privileged) == ("+12025550172", True)
    [mark] = empty.supervisor.ListPrivilegeMarks(parent=CASE_NAME).marks
    assert mark.phone_number == "+12025550172"


@pytest.mark.parametrize("is_copy_added_first", [False, True])
def test_identical_copy_is_withheld(full, is_copy_added_first):
    def add_copy():
        return full.upload_recording("renamed.mp3", content=read_sample_call("call2.mp3"))

    copy = add_copy() if is_copy_added_first else None
    assert full.mark_privileged(speaker=SPEAKER_IT).withheld_count == 2 + is_copy_added_first
    copy = copy or add_copy()
    assert bool(copy.duplicate_of) == is_copy_added_first
    for rpc_name in ["GetRecording", "DownloadOriginal", "StreamAudio"]:
        with expect_rpc_error("NOT_FOUND"):
            getattr(full.viewer, rpc_name)(name=copy.recording)


def test_number_on_a_copy_withholds_the_first_recording(full):
    full.mark_privileged(phone_number="+12025550172")
    full.upload_recording("copy.mp3", content=read_sample_call("call2.mp3"), caller="2025550172")
    assert list_visible_ids(full) == [1, 3, 4, 5]


def test_copy_that_is_uploaded_as_a_sample_is_withheld(full):
    full.mark_privileged(recording=RECORDING_2)
    content = read_sample_call("call2.mp3")
    copy = full.supervisor.UploadSample(parent=SPEAKER_IT, file="a.mp3", content=content)
    with expect_rpc_error("NOT_FOUND"):
        full.viewer.DownloadOriginal(name=copy.recording)


def test_other_legs_are_withheld_until_the_mark_is_removed(empty):
    start_time = make_march_datetime(1)
    add_call(empty, "1772.12-in.wav", start_time=start_time, caller="1001", callee="1002")
    add_call(empty, "1772.12-OUT.wav")
    add_call(empty, "1772.12.mp3", start_time=start_time)
    next_second = start_time + timedelta(seconds=1)
    add_call(empty, "b-leg.wav", start_time=next_second, caller="1002", callee="1001")
    add_call(empty, "1772.13-out.wav", start_time=start_time, caller="1001", callee="1003")
    add_call(empty, "later.wav", start_time=make_march_datetime(2), caller="1001", callee="1002")
    assert empty.mark_privileged(recording=RECORDING_1).withheld_count == 4
    assert list_visible_ids(empty) == [5, 6]
    empty.supervisor.UnmarkPrivileged(parent=CASE_NAME, mark={"recording": RECORDING_1})
    assert list_visible_ids(empty) == [1, 2, 3, 4, 5, 6]


def test_other_leg_stays_withheld_after_the_marked_leg_is_erased(empty):
    add_call(empty, "call-in.wav", caller="1001")
    add_call(empty, "call-out.wav")
    empty.mark_privileged(phone_number="1001")
    empty.supervisor.EraseRecording(name=RECORDING_1)
    empty.mark_privileged(phone_number="1009")  # recomputes the whole case
    assert list_visible_ids(empty) == []


def test_leg_is_not_played_until_the_other_leg_is_checked(full):
    full.mark_privileged(speaker=SPEAKER_IT)
    first_leg = full.upload_recording("x-in.wav", content=read_sample_call("call1.wav", "leg"))
    full.run_pending_jobs()
    assert full.viewer.StreamAudio(name=first_leg.recording, end_seconds=1)
    full.upload_recording("x-out.mp3", content=read_sample_call("call2.mp3", "leg"))
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        full.viewer.StreamAudio(name=first_leg.recording, end_seconds=1)
    full.run_pending_jobs()
    with expect_rpc_error("NOT_FOUND"):
        full.viewer.StreamAudio(name=first_leg.recording, end_seconds=1)


def test_mark_warns_after_its_speaker_lost_the_model(full):
    assert not full.mark_privileged(speaker=SPEAKER_IT).warning
    for sample in full.supervisor.ListSamples(parent=SPEAKER_IT).samples:
        full.supervisor.DeleteSample(name=sample.name)
    full.run_pending_jobs()
    marks = full.supervisor.ListPrivilegeMarks(parent=CASE_NAME).marks
    assert "no voice model" in marks[0].warning


def test_mark_that_cannot_match_is_refused(empty):
    speaker = empty.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": "Counsel"})
    with expect_rpc_error("FAILED_PRECONDITION"):
        empty.mark_privileged(speaker=speaker.name)
    with expect_rpc_error("INVALID_ARGUMENT"):
        empty.mark_privileged(phone_number="Law Office")
    assert not empty.supervisor.ListPrivilegeMarks(parent=CASE_NAME).marks
    add_call(empty, "a.wav", caller="Law Office")
    assert empty.mark_privileged(phone_number="law office").withheld_count == 1
