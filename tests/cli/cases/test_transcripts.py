"""`voxskim transcript`, and transcription in `add`, against a scripted worker."""

from contextlib import closing

import pytest
from tests.catalog.conftest import templates  # noqa: F401 (a fixture)
from tests.catalog.harness import HarnessFactory
from tests.catalog.scripted_transcripts import LABELLING_SERVICES, run_scripted_transcription
from tests.commands import run_cli


@pytest.fixture
def harness(tmp_path_factory, templates, monkeypatch):  # noqa: F811
    """The labelled sample on a server without a transcription worker."""
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        harness = factory.create_harness(templates.full)
        monkeypatch.setenv("VOXSKIM_SERVER", harness._server.address)
        monkeypatch.setenv("VOXSKIM_TOKEN", "supervisor")
        yield harness


def test_request_show_and_correct(harness, tmp_path):
    result = run_cli("transcript", "show", "harbor", "call1", expected_status=1)
    assert "voxskim transcript request harbor --recording 1" in result.err
    conditions = ["--with", "core-en", "--with", "core-fr", "--to", "2026-03-02"]
    result = run_cli("transcript", "request", "harbor", *conditions, "--no-wait")
    assert "Queued 1 recording" in result.out
    assert run_cli("transcript", "status", "harbor", "--json").json["pending"] == 1
    assert run_scripted_transcription(harness.catalog) == [1]
    assert "--redo" in run_cli("transcript", "request", "harbor", "--recording", "call1").err

    correct = ["transcript", "correct", "harbor", "1"]
    assert "occurs 2 times" in run_cli(*correct, "the", "a", expected_status=2).err
    assert "does not have" in run_cli(*correct, "gold", "a", expected_status=2).err
    run_cli(*correct, "the", "a", "--within", "5-0:09")
    assert "'old harbour' is now" in run_cli(*correct, "OLD harbour", "new pier").out

    lines = run_cli("transcript", "show", "harbor", "1").out.splitlines()
    assert lines[0].startswith("# Machine transcript")
    assert lines[1].endswith("core-en (proposed): Bring the Money to a new pier tonight.")
    document = run_cli("transcript", "show", "harbor", "1", "--json").json
    assert [item["author"] for item in document["corrections"]] == ["supervisor"] * 2
    run_cli("transcript", "show", "harbor", "1", tmp_path / "call.srt")
    assert "00:00:03,590 --> " in (tmp_path / "call.srt").read_text()


def test_add_on_a_cluster_does_not_wait_for_transcription(harness, sample):
    arguments = "add", "harbor", sample / "probes/core-en.wav"
    run_cli(*arguments, "--no-wait")
    harness.run_pending_jobs(LABELLING_SERVICES)
    harness.analyst.TranscribeResults(parent="cases/harbor")
    assert "Transcription is pending for 6 recordings" in run_cli(*arguments).err
