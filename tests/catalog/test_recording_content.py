"""Fields, legs, raw formats, duplicates and playback of added recordings."""

import hashlib

import numpy as np
import pytest
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_IT,
    expect_rpc_error,
    make_march_datetime,
    read_sample_call,
)
from tests.catalog.remnants import find_remnants

from voxskim import v1
from voxskim.audio.serialization import encode_wav
from voxskim.sample import SAMPLE

TONE = (8000 * np.sin(np.arange(8000) / 3)).astype(np.int16)
EMPTY_WAV = encode_wav(np.zeros((1, 0), np.int16))


def upload_legs(harness, first, second, chunk_bytes=50_001, **leg_fields):
    content = first + second
    requests = [
        v1.UploadRecordingRequest(content=content[offset : offset + chunk_bytes])
        for offset in range(0, len(content), chunk_bytes)
    ]
    header = v1.UploadRecordingRequest(
        parent=CASE_NAME,
        metadata={"file": "x-in.wav"},
        size_bytes=len(first),
        second_leg={"file": "x-out.wav", "size_bytes": len(second)} | leg_fields,
    )
    return harness.ingest.start_rpc("UploadRecording", header, *requests)


def read_pcm(harness, name, **fields):
    return np.frombuffer(harness.viewer.StreamAudio(name=name, raw=True, **fields), "<i2")


def test_fields_are_merged_by_name_and_erased_with_the_recording(empty):
    fields = {"Cell": "Tower-Xylo", "Note": "a", "Blank": " "}
    empty.upload_recording("call1.wav", path="Quartz/call1.wav", fields=fields)
    assert empty.upload_recording("call1.wav", fields={"Note": "b"}).outcome == v1.OUTCOME_UPDATED
    moved = empty.upload_recording("call1.wav", path="other/call1.wav", fields={"Note": "b"})
    assert moved.outcome == v1.OUTCOME_UNCHANGED
    metadata = empty.viewer.GetRecording(name=RECORDING_1).metadata
    assert dict(metadata.fields) == {"Cell": "Tower-Xylo", "Note": "b"}
    assert metadata.path == "Quartz/call1.wav"
    empty.supervisor.EraseRecording(name=RECORDING_1)
    assert not find_remnants(empty, "Tower-Xylo", "tower-xylo", "Quartz")


@pytest.mark.parametrize(
    "metadata",
    [
        {"fields": {"a": "x\0"}},
        {"fields": {" ": "x"}},
        {"fields": {"a": "x" * 1001}},
        {"fields": {str(number): "x" for number in range(65)}},
        {"raw_format": {"encoding": "steam"}},
        {"raw_format": {"encoding": "ulaw", "sample_rate": -1}},
    ],
)
def test_invalid_metadata_is_rejected(empty, metadata):
    with expect_rpc_error("INVALID_ARGUMENT"):
        empty.upload_recording("a.raw", content=b"audio", **metadata)


def test_two_legs_are_one_recording_that_keeps_both_originals(full):
    legs = [(SAMPLE / f"probes/core-{name}.wav").read_bytes() for name in ("en", "it")]
    name = upload_legs(full, *legs).recording
    assert upload_legs(full, *legs).outcome == v1.OUTCOME_UNCHANGED
    full.run_pending_jobs()
    recording = full.viewer.GetRecording(name=name)
    assert (recording.state, recording.channel_count) == (v1.Recording.STATE_LABELLED, 2)
    assert recording.second_leg.sha256 == hashlib.sha256(legs[1]).hexdigest()
    for is_second_leg, content in enumerate(legs):
        assert full.viewer.DownloadOriginal(name=name, second_leg=bool(is_second_leg)) == content
    assert full.upload_recording("x-out.wav", content=legs[1]).duplicate_of == name
    with expect_rpc_error("FAILED_PRECONDITION"):
        full.viewer.DownloadOriginal(name=RECORDING_1, second_leg=True)

    full.supervisor.EraseRecording(name=name)
    assert not set(legs) & set(full.read_all_objects().values())


