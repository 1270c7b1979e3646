"""The commands of supervisors, auditors and administrators."""

from tests.commands import CREATE_CASE_OPTIONS, get_voices_by_label, run_cli, search_speaker_names


def get_case_settings(case):
    return run_cli("case", "show", case, "--json").json


def test_administrator_grants_roles_and_cannot_read_content(switch_user):
    assert (
        "access grant"
        in run_cli("case", "create", "bare", *CREATE_CASE_OPTIONS, "--engine", "classic").err
    )
    assert run_cli("access", "whoami").out == "sam (administrator)\n"
    assert "recordings" not in get_case_settings("bare")
    run_cli("search", "bare", expected_status=1)
    run_cli("access", "grant", "bare", "vic", "viewer")
    run_cli("access", "grant", "bare", "vic", "auditor")
    run_cli("access", "revoke", "bare", "vick", expected_status=2)
    run_cli("access", "revoke", "bare", "vic", "viewer")
    listed = run_cli("access", "list", "bare", "--json").json
    assert listed == [{"principal": "vic", "roles": ["auditor"]}]
    switch_user("vic")
    assert [case["case"] for case in run_cli("case", "list", "--json").json] == ["bare"]


def test_missing_token_error_names_the_setting(switch_user):
    switch_user("")
    assert "VOXSKIM_TOKEN" in run_cli("case", "list", expected_status=1).err


def test_server_and_purpose_are_accepted_before_or_after_command(case, server, monkeypatch):
    monkeypatch.delenv("VOXSKIM_SERVER")
    run_cli("--server", server.address, "--purpose", "before", "speakers", case)
    run_cli("speakers", case, "--server", server.address, "--purpose", "après")
    trail = run_cli("audit", "list", case, "--by", "sam", "--json", "--server", server.address).json
    assert [entry["purpose"] for entry in trail if entry["action"] == "ListSpeakers"] == [
        "before",
        "après",
    ]


def test_calls_outside_authority_are_held_until_released_or_covered(create_case, sample):
    case = create_case("--covers-to", "2026-03-02", "--line", "+1 202 555 0101")
    added = run_cli("add", case, sample / "calls", "--manifest", sample / "calls.csv")
    assert "1 added, 4 held" in added.out
    run_cli("recording", "release", case, "call2", "--because", "a second order")
    extension = ["--authority", "Order 18", "--expires", "2151-06-30", "--covers-to", "2026-03-09"]
    run_cli("case", "extend", case, *extension)
    assert set(search_speaker_names(case, "--state", "held")) == {"call4.mp3", "call5.gsm"}
    settings = get_case_settings(case)
    assert (settings["valid_until"], settings["lines"]) == (
        "2151-06-30T23:59:59+00:00",
        ["+12025550101"],
    )


def test_closed_case_rejects_uploads_and_non_supervisor_reads(case, switch_user, sample):
    run_cli("case", "close", case, "--yes")
    assert "closed" in run_cli("add", case, sample / "probes", expected_status=1).err
    assert len(search_speaker_names(case)) == 5
    switch_user("ann")
    assert get_case_settings(case)["state"] == "closed"
    run_cli("search", case, expected_status=1)


def test_case_erase_requires_confirmation_and_no_legal_hold(case):
    assert "--yes" in run_cli("case", "erase", case, expected_status=2).err
    run_cli("case", "erase", case, terminal_input="\n", expected_status=1)
    run_cli("case", "update", case, "--retain-until", "2001-01-01", expected_status=2)
    run_cli("case", "update", case, "--legal-hold", "--retain-until", "2160-01-01")
    assert "hold" in run_cli("case", "erase", case, "--yes", expected_status=1).err
    run_cli("case", "update", case, "--no-legal-hold", "--retain-until", "never")
    assert (get_case_settings(case)["recordings"], get_case_settings(case)["retained_until"]) == (
        5,
        None,
    )
    run_cli("case", "erase", case, terminal_input="y\n")
    run_cli("search", case, expected_status=2)


def test_privileged_calls_are_withheld_until_supervisor_unmarks(case, switch_user):
    marks = [["--phone", "202 555 0105"], ["--speaker", "core-it"], ["--recording", "call1"]]
    switch_user("ann")
    for mark in marks:
        run_cli("privilege", "mark", case, *mark)
    assert list(search_speaker_names(case)) == ["call3.gsm"]
    run_cli("privilege", "unmark", case, *marks[0], expected_status=1)
    switch_user("sam")
    listed = {
        row[key]
        for row in run_cli("privilege", "list", case, "--json").json
        for key in ("recording", "speaker", "phone")
    }
    assert listed == {None, 1, "core-it", "+12025550105"}
    for mark in marks:
        run_cli("privilege", "unmark", case, *mark)
    switch_user("ann")
    assert len(search_speaker_names(case)) == 5


def test_auditor_lists_refusals_and_verifies_chain(case, switch_user):
    run_cli("access", "grant", case, "audrey", "auditor")
    switch_user("audrey")
    run_cli("recording", "audio", case, 1, "-", expected_status=1)
    [refusal] = run_cli("audit", "list", case, "--refused", "--json").json
    assert (refusal["principal"], refusal["resource"]) == ("audrey", "recordings/1")
    head = run_cli("audit", "verify", case, "--json").json["head_hash"]
    assert run_cli("audit", "verify", case, "--known-hash", head, "--json").json["intact"]
    run_cli("audit", "verify", case, "--known-hash", "0" * 64, expected_status=1)
    switch_user("sam")
    assert run_cli("audit", "verify", "-", "--json").json["intact"]


def test_retrain_and_move_preserve_analyst_decisions(case):
    voice = get_voices_by_label(case, 1)["core-en"]
    run_cli("review", "confirm", case, "core-it", voice["voice"])
    before = get_voices_by_label(case, 1)
    run_cli("case", "retrain", case)
    assert get_voices_by_label(case, 1) == before
    run_cli("case", "move", case, "--method", "vq")
    after = get_voices_by_label(case, 1)
    assert get_case_settings(case)["method"] == "vq"
    assert (after["core-it"]["label"], after["core-it"]["turns"]) == ("confirmed", voice["turns"])
    assert after != before
    run_cli("case", "move", case, "--method", "guesswork", expected_status=2)
