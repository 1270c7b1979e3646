"""Typed text survives navigation, a refusal and a concurrent change."""

import pytest
from playwright.sync_api import expect
from tests.integration.console.browser_helpers import block_requests, get_button, wait_until_idle

from voxskim import v1
from voxskim.client.case import CaseClient


@pytest.fixture
def prompts(page):
    """The types of the browser's prompts, which are accepted."""
    prompt_types = []

    def accept_prompt(dialog):
        prompt_types.append(dialog.type)
        dialog.accept()

    page.on("dialog", accept_prompt)
    yield prompt_types
    page.remove_listener("dialog", accept_prompt)


def test_unsaved_note_prompts_before_leaving_and_is_restored(page, prompts, find_shared_recording):
    note_field = page.get_by_label("New note")
    url = f"/{find_shared_recording('call2').name}"
    page.goto(url)
    note_field.click()
    page.keyboard.type("At the pier")
    page.get_by_role("link", name="Speakers").click()
    page.wait_for_url("**/speakers")
    assert prompts == ["beforeunload"]

    page.goto(url)
    expect(note_field).to_have_value("At the pier")
    with block_requests(page, "**/notes"):
        get_button(page, "Save note").press("Enter")
        get_button(page, "Save note").press("Enter")
    wait_until_idle(page)
    page.reload()
    expect(page.locator("#notes .multiline")).to_have_text(["At the pier"])
    expect(note_field).to_have_value("")
    assert prompts == ["beforeunload"]


def test_note_survives_refusal_that_removes_its_form(deployment, page, case_name):
    page.goto(f"/{deployment.find_recording(case_name, 'call2').name}")
    page.get_by_label("New note").fill("At the pier")
    deployment.client.cases.CloseCase(v1.CloseCaseRequest(name=case_name))
    get_button(page, "Save note").click()
    expect(page.locator("#toast")).to_contain_text("closed")
    expect(get_button(page, "Mark listened")).to_have_count(0)
    expect(page.get_by_label("New note")).to_have_value("At the pier")


def test_dialog_keeps_text_through_escape_and_concurrent_change(
    deployment, page, shared_case_name, find_shared_recording
):
    recording, dialog = find_shared_recording("call3"), page.get_by_role("dialog")
    page.goto(f"/{recording.name}")
    get_button(page, "Correct…").click()
    dialog.get_by_label("Tags").fill("pier")
    page.keyboard.press("Escape")
    get_button(page, "Correct…").click()
    case = CaseClient(deployment.client, shared_case_name.removeprefix("cases/"))
    case.correct_recording(recording.name, {"caller": "201"}, recording.etag)
    get_button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Your input is kept")
    wait_until_idle(page)
    get_button(dialog, "Save").click()
    expect(dialog).to_have_count(0)
    metadata = find_shared_recording("call3").metadata
    assert (metadata.caller, metadata.tags) == ("201", ["pier"])
