"""Real deliveries, from `VOXSKIM_SHARED`. Its README gives the expected results."""

import csv
import os
from pathlib import Path

from tests.commands import CREATE_CASE_OPTIONS, run_cli

SHARED = Path(os.environ["VOXSKIM_SHARED"])
MANIFESTS = {
    "freepbx.zip": None,
    "asterisk": "Master.csv",
    "provider": "call-log.xlsx",
    "caller-id": "calls.csv",
}


def test_deliveries_give_expected_recordings(four_speakers, tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path))
    monkeypatch.delenv("VOXSKIM_SERVER", raising=False)
    locale_options = ["--timezone", "America/New_York", "--region", "US"]
    run_cli("case", "create", "a", *CREATE_CASE_OPTIONS, *locale_options)
    run_cli("enroll", "a", "--speakers", four_speakers)
    for name, manifest in MANIFESTS.items():
        delivery = SHARED / "deliveries" / name
        options = ["--manifest", delivery / manifest] if manifest else []
        assert "warning" not in run_cli("add", "a", delivery, *options).err
        # The manifest is also found without the option.
        outcomes = {row["outcome"] for row in run_cli("add", "a", delivery, "--json").json}
        assert outcomes == {"unchanged"}

    with (SHARED / "deliveries/expected.csv").open() as file:
        expected = [list(row.values())[1:] for row in csv.DictReader(file)]
    assert expected == sorted(
        [row["started_at"], row["caller"], row["callee"], " ".join(sorted(row["speakers"]))]
        for row in run_cli("search", "a", "--json").json
    )
