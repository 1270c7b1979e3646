"""Exported trails, audit filters and case settings, on an embedded data directory."""

from tests.commands import CREATE_CASE_OPTIONS, run_cli


def create_case(*options):
    return run_cli("case", "create", "a", *CREATE_CASE_OPTIONS, "--engine", "classic", *options)


def test_third_party_verifies_export_without_data_directory(home, tmp_path, monkeypatch):
    create_case()
    run_cli("case", "update", "a", "--region", "GB")
    changes = run_cli("audit", "list", "a", "--changes", "--json").json
    assert [entry["action"] for entry in changes] == ["CreateCase", "UpdateCase"]
    assert "UpdateCase" not in run_cli("audit", "list", "a", "--action", "CreateCase").out
    assert (
        "mistyped" in run_cli("audit", "verify", "a", "--known-hash", "ab", expected_status=2).err
    )
    public_key = run_cli("audit", "verify", "a", "--json").json["public_key"]
    run_cli("audit", "export", "a", path := tmp_path / "trail.jsonl")

    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path / "unused"))
    command = ["audit", "verify-export", path, "--public-key", public_key]
    assert run_cli(*command, "--json").json["intact"]
    path.write_text(path.read_text().replace("UpdateCase", "GetCase"))
    assert "was altered" in run_cli(*command, expected_status=1).out
    assert not (tmp_path / "unused").exists()


def test_new_case_has_time_zone_of_machine(home, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    assert "machine's time zone, Pacific/Kiritimati" in create_case().err
    settings = run_cli("case", "show", "a", "--json").json
    assert settings["valid_until"] == "2150-12-31T23:59:59+14:00"


def test_import_of_erased_case_takes_override(home, tmp_path):
    create_case()
    run_cli("case", "export", "a", archive := tmp_path / "a.zip")
    run_cli("case", "erase", "a", "--yes")
    assert "--override-erasure" in run_cli("case", "import", "a", archive, expected_status=1).err
    run_cli("case", "import", "a", archive, "--override-erasure", "Appeal 4")
    [entry] = run_cli("audit", "list", "a", "--action", "OverrideErasure", "--json").json
    assert "Appeal 4" in entry["detail"]
