"""Metadata filters, coverage counts, and privileged recordings in exports."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_FR,
    capture_rpc_error,
    make_march_datetime,
)

from voxskim.catalog.db.tables import cases, possible_matches


def upload_placeholder(harness, number, case=CASE_NAME, **metadata):
    harness.upload_recording(f"{number}.wav", case, content=f"{number:300}".encode(), **metadata)


def export_text(client, export_format, **fields):
    content = client.ExportResults(parent=CASE_NAME, format=f"FORMAT_{export_format}", **fields)
    return content.decode()


@pytest.mark.parametrize(("start_hour", "end_hour"), [(1, 3), (3, 4), (22, 2), (0, 24)])
def test_time_of_day_follows_daylight_saving_time(empty, start_hour, end_hour):
    zone, case = ZoneInfo("America/New_York"), "cases/eastern"
    empty.create_case("eastern", time_zone=zone.key)
    transitions = datetime(2026, 3, 8, 7, tzinfo=UTC), datetime(2026, 11, 1, 6, tzinfo=UTC)
    start_times = [
        transition + timedelta(seconds=seconds)
        for transition in (*transitions, datetime(1965, 1, 9, 7, tzinfo=UTC))
        for seconds in (-14_400, -1, 0, 3600)
    ]
    for number, start_time in enumerate(start_times, 1):
        upload_placeholder(empty, number, case, start_time=start_time)
    upload_placeholder(empty, 99, case)
    hours = {hour % 24 for hour in range(start_hour, end_hour + 24 * (end_hour < start_hour))}
    time_of_day = {"start_seconds": start_hour * 3600, "end_seconds": end_hour * 3600}
    assert sorted(empty.search_recording_ids(case=case, time_of_day=time_of_day)) == [
        number
        for number, start_time in enumerate(start_times, 1)
        if start_time.astimezone(zone).hour in hours
    ]


def test_direction_field_and_added_since_filters(empty, advance_clock):
    upload_placeholder(empty, 1, direction="DIRECTION_INBOUND", fields={"Cell Site": "North 100%"})
    advance_clock(7200)
    upload_placeholder(empty, 2, direction="DIRECTION_OUTBOUND", fields={"Cell Site": "South"})
    upload_placeholder(empty, 3)
    search = empty.search_recording_ids
    assert search(direction="DIRECTION_OUTBOUND") == [2]
    assert search(fields=[{"name": "cell site", "value": "NORTH 100%"}]) == [1]
    assert search(fields=[{"name": "Cell Site", "value": "%"}]) == []
    assert search(fields=[{"name": "Cell Site"}]) == [1, 2]
    assert search(added_since_time=datetime.now(UTC) + timedelta(hours=1)) == [2, 3]
    assert search(max_duration_seconds=60) == []  # not decoded, so of unknown length
    rows = list(csv.DictReader(io.StringIO(export_text(empty.viewer, "CSV"))))
    assert [row["fields"] for row in rows] == [
        '{"Cell Site": "North 100%"}',
        '{"Cell Site": "South"}',
        "",
    ]


def test_length_filters_partition_recordings(full):
    recordings = full.viewer.SearchRecordings(parent=CASE_NAME).recordings
    limit = sorted(recording.duration_seconds for recording in recordings)[2] + 0.001
    shorter = full.search_recording_ids(max_duration_seconds=limit)
    longer = full.search_recording_ids(min_duration_seconds=limit)
    assert (len(shorter), sorted(shorter + longer)) == (3, [1, 2, 3, 4, 5])


def test_date_search_counts_recordings_without_time(empty):
    upload_placeholder(empty, 1, start_time=make_march_datetime(1), tags=["a"])
    upload_placeholder(empty, 2, tags=["a"])
    upload_placeholder(empty, 3)
    query = {"period": {"start_time": make_march_datetime(2)}, "tags": ["a"]}
    response = empty.viewer.SearchRecordings(parent=CASE_NAME, query=query)
    assert (response.total_size, response.undated_count) == (0, 1)
    assert empty.viewer.SearchRecordings(parent=CASE_NAME).undated_count == 0


def test_possible_match_is_counted_and_listed_on_request(full):
    voice_id = int(full.find_voice(3, "unknown-1").name.rpartition("/")[2])
    speaker_id = int(SPEAKER_FR.rpartition("/")[2])
    with full.catalog.resources.lock_case(cases.c.name == "harbor") as repository:
        row = {"recording_id": 3, "voice_id": voice_id, "speaker_id": speaker_id, "llr": 1.5}
        repository.insert_rows(possible_matches, [row])
    query = {"all_of": [SPEAKER_EN, SPEAKER_FR]}
    response = full.viewer.SearchRecordings(parent=CASE_NAME, query=query)
    assert (response.total_size, response.possible_count) == (2, 1)
    assert full.search_recording_ids(**query, include_possible=True) == [1, 3, 5]
    assert full.search_recording_ids(**query, include_possible=True, min_llr=2) == [1, 5]
    exported = json.loads(
        export_text(full.viewer, "JSON", query=query | {"include_possible": True})
    )
    assert exported[1]["speakers"] == ["core-en"]


def test_exports_omit_privileged_recordings_unless_supervisor_asks(full):
    full.mark_privileged(recording=RECORDING_2)
    assert full.supervisor.SearchRecordings(parent=CASE_NAME).privileged_count == 1
    assert full.analyst.SearchRecordings(parent=CASE_NAME).privileged_count == 0
    for export_format in ("CSV", "JSON", "RTTM"):
        assert "call2" not in export_text(full.supervisor, export_format)

    def export_all(export_format, client=full.supervisor):
        return export_text(client, export_format, include_privileged=True)

    rows = csv.DictReader(io.StringIO(export_all("CSV")))
    assert {row["id"] for row in rows if row["privileged"] == "true"} == {"2"}
    assert [item["id"] for item in json.loads(export_all("JSON")) if item["privileged"]] == [2]
    assert ";; privileged call2\nSPEAKER call2 " in export_all("RTTM")
    assert capture_rpc_error(export_all, "CSV", full.analyst).startswith("PERMISSION_DENIED")
