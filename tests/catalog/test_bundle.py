"""What a bundle contains, and what privilege and the authority withhold from it."""

import hashlib
import io
import json
import subprocess
from zipfile import ZipFile

import numpy as np
from tests.builders import load_sample_audio
from tests.catalog.bundles import Bundle, export_bundle
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_IT,
    expect_rpc_error,
    make_authority,
    make_march_datetime,
    read_sample_call,
)
from tests.catalog.remnants import read_voiceprint_prefixes
from tests.catalog.scripted_transcripts import transcribe_scripted_calls

from voxskim import v1
from voxskim.catalog.disclosure import content


def test_bundle_has_verified_originals_labels_and_transcripts_but_no_voiceprints(full, tmp_path):
    transcribe_scripted_calls(full)
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN)
    archive = full.viewer.ExportBundle(parent=CASE_NAME, query={"all_of": [SPEAKER_EN]})
    bundle = Bundle(archive)
    ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    check = subprocess.run(
        ["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd=tmp_path, capture_output=True, check=True
    )
    assert check.stdout.count(b": OK\n") == len(bundle.members) - 1
    assert bundle.recording_ids == [1, 3, 5]
    assert bundle.members["recordings/3/original/call3.gsm"] == read_sample_call("call3.gsm")
    assert np.array_equal(
        bundle.read_samples(3, "playable.wav"), load_sample_audio("calls/call3.gsm")
    )
    labels = [(row["speaker"], row["label"]) for row in bundle.read_csv("labels.csv")]
    assert labels[:3] == [
        ("core-en", "confirmed"),
        ("core-fr", "proposed"),
        ("unknown-1", "unknown"),
    ]
    assert b"core-en: Bring the Money" in bundle.members["recordings/1/transcript.txt"]
    assert "recordings/5/transcript.txt" not in bundle.members
    assert bundle.withholding_log == []
    assert bundle.find_patterns(*read_voiceprint_prefixes(full), "call2", "call4") == []

    started, completed = [e for e in full.list_audit_entries() if e.action == "ExportBundle"]
    assert json.loads(started.detail)["recording_count"] == 3
    assert json.loads(completed.detail) == {
        "disclosed_count": 3,
        "withheld_count": 0,
        "sha256sums_sha256": hashlib.sha256(bundle.members["SHA256SUMS"]).hexdigest(),
    }
    assert list(completed.related_resources) == ["recordings/1", "recordings/3", "recordings/5"]


def test_order_limit_and_named_recordings_select_the_contents(full):
    assert export_bundle(full.viewer, order="ORDER_NEWEST", limit=2).recording_ids == [5, 4]
    assert export_bundle(full.viewer, query={"recordings": [RECORDING_2]}).recording_ids == [2]
    assert export_bundle(full.viewer, query={"text": "nothing"}).recording_ids == []


def test_notes_tags_and_fields_are_opt_in_and_stay_text(full):
    file_name = "../<script>\n=a.wav"
    name = full.upload_recording(
        file_name, content=b"not audio", tags=["hunch"], fields={"Summary": "gossip"}
    ).recording
    full.run_pending_jobs()
    full.analyst.CreateNote(parent=name, note={"text": "<img src=x> theory"})
    query = {"recordings": [name], "text": "theory"}
    bundle = export_bundle(full.viewer, query=query)
    assert bundle.find_patterns("hunch", "gossip", "theory") == []
    assert bundle.read_json(6)["audio_files"] == ["original/__script__n=a.wav"]
    bundle = export_bundle(full.viewer, query=query, include_notes=True)
    page = bundle.members["recordings/6/recording.html"].decode()
    assert all(text in page for text in ("hunch", "gossip", "&lt;img src=x&gt; theory"))
    assert "<script>" not in page + bundle.members["index.html"].decode()


def test_privileged_calls_are_logged_without_content_unless_requested(full):
    transcribe_scripted_calls(full)
    full.upload_recording("counsel.mp3", content=read_sample_call("call2.mp3"))
    full.analyst.CreateNote(parent=RECORDING_2, note={"text": "legal advice"})
    full.mark_privileged(speaker=SPEAKER_IT)
    full.run_pending_jobs()
    original = read_sample_call("call2.mp3")
    secrets = [original, hashlib.sha256(original).hexdigest(), "call2", "counsel", "core-it"]
    secrets += ["legal advice", "Straße", "79460002", "2026-03-02"]
    fields = {"query": {"states": ["STATE_LABELLED", "STATE_DUPLICATE"]}, "include_notes": True}

    bundle = export_bundle(full.supervisor, **fields)
    assert bundle.recording_ids == [1, 3, 4]
    assert bundle.withholding_log == [(n, "recording", "It is privileged.") for n in (6, 2, 5)]
    assert bundle.find_patterns(*secrets) == []

    # A log entry would tell an analyst that a privileged call matches the query.
    bundle = export_bundle(full.analyst, **fields)
    assert (bundle.recording_ids, bundle.withholding_log) == ([1, 3, 4], [])
    assert b"without access to privileged recordings" in bundle.members["index.html"]
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        export_bundle(full.analyst, include_privileged=True)

    bundle = export_bundle(full.supervisor, include_privileged=True, **fields)
    assert bundle.find_patterns(*secrets) == secrets
    assert [n for n in bundle.recording_ids if bundle.read_json(n)["privileged"]] == [6, 2, 5]
    assert b"PRIVILEGED" in bundle.members["recordings/2/transcript.txt"]


def test_recording_that_is_not_scored_against_a_marked_speaker_is_withheld(full):
    full.mark_privileged(speaker=SPEAKER_IT)
    full.run_pending_jobs()
    full.upload_recording("call2.mp3", external_id="new")
    bundle = export_bundle(full.supervisor, query={"states": ["STATE_PENDING"]})
    assert bundle.recording_ids == []
    assert bundle.withholding_log == [
        (6, "recording", "It has not been analyzed far enough to be disclosed.")
    ]


def test_held_recording_and_its_copy_are_withheld_even_from_a_supervisor(empty):
    period = {"start_time": make_march_datetime(10)}
    empty.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-2", period=period))
    empty.upload_recording("call3.gsm", start_time=make_march_datetime(3))
    original = read_sample_call("call3.gsm")
    empty.upload_recording("copy.gsm", content=original, start_time=make_march_datetime(11))
    query = {"states": ["STATE_HELD", "STATE_DUPLICATE"]}
    bundle = export_bundle(empty.supervisor, query=query, include_privileged=True)
    assert [entry[:2] for entry in bundle.withholding_log] == [(1, "recording"), (2, "recording")]
    assert bundle.find_patterns(original, "call3", "copy.gsm") == []


def test_mark_during_the_export_applies_to_later_batches(full, monkeypatch):
    load_batch = content._load_batch

    def load_batch_and_mark(scope, recording_ids, *flags):
        items = load_batch(scope, recording_ids, *flags)
        if recording_ids == (1,):
            full.mark_privileged(recording=RECORDING_2)
        return items

    monkeypatch.setattr(content, "_BATCH_SIZE", 1)
    monkeypatch.setattr(content, "_load_batch", load_batch_and_mark)
    bundle = export_bundle(full.analyst, limit=3)
    assert (bundle.recording_ids, bundle.find_patterns("call2")) == ([1, 3], [])


def test_damaged_original_fails_the_export(full):
    original = read_sample_call("call1.wav")
    [key] = [key for key, value in full.read_all_objects().items() if value == original]
    full.store.put(key, original[:-1] + bytes([original[-1] ^ 1]))
    with expect_rpc_error("INTERNAL ORIGINAL_DAMAGED"):
        export_bundle(full.viewer, query=v1.Query(recordings=[RECORDING_1]))
