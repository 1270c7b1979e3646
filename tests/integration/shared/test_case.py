"""A case of 40 calls and 30 speakers, from the directory that VOXSKIM_SHARED names."""

import os
from pathlib import Path

import pytest
from tests.commands import CREATE_CASE_OPTIONS, run_cli

import voxskim

CASE_DIRECTORY = Path(os.environ["VOXSKIM_SHARED"]) / "speech/case"
ENGINE = "classic"  # seven times as fast, and it has more scores near the threshold


@pytest.fixture(scope="module")
def skim_voices():
    """Each voice's name, or None, and its turns, by file."""
    return {
        recording.path.name: [
            (
                voice.label if voice.kind == "speaker" else None,
                [{"start": round(t.start, 3), "end": round(t.end, 3)} for t in voice.turns],
            )
            for voice in recording.voices
        ]
        for recording in voxskim.skim(
            CASE_DIRECTORY / "calls", CASE_DIRECTORY / "speakers", engine=ENGINE
        ).recordings
    }


def test_case_labels_and_turns_match_skim_after_late_enrollment(skim_voices, tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path))
    monkeypatch.delenv("VOXSKIM_SERVER", raising=False)
    run_cli("case", "create", "a", *CREATE_CASE_OPTIONS, "--engine", ENGINE)
    run_cli("add", "a", CASE_DIRECTORY / "calls", "--manifest", CASE_DIRECTORY / "calls.csv")
    run_cli("enroll", "a", "--speakers", CASE_DIRECTORY / "speakers")
    case_voices = {
        recording["file"]: [
            (voice["speaker"] if voice["label"] == "proposed" else None, voice["turns"])
            for voice in recording["voices"]
        ]
        for recording in run_cli("search", "a", "--json").json
    }
    assert (
        sum(bool(name) for voices in skim_voices.values() for name, _ in voices)
        > len(skim_voices) / 2
    )
    assert case_voices == skim_voices
