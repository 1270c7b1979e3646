"""Corrections, duplicates and exports of single recordings. No test waits for an analysis."""

from tests.commands import run_cli


def test_update_corrects_metadata_and_never_releases(create_case, switch_user, sample):
    case = create_case("--timezone", "UTC", "--region", "US", "--covers-from", "2026-03-01")
    switch_user("ann")
    run_cli("add", case, sample / "calls/call3.gsm", "--no-wait")
    options = ["--time", "2026-03-02 09:15", "--caller", "Law <2025550172>", "--tag", "a"]
    assert "still held" in run_cli("recording", "update", case, "call3", *options).out
    run_cli("recording", "update", case, 1, "--tag", "b", "--remove-tag", "a", "--caller", "")
    shown = run_cli("recording", "show", case, 1, "--json").json
    assert (shown["state"], shown["admission"]) == ("held", None)
    assert shown["started_at"] == "2026-03-02T09:15:00+00:00"
    assert (shown["caller"], shown["tags"], shown["fields"]) == ("", ["b"], {})
    run_cli("recording", "update", case, 1, expected_status=2)


def test_privileged_recording_is_exported_only_on_request(create_case, sample, tmp_path):
    case = create_case("--covers-from", "2026-03-01")
    content = (sample / "calls/call3.gsm").read_bytes()
    for name in ("a.gsm", "b.gsm"):
        (tmp_path / name).write_bytes(content)
        run_cli("add", case, tmp_path / name, "--no-wait")
    assert [row["duplicate_of"] for row in run_cli("recordings", case, "--json").json] == [None, 1]
    assert "withholds 2 recordings" in run_cli("privilege", "mark", case, "--recording", 1).out
    assert run_cli("privilege", "list", case, "--json").json[0]["recordings"] == 2
    assert run_cli("recordings", case, "--json").json == []

    output_path = tmp_path / "saved.gsm"
    for command in (["original", case, 2, output_path], ["show", case, 2, "--json"]):
        run_cli("recording", *command, expected_status=2)
    assert not output_path.exists()
    run_cli("recording", "original", case, 2, output_path, "--include-privileged")
    assert output_path.read_bytes() == content
