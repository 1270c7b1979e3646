"""Input that arrives while an earlier action is still running."""

from playwright.sync_api import expect
from tests.integration.console.browser_helpers import block_requests, get_button, wait_until_idle

from voxskim import v1


def test_marks_and_navigation_are_applied_in_order(page, find_shared_recording):
    page.goto(f"/{find_shared_recording('call4').name}")
    with block_requests(page, "**/mark"):
        page.keyboard.press("l")
        page.keyboard.press("r")
    expect(page.locator("#toast")).to_contain_text("Marked as listened. Marked as relevant.")
    wait_until_idle(page)
    recording = find_shared_recording("call4")
    assert (recording.listened, recording.relevant) == (True, True)

    with block_requests(page, "**/mark"):
        for key in "lrr":
            page.keyboard.press(key)
        page.get_by_role("link", name="Speakers").click()
    page.wait_for_url("**/speakers")
    recording = find_shared_recording("call4")
    assert (recording.listened, recording.relevant) == (False, True)


def test_repeated_verdict_spares_unseen_label_and_early_undo_applies(
    deployment, page, shared_case_name
):
    def count_confirmed_labels():
        request = v1.GetOverviewRequest(name=shared_case_name)
        return deployment.client.search.GetOverview(request).confirmed_count

    page.goto(f"/{shared_case_name}/review")
    page.get_by_role("checkbox", name="Play the next voice").uncheck()
    with block_requests(page, "**/voices/*/review"):
        page.keyboard.press("c")
        page.keyboard.press("c")
    expect(page.locator("#toast")).to_contain_text("The key c came before this page was shown")
    assert count_confirmed_labels() == 1
    get_button(page, "Undo").click()
    wait_until_idle(page)

    with block_requests(page, "**/voices/*/review"):
        page.keyboard.press("c")
        page.keyboard.press("u")
    wait_until_idle(page)
    expect(page.locator("#toast")).to_contain_text("Confirmed as core-")
    expect(page.locator("#toast")).to_contain_text("Undone.")
    assert count_confirmed_labels() == 0
