"""Data written by released versions must open completely.

tools/freeze_format.py wrote the format-N directories. Their audio comes from the sample, whose
credits apply.
"""

import json
import os
import pwd
import subprocess
from pathlib import Path

import pytest
from tests.commands import run_cli, search_speaker_names
from tools.freeze_format import QUERIES

FORMAT_DIRECTORIES = sorted(Path(__file__).parent.glob("format-*"))
INCLUDE_PRIVILEGED = "--include-privileged"
WHOLE_CALL = INCLUDE_PRIVILEGED, "--unredacted"


@pytest.fixture(params=FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def format_directory(request):
    return request.param


@pytest.fixture(params=["data directory", "archive"])
def restored_case(request, format_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path / "home"))
    if request.param == "archive":
        run_cli("case", "import", "kept", format_directory / "case.zip")
    else:
        subprocess.run(
            ["tar", "-xof", format_directory / "home.tar.gz", "-C", tmp_path], check=True
        )
        (tmp_path / "home").chmod(0o700)
        run_cli("access", "grant", "kept", pwd.getpwuid(os.getuid()).pw_name, "supervisor")


def contains_expected(actual, expected):
    """Compare JSON values, allowing additional keys in `actual`."""
    if isinstance(expected, dict):
        return all(contains_expected(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(contains_expected, actual, expected, strict=False)
        )
    return actual == expected


def test_at_least_one_format_is_frozen():
    assert FORMAT_DIRECTORIES


def test_released_format_opens_completely_and_accepts_new_work(
    restored_case, format_directory, sample
):
    assert search_speaker_names("kept") == {}  # the stored call is privileged
    for path in format_directory.glob("*.json"):
        output = run_cli(*QUERIES[path.name], "--json", INCLUDE_PRIVILEGED).json
        assert contains_expected(output, json.loads(path.read_text())), output
    assert "lighthouse" in run_cli("recording", "show", "kept", 1).out
    original = run_cli("recording", "original", "kept", 1, "-", *WHOLE_CALL).data
    assert original == (sample / "calls/call3.gsm").read_bytes()
    audio = run_cli("recording", "audio", "kept", 1, "-", *WHOLE_CALL).data
    assert audio.startswith(b"RIFF")

    # New audio is compared with the stored model, and a new speaker with the stored voices.
    run_cli("add", "kept", sample / "probes/core-en.wav", "--jobs", 1)
    run_cli("enroll", "kept", "core-ru", sample / "probes/core-ru.wav", "--jobs", 1)
    assert search_speaker_names("kept", INCLUDE_PRIVILEGED) == {
        "call3.gsm": ["core-en", "core-ru"],
        "core-en.wav": ["core-en"],
    }
    run_cli("audit", "verify", "kept")
