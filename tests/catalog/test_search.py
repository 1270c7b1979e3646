"""Search, aggregates, playback and exports."""

import csv
import io
import json

import numpy as np
import pytest
import soundfile
from tests.builders import load_sample_audio
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_FR,
    SPEAKER_IT,
    capture_rpc_error,
    expect_rpc_error,
    make_march_datetime,
)

from voxskim import v1


def test_query_conditions_filter_recordings(full):
    unknown = full.viewer.ListUnknowns(parent=CASE_NAME).unknowns[0]
    unknown_recording_ids = full.search_recording_ids(all_of=[unknown.name])
    assert unknown_recording_ids == [2, 3]
    for query, expected in [
        ({}, [1, 2, 3, 4, 5]),
        ({"all_of": [SPEAKER_EN, SPEAKER_FR]}, [1, 5]),
        (
            {"all_of": [SPEAKER_EN, SPEAKER_FR], "period": {"start_time": make_march_datetime(2)}},
            [5],
        ),
        (
            {"period": {"start_time": make_march_datetime(2), "end_time": make_march_datetime(4)}},
            [2, 3],
        ),
        ({"any_of": [SPEAKER_FR, SPEAKER_IT]}, [1, 2, 4, 5]),
        ({"any_of": [SPEAKER_FR, SPEAKER_IT], "none_of": [SPEAKER_EN]}, [2, 4]),
        ({"has_unknown": True}, [2, 3, 4]),
        ({"phone_number": "+44 (0)20 7946-0003"}, [3]),
        ({"phone_number": "02079460100", "all_of": [SPEAKER_IT]}, [2, 5]),
        ({"min_llr": 1000}, []),
        ({"min_turn_seconds": 1000}, []),
        ({"min_turn_seconds": 1, "all_of": [SPEAKER_IT]}, [2, 5]),
        ({"review": "REVIEW_CONFIRMED"}, []),
        ({"states": ["STATE_FAILED"]}, []),
        ({"text": "CALL4"}, [4]),
        ({"text": "%"}, []),
    ]:
        assert full.search_recording_ids(**query) == expected, query


def test_ranking_orders_by_confirmation_then_llr(full):
    voices = {recording_id: full.find_voice(recording_id, "core-en") for recording_id in (1, 3, 5)}
    by_llr = sorted(voices, key=lambda recording_id: -voices[recording_id].llr)
    assert full.search_recording_ids(all_of=[SPEAKER_EN], order="ORDER_RANK") == by_llr
    above_threshold = full.search_recording_ids(all_of=[SPEAKER_EN], min_llr=voices[by_llr[1]].llr)
    assert sorted(above_threshold) == sorted(by_llr[:2])
    by_turn = sorted(
        voices, key=lambda recording_id: (-voices[recording_id].longest_turn_seconds, -recording_id)
    )
    assert full.search_recording_ids(all_of=[SPEAKER_EN], order="ORDER_LONGEST_TURN") == by_turn
    full.review_label(voices[by_llr[2]], "CONFIRM", SPEAKER_EN)
    assert full.search_recording_ids(all_of=[SPEAKER_EN], order="ORDER_RANK") == [
        by_llr[2],
        *by_llr[:2],
    ]
    assert full.search_recording_ids(
        all_of=[SPEAKER_EN], review="REVIEW_CONFIRMED", min_llr=1000
    ) == [by_llr[2]]
    assert sorted(
        full.search_recording_ids(all_of=[SPEAKER_EN, SPEAKER_FR], order="ORDER_RANK")
    ) == [1, 5]


@pytest.mark.parametrize("order", v1.Order.keys())
def test_paging_is_stable_while_recordings_are_added(full, order):
    expected, actual, token = full.search_recording_ids(order=order), [], ""
    while token or not actual:
        page = full.viewer.SearchRecordings(
            parent=CASE_NAME, order=order, page_size=2, page_token=token
        )
        actual += [int(recording.name.rpartition("/")[2]) for recording in page.recordings]
        token = page.next_page_token
        assert page.total_size == 5 + (len(actual) > 2)
        full.upload_recording("late.wav", content=b"x")
    assert [recording_id for recording_id in actual if recording_id <= 5] == expected


def test_invalid_search_is_rejected(full):
    token = full.viewer.SearchRecordings(parent=CASE_NAME, page_size=1).next_page_token
    for fields in [
        {"page_token": token, "order": "ORDER_NEWEST"},
        {"page_token": "nonsense"},
        {"page_size": -1},
        {"query": {"min_llr": float("nan")}},
        {"query": {"all_of": ["core-en"]}},
        {
            "query": {
                "period": {"start_time": make_march_datetime(2), "end_time": make_march_datetime(1)}
            }
        },
        {"query": {"clip": {"content": b"not audio"}}},
    ]:
        assert (
            capture_rpc_error(full.viewer.SearchRecordings, parent=CASE_NAME, **fields)
            == "INVALID_ARGUMENT"
        ), fields
    with expect_rpc_error("NOT_FOUND"):
        full.search_recording_ids(all_of=[f"{CASE_NAME}/speakers/9"])


def test_search_by_clip_ranks_recordings_and_stores_nothing(full, sample):
    objects_before = full.read_all_objects()
    clip = {"content": (sample / "probes/core-ru.wav").read_bytes()}
    recordings = full.viewer.SearchRecordings(
        parent=CASE_NAME, query={"clip": clip}, order="ORDER_RANK"
    ).recordings
    assert {recording.metadata.file for recording in recordings[:2]} == {"call2.mp3", "call3.gsm"}
    best_llrs = [max(voice.clip_llr for voice in recording.voices) for recording in recordings]
    assert best_llrs == sorted(best_llrs, reverse=True)
    assert best_llrs[-1] >= 0
    assert full.read_all_objects() == objects_before


