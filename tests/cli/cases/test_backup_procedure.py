"""The script and the commands of docs/backup.md."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.commands import run_cli

from voxskim.local.embedded import embedded

PAGE = (Path(__file__).parents[3] / "docs/backup.md").read_text()


def run_copy_commands(heading, backups_directory):
    """Run the `mkdir` and `cp` commands of the section `heading`."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    script = "\n".join(re.findall(r"^(?:cp|mkdir) .*", section, re.MULTILINE))
    subprocess.run(["sh", "-ec", script.replace("/mnt/backups", backups_directory)], check=True)


def test_restore_repeats_later_erasure_and_redaction(archive, home, sample, tmp_path, monkeypatch):
    backups_directory = str(tmp_path / "backups")
    [script] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    with embedded(work=False):  # keeps the import's commit in the write-ahead log
        run_cli("case", "import", "quay", archive)
        command = [sys.executable, "-c", script, home, backups_directory]
        monkeypatch.setenv("BACKUP", subprocess.check_output(command, text=True).strip())
    run_cli("recording", "erase", "quay", "call2.mp3", "--yes", "--no-wait")
    run_cli("redaction", "add", "quay", "call1.wav", "0:02-0:04", "--reason", "Medical")
    run_copy_commands("Keep the tombstones", backups_directory)

    shutil.rmtree(home)
    run_copy_commands("Restore", backups_directory)

    files = {recording["file"] for recording in run_cli("search", "quay", "--json").json}
    assert files == {"call1.wav", "call3.gsm", "call4.mp3", "call5.gsm"}
    stored_contents = {path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert (sample / "calls/call1.wav").read_bytes() in stored_contents
    assert (sample / "calls/call2.mp3").read_bytes() not in stored_contents
    assert [item["reason"] for item in run_cli("redaction", "list", "quay", "--json").json] == [
        "Medical"
    ]
    run_cli("audit", "verify", "quay")
    assert home.stat().st_mode & 0o777 == 0o700
