import json

import numpy as np
import pytest
import soundfile
from tests.commands import run_cli


def test_transcribe_writes_every_format_and_reports_failed_file(sample, tmp_path):
    soundfile.write(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(24_000) * 0.35), 8000)
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    calls = sample / "probes" / "core-en.wav", tmp_path / "tone.wav", tmp_path / "broken.wav"
    output_directory = tmp_path / "out"
    result = run_cli(
        *("transcribe", *calls, "--model=tiny", "--engine=classic", "--jobs=1"),
        *("--json", tmp_path / "all.json", "--srt", output_directory, "--vtt", output_directory),
        expected_status=1,
    )
    assert "broken.wav" in result.err
    document = json.loads((tmp_path / "all.json").read_text())
    speech, tone = document["recordings"]
    assert document["model"] == "openai/whisper-tiny"
    assert (speech["id"], speech["language"], tone["segments"]) == ("core-en", "en", [])
    segment = speech["segments"][0]
    assert segment["speaker"] == "unknown-1"
    assert segment["text"] == " ".join(word["word"] for word in segment["words"])
    assert "say your busy message" in result.out.lower()
    for word in segment["words"]:
        assert 0 <= word["start"] < word["end"] <= speech["seconds"]
        assert 0 < word["probability"] <= 1
    for extension in "srt", "vtt":
        assert segment["text"] in (output_directory / f"core-en.{extension}").read_text()


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--language=klingon", "'klingon' is not one of"),
        ("--model=huge", "'huge' is neither a directory"),
        ("--device=tpu", "'tpu' is not one of cpu, cuda"),
        ("--srt=-", "holds one recording, and there are 5"),
    ],
)
def test_invalid_option_is_usage_error(sample, option, expected_message):
    result = run_cli("transcribe", sample / "calls", option, expected_status=2)
    assert expected_message in result.err