def test_flags_tags_and_notes_are_searchable(full):
    mask = {"paths": ["relevant"]}
    recording_update = {
        "name": RECORDING_2,
        "relevant": True,
        "etag": full.viewer.GetRecording(name=RECORDING_2).etag,
    }
    full.analyst.UpdateRecording(recording=recording_update, update_mask=mask)
    with expect_rpc_error("ABORTED"):
        full.analyst.UpdateRecording(recording=recording_update, update_mask=mask)
    full.upload_recording("call4.mp3", tags=["van", "night"])
    note = full.supervisor.CreateNote(
        parent=RECORDING_1, note={"text": "Meets at the STRASSE café"}
    )
    assert full.search_recording_ids(relevant=True, listened=False) == [2]
    assert full.search_recording_ids(tags=["night", "van"]) == [4]
    assert full.search_recording_ids(text="straße CAFÉ") == [1]
    assert list(full.viewer.ListNotes(parent=RECORDING_1).notes) == [note]
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        full.analyst.DeleteNote(name=note.name)
    full.supervisor.DeleteNote(name=note.name)
    assert full.search_recording_ids(text="café") == []


def test_overview_contacts_and_phone_numbers_aggregate_the_case(full):
    overview = full.viewer.GetOverview(name=CASE_NAME)
    assert (overview.recording_count, overview.speaker_count, overview.unknown_count) == (5, 3, 2)
    assert [(day.date, day.recording_count) for day in overview.days] == [
        (f"2026-03-0{number}", 1) for number in range(1, 6)
    ]
    assert overview.proposed_count == full.viewer.ListReviewQueue(parent=CASE_NAME).total_size == 8

    def list_edges(**fields):
        edges = full.viewer.GetContactGraph(name=CASE_NAME, **fields).edges
        return [({edge.first.name, edge.second.name}, edge.recording_count) for edge in edges]

    assert list_edges()[0] == ({SPEAKER_EN, SPEAKER_FR}, 2)
    assert len(list_edges()) == 6
    assert list_edges(party=SPEAKER_EN, edge_count=1) == [({SPEAKER_EN, SPEAKER_FR}, 2)]
    assert list_edges(period={"end_time": make_march_datetime(2)}) == [
        ({SPEAKER_EN, SPEAKER_FR}, 1)
    ]
    shared_number, *caller_numbers = full.viewer.ListPhoneNumbers(parent=SPEAKER_EN).phone_numbers
    assert (
        shared_number.phone_number,
        shared_number.recording_count,
        shared_number.peer_count,
    ) == ("+442079460100", 3, 3)
    assert [(usage.phone_number[-1], usage.caller_count) for usage in caller_numbers] == [
        ("1", 1),
        ("3", 1),
        ("5", 1),
    ]


def test_overview_days_use_case_time_zone(empty):
    case = empty.create_case("east", time_zone="Pacific/Auckland").name
    empty.upload_recording("a.wav", case, content=b"x", start_time=make_march_datetime(1))
    assert empty.viewer.GetOverview(name=case).days[0].date == "2026-03-02"


def test_streamed_audio_range_matches_decoded_samples(full):
    stereo = load_sample_audio("calls/call2.mp3")
    wav = full.viewer.StreamAudio(name=RECORDING_2, start_seconds=9.5, end_seconds=12, channel=1)
    samples, sample_rate = soundfile.read(io.BytesIO(wav), dtype="int16")
    assert sample_rate == 8000
    assert np.array_equal(samples, stereo[1, 76_000:96_000])
    assert int.from_bytes(wav[40:44], "little") == len(wav) - 44
    raw = full.viewer.StreamAudio(name=RECORDING_2, end_seconds=1e9, raw=True)
    assert np.abs(np.frombuffer(raw, "<i2") - stereo.mean(axis=0)).max() <= 0.5
    for invalid_fields in [{"start_seconds": -1}, {"start_seconds": 1e9}, {"channel": 2}]:
        with expect_rpc_error("INVALID_ARGUMENT"):
            full.viewer.StreamAudio(name=RECORDING_2, **invalid_fields)
    peaks = full.viewer.GetWaveform(name=RECORDING_2, peak_count=100).peaks
    assert len(peaks) == 100
    assert max(peaks) == min(np.abs(stereo.astype(int)).max() // 128, 255)


def test_results_are_exported_as_json_csv_and_rttm(full):
    speaker = {"name": SPEAKER_EN, "display_name": "=cmd() Ada"}
    full.analyst.UpdateSpeaker(speaker=speaker, update_mask={"paths": ["display_name"]})

    def export_results(format_name, **fields):
        return full.viewer.ExportResults(
            parent=CASE_NAME, format=f"FORMAT_{format_name}", **fields
        ).decode()

    first_recording, _ = json.loads(
        export_results("JSON", query={"all_of": [SPEAKER_EN, SPEAKER_FR]})
    )
    assert (first_recording["file"], first_recording["started_at"]) == (
        "call1.wav",
        "2026-03-01T12:00:00+00:00",
    )
    assert sorted(first_recording["speakers"]) == ["=cmd() Ada", "core-fr"]
    assert json.loads(export_results("JSON", query={"text": "nothing"})) == []
    rows = list(csv.DictReader(io.StringIO(export_results("CSV", limit=1))))
    assert {("'=cmd() Ada", "proposed"), ("core-fr", "proposed")} <= {
        (row["speaker"], row["label"]) for row in rows
    }
    lines = [line.split() for line in export_results("RTTM", limit=1).splitlines()]
    assert len(lines) == sum(len(voice["turns"]) for voice in first_recording["voices"])
    assert ("call1", "=cmd()_Ada") in {(line[1], line[7]) for line in lines}
