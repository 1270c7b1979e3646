"""JSON and CSV output omits privileged calls unless --include-privileged is given."""

import pytest
from tests.commands import run_cli


@pytest.mark.parametrize("command", [["search"], ["recordings"]], ids=" ".join)
def test_export_omits_and_counts_privileged_recordings(case, command):
    run_cli("privilege", "mark", case, "--recording", "call2.mp3")
    default = run_cli(*command, case, "--json")
    assert [row["file"][4] for row in default.json] == list("1345")
    assert "Left out: 1 privileged recording." in default.err
    complete = run_cli(*command, case, "--json", "--include-privileged")
    assert [row["privileged"] for row in complete.json] == [False, True, False, False, False]
    assert "Left out" not in complete.err
