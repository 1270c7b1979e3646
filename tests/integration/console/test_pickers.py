"""Pickers on a case with more unknowns, and more calls of one unknown, than a page lists."""

import pytest
from playwright.sync_api import expect
from tools.bench import seeding

from voxskim.client.case import CaseClient


@pytest.fixture(scope="module")
def large_case(deployment):
    case = CaseClient(deployment.client, deployment.create_empty_case().removeprefix("cases/"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seeding, "ENROLLED_SPEAKER_COUNT", 1)
        seeding.seed_case(deployment.server.catalog, case.id, 2100)
    return case


def test_search_form_reaches_unlisted_unknown(page, large_case):
    unknowns = list(large_case.list_unknowns())
    page.goto(f"/{large_case.name}/recordings")
    select = page.locator("select[name=with]").first
    expect(select.locator("optgroup").last).to_have_attribute(
        "label", f"The 100 most heard of {len(unknowns)} unknown voices"
    )
    select.select_option(label="Another unknown voice, by number…")
    page.keyboard.type(unknowns[-1].display_name.removeprefix("unknown-") + "\n")
    expect(page.locator(".calls .file")).to_have_count(unknowns[-1].recording_count)
    expect(select).to_have_value(unknowns[-1].display_name)


def test_split_and_promotion_offer_every_call(page, large_case):
    unknown = next(item for item in large_case.list_unknowns() if item.recording_count <= 200)
    assert unknown.recording_count > 100
    page.goto(f"/{unknown.name}")
    dialog = page.locator("dialog[open]")
    checkboxes, more_button = dialog.locator("[name=voice]"), dialog.locator("[data-more-voices]")
    page.locator("[data-opens^=promote]").click()
    more_button.click()
    more_button.click()
    expect(checkboxes).to_have_count(unknown.recording_count)
    expect(dialog.locator("[name=voice]:checked")).to_have_count(len(unknown.excerpts))
    dialog.locator("[data-closes]").click()

    page.locator("[data-opens=split]").click()
    more_button.click()
    expect(checkboxes).to_have_count(unknown.recording_count)
    checkboxes.last.check()
    dialog.locator(".primary").click()
    expect(page.locator("#toast")).to_contain_text("The ticked voices are now")
    assert large_case.get_unknown(unknown.name).recording_count == unknown.recording_count - 1
