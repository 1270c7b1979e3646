"""Redactions: their life cycle, and every route by which a redacted range could be disclosed."""

import numpy as np
from tests.builders import load_sample_audio, make_tone
from tests.catalog.bundles import create_redaction, export_bundle, list_redacted_ranges
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    expect_rpc_error,
    make_march_datetime,
    read_sample_call,
)
from tests.catalog.remnants import find_remnants
from tests.catalog.scripted_transcripts import transcribe_scripted_calls
from tests.catalog.test_recording_content import upload_legs
from tests.catalog.test_restoring import restore_backup  # noqa: F401 (fixture)

from voxskim.audio.serialization import encode_wav
from voxskim.speech.voice import SAMPLE_RATE


def silence_range(samples, start_seconds, end_seconds):
    silenced = samples.copy()
    silenced[:, round(start_seconds * SAMPLE_RATE) : round(end_seconds * SAMPLE_RATE)] = 0
    return silenced


def test_range_is_silenced_on_every_channel_in_the_recording_and_its_copy(full):
    original = read_sample_call("call2.mp3")
    copy_name = full.upload_recording("copy.mp3", content=original).recording
    response = create_redaction(full.analyst, copy_name, 2, 4.5)
    assert response.redaction.recording == RECORDING_2
    bundle = export_bundle(full.viewer, query={"recordings": [RECORDING_2, copy_name]})
    expected = silence_range(load_sample_audio("calls/call2.mp3"), 2, 4.5)
    assert len(expected) == 2
    for recording_id in (2, 6):
        assert bundle.read_json(recording_id)["audio_files"] == ["redacted.wav"]
        assert np.array_equal(bundle.read_samples(recording_id, "redacted.wav"), expected)
        assert (recording_id, "audio, words and turns", "Medical") in bundle.withholding_log
    assert bundle.find_patterns(original[:4096], "original/") == []


def test_words_corrections_turns_and_notes_of_a_range_are_removed(full):
    transcribe_scripted_calls(full)
    transcript = full.analyst.GetTranscript(name=RECORDING_1)
    voice_name, words = transcript.segments[0].voice, transcript.segments[0].words
    for index, text in ((5, "marina"), (5, "jetty"), (0, "Take")):  # 5 is "old"
        transcript = full.analyst.CorrectWords(
            name=RECORDING_1,
            voice=voice_name,
            first_index=index,
            word_count=1,
            text=text,
            etag=transcript.etag,
        )
    full.analyst.CreateNote(parent=RECORDING_1, note={"text": "He names the jetty"})
    start_seconds, end_seconds = words[5].turn.start_seconds + 0.1, words[5].turn.end_seconds
    create_redaction(full.analyst, RECORDING_1, start_seconds, end_seconds)
    for turn in full.find_voice(1, "core-fr").turns:
        create_redaction(full.analyst, RECORDING_1, turn.start_seconds, turn.end_seconds)

    bundle = export_bundle(full.viewer, query={"says": "jetty"}, include_notes=True)
    assert bundle.recording_ids == [1]
    assert bundle.find_patterns("jetty", "marina", '"old"', "harbour", "core-fr", "café") == []
    document = bundle.read_json(1, "transcript.json")
    texts = [segment["text"] for segment in document["segments"]]
    assert texts[:3] == ["Take the Money to", "[redacted]", "tonight."]
    assert [correction["previous_text"] for correction in document["corrections"]] == ["Bring"]
    [voice] = bundle.read_json(1)["voices"]
    assert not any(
        turn["start"] < end_seconds - 0.001 and turn["end"] > start_seconds + 0.001
        for turn in voice["turns"]
    )
    assert "any notes, tags and fields" in [entry[1] for entry in bundle.withholding_log]
    assert full.search_recording_ids(says="jetty") == [1]  # the case keeps the words


def test_both_legs_are_exported_or_both_are_left_out(empty):
    legs = [make_tone(61, 440), make_tone(61, 700)]  # longer than one chunk of audio
    upload_legs(empty, *map(encode_wav, legs))
    empty.run_pending_jobs(["ingest"])
    bundle = export_bundle(empty.viewer)
    expected_files = ["original/x-in.wav", "second-leg/x-out.wav", "playable.wav"]
    assert bundle.read_json(1)["audio_files"] == expected_files
    assert bundle.members["recordings/1/second-leg/x-out.wav"] == encode_wav(legs[1])
    create_redaction(empty.analyst, RECORDING_1, 59.5, 60.5)
    bundle = export_bundle(empty.viewer)
    assert bundle.read_json(1)["audio_files"] == ["redacted.wav"]
    expected = silence_range(np.vstack(legs), 59.5, 60.5)
    assert np.array_equal(bundle.read_samples(1, "redacted.wav"), expected)


