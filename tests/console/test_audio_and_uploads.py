"""Audio streaming, downloads and uploads."""

import io
import zipfile
from functools import partial

import numpy as np
import pytest
import soundfile
from tests.builders import load_sample_audio
from tests.catalog.harness import CASE_NAME
from tests.console.http_client import CASE_PATH, ConsoleTestClient

from voxskim.console.pages import audio
from voxskim.sample import SAMPLE

CALL_CONTENT = (SAMPLE / "calls/call1.wav").read_bytes()


def request_upload_plan(client, paths, manifest=None, **fields):
    files = {"manifest": ("calls.csv", manifest)} if manifest else None
    fields["paths"] = "//".join(paths)
    return client.post(
        f"{CASE_PATH}/uploads", data=fields, files=files, headers=client.get_csrf_headers()
    )


def upload_file(client, query, content, target="/recordings", **headers):
    return client.put(
        f"{CASE_PATH}{target}?{query}", content=content, headers=client.get_csrf_headers() | headers
    )


def test_byte_range_matches_slice_of_full_wav(analyst, monkeypatch):
    monkeypatch.setattr(audio, "_CHUNK_BYTES", 10_001)
    url = f"{CASE_PATH}/recordings/2/audio?start=3.5&end=6&channel=1"
    full_content = analyst.get(url).content
    samples, rate = soundfile.read(io.BytesIO(full_content), dtype="int16")
    assert rate == 8000
    np.testing.assert_array_equal(samples, load_sample_audio("calls/call2.mp3")[1, 28_000:48_000])

    size = len(full_content)
    for byte_range, first, last in [
        ("0-1", 0, 1),
        ("0-", 0, 10_000),
        ("43-46", 43, 46),
        ("1001-2002", 1001, 2002),
        (f"{size - 3}-{size + 9}", size - 3, size - 1),
    ]:
        response = analyst.get(url, headers={"Range": f"bytes={byte_range}"})
        assert (response.status_code, response.content) == (206, full_content[first : last + 1])
        assert response.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
    assert analyst.get(url, headers={"Range": f"bytes={size}-"}).status_code == 416


@pytest.mark.parametrize("query", ["", "start=5&end=2", "end=1e9", "end=inf", "end=2&channel=7"])
def test_invalid_time_range_or_channel_returns_400(analyst, query):
    assert analyst.get(f"{CASE_PATH}/recordings/1/audio?{query}").status_code == 400


def test_original_is_served_as_attachment(analyst):
    response = analyst.get(f"{CASE_PATH}/recordings/1/original")
    assert response.content == CALL_CONTENT
    assert response.headers["Content-Disposition"] == "attachment; filename*=UTF-8''call1.wav"


def test_directory_upload_applies_manifest_metadata(empty):
    client = ConsoleTestClient.sign_in_with_link(empty.channel, "analyst")
    manifest = "File;Start;Caller;Tags\r\ncafé 1.wav;25/03/2026 14:30;020 7946 0001;a,b\r\ngone.wav"
    paths = ["march/.DS_Store", "march/cafe\u0301 1.wav", "march/notes.pdf", "__MACOSX/x.wav"]
    plan = request_upload_plan(client, paths, manifest.encode("utf-16")).json()
    [file] = plan["files"]
    assert (file["index"], plan["matched"]) == (1, 1)
    assert "gone.wav" in plan["warnings"][0]

    outcomes = [
        upload_file(client, file["query"], CALL_CONTENT).json()["outcome"] for _ in range(2)
    ]
    assert outcomes == ["added", "unchanged"]
    metadata = empty.viewer.GetRecording(name=f"{CASE_NAME}/recordings/1").metadata
    assert (metadata.file, metadata.caller) == ("café 1.wav", "+442079460001")
    assert (metadata.start_time.ToJsonString(), metadata.tags) == (
        "2026-03-25T14:30:00Z",
        ["a", "b"],
    )
    assert client.get(f"{CASE_PATH}/recordings/1/original").content == CALL_CONTENT


