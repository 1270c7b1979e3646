"""The `voxskim` command, run in this process or in a subprocess."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from voxskim.cli.main import main

CREATE_CASE_OPTIONS = ["--authority", "Order 17", "--expires", "2150-12-31"]


@dataclass
class CommandResult:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.data)


class _FakeStream(io.TextIOWrapper):
    def __init__(self, content=b"", is_terminal=False):
        super().__init__(io.BytesIO(content), "utf-8", write_through=True)
        self.is_terminal = is_terminal

    def isatty(self):
        return self.is_terminal


def run_cli(*arguments, expected_status=0, terminal_input=None):
    """Run a command in this process and check its status. `terminal_input` simulates a TTY."""
    is_terminal = terminal_input is not None
    out, err = _FakeStream(is_terminal=is_terminal), _FakeStream()
    with (
        mock.patch.object(sys, "argv", ["voxskim", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", _FakeStream((terminal_input or "").encode(), is_terminal)),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as system_exit:
            result = CommandResult(
                system_exit.code or 0, out.buffer.getvalue(), err.buffer.getvalue().decode()
            )
    assert result.status == expected_status, result.err
    return result


def start_cli_process(*arguments, **options):
    """Start a command in a subprocess."""
    command = [sys.executable, "-m", "voxskim", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def search_speaker_names(case, *conditions):
    """Return the speakers of each file that a search finds."""
    recordings = run_cli("search", case, *conditions, "--json").json
    names = {recording["file"]: sorted(recording["speakers"]) for recording in recordings}
    assert len(names) == len(recordings), "a file is in the case twice"
    return names


def get_voices_by_label(case, recording):
    """Return a recording's voices by label."""
    details = run_cli("recording", "show", case, recording, "--json").json
    return {voice["who"]: voice for voice in details["voices"]}