def test_range_is_widened_for_other_recordings_of_the_call_and_outlasts_erasure(empty):
    tones = make_tone(9, 440), make_tone(8, 700)
    for file_name, tone in zip(("y-in.wav", "y-out.wav"), tones, strict=True):
        empty.upload_recording(
            file_name, content=encode_wav(tone), start_time=make_march_datetime(1)
        )
    empty.upload_recording("y.wav", content=b"undecodable mix")
    empty.run_pending_jobs(["ingest"])
    assert export_bundle(empty.viewer).read_json(1)["playable_file"] == "original/y-in.wav"
    create_redaction(empty.analyst, RECORDING_1, 3, 4)
    assert list_redacted_ranges(empty.viewer, recording=RECORDING_2) == [(3, 4)]
    for expected_ids in ([1, 2], [2]):
        bundle = export_bundle(empty.viewer)
        assert bundle.recording_ids == expected_ids
        assert np.array_equal(bundle.read_samples(2, "redacted.wav"), silence_range(tones[1], 2, 5))
        assert bundle.find_patterns("undecodable mix", "original/") == []
        if 1 in expected_ids:
            empty.supervisor.EraseRecording(name=RECORDING_1)


def test_marking_and_removing_are_undoable_and_audited(full):
    added = create_redaction(full.analyst, RECORDING_1, 1, 2)
    full.analyst.UndoChange(name=added.change.name)
    assert list_redacted_ranges(full.viewer) == []
    assert export_bundle(full.viewer, limit=1).withholding_log == []

    added = create_redaction(full.supervisor, RECORDING_1, 3, 4)
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        full.analyst.DeleteRedaction(name=added.redaction.name)
    removed = full.supervisor.DeleteRedaction(name=added.redaction.name)
    with expect_rpc_error("NOT_FOUND"):
        full.supervisor.DeleteRedaction(name=added.redaction.name)
    with expect_rpc_error("ABORTED"):
        full.supervisor.UndoChange(name=added.change.name)
    full.supervisor.UndoChange(name=removed.change.name)
    assert list_redacted_ranges(full.viewer) == [(3, 4)]
    assert [
        entry.action
        for entry in full.list_audit_entries()
        if entry.status == "OK" and entry.action.endswith("Redaction")
        if entry.resource.endswith("recordings/1")
    ] == ["CreateRedaction", "CreateRedaction", "DeleteRedaction"]


def test_invalid_redactions_are_rejected_and_the_end_is_clamped(full):
    for arguments in [(-1, 2), (2, 2), (3, 2), (9000, 9001), (1, float("nan")), (1, 2, " ")]:
        with expect_rpc_error("INVALID_ARGUMENT"):
            create_redaction(full.analyst, RECORDING_1, *arguments)
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        create_redaction(full.analyst, full.upload_recording("a.wav", content=b"a").recording, 0, 1)
    create_redaction(full.analyst, RECORDING_1, 1, 9000)
    duration_seconds = full.viewer.GetRecording(name=RECORDING_1).duration_seconds
    assert list_redacted_ranges(full.viewer) == [(1, duration_seconds)]


def test_redactions_of_a_privileged_recording_are_hidden_and_still_apply(full):
    added = create_redaction(full.analyst, RECORDING_1, 1, 2)
    full.mark_privileged(recording=RECORDING_1)
    assert list_redacted_ranges(full.analyst) == []
    with expect_rpc_error("NOT_FOUND"):
        full.analyst.DeleteRedaction(name=added.redaction.name)
    with expect_rpc_error("NOT_FOUND"):
        full.analyst.UndoChange(name=added.change.name)
    assert export_bundle(full.supervisor, limit=1).find_patterns("Medical") == []
    bundle = export_bundle(full.supervisor, limit=1, include_privileged=True)
    assert bundle.read_json(1)["audio_files"] == ["redacted.wav"]


def test_only_a_supervisor_redacts_and_exports_in_a_closed_case(full):
    full.supervisor.CloseCase(name=CASE_NAME)
    with expect_rpc_error("FAILED_PRECONDITION CASE_CLOSED"):
        create_redaction(full.analyst, RECORDING_1, 1, 2)
    create_redaction(full.supervisor, RECORDING_1, 1, 2)
    assert export_bundle(full.supervisor, limit=1).read_json(1)["audio_files"] == ["redacted.wav"]


def test_redactions_survive_an_archive_and_a_restore_but_not_erasure(
    full,
    harness_factory,
    restore_backup,  # noqa: F811
):
    create_redaction(full.analyst, RECORDING_1, 1, 2, "Informant's address")
    imported = harness_factory.create_harness()
    imported.import_archive(full.supervisor.ExportCase(name=CASE_NAME))
    assert list_redacted_ranges(imported.viewer) == [(1, 2)]
    assert list_redacted_ranges(restore_backup().viewer) == [(1, 2)]
    full.supervisor.EraseRecording(name=RECORDING_1)
    assert find_remnants(full, "Informant") == []
