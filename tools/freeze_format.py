"""Write a small data directory and a case archive, which every later version must open.

Run it once for each new stored format, and never overwrite a committed format directory.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from voxskim.sample import SAMPLE

_CALL_OPTIONS = ["--started-at", "2026-03-05 11:05", "--caller", "+12025550104", "--tag", "kept"]
_COMMANDS = [
    ["case", "create", "kept", "--authority", "Order 17", "--expires", "2150-12-31"],
    ["enroll", "kept", "core-en", SAMPLE / "speakers/core-en/second.gsm", "--role", "suspect"],
    ["add", "kept", SAMPLE / "calls/call3.gsm", *_CALL_OPTIONS],
    ["review", "confirm", "kept", "core-en", "2"],
    ["recording", "note", "kept", "1", "Mentions the lighthouse"],
    ["transcript", "request", "kept", "--recording", "1"],
    ["transcript", "correct", "kept", "1", "speaking", "listening"],
    ["turns", "no-speech", "kept", "1", "0:04-0:05"],
    ["redaction", "add", "kept", "1", "0:14-0:16", "--reason", "Medical details"],
    ["privilege", "mark", "kept", "--phone", "+12025550104"],
]
# The JSON output of each is stored under its key, and a later version must print the same.
QUERIES = {
    "search.json": ["search", "kept"],
    "transcript.json": ["transcript", "show", "kept", "1", "--unredacted"],
    "redactions.json": ["redaction", "list", "kept"],
    "history.json": ["review", "history", "kept"],
}


def freeze_format(output_directory: Path, data_directory: Path) -> None:
    environment = os.environ | {
        "VOXSKIM_HOME": str(data_directory),
        "VOXSKIM_TRANSCRIPTION_MODEL": "tiny",
    }

    def run_cli(*arguments: str | Path) -> bytes:
        command = [sys.executable, "-m", "voxskim", *arguments]
        return subprocess.check_output(command, env=environment)

    output_directory.mkdir(parents=True)
    for command_arguments in _COMMANDS:
        run_cli(*command_arguments)
    for file_name, query in QUERIES.items():
        output = run_cli(*query, "--json", "--include-privileged")
        (output_directory / file_name).write_bytes(output)
    run_cli("case", "export", "kept", output_directory / "case.zip")
    (data_directory / "reserve").unlink()  # random filler, which the next start writes again
    with tarfile.open(output_directory / "home.tar.gz", "w:gz") as archive:
        archive.add(data_directory, "home")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="such as tests/released/format-2")
    with tempfile.TemporaryDirectory() as temporary_directory:
        freeze_format(parser.parse_args().output_directory, Path(temporary_directory, "home"))
