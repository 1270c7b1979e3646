"""The examples in the docs, and the demo."""

import os
import re
import shlex
from pathlib import Path
from zipfile import ZipFile

import pytest
from tests.builders import ENROLLED_SPEAKERS
from tests.commands import CREATE_CASE_OPTIONS, run_cli, search_speaker_names, start_cli_process

from voxskim.client import connect

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"


def test_client_example_runs(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    example = re.findall(
        r"```python\n(.*?)```", (DOCS_DIRECTORY / "client.md").read_text(), re.DOTALL
    )[-1]
    with connect(server.address, "sam") as client:
        exec(example, {"client": client})
    assert capsys.readouterr().out.split() == ["call1.wav", "call3.gsm", "call5.gsm"]
    assert (tmp_path / "excerpt.wav").stat().st_size == 44 + 5 * 8000 * 2


@pytest.fixture
def run_page_commands(switch_user, sample, tmp_path, monkeypatch):
    """A function that runs a page's commands in a copy of the sample, and returns their output."""
    monkeypatch.chdir(tmp_path)
    for name in ("calls", "calls.csv", "probes", "speakers"):
        (tmp_path / name).symlink_to(sample / name)
    extra_options = dict.fromkeys(["create", "import"], ("--grant", "sam=supervisor"))

    def run_page_commands(page):
        blocks = re.findall(r"```sh\n(.*?)```", (DOCS_DIRECTORY / page).read_text(), re.DOTALL)
        commands = (shlex.split(line)[1:] for line in "".join(blocks).splitlines())
        return [
            (arguments, run_cli(*arguments, *extra_options.get(arguments[1], [])).out)
            for arguments in commands
        ]

    return run_page_commands


def test_cases_manual_commands_run_in_order(run_page_commands):
    run_page_commands("cases.md")
    assert run_cli("case", "show", "quay", "--json").json["state"] == "closed"


def test_tutorial_gives_the_results_that_it_describes(run_page_commands):
    outputs = run_page_commands("tutorial.md")
    search_outputs = [output for arguments, output in outputs if arguments[0] == "search"]
    assert [set(re.findall(r"call\d\.\w+", output)) for output in search_outputs] == [
        {"call1.wav"},
        {"call1.wav"},
    ]
    assert search_speaker_names("pier", "--with", "core-ru").keys() == {"call2.mp3", "call3.gsm"}
    with ZipFile("bundle.zip") as bundle:
        audio_members = {
            name for name in bundle.namelist() if re.search("original/|redacted", name)
        }
        assert audio_members == {"recordings/1/redacted.wav", "recordings/5/original/call5.gsm"}
        assert "privileged" in bundle.read("withheld.csv").decode().lower()


def test_demo_falls_back_without_models_and_is_repeatable_and_embedded(home, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("VOXSKIM_SERVER", f"unix:{home}/none")
        without_models = os.environ | {"VOXSKIM_MODELS": str(tmp_path / "no-models")}
        with start_cli_process("demo", "--jobs", 1, env=without_models) as process:
            first_output, first_errors = process.communicate()
        second_output = run_cli("demo", "--engine", "classic", "--jobs", 1).out
    assert process.returncode == 0, first_errors
    assert "goes on with the classic engine" in first_errors
    assert all(name in first_output for name in [*ENROLLED_SPEAKERS, "unknown-1"])
    assert "5 added" in first_output and "5 there already" in second_output
    assert re.findall(r"^\$ voxskim (\w+)", second_output, re.M) == [
        "enroll",
        "add",
        "search",
        "unknowns",
        "transcript",
        "search",
    ]
    assert second_output.endswith(" voxskim console demo-classic\n")
    assert len(search_speaker_names("demo-classic")) == 5


def test_demo_does_not_modify_real_case_with_same_id(home):
    run_cli("case", "create", "demo-classic", *CREATE_CASE_OPTIONS, "--engine", "classic")
    assert (
        "left alone" in run_cli("demo", "--engine", "classic", "--jobs", 1, expected_status=2).err
    )
    assert search_speaker_names("demo-classic") == {}
