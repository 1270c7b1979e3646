"""Label decisions, operations on unknowns, undo and alerts."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from tests.catalog.harness import (
    CASE_NAME,
    SPEAKER_EN,
    SPEAKER_IT,
    UNKNOWN_1,
    UNKNOWN_2,
    expect_rpc_error,
)

from voxskim import v1


def count_recordings_by_unknown(harness, **fields):
    response = harness.viewer.ListUnknowns(parent=CASE_NAME, **fields)
    assert response.total_size == len(response.unknowns)
    return {unknown.name: unknown.recording_count for unknown in response.unknowns}


def test_relabelling_never_overwrites_a_decision(full):
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_IT)
    [rejected] = full.review_label(full.find_voice(3, "core-en"), "REJECT", SPEAKER_EN).voices
    assert rejected.state == v1.Voice.STATE_UNKNOWN
    assert (rejected.rejected_speakers, rejected.reviewer) == ([SPEAKER_EN], "analyst")
    full.analyst.RetrainCase(name=CASE_NAME)
    full.enroll_speaker("core-fr", "Twin")
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[SPEAKER_EN]) == [5]
    assert full.search_recording_ids(all_of=[SPEAKER_IT], review="REVIEW_CONFIRMED") == [1]


def test_one_of_two_concurrent_reviews_is_aborted(full):
    voice = full.find_voice(1, "core-en")

    def try_review(verdict):
        try:
            return full.review_label(voice, verdict, SPEAKER_EN) and "OK"
        except grpc.RpcError as error:
            return error.code().name

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(try_review, ["CONFIRM", "REJECT"])) == ["ABORTED", "OK"]


def test_bulk_review_is_atomic(full):
    items = full.viewer.ListReviewQueue(parent=CASE_NAME, speaker=SPEAKER_EN).items
    assert [item.voice.llr for item in items] == sorted(item.voice.llr for item in items)
    confirm = {"verdict": "VERDICT_CONFIRM", "speaker": SPEAKER_EN}
    reviews = [{"voice": item.voice.name, "etag": item.voice.etag, **confirm} for item in items]
    stale_reviews = [*reviews[:2], reviews[2] | {"etag": "0"}]
    with expect_rpc_error("ABORTED"):
        full.analyst.ReviewLabels(parent=CASE_NAME, reviews=stale_reviews)
    assert full.viewer.GetSpeaker(name=SPEAKER_EN).proposed_count == 3
    change = full.analyst.ReviewLabels(parent=CASE_NAME, reviews=reviews).change
    assert (change.voice_count, full.viewer.GetSpeaker(name=SPEAKER_EN).proposed_count) == (3, 0)
    assert full.analyst.UndoChange(name=change.name).undone
    assert full.viewer.GetSpeaker(name=SPEAKER_EN).proposed_count == 3
    with expect_rpc_error("FAILED_PRECONDITION"):
        full.analyst.UndoChange(name=change.name)


def test_changes_are_undone_in_reverse_order_by_author_or_supervisor(full):
    first = full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN)
    second = full.review_label(first.voices[0], "CONFIRM", SPEAKER_IT, client=full.supervisor)
    with expect_rpc_error("ABORTED"):
        full.analyst.UndoChange(name=first.change.name)
    with expect_rpc_error("NOT_FOUND"):
        full.analyst.UndoChange(name=second.change.name)
    changes = full.supervisor.ListChanges(parent=CASE_NAME).changes
    assert list(changes) == [second.change, first.change]
    full.supervisor.UndoChange(name=second.change.name)
    assert full.find_voice(1, "core-en").reviewer == "analyst"
    full.analyst.UndoChange(name=first.change.name)
    assert full.find_voice(1, "core-en").state == v1.Voice.STATE_PROPOSED


def test_unknowns_are_ranked_paged_and_ignored(full):
    assert list(count_recordings_by_unknown(full).items()) == [(UNKNOWN_1, 2), (UNKNOWN_2, 1)]
    assert list(count_recordings_by_unknown(full, order="ORDER_NEWEST")) == [UNKNOWN_2, UNKNOWN_1]
    first_page = full.viewer.ListUnknowns(parent=CASE_NAME, page_size=1)
    second_page = full.viewer.ListUnknowns(parent=CASE_NAME, page_token=first_page.next_page_token)
    assert [unknown.name for unknown in second_page.unknowns] == [UNKNOWN_2]
    unknown = full.viewer.GetUnknown(name=UNKNOWN_1)
    assert unknown == first_page.unknowns[0]
    assert len(unknown.excerpts) == 2
    assert (unknown.first_time.ToDatetime().day, unknown.last_time.ToDatetime().day) == (2, 3)

    full.analyst.IgnoreUnknowns(parent=CASE_NAME, max_recording_count=1)
    assert (count_recordings_by_unknown(full), count_recordings_by_unknown(full, ignored=True)) == (
        {UNKNOWN_1: 2},
        {UNKNOWN_2: 1},
    )
    assert full.search_recording_ids(has_unknown=True) == [2, 3]
    alerts = full.viewer.ListAlerts(parent=CASE_NAME).alerts
    assert [alert.unknown.name for alert in alerts] == [UNKNOWN_1]
    full.analyst.IgnoreUnknowns(parent=CASE_NAME, names=[UNKNOWN_2], restore=True)
    assert len(count_recordings_by_unknown(full)) == 2


def test_promotion_relabels_and_can_be_undone(full):
    confirmed_voice = full.find_voice(3, "unknown-1")
    change = full.analyst.PromoteUnknown(
        name=UNKNOWN_1, speaker={"display_name": "Olga"}, voices=[confirmed_voice.name]
    )
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[change.result], review="REVIEW_CONFIRMED") == [3]
    assert full.search_recording_ids(all_of=[change.result], review="REVIEW_PROPOSED") == [2]
    samples = full.viewer.ListSamples(parent=change.result).samples
    assert [sample.voice for sample in samples] == [confirmed_voice.name]
    assert count_recordings_by_unknown(full) == {UNKNOWN_2: 1}

    later_change = full.review_label(full.find_voice(2, "Olga"), "CONFIRM", change.result).change
    with expect_rpc_error("ABORTED"):
        full.analyst.UndoChange(name=change.name)
    full.analyst.UndoChange(name=later_change.name)
    full.analyst.UndoChange(name=change.name)
    full.run_pending_jobs()
    assert count_recordings_by_unknown(full) == {UNKNOWN_1: 2, UNKNOWN_2: 1}
    assert len(full.viewer.ListSpeakers(parent=CASE_NAME).speakers) == 3


def test_unknowns_can_be_split_suggested_merged_and_restored(full):
    split = full.analyst.SplitUnknown(name=UNKNOWN_1, voices=[full.find_voice(3, "unknown-1").name])
    assert count_recordings_by_unknown(full) == {UNKNOWN_1: 1, UNKNOWN_2: 1, split.result: 1}
    for unknown_filter in ("", split.result):
        best = full.viewer.SuggestMerges(parent=CASE_NAME, unknown=unknown_filter).suggestions[0]
        assert {best.first.name, best.second.name} == {UNKNOWN_1, split.result}
    merge = full.analyst.MergeUnknowns(name=UNKNOWN_2, other=split.result)
    assert count_recordings_by_unknown(full) == {UNKNOWN_1: 1, UNKNOWN_2: 2}
    with expect_rpc_error("ABORTED"):
        full.analyst.UndoChange(name=split.name)
    full.analyst.UndoChange(name=merge.name)
    full.analyst.UndoChange(name=split.name)
    assert count_recordings_by_unknown(full) == {UNKNOWN_1: 2, UNKNOWN_2: 1}
    second_split = full.analyst.SplitUnknown(
        name=UNKNOWN_1, voices=[full.find_voice(3, "unknown-1").name]
    )
    assert second_split.result == f"{CASE_NAME}/unknowns/4"  # ids are never reused


def test_new_recording_links_to_surviving_unknown_after_merge(full):
    full.analyst.MergeUnknowns(name=UNKNOWN_2, other=UNKNOWN_1)
    full.upload_recording("call3.gsm", external_id="again")
    full.run_pending_jobs()
    assert count_recordings_by_unknown(full) == {UNKNOWN_2: 4}


def test_alert_stream_resumes_without_duplicates_and_ends_on_revocation(empty):
    def watch_alerts(after_sequence):
        return empty.viewer.start_rpc(
            "WatchAlerts", v1.WatchAlertsRequest(parent=CASE_NAME, after_sequence=after_sequence)
        )

    stream = watch_alerts(0)
    empty.upload_recording("call3.gsm")
    empty.run_pending_jobs()
    first_alert = next(stream)
    assert (first_alert.unknown.display_name, first_alert.file) == ("unknown-1", "call3.gsm")
    stream.cancel()
    empty.upload_recording("call3.gsm", external_id="the same people")
    empty.upload_recording("call4.mp3")
    empty.run_pending_jobs()
    stream = watch_alerts(first_alert.sequence)
    assert [next(stream).file for _ in range(3)] == ["call3.gsm", "call4.mp3", "call4.mp3"]
    empty.admin.SetGrant(parent=CASE_NAME, grant={"principal": "viewer"})
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        next(stream)