def test_each_leg_is_a_channel_and_survives_an_archive(empty, harness_factory):
    legs = [encode_wav(TONE[None]), encode_wav(TONE[None, :4000] // 2)]
    upload_legs(empty, *legs, chunk_bytes=999)
    empty.run_pending_jobs()
    imported = harness_factory.create_harness()
    imported.import_archive(empty.supervisor.ExportCase(name=CASE_NAME))
    assert imported.viewer.DownloadOriginal(name=RECORDING_1, second_leg=True) == legs[1]
    assert np.array_equal(read_pcm(imported, RECORDING_1, channel=0), TONE)
    assert np.array_equal(read_pcm(imported, RECORDING_1, channel=1)[:4000], TONE[:4000] // 2)


@pytest.mark.parametrize(
    ("leg_fields", "expected"),
    [
        ({"sha256": "0" * 64}, "INVALID_ARGUMENT DIGEST_MISMATCH"),
        ({"size_bytes": 5}, "INVALID_ARGUMENT"),
        ({"size_bytes": 0}, "INVALID_ARGUMENT"),
        ({"file": ""}, "INVALID_ARGUMENT"),
    ],
)
def test_invalid_second_leg_stores_nothing(empty, leg_fields, expected):
    with expect_rpc_error(expected):
        upload_legs(empty, b"first", b"second", **leg_fields)
    assert not [key for key in empty.read_all_objects() if "/originals/" in key]


def test_erased_leg_is_not_admitted_as_part_of_a_pair(empty):
    empty.upload_recording("x-out.wav", content=b"second")
    empty.supervisor.EraseRecording(name=RECORDING_1)
    with expect_rpc_error("FAILED_PRECONDITION ERASED"):
        upload_legs(empty, b"first", b"second")


def test_stated_raw_format_decodes_a_failed_recording(empty):
    content = np.stack([TONE, TONE // 2]).T.astype("<i2").tobytes()
    empty.upload_recording("a.raw", content=content)
    empty.run_pending_jobs()
    assert empty.viewer.GetRecording(name=RECORDING_1).state == v1.Recording.STATE_FAILED
    raw_format = {"encoding": "s16le", "channel_count": 2}
    empty.upload_recording("a.raw", content=content, raw_format=raw_format)
    empty.run_pending_jobs()
    assert np.array_equal(read_pcm(empty, RECORDING_1, channel=1), TONE // 2)

    with expect_rpc_error("INVALID_ARGUMENT"):
        empty.upload_recording("a.raw", content=content, raw_format={"encoding": "alaw"})
    other_format = empty.upload_recording("b.raw", content=content, raw_format={"encoding": "alaw"})
    assert not other_format.duplicate_of


def test_stating_the_format_that_the_extension_implies_changes_nothing(full):
    raw_format = {"encoding": "gsm"}
    name = full.upload_recording("call3.gsm", raw_format=raw_format).recording
    assert full.run_pending_jobs() == []
    assert (
        full.upload_recording("copy.gsm", content=read_sample_call("call3.gsm")).duplicate_of
        == name
    )


def test_same_bytes_under_another_name_are_analyzed_once(full):
    call_ids = full.search_recording_ids(any_of=[SPEAKER_EN, SPEAKER_IT])
    copy = full.upload_recording(
        "copy.mp3", content=read_sample_call("call2.mp3"), direction="DIRECTION_INBOUND"
    )
    assert copy.duplicate_of == RECORDING_2
    assert full.run_pending_jobs() == []
    assert full.search_recording_ids(any_of=[SPEAKER_EN, SPEAKER_IT]) == call_ids
    assert full.viewer.GetRecording(name=copy.recording).state == v1.Recording.STATE_DUPLICATE
    primary_metadata = full.viewer.GetRecording(name=RECORDING_2).metadata
    assert primary_metadata.direction == v1.RecordingMetadata.DIRECTION_INBOUND
    assert np.array_equal(read_pcm(full, copy.recording), read_pcm(full, RECORDING_2))

    full.supervisor.EraseRecording(name=RECORDING_2)
    assert read_sample_call("call2.mp3") not in full.read_all_objects().values()
    with expect_rpc_error("FAILED_PRECONDITION ERASED"):
        full.upload_recording("copy.mp3", content=read_sample_call("call2.mp3"))


def test_unanswered_calls_are_separate_recordings_without_speech(empty):
    for day in (1, 2):
        empty.upload_recording(f"{day}.wav", content=EMPTY_WAV, start_time=make_march_datetime(day))
    empty.run_pending_jobs()
    assert empty.mark_privileged(recording=RECORDING_1).withheld_count == 1
    recording = empty.viewer.GetRecording(name=RECORDING_2)
    assert (recording.state, recording.speech_seconds) == (v1.Recording.STATE_LABELLED, 0)
    assert empty.viewer.StreamAudio(name=RECORDING_2).startswith(b"RIFF")


def test_channels_in_opposite_phase_do_not_cancel_in_playback(empty):
    empty.upload_recording("a.wav", content=encode_wav(np.stack([TONE, -TONE])))
    empty.run_pending_jobs(["ingest"])
    assert np.array_equal(read_pcm(empty, RECORDING_1), TONE)
