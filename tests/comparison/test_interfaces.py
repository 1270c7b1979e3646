"""The comparison through the command line, Python, gRPC and the console, on the classic engine."""

import base64
import hashlib
import json
from contextlib import closing

import pytest
from tests.builders import make_silence, write_audio
from tests.catalog.harness import HarnessFactory, expect_rpc_error
from tests.commands import run_cli
from tests.console.http_client import ConsoleTestClient, ParsedPage

import voxskim
from voxskim.client import Client
from voxskim.sample import SAMPLE

KNOWN = SAMPLE / "speakers/core-en"
QUESTIONED = SAMPLE / "probes/core-en.wav"
OPTIONS = ["--engine=classic", "--jobs=1", "--quiet"]
INVALID_CLIP = {"content": b"RIFF"}


@pytest.fixture(scope="module")
def expected():
    return voxskim.compare(str(KNOWN), QUESTIONED.read_bytes(), engine="classic", jobs=1)


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        harness = factory.create_harness(use_real_engine=True, require_purpose=True)
        harness.admin = harness.create_client("admin", "tests")
        harness.create_case()
        yield harness


def test_command_prints_json_and_writes_report(expected, tmp_path):
    report_path = tmp_path / "report.html"
    result = run_cli("compare", KNOWN, QUESTIONED, "--json", "--report", report_path, *OPTIONS).json
    assert result["llr"] == pytest.approx(expected.llr) and result["llr"] > 0
    sha256 = hashlib.sha256(QUESTIONED.read_bytes()).hexdigest()
    assert result["questioned"]["files"][0]["sha256"] == sha256
    assert sha256 in report_path.read_text()
    assert expected.to_dataframe()["llr"].tolist() == pytest.approx([expected.llr])


def test_command_without_llr_exits_with_status_1(tmp_path):
    write_audio(tmp_path / "silence.wav", make_silence(3))
    (tmp_path / "empty.wav").touch()
    (tmp_path / "copy.wav").symlink_to(QUESTIONED)
    result = run_cli("compare", QUESTIONED, tmp_path, *OPTIONS, expected_status=1)
    assert "No LLR: the questioned audio is a copy of known audio" in result.out
    assert "Q3 is left out: it has too little speech" in result.err
    assert "empty.wav: the file is empty" in result.err
    error = run_cli("compare", KNOWN, tmp_path, "--report", QUESTIONED, expected_status=2).err
    assert "an output would replace it" in error


def test_rpc_equals_file_tool_is_audited_and_stores_nothing(harness, expected):
    objects = harness.read_all_objects()
    client = Client(harness.channel, "analyst", purpose="Lab request 4")
    result = client.compare_voices(KNOWN, QUESTIONED, engine="classic", audit_case="cases/harbor")
    assert result.llr == pytest.approx(expected.llr, abs=1e-3)
    assert (result.software, result.known.files) == (expected.software, expected.known.files)
    assert harness.read_all_objects() == objects

    entry = harness.list_audit_entries(client=harness.create_client("auditor", "tests"))[-1]
    detail = json.loads(entry.detail)
    assert (entry.principal, entry.action) == ("analyst", "CompareVoices")
    assert (entry.purpose, detail["llr"]) == ("Lab request 4", result.llr)
    assert detail["questioned"] == [result.questioned.files[0].sha256]
    assert "core-en" not in str(entry)


def test_rpc_validates_its_request_and_needs_an_open_case(harness):
    harness.create_case("other", [{"principal": "guest", "roles": ["ROLE_SUPERVISOR"]}])
    guest = harness.create_client("guest", "tests")
    fields = {"known": [INVALID_CLIP], "questioned": [INVALID_CLIP], "engine": "classic"}
    response = guest.CompareVoices(**fields, include_report=True)
    assert response.comparison.outcome == response.comparison.OUTCOME_UNREADABLE
    assert "No LLR" in response.report_html and not response.comparison.HasField("llr")
    entry = harness.list_audit_entries("cases/-", harness.admin)[-1]
    assert (entry.principal, entry.action, entry.detail) == ("guest", "CompareVoices", "")
    with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
        guest.CompareVoices(**fields, audit_case="cases/harbor")
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        harness.create_client("viewer", "tests").CompareVoices(**fields, audit_case="cases/harbor")
    for override in ({"known": []}, {"questioned": [INVALID_CLIP] * 21}, {"engine": "other"}):
        with expect_rpc_error("INVALID_ARGUMENT"):
            guest.CompareVoices(**fields | override)
    with expect_rpc_error("INVALID_ARGUMENT PURPOSE_REQUIRED"):
        harness.analyst.CompareVoices(**fields)
    guest.CloseCase(name="cases/other")
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        guest.CompareVoices(**fields)


def test_console_shows_the_report_and_offers_it_as_a_file(harness, expected):
    console = ConsoleTestClient.sign_in_with_link(harness.channel, "analyst")
    assert "/compare" in console.get_page("/").list_attribute_values("href")
    assert "Compare two voices" in console.get("/compare").text
    files = [("known", (path.name, path.read_bytes())) for path in sorted(KNOWN.iterdir())]
    options = {"data": {"engine": "classic", "purpose": "Q"}, "headers": console.get_csrf_headers()}
    response = console.post("/compare", files=files, **options)
    assert response.json()["message"] == "Choose at least one questioned recording."

    files.append(("questioned", ("<b>.wav", QUESTIONED.read_bytes())))
    page = ParsedPage(console.post("/compare", files=files, **options))
    assert expected.conclusion in page.text and "<b>.wav" in page.text
    url = next(url for url in page.list_attribute_values("href") if url.startswith("data:"))
    assert expected.files[0].sha256 in base64.b64decode(url.partition(",")[2]).decode()
