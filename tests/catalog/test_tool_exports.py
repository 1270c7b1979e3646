"""A case as TextGrid, EAF, WebVTT and GraphML, each read back by an independent reader."""

import io
import json
from zipfile import ZipFile

import networkx as nx
from tests.annotation_readers import read_eaf_tiers, read_textgrid_tiers, read_webvtt_cues
from tests.catalog.bundles import create_redaction
from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_IT,
    UNKNOWN_2,
    expect_rpc_error,
    make_march_datetime,
)
from tests.catalog.scripted_transcripts import transcribe_scripted_calls


def export_annotations(client, file_format, **fields):
    content = client.ExportAnnotations(parent=CASE_NAME, format=f"FORMAT_{file_format}", **fields)
    return ZipFile(io.BytesIO(content))


def export_edges(client, **fields):
    """Return each edge's attributes by the sorted names of its nodes."""
    graph = nx.parse_graphml(client.ExportContacts(name=CASE_NAME, **fields))
    return {
        tuple(sorted(graph.nodes[node]["label"] for node in nodes)): attributes
        for *nodes, attributes in graph.edges(data=True)
    }


def test_annotations_have_turns_words_and_label_states_without_redacted_ranges(full, tmp_path):
    transcribe_scripted_calls(full)
    voice = full.find_voice(1, "core-en")
    full.review_label(voice, "CONFIRM", SPEAKER_EN)
    start_seconds = round(voice.turns[0].start_seconds, 3)
    redacted_range = round(start_seconds + 1.1, 3), round(start_seconds + 1.3, 3)
    create_redaction(full.analyst, RECORDING_1, *redacted_range)
    for file_format in ("TEXTGRID", "EAF", "VTT"):
        export_annotations(full.viewer, file_format, limit=1).extractall(tmp_path)

    tiers = read_textgrid_tiers(tmp_path / "call1.TextGrid")
    assert tiers == read_eaf_tiers(tmp_path / "call1.eaf")
    assert tiers["core-en"][0] == (start_seconds, redacted_range[0], "core-en")
    assert tiers["voxskim"] == [(*redacted_range, "[redacted]")]
    expected_words = ["Bring", "the", "the", "old", "harbour", "tonight."]
    assert [word[2] for word in tiers["core-en - words"]] == expected_words
    assert tiers["core-fr (proposed) - text"][0][2] == "Le café de l'hôtel ferme à minuit."
    assert [cue[2] for cue in read_webvtt_cues(tmp_path / "call1.vtt")][:3] == [
        "<v core-en>Bring the",
        "<v voxskim>[redacted]",
        "<v core-en>the old harbour tonight.",
    ]


def test_annotations_omit_privileged_recordings_and_keep_equal_names_apart(full):
    full.upload_recording("CALL3.gsm", content=b"x")
    full.upload_recording("call3.gsm", external_id="again")
    full.run_pending_jobs()
    full.mark_privileged(recording=RECORDING_2)
    names = export_annotations(full.supervisor, "VTT").namelist()
    assert len(set(map(str.casefold, names))) == 5
    assert "call2.vtt" not in names
    archive = export_annotations(full.supervisor, "VTT", include_privileged=True)
    assert b"PRIVILEGED" in archive.read("call2.vtt")
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        export_annotations(full.analyst, "VTT", include_privileged=True)


def test_graphml_has_each_pair_with_its_dates_and_recordings(full):
    name = '<A> & "B" \uffff'
    full.analyst.UpdateSpeaker(
        speaker={"name": SPEAKER_IT, "display_name": name}, update_mask={"paths": ["display_name"]}
    )
    edges = export_edges(full.viewer)
    assert len(edges) == len(full.viewer.GetContactGraph(name=CASE_NAME).edges) == 6
    assert ('<A> & "B" \ufffd', "core-en") in edges
    assert edges["core-en", "core-fr"] == {
        "weight": 2,
        "first_call": "2026-03-01T12:00:00+00:00",
        "last_call": "2026-03-05T12:00:00+00:00",
        "dates": "2026-03-01 2026-03-05",
        "recordings": "1 5",
        "files": json.dumps(["call1.wav", "call5.gsm"]),
    }
    period = {"end_time": make_march_datetime(4)}
    assert export_edges(full.viewer, party=SPEAKER_EN, period=period).keys() == {
        ("core-en", "core-fr"),
        ("core-en", "unknown-1"),
    }
    full.analyst.IgnoreUnknowns(parent=CASE_NAME, names=[UNKNOWN_2])
    assert edges.keys() - export_edges(full.viewer).keys() == {("core-fr", "unknown-2")}


def test_graphml_omits_privileged_calls_unless_a_supervisor_asks(full):
    full.mark_privileged(speaker=SPEAKER_IT)
    full.run_pending_jobs()
    edges = export_edges(full.supervisor)
    assert edges == export_edges(full.analyst)
    assert edges["core-en", "core-fr"]["recordings"] == "1"
    assert not any("core-it" in pair for pair in edges)
    edges = export_edges(full.supervisor, include_privileged=True)
    assert edges["core-en", "core-fr"]["privileged_recordings"] == "5"
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        export_edges(full.analyst, include_privileged=True)