def test_ambiguous_manifest_date_fails_plan(analyst):
    manifest = b"file,started_at\na.wav,01/02/2026 10:00\n"
    response = request_upload_plan(analyst, ["a.wav"], manifest)
    assert (response.status_code, "row 2" in response.json()["message"]) == (400, True)
    assert (
        "2026-02-01"
        in request_upload_plan(analyst, ["a.wav"], manifest, date_order="dmy").json()["files"][0][
            "query"
        ]
    )


@pytest.mark.parametrize(
    ("role", "content", "content_length", "expected_status"),
    [
        ("viewer", CALL_CONTENT, len(CALL_CONTENT), 403),
        ("analyst", b"", 0, 400),
        ("analyst", CALL_CONTENT[:9000], len(CALL_CONTENT), 400),
        ("analyst", CALL_CONTENT, 17 << 30, 400),
    ],
    ids=["viewer", "empty", "truncated", "too large"],
)
def test_rejected_upload_stores_nothing(empty, role, content, content_length, expected_status):
    client = ConsoleTestClient.sign_in_with_link(empty.channel, role)
    objects_before = empty.read_all_objects()
    query = request_upload_plan(client, ["a.wav"]).json()["files"][0]["query"]
    assert (
        upload_file(client, query, content, **{"Content-Length": str(content_length)}).status_code
        == expected_status
    )
    assert (empty.search_recording_ids(), empty.read_all_objects()) == ([], objects_before)


def test_uploaded_file_becomes_speaker_sample(full, analyst):
    query = request_upload_plan(analyst, ["more.wav"]).json()["files"][0]["query"]
    content = (SAMPLE / "probes/core-en.wav").read_bytes()
    assert upload_file(analyst, query, content, "/speakers/1/samples").is_success
    assert "more.wav enrollment file" in analyst.get_page("/speakers/1").text


def test_legs_are_planned_and_uploaded_as_one_recording(empty):
    client = ConsoleTestClient.sign_in_with_link(empty.channel, "analyst")
    name = "march/02/in-201-2025550101-20260302-091507-1772442907.1"
    [file] = request_upload_plan(client, [f"{name}-out.wav", f"{name}-in.wav"]).json()["files"]
    assert (file["index"], file["secondLegIndex"]) == (1, 0)
    second_leg = (SAMPLE / "probes/core-en.wav").read_bytes()
    query = f"{file['query']}&second_leg_bytes={len(second_leg)}"
    assert upload_file(client, query, CALL_CONTENT + second_leg).json()["outcome"] == "added"
    recording = empty.viewer.GetRecording(name=f"{CASE_NAME}/recordings/1")
    sizes = recording.size_bytes, recording.second_leg.size_bytes
    assert sizes == (len(CALL_CONTENT), len(second_leg))
    assert (recording.metadata.callee, recording.metadata.path[:6]) == ("201", "02/in-")


@pytest.mark.parametrize(("role", "expected_status"), [("analyst", 200), ("viewer", 403)])
def test_archive_upload_reads_its_manifest(empty, role, expected_status):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("march/a.wav", CALL_CONTENT)
        archive.writestr("march/empty.wav", b"")
        archive.writestr("march/log.csv", "file,Party 1,date\na.wav,201,01/02/2026 10:00")
    client = ConsoleTestClient.sign_in_with_link(empty.channel, role)
    upload_archive = partial(
        client.post,
        f"{CASE_PATH}/uploads/archive",
        data={"date_order": "dmy", "columns": "Party 1=caller"},
        files={"archive": ("calls.zip", content.getvalue())},
        headers=client.get_csrf_headers(),
    )
    response = upload_archive()
    assert response.status_code == expected_status
    if role == "viewer":
        assert empty.search_recording_ids() == []
        return
    assert [result["outcome"] for result in response.json()["results"]] == ["added", "failed"]
    metadata = empty.viewer.GetRecording(name=f"{CASE_NAME}/recordings/1").metadata
    assert (metadata.path, metadata.caller) == ("march/a.wav", "201")
    assert metadata.start_time.ToJsonString() == "2026-02-01T10:00:00Z"
    assert upload_archive().json()["results"][0]["outcome"] == "unchanged"
    assert empty.list_audit_actions().count("UploadRecording") == 1
