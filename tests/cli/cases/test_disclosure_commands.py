import hashlib

import networkx as nx
from tests.annotation_readers import read_eaf_tiers, read_textgrid_tiers
from tests.catalog.bundles import Bundle
from tests.commands import run_cli


def test_export_applies_search_options_redactions_and_privilege(case, tmp_path):
    run_cli("privilege", "mark", case, "--recording", "call5.gsm")
    run_cli("recording", "note", case, "call1.wav", "Check the alibi")
    added = run_cli("redaction", "add", case, "call3.gsm", "0:02-0:04.5", "--reason", "Medical")
    assert f"voxskim review undo {case}" in added.out
    [redaction] = run_cli("redaction", "list", case, "call3.gsm", "--json").json
    assert [redaction[key] for key in ("recording", "start", "end")] == [3, 2, 4.5]

    path = tmp_path / "bundle.zip"
    result = run_cli("export", case, path, "--with", "core-en", "--include-notes")
    bundle = Bundle(path.read_bytes())
    assert bundle.recording_ids == [1, 3]
    assert bundle.find_patterns("alibi", "call5") == ["alibi"]
    assert "Wrote 2 recordings" in result.out
    assert "1 of them redacted. Withheld and logged: 1." in result.out
    assert hashlib.sha256(bundle.members["SHA256SUMS"]).hexdigest() in result.out
    assert "Left out: 1 privileged recording." in result.err
    assert "is an archive" in run_cli("export", case, path, expected_status=2).err

    run_cli("redaction", "remove", case, redaction["redaction"])
    assert "no redaction 1" in run_cli("redaction", "remove", case, 1, expected_status=2).err
    bundle = Bundle(run_cli("export", case, "-", "--recording", "call3.gsm").data)
    assert (bundle.recording_ids, bundle.withholding_log) == ([3], [])

    for options, expected_count in (([], 1), (["--include-privileged"], 2)):
        edges = run_cli("contacts", case, "core-fr", "--json", *options).json
        assert {edge["talks_with"]: edge["recordings"] for edge in edges}[
            "core-en"
        ] == expected_count


def test_audio_and_words_of_redacted_call_need_unredacted_option(case):
    run_cli("redaction", "add", case, "call1.wav", "0:05-0:08", "--reason", "Medical")
    audio_commands = [
        ("recording", "original", case, "1", "-"),
        ("recording", "audio", case, "1", "-"),
        ("listen", case, "voice-1", "-"),
    ]
    for command in [*audio_commands, ("transcript", "show", case, "1")]:
        result = run_cli(*command, expected_status=2)
        assert ("recording 1 has redactions" in result.err, result.data) == (True, b"")
    for command in audio_commands:
        assert run_cli(*command, "--unredacted").data.startswith(b"RIFF")
    assert run_cli("recording", "audio", case, "2", "-").data.startswith(b"RIFF")


def test_search_writes_annotations_and_contacts_writes_graphml(shared_case, tmp_path):
    run_cli("search", shared_case, "--with", "core-en", "--textgrid", tmp_path / "praat")
    assert sorted(path.name for path in (tmp_path / "praat").iterdir()) == [
        f"call{number}.TextGrid" for number in (1, 3, 5)
    ]
    run_cli("search", shared_case, "--recording", "1", "--eaf", tmp_path / "one.eaf")
    tiers = read_eaf_tiers(tmp_path / "one.eaf")
    assert tiers.keys() == {"core-en (proposed)", "core-fr (proposed)"}
    assert tiers == read_textgrid_tiers(tmp_path / "praat/call1.TextGrid")
    result = run_cli("search", shared_case, "--vtt", tmp_path / "all.vtt", expected_status=2)
    assert "holds one recording, and there are 5" in result.err

    run_cli("contacts", shared_case, "--graphml", tmp_path / "contacts.graphml")
    graph = nx.read_graphml(tmp_path / "contacts.graphml")
    assert len(graph.edges) == len(run_cli("contacts", shared_case, "--json").json)
